"""What `read_dataset` makes of tables as people and archives write them."""

import io
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from astropy.io import fits
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal

from svmqp import InputError
from svmqp.io import parts, read_dataset, source

RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "a": RNG.normal(size=40).round(3),
        "a_err": RNG.uniform(0.1, 0.5, 40).round(3),
        "b": RNG.uniform(1, 9, 40).round(3),
        "label": ["dwarf", "giant"] * 20,
    }
)
CSV = CLEAN.to_csv(index=False)
HEADER, *LINES = CSV.splitlines(keepends=True)
IN_MILLIS = CLEAN.assign(a_err=CLEAN.a_err * 1000)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(content, **options):
    Path("table").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_dataset("table", **options)


def assert_clean(dataset, note=None):
    assert_allclose(dataset.data.mean, CLEAN[["a", "b"]])
    assert_allclose(dataset.data.std, np.c_[CLEAN.a_err, np.zeros(40)])
    assert_array_equal(dataset.y, CLEAN.label)
    assert note is None or any(note in each for each in dataset.notes), dataset.notes


def with_ids(ids, **how):
    return CLEAN.assign(name=ids)[["name", *CLEAN]].to_csv(index=False, **how)


def with_subtotal(rows):
    total = rows.iloc[:, :3].sum().round(2).to_frame().T.assign(name="North Total")
    return pd.concat([rows.assign(name="s"), total])[["name", *CLEAN]].to_csv(
        index=False, header=False
    )


