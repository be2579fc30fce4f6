"""CSV and its relatives. CleverCSV tells the separator, and Arrow splits the cells."""

from __future__ import annotations

import csv
import io
from dataclasses import dataclass
from itertools import islice
from typing import Any

import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from svmqp.errors import InputError
from svmqp.io.heading import SAMPLE_ROWS, find_heading
from svmqp.io.table import Table

_SEPARATORS = [",", ";", "\t", "|", " "]
_SNIFFED_CHARACTERS = 8000
_COMMENT = r"^\s*#(\s|$)"


@dataclass(frozen=True)
class Layout:
    """How a text file's rows are written, and where they start."""

    separator: str
    names: list[str]
    lines_above: int
    padded: bool  # a space follows each separator
    notes: tuple[str, ...]

    @classmethod
    def of(cls, text: bytes) -> Layout:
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
        names = _split([comment.lstrip("# \t")], separator)[0][0]
        heading = find_heading(rows, names)
        padded = any(line.count(separator) == line.count(separator + " ") > 0 for line in lines)
        above = len(comments) + starts[heading.body]
        return cls(separator, heading.names, above, padded, heading.notes)

    def body(self, text: bytes) -> bytes:
        stream = io.BytesIO(text)
        return text[sum(map(len, islice(stream, self.lines_above))) :]

    def read(self, body: bytes, first_row: int, decimal: str | None = None) -> Table:
        """The rows of `body`, whose first line has the number `first_row`."""
        if self.separator == " ":
            body = _single_spaced(body)
        elif self.padded:
            body = body.replace(f'{self.separator} "'.encode(), f'{self.separator}"'.encode())
        misfits: list[Any] = []
        cells = self._cells(body, misfits, threads=True)
        if misfits:  # Arrow numbers the lines only on one thread
            cells = self._cells(body, misfits := [], threads=False)
        for line in misfits:
            if line.text.strip(f" \t`\x1a{self.separator}") and line.text.lstrip()[0] != "#":
                raise InputError(
                    f"Row {first_row + line.number - 1} has {line.actual_columns} "
                    f"cell{'s' * (line.actual_columns > 1)} where the table has "
                    f"{line.expected_columns}: {line.text[:60]!r}. Give it one cell for each "
                    "column, close its quotes, or start it with # to make it a comment."
                )
        numbers = np.delete(np.arange(len(cells) + len(misfits)), [m.number - 1 for m in misfits])
        table = Table.of(cells, first_row + numbers, decimal, self.notes).without_empty_rows()
        if not table.cells.num_columns:
            return table
        if b'"' in body and body.count(b"\n") > len(cells) + len(misfits) - (body[-1:] != b"\n"):
            self._refuse_swallowed_rows(table, unpaired=body.count(b'"') % 2 == 1)
        comments = pc.match_substring_regex(table.cells[0], _COMMENT).fill_null(False)
        return table[~comments.to_numpy()]

    def _refuse_swallowed_rows(self, table: Table, unpaired: bool) -> None:
        """A stray quote makes one cell of all the rows up to the next."""
        separators = min(max(len(self.names) - 1, 3), 100)
        pattern = r"\n" if unpaired else rf"\n(.*[{self.separator}]){{{separators}}}"
        for column in table.cells.columns:
            at = pc.index(pc.match_substring_regex(column, pattern), True).as_py()
            if at >= 0:
                raise InputError(
                    f"Row {table.rows[at]} opens a quote that takes in the rows below. Close it."
                )

    def _cells(self, body: bytes, misfits: list[Any], threads: bool) -> pa.Table:
        def set_aside(line: Any) -> str:
            misfits.append(line)
            return "skip"

        keys = [str(j) for j in range(len(self.names))]
        try:
            cells = arrow_csv.read_csv(
                pa.BufferReader(body or b"\n"),
                arrow_csv.ReadOptions(column_names=keys, use_threads=threads, block_size=2**24),
                arrow_csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=b'"' in body,
                    ignore_empty_lines=False,
                    invalid_row_handler=set_aside,
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(keys, pa.string()),
                    null_values=["", " "],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid as error:
            raise InputError(f"The rows cannot be read ({error}). Close every quote.") from error
        return cells.rename_columns(self.names)


def read_delimited(text: bytes, decimal: str | None = None) -> Table:
    layout = Layout.of(text)
    return layout.read(layout.body(text), layout.lines_above + 1, decimal)


def _separator(lines: list[str]) -> str:
    """Told from the last lines, since a title does not follow the table's rules."""
    sample = [line for line in lines if line.strip() and not line.startswith("# ")]
    while len(sample) > 3 and sum(map(len, sample)) > _SNIFFED_CHARACTERS:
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
