"""CSV and its relatives. CleverCSV tells the separator, and Arrow splits the cells."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from svmqp.data.tables.numerals import NO_VALUE, is_number
from svmqp.data.tables.table import Table
from svmqp.display.words import counted
from svmqp.errors import InputError
from svmqp.io.formats.asides import without_asides
from svmqp.io.formats.content import Content
from svmqp.io.formats.heading import SAMPLE_ROWS, Heading, find_heading

_SEPARATORS = [",", ";", "\t", "|", " "]
# CleverCSV tries every dialect on its sample, so that is kept short, but to no fewer than 3 lines.
_SNIFFED_CHARACTERS, _SNIFFED_LINES = 8000, 3
# Arrow splits blocks of this size side by side. A row must fit in one.
_BLOCK_BYTES = 2**22
_SHOWN_CHARACTERS = 60
# A line in a quoted cell is taken for a swallowed row if it has a row's separators. Prose may have
# a few, and a pattern can count only so many.
_FEWEST_SEPARATORS, _MOST_SEPARATORS = 3, 100
_LINE = re.compile(rb".*\n|.+")
_INTEGER, _FLOAT = re.compile(r"0|-?[1-9]\d*"), re.compile(r"-?\d*\.?\d*([eE][+-]?\d+)?")
_SURE_POINT = re.compile(r"\b0\.|\.(?!\d{3}$)")  # unlike that of 1.234, which may be a thousand
_HASHED_LINE = re.compile(rb"\n[ \t]*#.*")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")


@dataclass(frozen=True)
class Dialect:
    """How a text file's rows are written, and where they start."""

    separator: str
    heading: Heading
    lines_above: int
    padded: bool  # a space follows each separator
    types: Mapping[int, Any]  # of the columns that start with many different plain numbers

    @classmethod
    def of(cls, text: Content) -> Dialect:
        stream, comments = (line[0].decode().replace("\0", "") for line in _LINE.finditer(text)), []
        lines: list[str] = []
        for line in stream:
            if line.strip() and not line.lstrip().startswith("#"):
                lines = [line, *islice(stream, SAMPLE_ROWS)]
                break
            comments.append(line)
        separator = _separator(lines)
        comment = next((line for line in reversed(comments) if line.strip("# \t\n")), "")
        rows, starts = _split(
            ["\n" if line.startswith("# ") else line for line in lines], separator
        )
        heading = find_heading(rows, _split([comment.lstrip("# \t")], separator)[0][0])
        padded = any(line.count(separator) == line.count(separator + " ") > 0 for line in lines)
        types = _number_types(rows[heading.body :], len(heading.names))
        return cls(separator, heading, len(comments) + starts[heading.body], padded, types)

    def start(self, text: Content) -> int:
        """Where the rows start in the file's text."""
        return sum(len(line[0]) for line in islice(_LINE.finditer(text), self.lines_above))

    def read(
        self, text: Content, start: int, first_row: int, decimal: str | None, verbatim: bool
    ) -> Table:
        """The rows of `text` from the byte `start`, where the line numbered `first_row` is.

        Unless every cell is wanted `verbatim`, columns of plain numbers are parsed at once.
        """
        notes = list(self.heading.notes)
        if text.find(b"#", start) >= 0:
            text, start = self._without_comments(text[start:], notes), 0
        if self.separator == " ":
            text, start = _single_spaced(text[start:]), 0
        elif self.padded:
            padded, tight = f'{self.separator} "'.encode(), f'{self.separator}"'.encode()
            text, start = text[start:].replace(padded, tight), 0
        body, quoted = memoryview(text)[start:], text.find(b'"', start) >= 0
        types = {} if verbatim else self.types
        cells, lines = self._rows(body, quoted, first_row, types)
        mark = decimal or ("." if pa.float64() in self.types.values() else None)
        table = Table.of(cells, lines, mark, notes=tuple(notes), units=self.heading.units)
        if quoted and _count(body, "\n") > len(cells) - (text[-1:] != b"\n"):
            self._refuse_swallowed_rows(table, unpaired=_count(body, '"') % 2 == 1)
        return without_asides(table)

    def _without_comments(self, body: bytes, notes: list[str]) -> bytes:
        """Comments become empty lines, so that the rows keep their numbers."""
        body, tally, quotes, seen = b"\n" + body, Counter[bool](), 0, 0

        def kept(line: re.Match[bytes]) -> bytes:
            nonlocal quotes, seen
            quotes, seen = quotes + body.count(b'"', seen, line.start()), line.start()
            if quotes % 2:  # inside a cell of several lines
                return line[0]
            tally[is_row := self._is_row(line[0].decode().strip("\n"))] += 1
            seen = seen if is_row else line.end()
            return line[0] if is_row else b"\n"

        rows = _HASHED_LINE.sub(kept, body)[1:]
        if tally[False]:
            notes.append(f"Skipped {counted(tally[False], 'comment')} below the header.")
        if tally[True]:
            notes.append(
                f"Read as data, and not as comments: {counted(tally[True], 'row')} with # first."
            )
        return rows

    def _is_row(self, line: str) -> bool:
        """Whether a line that starts with # has a cell that fits each column, as an id #7 does."""
        cells = [cell.strip() for cell in _split([line], self.separator)[0][0]]
        if len(cells) != len(self.heading.names):
            return False
        if _SPREADSHEET_ERROR.fullmatch(cells[0]):
            return True
        numeric = self.heading.numeric or range(1, len(cells))
        if 0 in numeric:  # a row of numbers that was commented out
            return False
        numbers = [cells[j] for j in numeric if j < len(cells)]
        return any(map(is_number, numbers)) or all(cell.lower() in NO_VALUE for cell in numbers)

    def _rows(
        self, body: memoryview, quoted: bool, first_row: int, types: Mapping[int, Any]
    ) -> tuple[pa.Table, pd.Index]:
        """The cells, and each row's number. A line with too few or too many cells is an error."""
        misfits: list[Any] = []
        cells = self._cells(body, quoted, misfits, types, threads=True)
        if not misfits:
            return cells, pd.RangeIndex(first_row, first_row + len(cells))
        # Arrow numbers the lines only on one thread.
        cells = self._cells(body, quoted, misfits := [], types, threads=False)
        for line in misfits:
            if line.text.strip(f" \t`\x1a{self.separator}"):
                raise InputError(
                    f"Row {first_row + line.number - 1} has {counted(line.actual_columns, 'cell')} "
                    f"where the table has {line.expected_columns}: "
                    f"{line.text[:_SHOWN_CHARACTERS]!r}. Give it one cell for each column, close "
                    "its quotes, or start it with # to make it a comment."
                )
        lines = np.delete(np.arange(len(cells) + len(misfits)), [m.number - 1 for m in misfits])
        return cells, pd.Index(first_row + lines)

    def _refuse_swallowed_rows(self, table: Table, unpaired: bool) -> None:
        """A stray quote makes one cell of all the rows up to the next."""
        separators = np.clip(len(self.heading.names) - 1, _FEWEST_SEPARATORS, _MOST_SEPARATORS)
        pattern = r"\n" if unpaired else rf"\n(.*[{self.separator}]){{{separators}}}"
        for column in (column for column in table.cells.columns if column.type == "string"):
            at = pc.index(pc.match_substring_regex(column, pattern), True).as_py()
            if at >= 0:
                raise InputError(
                    f"Row {table.rows[at]} opens a quote that takes in the rows below. Close it."
                )

    def _cells(
        self,
        body: memoryview,
        quoted: bool,
        misfits: list[Any],
        types: Mapping[int, Any],
        threads: bool,
    ) -> pa.Table:
        def set_aside(line: Any) -> str:
            misfits.append(line)
            return "skip"

        keys = [str(j) for j in range(len(self.heading.names))]
        try:
            cells = arrow_csv.read_csv(
                pa.BufferReader(body or b"\n"),
                arrow_csv.ReadOptions(
                    column_names=keys, use_threads=threads, block_size=_BLOCK_BYTES
                ),
                arrow_csv.ParseOptions(
                    delimiter=self.separator,
                    quote_char=quoted and '"',
                    newlines_in_values=quoted,
                    ignore_empty_lines=False,
                    invalid_row_handler=set_aside,
                ),
                arrow_csv.ConvertOptions(
                    column_types={key: types.get(int(key), pa.string()) for key in keys},
                    null_values=["", " "],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid as error:
            if types:  # some cell is no plain number; its text will tell what it is
                misfits.clear()
                return self._cells(body, quoted, misfits, {}, threads)
            raise InputError(f"The rows cannot be read ({error}). Close every quote.") from error
        return cells.rename_columns(self.heading.names)


def read_delimited(text: Content, decimal: str | None, verbatim: bool) -> Table:
    dialect = Dialect.of(text)
    return dialect.read(text, dialect.start(text), dialect.lines_above + 1, decimal, verbatim)


def _number_types(rows: list[list[str]], width: int) -> dict[int, Any]:
    """Labels and codes, whose spelling matters, have few values or start with + or 0."""
    types = {}
    for j, cells in enumerate(zip(*(row for row in rows if len(row) == width), strict=True)):
        distinct = set(cells) - {""}
        if 2 * len(distinct) <= SAMPLE_ROWS:
            continue
        if all(map(_INTEGER.fullmatch, distinct)):
            types[j] = pa.int64()
        elif all(map(_FLOAT.fullmatch, distinct)) and any(map(_SURE_POINT.search, distinct)):
            types[j] = pa.float64()
    return types


def _count(body: memoryview, letter: str) -> int:
    codes = np.frombuffer(body, np.uint8)
    blocks = (codes[at : at + _BLOCK_BYTES] for at in range(0, len(codes), _BLOCK_BYTES))
    return sum(int(np.count_nonzero(block == ord(letter))) for block in blocks)


def _separator(lines: list[str]) -> str:
    """Told from the last lines, since a title does not follow the table's rules."""
    sample = [line for line in lines if line.strip() and not line.startswith("# ")]
    while len(sample) > _SNIFFED_LINES and sum(map(len, sample)) > _SNIFFED_CHARACTERS:
        del sample[0]
    if not any(other in line for line in sample for other in _SEPARATORS[1:]):
        return ","  # nothing to choose, which spares an import of a tenth of a second
    import clevercsv

    dialect = clevercsv.Sniffer().sniff("".join(sample), _SEPARATORS)
    return dialect.delimiter if dialect and dialect.delimiter else ","


def _split(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The rows in these lines, and the line at which each starts."""
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, starts = [], [0]
    try:
        for row in reader:
            rows.append(row)
            starts.append(reader.line_num)
    except csv.Error as error:
        raise InputError(f"The file is not a table ({error}).") from error
    return rows, starts


def _single_spaced(body: bytes) -> bytes:
    body = body.replace(b"\t", b" ")
    while b"  " in body:
        body = body.replace(b"  ", b" ")
    return body.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")
