"""CSV and its relatives. Arrow splits the cells."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from svmqp.data.tables.table import Table
from svmqp.display.words import counted
from svmqp.errors import InputError
from svmqp.io.formats.asides import without_asides
from svmqp.io.formats.content import Content
from svmqp.io.formats.dialect import Dialect

# Arrow splits blocks of this size side by side. A row must fit in one.
_BLOCK_BYTES = 2**22
_SHOWN_CHARACTERS = 60
# A line in a quoted cell is taken for a swallowed row if it has as many separators as a row. That
# count is kept in this range: prose may have a few, and a regular expression cannot count many.
_FEWEST_SEPARATORS, _MOST_SEPARATORS = 3, 100
_HASHED_LINE = re.compile(rb"\n[ \t]*#.*")


def read_delimited(text: Content, decimal: str | None, verbatim: bool) -> Table:
    dialect = Dialect.of(text)
    return read_rows(dialect, text, dialect.start(text), dialect.lines_above + 1, decimal, verbatim)


def read_rows(
    dialect: Dialect, text: Content, start: int, first_row: int, decimal: str | None, verbatim: bool
) -> Table:
    """The rows of `text` from the byte `start`, where the line numbered `first_row` is.

    Unless every cell is wanted `verbatim`, columns of plain numbers are parsed at once.
    """
    notes = list(dialect.heading.notes)
    if text.find(b"#", start) >= 0:
        text, start = _without_comments(dialect, text[start:], notes), 0
    if dialect.separator == " ":
        text, start = _single_spaced(text[start:]), 0
    elif dialect.padded:
        padded, tight = f'{dialect.separator} "'.encode(), f'{dialect.separator}"'.encode()
        text, start = text[start:].replace(padded, tight), 0
    body, quoted = memoryview(text)[start:], text.find(b'"', start) >= 0
    types = {} if verbatim else dialect.types
    cells, lines = _rows(dialect, body, quoted, first_row, types)
    mark = decimal or ("." if pa.float64() in dialect.types.values() else None)
    table = Table.of(cells, lines, mark, notes=tuple(notes), units=dialect.heading.units)
    if quoted and _count(body, "\n") > len(cells) - (text[-1:] != b"\n"):
        _refuse_swallowed_rows(dialect, table, unpaired=_count(body, '"') % 2 == 1)
    return without_asides(table)


def _without_comments(dialect: Dialect, body: bytes, notes: list[str]) -> bytes:
    """Comments become empty lines, so that the rows keep their numbers."""
    body, tally, quotes, seen = b"\n" + body, Counter[bool](), 0, 0

    def kept(line: re.Match[bytes]) -> bytes:
        nonlocal quotes, seen
        quotes, seen = quotes + body.count(b'"', seen, line.start()), line.start()
        if quotes % 2:  # inside a cell of several lines
            return line[0]
        tally[is_row := dialect.is_row(line[0].decode().strip("\n"))] += 1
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


def _rows(
    dialect: Dialect, body: memoryview, quoted: bool, first_row: int, types: Mapping[int, Any]
) -> tuple[pa.Table, pd.Index]:
    """The cells, and each row's number. A line with too few or too many cells is an error."""
    misfits: list[Any] = []
    cells = _cells(dialect, body, quoted, misfits, types, threads=True)
    if not misfits:
        return cells, pd.RangeIndex(first_row, first_row + len(cells))
    # Arrow numbers the lines only on one thread.
    cells = _cells(dialect, body, quoted, misfits := [], types, threads=False)
    for line in misfits:
        if line.text.strip(f" \t`\x1a{dialect.separator}"):
            raise InputError(
                f"Row {first_row + line.number - 1} has {counted(line.actual_columns, 'cell')} "
                f"where the table has {line.expected_columns}: "
                f"{line.text[:_SHOWN_CHARACTERS]!r}. Give it one cell for each column, close "
                "its quotes, or start it with # to make it a comment."
            )
    lines = np.delete(np.arange(len(cells) + len(misfits)), [m.number - 1 for m in misfits])
    return cells, pd.Index(first_row + lines)


def _refuse_swallowed_rows(dialect: Dialect, table: Table, unpaired: bool) -> None:
    """A stray quote makes one cell of all the rows up to the next."""
    separators = np.clip(len(dialect.heading.names) - 1, _FEWEST_SEPARATORS, _MOST_SEPARATORS)
    pattern = r"\n" if unpaired else rf"\n(.*[{dialect.separator}]){{{separators}}}"
    for column in (column for column in table.cells.columns if column.type == "string"):
        at = pc.index(pc.match_substring_regex(column, pattern), True).as_py()
        if at >= 0:
            raise InputError(
                f"Row {table.rows[at]} opens a quote that takes in the rows below. Close it."
            )


def _cells(
    dialect: Dialect,
    body: memoryview,
    quoted: bool,
    misfits: list[Any],
    types: Mapping[int, Any],
    threads: bool,
) -> pa.Table:
    def set_aside(line: Any) -> str:
        misfits.append(line)
        return "skip"

    keys = [str(j) for j in range(len(dialect.heading.names))]
    try:
        cells = arrow_csv.read_csv(
            pa.BufferReader(body or b"\n"),
            arrow_csv.ReadOptions(column_names=keys, use_threads=threads, block_size=_BLOCK_BYTES),
            arrow_csv.ParseOptions(
                delimiter=dialect.separator,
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
            return _cells(dialect, body, quoted, misfits, {}, threads)
        raise InputError(f"The rows cannot be read ({error}). Close every quote.") from error
    return cells.rename_columns(dialect.heading.names)


def _count(body: memoryview, letter: str) -> int:
    codes = np.frombuffer(body, np.uint8)
    blocks = (codes[at : at + _BLOCK_BYTES] for at in range(0, len(codes), _BLOCK_BYTES))
    return sum(int(np.count_nonzero(block == ord(letter))) for block in blocks)


def _single_spaced(body: bytes) -> bytes:
    body = body.replace(b"\t", b" ")
    while b"  " in body:
        body = body.replace(b"  ", b" ")
    return body.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")
