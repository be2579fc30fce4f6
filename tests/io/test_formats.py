"""What a format states is obeyed, and what it leaves open is refused by name."""

import io
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from astropy.io import fits
from astropy.table import MaskedColumn, Table
from numpy.testing import assert_allclose, assert_array_equal

from svmqp import InputError, TooLargeError
from svmqp.io import parts, read_dataset, read_table
from svmqp.io.formats import content

ROWS = [[1.5, 4.0, "a"], [2.5, 3.5, "a"], [0.5, 6.0, "b"], [3.0, 2.0, "b"]]
BODY = "".join(f"{x},{y},{label}\n" for x, y, label in ROWS)
ARFF = "% a note\n@RELATION r\n@attribute x real\n@attribute y numeric\n@attribute label {a,b}\n"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text, name="table"):
    Path(name).write_text(text)
    return name


def sheet(rows, *merged):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    return book


def assert_rows(dataset):
    assert dataset.data.feature_names == ("x", "y")
    assert dataset.data.mean.tolist() == [row[:2] for row in ROWS]
    assert dataset.y.tolist() == [row[2] for row in ROWS]


def test_arff_with_its_gaps():
    dataset = read_dataset(saved(f"{ARFF}@data\n{BODY}?,1,?\n"))
    assert_rows(dataset)
    assert dataset.notes == ["Left out: 1 row with no label."]
    with pytest.raises(InputError, match=r"ARFF.*Sparse rows"):
        read_dataset(saved(ARFF + "@data\n{0 1.5, 2 b}\n"))


def test_a_merged_cell_holds_its_value_in_every_row():
    sheet([["x", "y", "label"], *ROWS], "C2:C3", "C4:C5").save("table")
    assert_rows(read_dataset("table"))


def test_a_heading_merged_over_columns_is_a_title():
    sheet([["size", None, "label"], ["x", "y"], *ROWS], "A1:B1", "C1:C2").save("table")
    assert_rows(read_dataset("table"))


def test_names_that_need_both_rows_of_a_header_are_refused():
    rows = [["leaf", None, "petal", None], ["x", "y", "x", "y"], [1, 2, 3, 4], [5, 6, 7, 9]]
    sheet(rows, "A1:B1", "C1:D1").save("table")
    with pytest.raises(InputError, match=r"several rows: 'leaf', .* then 'x', "):
        read_table("table")


def test_ods_which_tells_of_no_merged_cells():
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    cells = ("".join(map(cell.format, row)) for row in [["x", "y", "label"], *ROWS])
    rows = "".join(f"<table:table-row>{row}</table:table-row>" for row in cells)
    with zipfile.ZipFile("table", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="s">{rows}</table:table>')
    assert_rows(read_dataset("table"))


def test_a_stray_cell_that_would_cost_gigabytes_is_named():
    book = sheet([["x", "y", "label"], *ROWS])
    book.active["XFD1000000"] = "oops"
    book.save("table")
    with pytest.raises(TooLargeError, match="column XFD and row 1000000"):
        read_table("table")


@pytest.mark.parametrize("path", ["parts/a.parquet", "parts"])
def test_astropys_parquet_keeps_its_masks_and_units(path):
    x = MaskedColumn([1.0, 2, 4, 3], mask=[False, True, False, False], unit="mJy")
    table = Table({"x": x, "x_err": [1e-4] * 4, "label": list("aabb")}, units={"x_err": "Jy"})
    Path("parts").mkdir()
    table.write("parts/a.parquet")
    dataset = read_dataset(path)
    assert dataset.data.feature_names == ("x",)
    assert_array_equal(dataset.data.mean[:, 0], [1, 4, 3])
    assert dataset.notes == ["Left out: 1 row with none of the features."]
    assert_allclose(dataset.data.std, 0.1)


def test_an_undefined_logical_cell_in_fits_is_a_gap():
    file = io.BytesIO()
    Table({"x": [1.0, 2, 4, 3], "label": [True, False, True, False]}).write(file, format="fits")
    stored = np.array(4.0, ">f8").tobytes()
    Path("table").write_bytes(file.getvalue().replace(stored + b"T", stored + b"\0"))
    dataset = read_dataset("table")
    assert dataset.data.mean[:, 0].tolist() == [1, 2, 3]
    assert dataset.notes[0] == "Left out: 1 row with no label."
    assert not any("astropy" in note for note in dataset.notes)


def test_astropys_other_warnings_are_passed_on():
    column = fits.Column("x", "D", array=[1.0, 2.0])
    extension = fits.BinTableHDU.from_columns([column])
    extension.header["TNULL1"] = 2
    extension.writeto("table")
    with pytest.warns(UserWarning, match="astropy warns: .*TNULL"):
        read_table("table")


def test_a_large_fits_file_gets_advice_that_helps(monkeypatch):
    Table({"x": [1.0, 2.0]}).write("table", format="fits")
    monkeypatch.setattr(content, "MAX_ARRAY_BYTES", 1000)
    with pytest.raises(TooLargeError, match="several files, or save it as plain CSV or Parquet"):
        read_table("table")


@pytest.mark.parametrize("cell", ['"$1,200.50"', "-$5", "11.2%", '"3,5 €"', "US$ 7", "(£4)"])
def test_a_sign_of_currency_or_per_cent_is_named(cell):
    text = "x,y,label,z\n" + BODY.replace("\n", f",{cell}\n")
    with pytest.raises(InputError, match=r"Row 2, column 'z'.* currency or per cent"):
        read_dataset(saved(text), label="label")
    assert_rows(read_dataset("table", label="label", ignore="z"))


@pytest.mark.parametrize(
    ("first", "message"),
    [("2 2 2", "Line 1 .* counts the rows"), ("1,3 1:5", "Line 1 has several labels")],
)
def test_a_sparse_file_is_known_despite_its_first_line(first, message):
    with pytest.raises(InputError, match=message):
        read_dataset(saved(f"{first}\n0 1:1.5\n1 2:2.5\n"))


def test_group_ids_keep_their_spelling():
    rows = "".join(f"{k % 7},1.{k + 1},{'ab'[k % 2]}\n" for k in range(300))
    assert len(set(read_dataset(saved("x,site,label\n" + rows), groups="site").groups)) == 300


def test_a_folder_adopts_no_file_of_another_name():
    Path("parts").mkdir()
    for name in ("rows.csv.bak", "rows.txt"):
        saved("x,y,label\n" + BODY, f"parts/{name}")
    with pytest.raises(InputError, match="list them or give a glob"):
        read_dataset("parts")
    assert_rows(read_dataset("parts/*.txt"))
    saved("x,y,label\n" + BODY, "parts/rows.csv")
    dataset = read_dataset("parts")
    assert_rows(dataset)
    assert "'parts/rows.csv.bak' and 'parts/rows.txt'" in dataset.notes[0]


def test_files_that_seem_to_differ_in_code_page_are_not_put_to_a_vote():
    for name, word, page in (
        ("1", "гигантская звезда", "cp1251"),
        ("2", "étoile géante", "cp1252"),
    ):
        Path(f"{name}.csv").write_text("x,label\n" + f"1,{word}\n2,b\n" * 9, page)
    with pytest.raises(InputError, match=r"'cp1251' or .* --encoding"):
        read_dataset("?.csv")


def test_a_note_of_a_later_part_has_the_rows_number_in_the_file(monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", 100)
    Path("parts").mkdir()
    saved("x,y,label\n" + BODY * 10 + ",,\n" + BODY, "parts/a.csv")
    assert read_dataset("parts").notes == ["a.csv: Skipped row 42: empty."]
