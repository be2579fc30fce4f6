import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from svmqp import InputError, TooLargeError
from svmqp.io import read_table
from svmqp.io.formats import content, delimited

CLEAN = "id,x,x_err,kind\n007,1234.5,0.25,crème\n008,-2.125,0.5,b\n009,3,0.125,b\n"
HEADER, BODY = CLEAN.split("\n", 1)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
EXPECTED = {
    "id": ["007", "008", "009"],
    "x": [1234.5, -2.125, 3],
    "x_err": [0.25, 0.5, 0.125],
    "kind": ["crème", "b", "b"],
}


@pytest.fixture
def read(tmp_path):
    def read(saved, **hints):
        path = tmp_path / "table"
        path.write_bytes(saved if isinstance(saved, bytes) else saved.encode())
        return read_table(path, **hints)

    return read


def workbook(**sheets):
    book, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def zipped(*names):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, CLEAN)
    return file.getvalue()


SAME_TABLE = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": "  " + CLEAN.replace(",", "    ").replace("\n", " \n  "),
    "names in a comment": "# made by a script\n# " + CLEAN.replace(",", " "),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234,5", "1.234,5"),
    "thousands spaces": EUROPEAN.replace("1234,5", "1\xa0234,5"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "typeset minus": CLEAN.replace("-", "−"),
    "padded and quoted": CLEAN.replace(",", ", ").replace("crème", '"crème"'),
    "padded labels": CLEAN.replace("\n", "   \n"),
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "mac lines": CLEAN.replace("\n", "\r"),
    "mixed lines": "# a note\r\n" + CLEAN.replace("\n008", "\r\n# another\r008"),
    "windows lines, aligned": CLEAN.replace(",", "  ").replace("\n", " \r\n"),
    "a mark before a comment": "\ufeff# a note\r\n" + CLEAN,
    "comments": "# a, b, c, d, e\n" * 300 + CLEAN.replace("008", "# it's, a, b, c\n#note\n008"),
    "title": "Survey of 2024,,,\n,,,\nRows,3\n" + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "units": f"{HEADER}\n,mm,mm,\n{BODY}",
    "units and a rule": f"{HEADER}\n,mm,mm,\n--,--,--,--\n{BODY}",
    "empty rows": CLEAN.replace("008", "\n   \n,,,\n008") + ",,,\n\n",
    "trailing separators": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    **{
        name: CLEAN.encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
    },
    **{packer.__name__: packer.compress(CLEAN.encode()) for packer in (gzip, bz2, lzma)},
    "zip": zipped("table.csv", "__MACOSX/._table.csv"),
    "parquet": pd.DataFrame(EXPECTED).to_parquet(),
    "workbook": workbook(
        notes=[["read me"]],
        data=[["A title"], [], list(EXPECTED), *zip(*EXPECTED.values(), strict=True)],
    ),
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_a_file_as_people_save_it_gives_the_clean_table(read, name):
    assert read(SAME_TABLE[name]).to_dict("list") == EXPECTED


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("remark", ["plain", '"a, b"', '"two\nlines, here"', '5" disk'])
def test_a_text_of_many_blocks_keeps_its_rows(read, monkeypatch, remark, line_end):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 100)
    remarks = [remark if k % 7 == 3 else "none" for k in range(300)]
    text = "x,remark\n" + "".join(f"{k / 8},{each}\n" for k, each in enumerate(remarks))
    frame = read(text.replace("\n", line_end))
    assert_array_equal(frame.x, np.arange(300) / 8)
    assert list(frame.remark) == [each.strip('"') for each in remarks]
    with pytest.raises(InputError, match="Row 302 has 3 cells"):
        read((text + "1,2,3\n").replace("\n", line_end))


@pytest.mark.parametrize("first", ["1.5,2", '1.5,"2"', "1.5 2"])
def test_a_byte_order_mark_is_no_part_of_the_first_number(read, first):
    rest = "2.5,1\n0.5,3\n".replace(",", first[3])
    assert list(read(f"\ufeff{first}\n{rest}").column1) == [1.5, 2.5, 0.5]


