"""Spreadsheets: xlsx, xls and ods."""

import io
import re
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from svmqp.data.tables.pairing import folded
from svmqp.display.words import listed
from svmqp.errors import InputError
from svmqp.io.heading import SAMPLE_ROWS, find_heading
from svmqp.io.table import Table


def read_workbook(content: bytes, sheet: str | None = None, decimal: str | None = None) -> Table:
    """The named sheet, or else the one with the most cells."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [name for name in book.sheet_names if not sheet or folded(name) == folded(sheet)]
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except CalamineError as error:
        raise InputError(
            f"The file is damaged, or is an archive of several files ({error})."
        ) from error
    if not sheets:
        raise InputError(f"There is no sheet {sheet!r}; the sheets are {listed(book.sheet_names)}.")
    chosen = max(sheets, key=lambda candidate: candidate.height * candidate.width)
    rows = chosen.to_python(skip_empty_area=False)
    heading = find_heading([list(map(_text, row)) for row in rows[:SAMPLE_ROWS]])
    body = rows[heading.body :]
    columns = [_column([row[j] for row in body]) for j in range(len(heading.names))]
    notes = list(heading.notes)
    if len(sheets) > 1:
        notes.append(f"Sheet {chosen.name!r} is the largest, and was read; --sheet picks another.")
    cells = pa.table(columns, names=heading.names)
    numbers = heading.body + 1 + np.arange(len(body))
    return Table.of(cells, numbers, decimal, notes).without_empty_rows()


def _column(cells: list[Any]) -> pa.Array:
    if not all(isinstance(cell, float) or cell == "" for cell in cells):
        return pa.array([_text(cell) or None for cell in cells], pa.string())
    values = pa.array([None if cell == "" else cell for cell in cells], pa.float64())
    whole = all(cell == "" or (cell.is_integer() and abs(cell) < 2**53) for cell in cells)
    return values.cast(pa.int64()) if whole else values


def _text(cell: Any) -> str:
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell).removesuffix(".0")
    # Among text with decimal commas, a true 1.234 must not pass for a thousand and more.
    return text + "0" if re.fullmatch(r"-?\d{1,3}\.\d{3}", text) else text