HASHED = [f"# {k}" if k % 3 == 0 else f"n{k}" for k in range(40)]
SUMS = ",".join(f"{total:.2f}" for total in CLEAN.iloc[:, :3].sum())
SAME_TABLE = {
    "quoted hashes": (with_ids(HASHED, quoting=1), None),
    "bare hashes": (with_ids(HASHED), "14 rows with # first"),
    "only hashes": (with_ids([f"# {k}" for k in range(40)]), "40 rows with # first"),
    "comments": (HEADER + "# a, b, c, d\n#" + LINES[0] + "".join(LINES), "2 comments"),
    "a hash in a cell's second line": (with_ids(['one\n# "two"'] * 40), None),
    "title": ("Survey\n" + CSV, "1 line above"),
    "header again": (HEADER + "".join([*LINES[:9], HEADER, *LINES[9:]]), "header is repeated"),
    "total": (with_ids("s") + f"Total,{SUMS},60\n", "row 42"),
    "total and mean": (with_ids("s") + f"Total,{SUMS},\nMean:,1,1,1,\n", "rows 42 and 43"),
    "total in another language": (CSV + f"{SUMS},Summe\n", "row 42"),
    "a hash below the units": (with_ids(HASHED).replace("\n", "\n,m,m,s,\n", 1), "14 rows"),
    "codes among words": (with_ids(["000", "000", "0c0", "100"] * 10), "row numbers: name"),
    "total first": (with_ids("s").replace("\n", f"\nTotal,{SUMS},\n", 1), "row 2"),
    "subtotals": (
        "name," + HEADER + "".join(map(with_subtotal, (CLEAN[:15], CLEAN[15:]))),
        "17 and 43",
    ),
    "units after a slash": (
        IN_MILLIS.to_csv(index=False, header=["a / Jy", "a_err / mJy", "b", "label"]),
        None,
    ),
    "hashes under names in a comment": (
        "# " + with_ids([f"#{k}" for k in range(5)] + ["s"] * 35),
        "5 rows",
    ),
    "a word that recurs": (with_ids(["Partial", "Total"] * 20), None),
    "units row": (IN_MILLIS.to_csv(index=False).replace("\n", "\n[Jy],[mJy],---,\n", 1), "units"),
    "ids among numbers": (with_ids([*range(100, 900, 25), *"stuvwxyz"]), "ids or row numbers"),
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_no_row_is_lost_or_made_up(name):
    text, note = SAME_TABLE[name]
    assert_clean(read(text), note)


@pytest.mark.parametrize("header", ["2019,2020,label", "2019,2020,kind", "450.5,620.5,type"])
def test_a_header_of_numbers_is_no_class(header):
    dataset = read(f"{header}\n" + CLEAN.drop(columns="a_err").to_csv(index=False, header=False))
    assert_array_equal(dataset.y, CLEAN.label)


def test_a_rare_first_label_is_no_header():
    dataset = read("0.5,0.25,4.5,odd\n" + "".join(LINES))
    assert (len(dataset.y), "Only one row has the label 'odd'" in dataset.notes[-1]) == (41, True)


def test_two_customary_labels_ask_which():
    text = CLEAN.assign(target=[0, 0, 1, 1] * 10).to_csv(index=False)
    with pytest.raises(InputError, match="'label' or 'target'; name one with --label"):
        read(text)
    assert_clean(read(text, ignore="target"))


def test_a_code_page_is_guessed_and_named():
    dataset = read(CSV.replace("dwarf", "карлик").replace("giant", "гигант").encode("cp1251"))
    assert (set(dataset.y), "cp1251" in dataset.notes[0]) == ({"карлик", "гигант"}, True)


def test_errors_can_be_stated_and_strays_are_told():
    text = CLEAN.rename(columns={"a_err": "err_of_a"}).to_csv(index=False)
    assert "not as errors: 'err_of_a'" in read(text).notes[0]
    assert_clean(read(text, errors={"A": "err_of_a"}))


@pytest.mark.parametrize("errors", [None, {"band_2": "band_2_sigma"}])
def test_a_number_in_a_values_name_does_not_divide_its_errors(errors):
    assert_clean(read(CSV.replace("a,a_err", "band_2,band_2_sigma", 1), errors=errors))


def test_a_number_that_could_divide_stated_errors_is_refused():
    with pytest.raises(InputError, match="'band_2_sigma' could belong to the name"):
        read(CSV.replace("a_err", "band_2_sigma", 1), errors={"a": "band_2_sigma"})


def test_errors_of_one_letter_are_offered():
    text = CLEAN.rename(columns={"a_err": "da"}).assign(sb=CLEAN.a_err).to_csv(index=False)
    dataset = read(text, label="label")
    assert dataset.data.noise.exact
    assert "--errors a=da,b=sb " in dataset.notes[0]


def test_a_summary_is_an_error_unless_it_is_named_and_that_is_told():
    text = CSV.replace("a_err", "a_std", 1)
    assert_clean(read(text), "Read as errors, and not as features: 'a_std'")
    data = read(text, features=["*", "a_std"]).data
    assert (data.feature_names, data.noise.exact) == (("a", "a_std", "b"), True)


def test_an_error_column_that_is_overruled_is_told():
    assert read(CSV, errors={"a": None}).notes == ["Left out: not in --errors: a_err."]


def test_group_ids_are_text():
    text = CLEAN.assign(plate=["1.1", "1.10", "01", "1"] * 10).to_csv(index=False)
    assert_array_equal(read(text, groups="plate").groups, [0, 1, 2, 3] * 10)


def test_a_word_can_be_stated_to_stand_for_a_gap():
    text = CSV.replace(LINES[0], "ND" + LINES[0][LINES[0].index(",") :])
    with pytest.raises(InputError, match=r"Row 2, column 'a': 'ND' .* --missing"):
        read(text)
    assert_array_equal(read(text, missing="ND").data.mean[:, 0], [np.nan, *CLEAN.a[1:]])


def test_a_named_text_column_is_one_hot_coded():
    text = CLEAN.assign(colour=["red", "red", "blue", ""] * 10).to_csv(index=False)
    assert '--features "*,colour"' in read(text).notes[-1]
    data = read(text, features=["colour", "a"]).data
    assert data.feature_names == ("colour=blue", "colour=red", "a")
    assert data.mean[:4, :2].tolist() == [[0, 1], [0, 1], [1, 0], [0, 0]]
    assert_array_equal(data.std[:, 2], CLEAN.a_err)


def test_a_target_has_stand_ins_too():
    b = np.append([-999, -999, np.nan], CLEAN.b[3:])
    dataset = read(CLEAN.assign(b=b, b_err=1).to_csv(index=False), target="b")
    assert_array_equal(dataset.y, CLEAN.b[3:])
    assert (dataset.data.feature_names, dataset.notes[0]) == (
        ("a",),
        "Left out: 3 rows with no target.",
    )


def catalogue():
    return Table.from_pandas(IN_MILLIS, units={"a": "Jy", "a_err": "mJy"})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["fits", "votable", "ascii.ecsv", "ascii.ipac", "ascii.mrt"])
def test_astronomers_formats_with_their_units(kind, monkeypatch):
    catalogue().write("table", format=kind)
    assert_clean(read_dataset("table"))
    monkeypatch.setitem(sys.modules, "astropy", None)
    with pytest.raises(InputError, match=r"svmqp\[astro\]"):
        read_dataset("table")


def test_a_column_that_a_format_declares_as_text_may_hold_digits():
    table = catalogue()
    table["quality"] = ["1", "2", "2", "U"] * 10
    table.write("table", format="fits")
    assert_clean(read_dataset("table"), "not numbers: quality")


