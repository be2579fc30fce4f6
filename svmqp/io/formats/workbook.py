"""Spreadsheets: xlsx, xls and ods."""

import io
import re
import zipfile
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from svmqp.data.tables.numerals import EXACT_INTEGERS
from svmqp.data.tables.spellings import folded
from svmqp.data.tables.table import Table
from svmqp.display.words import listed
from svmqp.errors import InputError, TooLargeError
from svmqp.io.formats.asides import without_asides
from svmqp.io.formats.content import ZIP
from svmqp.io.formats.heading import SAMPLE_ROWS, find_heading

# calamine holds the whole rectangle around a sheet's cells, at 32 bytes a cell, so one stray cell
# can cost gigabytes. Strays are looked for only where about this many of those cells are empty.
_EMPTY_CELLS = 2**20
# A cell past this many empty rows, or columns, is a stray. A few are skipped; more are an error.
_EMPTY_ROWS, _EMPTY_COLUMNS, _MOST_STRAYS = 1000, 50, 20
_FILLED_CELL = re.compile(rb'<c(?: [^>]*?)? r="([A-Z]+)(\d+)"[^>]*(?<!/)>.*?</c>', re.DOTALL)
_VISIBLE = SheetVisibleEnum.Visible
_FAR_CORNER = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')


def read_workbook(content: bytes, sheet: str | None = None, decimal: str | None = None) -> Table:
    """The named sheet, or else the visible one with the most filled cells."""
    notes: list[str] = []
    try:
        book = CalamineWorkbook.from_filelike(_without_strays(content, notes))
        sheets = {
            each.name: book.get_sheet_by_name(each.name, load_merged_cells=False).to_python(False)
            for each in book.sheets_metadata
            if each.typ == SheetTypeEnum.WorkSheet
            and (folded(each.name) == folded(sheet) if sheet else each.visible == _VISIBLE)
        }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"The file is damaged, or is an archive of several files ({error})."
        ) from error
    if not sheets:
        which = f"sheet {sheet!r}" if sheet else "visible sheet"
        raise InputError(f"There is no {which}; the sheets are {listed(book.sheet_names)}.")
    name = max(sheets, key=lambda name: sum(len(row) - row.count("") for row in sheets[name]))
    if len(book.sheet_names) > 1 and not sheet:
        notes.append(f"Read {name!r}, the largest visible sheet; --sheet picks another.")
    heading = find_heading([list(map(_text, row)) for row in sheets[name][:SAMPLE_ROWS]])
    body = sheets[name][heading.body :]
    columns = [_column([row[j] for row in body]) for j in range(len(heading.names))]
    cells, numbers = pa.table(columns, names=heading.names), heading.body + 1 + np.arange(len(body))
    table = Table.of(cells, numbers, decimal, units=heading.units)
    return without_asides(table.noted(*notes, *heading.notes))


def _without_strays(content: bytes, notes: list[str]) -> io.BytesIO:
    """An xlsx file without the few cells that lie far from all the others."""
    if not content.startswith(ZIP):
        return io.BytesIO(content)
    book, mended = zipfile.ZipFile(io.BytesIO(content)), {}
    for name in book.namelist():
        if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name) and (strays := _strays(book.read(name))):
            places = listed((cell[1] + cell[2]).decode() for cell in strays)
            if len(strays) > _MOST_STRAYS:
                raise TooLargeError(f"Cells {places} lie far from the table. Move or delete them.")
            notes.append(f"Skipped {places}, far from every other cell.")
            mended[name] = re.sub(b"|".join(re.escape(c[0]) for c in strays), b"", book.read(name))
    if not mended:
        return io.BytesIO(content)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as copy:
        for name in book.namelist():
            copy.writestr(name, mended.get(name) or book.read(name))
    return io.BytesIO(file.getvalue())


def _strays(sheet: bytes) -> list[re.Match[bytes]]:
    corner = _FAR_CORNER.search(sheet)
    if corner and _column_number(corner[1]) * int(corner[2]) <= _EMPTY_CELLS + len(sheet):
        return []
    cells = list(_FILLED_CELL.finditer(sheet))
    columns, rows = [_column_number(cell[1]) for cell in cells], [int(cell[2]) for cell in cells]
    if max(columns, default=0) * max(rows, default=0) <= _EMPTY_CELLS + len(sheet):
        return []
    far = _past_a_gap(rows, _EMPTY_ROWS) | _past_a_gap(columns, _EMPTY_COLUMNS)
    return [cells[k] for k in np.flatnonzero(far)]


def _past_a_gap(places: list[int], gap: int) -> Any:
    used = np.unique(places)
    return np.array(places) > min(used[:-1][np.diff(used) > gap], default=used[-1])


def _column_number(letters: bytes) -> int:
    """A is 1, and AA is 27."""
    return sum((letter - ord("A") + 1) * 26**k for k, letter in enumerate(letters[::-1]))


def _column(cells: list[Any]) -> pa.Array:
    if not all(isinstance(cell, float) or cell == "" for cell in cells):
        return pa.array([_text(cell) or None for cell in cells], pa.string())
    values = pa.array([None if cell == "" else cell for cell in cells], pa.float64())
    whole = all(cell == "" or (cell.is_integer() and abs(cell) < EXACT_INTEGERS) for cell in cells)
    return values.cast(pa.int64()) if whole else values


def _text(cell: Any) -> str:
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell).removesuffix(".0")
    # Among text with decimal commas, a true 1.234 must not pass for a thousand and more.
    return text + "0" if re.fullmatch(r"-?\d{1,3}\.\d{3}", text) else text
