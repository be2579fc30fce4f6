"""CSV and its relatives. Arrow splits the cells."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from svmqp.data.arrays import Indices
from svmqp.data.tables.table import Table
from svmqp.display.words import counted, excerpt
from svmqp.errors import InputError
from svmqp.io.formats.asides import without_asides
from svmqp.io.formats.dialect import Dialect
from svmqp.io.formats.hints import Hints

# Arrow parses a block of this size at a time, so no row may be longer.
_BLOCK_BYTES = 2**24
# A line in a quoted cell is taken for a swallowed row if it has as many separators as a row, and
# at least this many, since prose may have a few.
_FEWEST_SEPARATORS = 3
# Quoted cells are matched too, so that their lines are passed over.
_COMMENT_OR_BLANK = re.compile(rb'(?m)("[^"]*")|^[ \t]*(#.*|(?=\n))')


def read_delimited(
    text: bytes, code_page: str | None, dialect: Dialect, hints: Hints, above: int = 0
) -> Table:
    """The rows of a text that has `above` lines of its file before it. Every cell stays text."""
    body = dialect.body(text)
    notes = list(dialect.heading.notes)
    if code_page:
        notes.append(f"The text was read as {code_page}. If names look wrong, use --encoding.")
    quoted = b'"' in body
    if dialect.separator == " ":
        body = b"\n".join(b" ".join(line.split()) for line in body.split(b"\n"))
    elif dialect.padded and quoted:
        body = body.replace(f'{dialect.separator} "'.encode(), f'{dialect.separator}"'.encode())
    # Arrow would take a blank line for a row of gaps.
    if b"#" in body or (hints.verbatim and b"\n\n" in text):
        body = _without_comments(dialect, body, notes)
    cells, misfits = _cells(dialect, body, quoted)
    table = Table.of(
        cells,
        _row_numbers(dialect, len(cells), misfits, above + dialect.lines_above),
        decimal=hints.decimal,
        notes=tuple(notes),
        units=dialect.heading.units,
        code_page=code_page,
    )
    if quoted and body.count(b"\n", 0, -1) >= len(cells):
        _refuse_swallowed_rows(dialect, table, unpaired=body.count(b'"') % 2 == 1)
    table = without_asides(table, hints.verbatim)
    return replace(table, wary=dialect.separator != "," and "," in table.marks)


def _without_comments(dialect: Dialect, body: bytes, notes: list[str]) -> bytes:
    tally = Counter[bool]()

    def kept(match: re.Match[bytes]) -> bytes:
        quoted, comment = match.groups()
        is_row = bool(comment) and dialect.is_row(comment.decode())
        tally[is_row] += bool(comment)
        # Of a table of one column, a blank line is a gap.
        is_gap = not comment and len(dialect.heading.names) == 1
        return match[0] if quoted or is_row or is_gap else _no_row(dialect)

    rows = _COMMENT_OR_BLANK.sub(kept, body)
    if tally[False]:
        notes.append(f"Skipped {counted(tally[False], 'comment')} below the header.")
    if tally[True]:
        notes.append(
            f"Read as data, and not as comments: {counted(tally[True], 'row')} with # first."
        )
    return rows


def _no_row(dialect: Dialect) -> bytes:
    """A line with an empty cell too many. It is skipped but counted, so rows keep their numbers."""
    return dialect.separator.encode() * len(dialect.heading.names)


def _row_numbers(dialect: Dialect, rows: int, misfits: list[Any], above: int) -> Indices:
    """A line with too few or too many cells is an error, unless it is blank."""
    for line in misfits:
        if line.text.strip(f" \t`\x1a{dialect.separator}"):
            raise InputError(
                f"Row {above + line.number} has {counted(line.actual_columns, 'cell')} "
                f"where the table has {line.expected_columns}: "
                f"{excerpt(line.text)}. Give it one cell for each column, close "
                "its quotes, or start it with # to make it a comment."
            )
    return above + 1 + np.delete(np.arange(rows + len(misfits)), [m.number - 1 for m in misfits])


def _refuse_swallowed_rows(dialect: Dialect, table: Table, unpaired: bool) -> None:
    """A stray quote makes one cell of all the rows up to the next."""
    least = 0 if unpaired else max(len(dialect.heading.names) - 1, _FEWEST_SEPARATORS)
    for column in table.cells.columns:
        for at in pc.indices_nonzero(pc.match_substring(column, "\n")).to_pylist():
            below = column[at].as_py().split("\n")[1:]
            if any(line.count(dialect.separator) >= least for line in below):
                raise InputError(
                    f"Row {table.rows[at]} opens a quote that takes in the rows below. Close it."
                )


def _cells(
    dialect: Dialect, body: bytes, quoted: bool, threads: bool = True
) -> tuple[pa.Table, list[Any]]:
    """The rows that have a cell for each column, and the lines that do not."""
    misfits: list[Any] = []

    def set_aside(line: Any) -> str:
        misfits.append(line)
        return "skip"

    names = dialect.heading.names
    try:
        cells = arrow_csv.read_csv(
            pa.BufferReader(body or _no_row(dialect)),
            arrow_csv.ReadOptions(column_names=names, use_threads=threads, block_size=_BLOCK_BYTES),
            arrow_csv.ParseOptions(
                delimiter=dialect.separator,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
                invalid_row_handler=None if threads else set_aside,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=["", " "],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid as error:
        if threads:  # only on one thread does Arrow number the lines that do not fit
            return _cells(dialect, body, quoted, threads=False)
        raise InputError(f"The rows cannot be read ({error}). Close every quote.") from error
    return cells, misfits
