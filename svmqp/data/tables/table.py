"""A table whose cells stay as they were written until someone asks for numbers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from svmqp.data.arrays import Array, Mask
from svmqp.data.tables import numerals
from svmqp.data.tables.frames import as_pandas
from svmqp.data.tables.numerals import matching
from svmqp.data.tables.pairing import Header
from svmqp.display.words import excerpt, listed
from svmqp.errors import InputError
from svmqp.records import record
from svmqp.runtime.resources import threaded_map

# A sample is some runs of rows from all over the table. Single rows might keep step with a cycle.
_RUNS = 20
_RUN_ROWS = 50
# With this many different words among its numbers, a column holds names, as 2011fe beside 1166.
_MANY_WORDS = 20
_NAME = r"^\s*[\pL\pN_.+-]*[\pL_][\pL\pN_.+-]*\s*$"
IF_A_GAP = "Correct the cell, or if it means a missing value, name it in --missing."
# What is wrong with a cell that is no number, and the remedy, by a pattern that it matches.
_FAULTS = {
    numerals.LIMIT: (
        "is a limit, which is neither a measured value nor a missing one",
        "Give such cells a value within the limit and an error that spans it, such as half the "
        "limit for both, or leave the column out with --ignore.",
    ),
    numerals.SIGNED: (
        "is a number with a sign of currency or per cent",
        "Save the column as plain numbers, or leave it out with --ignore.",
    ),
    numerals.TWO_WAYS: (
        "could have a decimal mark or a mark for thousands",
        "State the decimal mark with --decimal.",
    ),
}


@record
class Table:
    """`rows` names each row: by a frame's index, or by the number that a spreadsheet would show."""

    cells: pa.Table
    rows: pd.Index
    decimal: str | None = None  # for columns that do not show their own
    wary: bool = False  # the file has decimal commas, so 1.234 is not plainly a fraction
    notes: tuple[str, ...] = ()  # what reading passed over, or had to decide
    units: Mapping[str, str] = field(default_factory=dict)
    index: tuple[str, ...] = ()  # the columns that the file itself marks as its index
    code_page: str | None = None  # as guessed, of a text file that is not Unicode
    typed: bool = False  # the format states each column's type, so a word in text is no typo
    named: bool = True  # or else a frame had only numbers for labels

    @classmethod
    def of(cls, cells: pa.Table, rows: Any = None, **known: Any) -> Table:
        """A file's table, with a name for every column. By default its rows count from 1."""
        names = [name.strip() for name in cells.column_names]
        used = [j for j, name in enumerate(names) if name or cells[j].null_count < len(cells)]
        cells = pa.table(
            [_ordinary(cells[j]) for j in used], [names[j] or f"Unnamed: {j}" for j in used]
        )
        return cls(cells, pd.Index(range(1, len(cells) + 1) if rows is None else rows), **known)

    @classmethod
    def of_frame(cls, frame: Any) -> Table:
        """Any library's frame. Labels that are not text become so."""
        frame = as_pandas(frame)
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"frame must be a data frame or a table, not {type(frame).__name__}.")
        units = frame.attrs.get("units", {})
        frame = frame.copy(deep=False)
        frame.attrs = {}  # pandas would copy them for every column
        columns = [_from_pandas(column) for _, column in frame.items()]
        named = any(isinstance(label, str) for label in frame.columns)
        cells = pa.table(columns, list(map(str, frame.columns)))
        return cls(cells, frame.index, units=units, named=named)

    @cached_property
    def header(self) -> Header:
        return Header(self.cells.column_names)

    @cached_property
    def sample(self) -> Table:
        """About a thousand rows from all over the table."""
        starts = np.linspace(0, len(self) - _RUN_ROWS, _RUNS, dtype=int)
        return self[np.isin(np.arange(len(self)), np.add.outer(starts, range(_RUN_ROWS)))]

    @cached_property
    def worded(self) -> list[str]:
        """The columns of the sample that hold text other than plain numbers."""
        columns = zip(self.header.names, self.sample.cells.columns, strict=True)
        return [name for name, cells in columns if is_text(cells) and numerals.plain(cells) is None]

    @cached_property
    def marks(self) -> set[str | None]:
        """The decimal marks that the columns show, each on its own, if any number has a comma."""
        if not any(self._shows(name, r"^[-+−]?[\d.\pZ]*,\d") for name in self.worded):
            return set()
        return set().union(*map(numerals.marks, filter(is_text, self.sample.cells.columns)))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Mask) -> Table:
        if rows.all():
            return self
        return replace(self, cells=self.cells.filter(rows), rows=self.rows[rows])

    def noted(self, *notes: str) -> Table:
        return replace(self, notes=(*self.notes, *notes))

    def assuming(self, decimal: str | None) -> Table:
        """The table with this decimal mark, unless one was stated."""
        if self.decimal or not decimal:
            return self
        table = replace(self, decimal=decimal)
        doubts = (None in numerals.marks(c) for c in self.sample.cells.columns if is_text(c))
        if (decimal == "," or self.marks) and any(doubts):
            return table.noted(
                f"Where a column does not show its decimal mark, as with 1.234 or 1,234, it is "
                f"{decimal!r}, as in the training rows. --decimal states another."
            )
        return table

    def without(self, words: Sequence[str]) -> Table:
        """The table with a gap for each cell that is one of these words, such as ND."""
        if not words:
            return self
        marks = pa.array(words, pa.string())
        columns = [
            pc.if_else(pc.is_in(pc.utf8_trim_whitespace(c), marks), None, c) if is_text(c) else c
            for c in self.cells.columns
        ]
        return replace(self, cells=pa.table(columns, self.cells.column_names))

    def including(self, constants: dict[str, str | None]) -> Table:
        """The table with those of these columns that it lacks, each the same in every row."""
        cells = self.cells
        for name, value in reversed(constants.items()):
            if not self.has(name):
                cells = cells.add_column(0, name, pa.repeat(pa.scalar(value, "string"), len(self)))
        return replace(self, cells=cells)

    def has(self, name: str) -> bool:
        return bool(self.header.candidates(name))

    def column(self, name: str) -> Any:
        return self.cells[self.header.find(name)]

    def unit(self, name: str) -> str | None:
        return self.units.get(self.header.find(name))

    def text(self, name: str) -> Any:
        """A column's cells as text, without their padding."""
        return pc.utf8_trim_whitespace(_as_text(self.column(name)))

    def is_numeric(self, name: str) -> bool:
        """Whether the column is meant to hold numbers: at least half of its cells do."""
        column = self.column(name)
        if not is_text(column):
            return _holds_numbers(column)
        cells = self.sample.column(name).drop_null()
        cells = cells if len(cells) else column
        values, unread = numerals.parse(cells, ".")
        if not unread.any():
            return not (self.typed and numerals.parse(column, ".")[1].any())
        if self.typed or self._shows(name, r"^0\d+$"):  # codes, such as 000 beside c0c
            return False
        numbers = np.asarray(values.is_valid()) | matching(cells, numerals.SIGNED)
        if not numbers.any():  # without any, <30 and >60 are categories
            return False
        numbers |= matching(cells, numerals.LIMIT)
        names = cells.filter(unread & matching(cells, _NAME)).unique()
        return bool(numbers.sum() >= np.sum(unread & ~numbers) and len(names) < _MANY_WORDS)

    def has_codes(self, name: str) -> bool:
        """Whether it holds digits that are no quantity: 007, or more than a float keeps."""
        return self._shows(name, r"^0\d|^\d{16}") and not self._shows(name, r"\D")

    def numbers(self, names: Sequence[str]) -> dict[str, Array]:
        """These columns as floats, with NaN for a gap. Other text is an error."""
        if absent := [name for name in names if not self.has(name)]:
            raise InputError(f"There is no column {listed(absent, 'or')}. Add it, or use --ignore.")
        new = [name for name in names if name not in self._parsed]
        self._parsed.update(zip(new, threaded_map(self._floats, new), strict=True))
        return {name: self._parsed[name] for name in names}

    def readable(self, name: str) -> Array:
        """A numeric column as floats, with NaN for any cell that is not a number."""
        return self._parse(name)[0].to_numpy()

    def refuse(
        self, name: str, bad: Any, fault: str, remedy: str = "Correct the cell, or leave it empty."
    ) -> None:
        """Raise an error that names the first `bad` cell of a column, if there is one."""
        if np.any(bad):
            at = int(np.argmax(bad))
            shown = excerpt(self.text(name)[at].as_py() or "")
            raise InputError(
                f"{self.rows.name or 'Row'} {self.rows[at]}, column {name!r}: {shown} {fault}. "
                f"{remedy}"
            )

    def to_frame(self) -> pd.DataFrame:
        """Numbers as numbers, and the rest as text. Ids, prices and percentages stay text."""
        names = self.header.names
        numbers = self.numbers(list(filter(self._holds_quantities, names)))
        columns = {n: numbers[n] if n in numbers else self.text(n).to_pandas() for n in names}
        frame = pd.DataFrame(columns)
        if self.units:
            frame.attrs["units"] = dict(self.units)
        return frame

    @cached_property
    def _parsed(self) -> dict[str, Array]:
        return {}

    def _holds_quantities(self, name: str) -> bool:
        signed = name in self.worded and self._shows(name, numerals.SIGNED)
        return self.is_numeric(name) and not signed and not self.has_codes(name)

    def _shows(self, name: str, pattern: str) -> bool:
        """Whether a column of the sample holds the pattern."""
        return bool(matching(self.sample.text(name), pattern).any())

    def _parse(self, name: str) -> tuple[Any, Any]:
        """The floats, and a mask of the cells that hold other text."""
        column = self.column(name)
        if _holds_numbers(column):
            return column.cast(pa.float64(), safe=False), False
        return numerals.parse(_as_text(column), self.decimal, self.wary)

    def _floats(self, name: str) -> Array:
        values, unread = self._parse(name)
        if np.any(unread):
            cell = self.text(name).filter(unread)[:1]
            faults = (fault for pattern, fault in _FAULTS.items() if matching(cell, pattern))
            self.refuse(name, unread, *next(faults, ("is not a number", IF_A_GAP)))
        return values.to_numpy()


def _from_pandas(column: pd.Series) -> Any:
    if column.dtype == np.float64:  # lent as it is, with NaN for a gap
        return pa.array(column.to_numpy())
    try:
        return _ordinary(pa.table({"cells": pa.array(column)})[0])
    except (pa.ArrowException, OverflowError):  # text and numbers mixed, or objects
        return pa.array(column.astype(str).to_numpy(object), pa.string(), column.isna().to_numpy())


def _ordinary(column: Any) -> Any:
    """A column of a type that every Arrow function takes: numbers, times or plain text."""
    if pa.types.is_dictionary(column.type):
        return _ordinary(column.cast(column.type.value_type))
    plain = (
        is_text(column) or pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type)
    )
    return column if plain else _as_text(column)


def _as_text(column: Any) -> Any:
    try:
        return column.cast(pa.string())
    except pa.ArrowException:  # lists, records and raw bytes
        cells = [None if cell is None else str(cell) for cell in column.to_pylist()]
        return pa.chunked_array([cells], pa.string())


def is_text(column: Any) -> bool:
    return column.type in (pa.string(), pa.large_string())


def _holds_numbers(column: Any) -> bool:
    """Of an ordinary column."""
    return not is_text(column) and not pa.types.is_temporal(column.type)
