"""A table whose cells stay as they were written until someone asks for numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from svmqp.data.arrays import Array
from svmqp.data.tables.pairing import Header
from svmqp.data.tables.reading import refuse_cells
from svmqp.display.words import listed
from svmqp.errors import InputError
from svmqp.io import numerals
from svmqp.runtime.resources import threaded_map

_TOP_ROWS = 200
_SAMPLE_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Table:
    """`rows` numbers each row as a spreadsheet would. `notes` tell what reading passed over."""

    cells: pa.Table
    rows: pd.Index
    decimal: str | None = None
    notes: tuple[str, ...] = ()
    index: tuple[str, ...] = ()  # the columns that the file itself marks as its index

    @classmethod
    def of(
        cls, cells: pa.Table, rows: Any, decimal: str | None = None, notes: Sequence[str] = ()
    ) -> Table:
        """The table with a name for every column, and with its decimal mark."""
        names = [name.strip() for name in cells.column_names]
        used = [j for j, name in enumerate(names) if name or cells[j].null_count < len(cells)]
        cells = cells.select(used).rename_columns([names[j] or f"Unnamed: {j}" for j in used])
        table = cls(cells, pd.Index(rows), decimal, tuple(notes))
        text = [column for column in table.sample.cells.columns if _is_text(column)]
        pooled = pa.chunked_array([c for t in text for c in t.cast("string").chunks], pa.string())
        return replace(table, decimal=decimal or numerals.decimal_mark([pooled]))

    @cached_property
    def header(self) -> Header:
        return Header(self.cells.column_names)

    @cached_property
    def sample(self) -> Table:
        """Some rows from all over the table."""
        return self[np.arange(0, len(self), max(1, len(self) // _SAMPLE_ROWS))]

    @cached_property
    def top(self) -> Table:
        """The first rows."""
        return self[np.arange(min(len(self), _TOP_ROWS))]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Any) -> Table:
        """The rows that a mask or an index array selects."""
        if rows.dtype == bool and rows.all():
            return self
        positions = np.flatnonzero(rows) if rows.dtype == bool else rows
        return replace(self, cells=self.cells.take(positions), rows=self.rows[positions])

    def without_empty_rows(self) -> Table:
        columns = self.cells.columns
        if not all(column.null_count for column in columns):
            return self
        filled = (column.is_valid().to_numpy() for column in columns)
        return self[reduce(np.logical_or, filled, np.zeros(len(self), bool))]

    def column(self, name: str) -> Any:
        column = self.cells[self.header.find(name)]
        return (
            column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        )

    def written(self, name: str) -> Any:
        """A column to pass on: numbers and dates keep their type, and the rest is text."""
        column = self.column(name)
        typed = _holds_numbers(column) or pa.types.is_temporal(column.type)
        return column if typed else self.text(name)

    def text(self, name: str) -> Any:
        """A column's cells as text, without their padding."""
        column = self.column(name)
        try:
            return pc.utf8_trim_whitespace(column.cast(pa.string()))
        except pa.ArrowException:  # lists, records and raw bytes
            cells = [None if cell is None else str(cell) for cell in column.to_pylist()]
            return pa.chunked_array([cells], pa.string())

    def is_numeric(self, name: str) -> bool:
        """Whether the column is meant to hold numbers: at least half of its cells do."""
        column = self.column(name)
        if not _is_text(column):
            return _holds_numbers(column)
        filled = self.sample.column(name).drop_null()
        values, unread = numerals.parse(filled if len(filled) else column, self.decimal or ".")
        return bool(pc.count(values).as_py() >= np.sum(unread.to_numpy(zero_copy_only=False)))

    def numbers(self, names: Sequence[str]) -> pd.DataFrame:
        """These columns as floats, with NaN for a gap. Other text is an error."""
        if absent := [name for name in names if not self.header.candidates(name)]:
            raise InputError(f"There is no column {listed(absent, 'or')}. Add it, or use --ignore.")
        columns = dict(zip(names, threaded_map(self._floats, names), strict=True))
        return pd.DataFrame(columns, index=self.rows, copy=False)

    def readable(self, name: str) -> Array:
        """A numeric column as floats, with NaN for any cell that is not a number."""
        column = self.column(name)
        if not _is_text(column):
            return self._floats(name)
        return numerals.parse(column, self.decimal)[0].to_numpy()

    def to_frame(self) -> pd.DataFrame:
        """Numbers as numbers, and the rest as text. Ids that a float would spoil stay text."""
        columns = {}
        for name in self.header.names:
            numeric = self.is_numeric(name) and not self.has_codes(name)
            columns[name] = self._floats(name) if numeric else self.text(name).to_numpy()
        return pd.DataFrame(columns)

    def has_codes(self, name: str) -> bool:
        """Whether it holds digits that are no quantity: 007, or more than a float keeps."""
        cells = self.sample.text(name)
        digits, code = (pc.match_substring_regex(cells, p) for p in (r"^\d*$", r"^0\d|^\d{16}"))
        return bool(pc.all(digits).as_py() and pc.any(code).as_py())

    def _floats(self, name: str) -> Array:
        column = self.column(name)
        if _holds_numbers(column):
            return column.cast(pa.float64(), safe=False).to_numpy()
        cells = column if _is_text(column) else self.text(name)
        values, unread = numerals.parse(cells, self.decimal)
        if pc.any(unread).as_py():
            shown = pd.Series(cells.to_numpy(), self.rows, name=name)
            bad = unread.to_numpy()
            ambiguous = numerals.is_number(shown.iloc[bad.argmax()])
            fault = "could have a decimal or a thousands comma (--decimal says which)"
            refuse_cells(shown, bad, fault if ambiguous else "is not a number")
        return values.to_numpy()


def _is_text(column: Any) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def _holds_numbers(column: Any) -> bool:
    kinds = ("integer", "floating", "decimal", "boolean", "null")
    return any(getattr(pa.types, f"is_{kind}")(column.type) for kind in kinds)