def test_an_accent_far_down_a_file_decides_its_encoding(read):
    text = "x,kind\n" + "1.5,plain\n" * 40_000 + "2.5,bénin\n"
    for encoding in ("utf-8", "cp1252"):
        assert read(text.encode(encoding))["kind"].iloc[-1] == "bénin"
    assert read("x,kind\n1,łagodny\n".encode("cp1250"), encoding="cp1250").kind[0] == "łagodny"


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("1.5,2,a\n2.5,1,b\n0.5,3,a\n", ["column1", "column2", "column3"], 3),
        ("0,1,1\n1,0,1\n0,0,0\n1,1,0\n", ["column1", "column2", "column3"], 4),
        ("0,1,label\n1.5,2,a\n2.5,1,b\n", ["0", "1", "label"], 2),
        ("400,410,420,type\n.1,.2,.3,a\n.2,.1,.3,b\n", ["400", "410", "420", "type"], 2),
        ("2019,2020\n1.5,2.5\n2.5,0.5\n", ["2019", "2020"], 2),
        ("s1,1.5,2.5,3.5\ns2,1.0,0.5,2.0\n", ["column1", "column2", "column3", "column4"], 2),
        (",x,y\n0,1.5,a\n1,2.5,b\n", ["Unnamed: 0", "x", "y"], 2),
        ('"x" "y"\n"1" 1.5 "a b"\n"2" 2.5 "b"\n', ["Unnamed: 0", "x", "y"], 2),
        ("x,y,kind\nNA,NA,a\n1,2,a\n2,1,b\n", ["x", "y", "kind"], 3),
        ("id,x\n#1,1.5\n#2,2.5\n", ["id", "x"], 2),
        ("#,x,kind\n1,1.5,a\n2,2.5,b\n", ["Unnamed: 0", "x", "kind"], 2),
        ("x\n1.5\n2.5\n", ["x"], 2),
        ("at x kind\n12:30 1.5 a\n12:45 2.5 b\n", ["at", "x", "kind"], 2),
        ('x,note\n1,"two\nlines"\n2,"a, b"\n', ["x", "note"], 2),
    ],
)
def test_the_header_is_found_and_no_row_is_taken_for_it(read, text, names, rows):
    table = read(text)
    assert (list(table.columns), len(table)) == (names, rows)


def test_marks_for_a_gap(read):
    table = read("x,y\n1,0\nNA,0\nn/a,0\n,0\nNaN,0\n--,0\n?,0\nTRUE,0\n")
    assert_array_equal(table.x, [1, *[np.nan] * 6, 1])


@pytest.mark.parametrize(
    ("text", "decimal", "values"),
    [
        ("x;y\n1,234;1\n2,5;2\n", None, [1.234, 2.5]),
        ("x;y\n1,234;1\n999.5;2\n", None, [1234, 999.5]),
        ("x;y\n1.234;1\n2.500,5;2\n", None, [1234, 2500.5]),
        ("x;y\n1.234;1\n2.500;2\n", None, [1.234, 2.5]),
        ('x,y\n1.234,"1,2"\n2.500,7\n', None, [1.234, 2.5]),
        ("x;y\n1,234;1\n2,500;2\n", ",", [1.234, 2.5]),
        ("x;y\n1.234;0,5\n2.500;2\n", ",", [1234, 2500]),
        ("x;y\n1.234;0,5\n2.500;2\n", ".", [1.234, 2.5]),
    ],
)
def test_a_number_goes_by_its_own_column_or_by_the_stated_mark(read, text, decimal, values):
    assert read(text, decimal=decimal).x.tolist() == values


@pytest.mark.parametrize(
    "saved",
    [
        "x;y\n1,234;1\n2,500;2\n",
        "x;y\n1,234;0,5\n2,500;1,5\n",
        "x;y\n1,234;0.5\n2,500;1.5\n",
        "x;y\n1.234;0,5\n2.500;1,5\n",
        'x,y\n1.234,1\n2.500,2\n"1,2",3\n',
        workbook(data=[["x", "y"], ["1.234", "0,5"], ["2.500", "1,5"]]),
    ],
    ids=range(6),
)
def test_a_number_that_could_be_read_in_two_ways_is_refused(read, saved):
    with pytest.raises(InputError, match=r"Row 2, column 'x'.*--decimal"):
        read(saved)