def test_the_largest_table_of_a_fits_file_is_read():
    small, large = (fits.table_to_hdu(catalogue()[:rows]) for rows in (4, 40))
    small.name, large.name = "FEW", "ALL"
    fits.HDUList([fits.PrimaryHDU(), small, large]).writeto("table")
    assert_clean(read_dataset("table"), "'ALL' is the largest")
    assert len(read_dataset("table", sheet="few").y) == 4
    with pytest.raises(InputError, match="damaged or cut short"):
        read(Path("table").read_bytes()[:-2500])


def test_a_hidden_sheet_does_not_count():
    book, file = openpyxl.Workbook(), io.BytesIO()
    shown, hidden = book.active, book.create_sheet("old")
    hidden.sheet_state = "hidden"
    for row in [list(CLEAN), *CLEAN.to_numpy().tolist()]:
        shown.append(row)
        hidden.append(2 * row)
    book.save(file)
    assert_clean(read(file.getvalue()), "'Sheet' is the largest visible one")


@pytest.fixture(params=["held in memory", "read on each pass"])
def folder(request, monkeypatch):
    if request.param != "held in memory":
        monkeypatch.setattr(source, "_BYTES_A_CELL", 0)
    Path("parts").mkdir()
    return Path("parts")


def test_a_folder_reads_every_part_and_names_the_other_files(folder):
    CLEAN[:10].to_csv(folder / "1.csv", index=False)
    CLEAN[10:20].to_csv(folder / "2.tsv", sep="\t", index=False)
    with zipfile.ZipFile(folder / "3.csv.zip", "w") as archive:
        archive.writestr("3.csv", CLEAN[20:30].to_csv(index=False))
    catalogue()[30:].write(folder / "4.fits")
    (folder / "README.txt").write_text("Stars, mostly.\n")
    (folder / "_old.csv").write_text(CSV)
    assert_clean(read_dataset(folder), "2 files, 'parts/README.txt' and 'parts/_old.csv'")
    (folder / "2.tsv").write_text(CSV + "1,2\n")
    with pytest.raises(InputError, match=r"2\.tsv: Row 42 has 2 cells"):
        read_dataset(folder)


def test_a_folder_is_read_with_one_decimal_mark(folder):
    (folder / "1.csv").write_text("x;label\n2.369;a\n3.022;b\n")
    (folder / "2.csv").write_text("x;label\n2.538,5;a\n3.060,5;b\n")
    assert read_dataset(folder).data.mean[:, 0].tolist() == [2369, 3022, 2538.5, 3060.5]


def test_a_folder_is_read_in_one_unit(folder):
    catalogue()[:20].write(folder / "1.fits")
    rest = catalogue()[20:]
    rest["a"] = rest["a"].to("mJy")
    rest.write(folder / "2.fits")
    assert_clean(read_dataset(folder))


def test_hives_null_partition_is_no_class(folder):
    labels = ["a/b", "c", None, "c"] * 10
    CLEAN.assign(label=labels).to_parquet(folder, partition_cols=["label"], index=False)
    dataset = read_dataset(folder)
    assert (set(dataset.y), dataset.notes) == ({"a/b", "c"}, ["Left out: 10 rows with no label."])


def test_a_table_too_large_for_memory_stays_on_dask(monkeypatch):
    monkeypatch.setattr(source, "HELD_CELLS", 0)
    CLEAN[:25].to_csv("1.csv", index=False)
    CLEAN[25:].to_csv("2.csv", index=False)
    dataset = read_dataset("?.csv")
    assert_allclose(dataset.data.mean.compute(), CLEAN[["a", "b"]])
    assert_array_equal(dataset.y.compute(), CLEAN.label)


@pytest.mark.parametrize("part_bytes", [200, 210, 220, 230])
def test_a_large_file_is_not_cut_inside_a_cell_of_several_lines(monkeypatch, part_bytes):
    monkeypatch.setattr(parts, "PART_BYTES", part_bytes)
    Path("folder").mkdir()
    CLEAN.assign(remark='seen "twice"\nat dusk\nand at dawn').to_csv("folder/a.csv", index=False)
    assert_clean(read_dataset("folder"))


@pytest.mark.parametrize("word", ["mean", "Average", "median"])
def test_a_last_row_named_like_an_average_is_skipped_only_if_it_leaves_a_gap(word):
    assert_clean(read(with_ids("s") + f"{word},0.1,0.3,5,\n"), "total or summary")
    with pytest.raises(InputError, match="could be data or a summary"):
        read(with_ids("s") + f"{word},0.1,0.3,5,dwarf\n")
