"""CSV and its relatives. CleverCSV tells the separator, and Arrow splits the cells."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import Any

import clevercsv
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
_HASHED_LINE = re.compile(rb"\n[ \t]*#.*")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")


@dataclass(frozen=True)
class Dialect:
    """How a text file's rows are written, and where they start."""

    separator: str
    heading: Heading
    lines_above: int
    padded: bool  # a space follows each separator

    @classmethod
    def of(cls, text: bytes) -> Dialect:
        stream, comments = (line.decode().replace("\0", "") for line in io.BytesIO(text)), []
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
        return cls(separator, heading, len(comments) + starts[heading.body], padded)

    def start(self, text: bytes) -> int:
        """Where the rows start in the file's text."""
        return sum(map(len, islice(io.BytesIO(text), self.lines_above)))

    def read(self, text: bytes, start: int, first_row: int, decimal: str | None) -> Table:
        """The rows of `text` from the byte `start`, where the line numbered `first_row` is."""
        notes = list(self.heading.notes)
        if text.find(b"#", start) >= 0:
            text, start = self._without_comments(text[start:], notes), 0
        if self.separator == " ":
            text, start = _single_spaced(text[start:]), 0
        elif self.padded:
            padded, tight = f'{self.separator} "'.encode(), f'{self.separator}"'.encode()
            text, start = text[start:].replace(padded, tight), 0
        quoted = text.find(b'"', start) >= 0
        cells, lines = self._rows(memoryview(text)[start:], quoted, first_row)
        table = Table.of(cells, lines, decimal, notes=tuple(notes), units=self.heading.units)
        if quoted and text.count(b"\n", start) > len(cells) - (text[-1:] != b"\n"):
            self._refuse_swallowed_rows(table, unpaired=text.count(b'"', start) % 2 == 1)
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

    def _rows(self, body: memoryview, quoted: bool, first_row: int) -> tuple[pa.Table, pd.Index]:
        """The cells, and each row's number. A line with too few or too many cells is an error."""
        misfits: list[Any] = []
        cells = self._cells(body, quoted, misfits, threads=True)
        if not misfits:
            return cells, pd.RangeIndex(first_row, first_row + len(cells))
        # Arrow numbers the lines only on one thread.
        cells = self._cells(body, quoted, misfits := [], threads=False)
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
        for column in table.cells.columns:
            at = pc.index(pc.match_substring_regex(column, pattern), True).as_py()
            if at >= 0:
                raise InputError(
                    f"Row {table.rows[at]} opens a quote that takes in the rows below. Close it."
                )

    def _cells(self, body: memoryview, quoted: bool, misfits: list[Any], threads: bool) -> pa.Table:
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
                    column_types=dict.fromkeys(keys, pa.string()),
                    null_values=["", " "],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid as error:
            raise InputError(f"The rows cannot be read ({error}). Close every quote.") from error
        return cells.rename_columns(self.heading.names)


def read_delimited(text: bytes, decimal: str | None = None) -> Table:
    dialect = Dialect.of(text)
    return dialect.read(text, dialect.start(text), dialect.lines_above + 1, decimal)


def _separator(lines: list[str]) -> str:
    """Told from the last lines, since a title does not follow the table's rules."""
    sample = [line for line in lines if line.strip() and not line.startswith("# ")]
    while len(sample) > _SNIFFED_LINES and sum(map(len, sample)) > _SNIFFED_CHARACTERS:
        del sample[0]
    dialect = clevercsv.Sniffer().sniff("".join(sample), _SEPARATORS) if sample else None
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
