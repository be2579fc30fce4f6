"""Spreadsheets: xlsx, xls and ods."""

import io
import re
import zipfile
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from svmqp.data.tables.table import Table
from svmqp.errors import InputError, TooLargeError
from svmqp.io.formats.asides import without_asides
from svmqp.io.formats.content import ZIP
from svmqp.io.formats.heading import SAMPLE_ROWS, find_heading
from svmqp.io.formats.hints import Hints
from svmqp.io.formats.sheets import choose_sheet

# calamine holds the whole rectangle around a sheet's cells, at 32 bytes a cell, so one stray cell
# can cost gigabytes. A sheet is refused if about this many of those cells are empty.
_EMPTY_CELLS = 2**22
_FILLED_CELL = re.compile(rb'<c(?: [^>]*?)? r="([A-Z]+)(\d+)"[^>]*(?<!/)>')
_VISIBLE = SheetVisibleEnum.Visible


def read_workbook(content: bytes, hints: Hints) -> Table:
    """The named sheet, or else the visible one with the most filled cells."""
    try:
        if content.startswith(ZIP):
            _refuse_strays(zipfile.ZipFile(io.BytesIO(content)))
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {
            each.name: _rows(book, each.name) if hints.sheet or each.visible == _VISIBLE else []
            for each in book.sheets_metadata
            if each.typ == SheetTypeEnum.WorkSheet
        }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"The file is damaged, or is an archive of several files ({error})."
        ) from error
    sizes = {name: sum(len(row) - row.count("") for row in rows) for name, rows in sheets.items()}
    name, notes = choose_sheet(sizes, hints.sheet)
    heading = find_heading([list(map(_text, row)) for row in sheets[name][:SAMPLE_ROWS]])
    body = sheets[name][heading.body :]
    columns = [_column([row[j] for row in body]) for j in range(len(heading.names))]
    cells = pa.table(columns, names=heading.names)
    numbers = heading.body + 1 + np.arange(len(body))
    table = Table.of(cells, numbers, decimal=hints.decimal, units=heading.units)
    table = replace(table, wary="," in table.marks)
    return without_asides(table.noted(*notes, *heading.notes), hints.verbatim)


def _rows(book: CalamineWorkbook, name: str) -> list[list[Any]]:
    """A merged cell holds its value in every row and column that it spans."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # ods
        return book.get_sheet_by_name(name, load_merged_cells=False).to_python(False)
    rows = sheet.to_python(False)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges:
        for row in rows[top : bottom + 1]:
            row[left : right + 1] = rows[top][left : left + 1] * len(row[left : right + 1])
    return rows


def _refuse_strays(book: zipfile.ZipFile) -> None:
    for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, book.namelist()):
        sheet = book.read(name)
        places = _FILLED_CELL.findall(sheet) or [(b"A", b"1")]
        column = max({letters for letters, _ in places}, key=_column_number)
        row = int(places[-1][1])
        if _column_number(column) * row > _EMPTY_CELLS + len(sheet):
            raise TooLargeError(
                f"A sheet is nearly empty, yet has cells as far as column {column.decode()} and "
                f"row {row}. Delete those that lie far from the table."
            )


def _column_number(letters: bytes) -> int:
    """A is 1, and AA is 27."""
    return sum((letter - ord("A") + 1) * 26**k for k, letter in enumerate(letters[::-1]))


def _column(cells: list[Any]) -> pa.Array:
    if not all(isinstance(cell, float) or cell == "" for cell in cells):
        return pa.array([_text(cell) or None for cell in cells], pa.string())
    values = pa.array([None if cell == "" else cell for cell in cells], pa.float64())
    with suppress(pa.ArrowInvalid):  # unless all are whole
        return values.cast(pa.int64())
    return values


def _text(cell: Any) -> str:
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell).removesuffix(".0")
    # Among text with decimal commas, a true 1.234 must not pass for a thousand and more.
    return text + "0" if re.fullmatch(r"-?\d{1,3}\.\d{3}", text) else text