def test_a_spreadsheet_number_among_decimal_commas_keeps_its_value(read):
    assert read(workbook(data=[["x"], [1.234], ["2,5"], ["3,25"]])).x.tolist() == [1.234, 2.5, 3.25]


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("# one\nx,y\n1,2\n\n# two\n3,high\n4,5\n", "Row 6, column 'y': 'high' is not a number"),
        ("x,y,kind\nlow,2,a\n3,4,a\n4,5,b\n", "Row 2, column 'x': 'low'"),
        ("x,kind\nlow,a\n3,b\n4,b\n", "Row 2, column 'x': 'low'"),
        ("x,y,z\n1,2,3\n4,5,6\n7,8,9\n1,2", "Row 5 has 2 cells where the table has 3"),
        ('x,y\n1,a\n2,"b\n3,a\n4,b\n', "quote"),
        ('x,y,z,w\n1,1,1,"a\n2,2,2,a\n3,3,3,b"\n4,4,4,b\n', "Row 2 opens a quote"),
        ("x,y\n1,2\n10³,4\n5,6\n", "Row 3, column 'x': '10³' is not a number"),
        ("x,y\n1,2\n2.5¹,4\n5,6\n", "Row 3, column 'x': '2.5¹' is not a number"),
        ("x,x\n1,2\n", "More than one column is named 'x'"),
        (workbook(data=[["title"], ["x", "y"], [1, 2], [3, "high"], [4, 5]]), "Row 4, column 'y'"),
        ("x,y\n1,2\n<LOD,4\n<LOD,6\n<0.5,8\n2,2\n", "Row 3, column 'x': '<LOD' is a limit"),
        ("leaf,,kind\nwidth,length,\n1,2,a\n3,4,b\n", "several rows: 'leaf'.*then 'width'"),
        ("x,y\nwidth,length\nmm,cm\n1,2\n3,4\n5,6\n", "Only one row of units"),
        ("id,x\na,1\nb,2\nMean,1.5\n", "Row 4 says 'Mean'"),
        ("", "empty"),
        (zipped("a.csv", "b.csv"), "several files"),
        (gzip.compress(CLEAN.encode())[:-9], "cut short"),
        (SAME_TABLE["parquet"][:-9], "cut short"),
        (SAME_TABLE["workbook"][:999], "damaged"),
        ("+1 1:0.5\n", "read_libsvm"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_a_fault_is_named(read, saved, message):
    with pytest.raises(InputError, match=message):
        read(saved)


def test_a_file_that_unpacks_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(content, "MAX_ARRAY_BYTES", 1000)
    with pytest.raises(TooLargeError):
        read(gzip.compress(b"x,y\n" + b"1,2\n" * 1000))


@pytest.mark.parametrize(("last", "value"), [("7.5", 7.5), ("NA", np.nan), ('"1,000.5"', 1000.5)])
def test_the_last_cell_of_a_long_column_is_read_like_the_rest(read, last, value):
    rows = "n,x,kind\n" + "".join(f"{k},{k / 8},+1\n" for k in range(300))
    frame = read(f"{rows}{last},{last},+1\n")
    assert_array_equal(frame.x, [*np.arange(300) / 8, value])
    assert_array_equal(frame.n, [*range(300), value])
    frame.loc[0, "x"] = 1  # the frame is the caller's own
    with pytest.raises(InputError, match="Row 302, column 'x': 'high'"):
        read(f"{rows}1,high,+1\n")


def test_prices_percentages_and_bands_stay_text_in_a_frame(read):
    frame = read("x,price,share,age\n1,$5.50,11%,<30\n2,$6,12%,>60\n")
    assert frame.iloc[0].tolist() == [1, "$5.50", "11%", "<30"]


def test_one_gap_among_thousands_of_columns(read):
    values = np.arange(9000.0).reshape(3, 3000)
    values[0, 5] = np.nan
    assert_array_equal(read(pd.DataFrame(values).add_prefix("g").to_csv(index=False)), values)
