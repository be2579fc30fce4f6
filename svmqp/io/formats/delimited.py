"""CSV and its relatives. Arrow splits the cells."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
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
from svmqp.io.formats.content import Content, plain_lines
from svmqp.io.formats.dialect import Dialect
from svmqp.runtime.resources import threaded_map

# Blocks of this size are parsed side by side. Arrow's own threads take up to half as long again,
# as they split the whole text before they convert it.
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
    hashed, quoted = text.find(b"#", start) >= 0, text.find(b'"', start) >= 0
    # Arrow takes any line end and a byte-order mark; the steps that look at the text do not.
    looked_at = hashed or quoted or dialect.separator == " "
    if looked_at and (not start or text.find(b"\r", start) >= 0):
        text, start = plain_lines(text[start:]), 0
    if hashed:
        text, start = _without_comments(dialect, text[start:], notes), 0
    if dialect.separator == " ":
        text, start = _single_spaced(text[start:]), 0
    elif dialect.padded and quoted:
        padded, tight = f'{dialect.separator} "'.encode(), f'{dialect.separator}"'.encode()
        text, start = text[start:].replace(padded, tight), 0
    body = memoryview(text)[start:]
    spans = row_spans(text, start, _BLOCK_BYTES, quoted)
    blocks = [memoryview(text)[slice(*ends)] for ends in spans]
    parse = partial(_cells, dialect, quoted, {} if verbatim else dialect.types)
    cells, misfits = parse(blocks or [body])
    if misfits and len(blocks) > 1:  # to number them, and in case a stray quote misplaced a cut
        cells, misfits = parse([body])
    lines = _row_numbers(dialect, len(cells), misfits, first_row)
    mark = decimal or ("." if pa.float64() in dialect.types.values() else None)
    table = Table.of(cells, lines, mark, notes=tuple(notes), units=dialect.heading.units)
    if quoted and _count(body, "\n") > len(cells) - (text[-1:] != b"\n"):
        _refuse_swallowed_rows(dialect, table, unpaired=_count(body, '"') % 2 == 1)
    return without_asides(table)


def row_spans(text: Content, start: int, size: int, quoted: bool) -> Iterator[tuple[int, int]]:
    """Where to cut the text into whole rows, about every `size` bytes.

    If it is `quoted`, a row may have several lines, and to tell costs a pass over the text.
    """

    def line_end(at: int) -> int:
        return text.find(b"\n", at) + 1 or len(text)

    while start < len(text):
        stop = line_end(start + size)
        quotes = _count(memoryview(text)[start:stop], '"') if quoted else 0
        limit = min(len(text), stop + size)  # a stray quote may never close
        while quotes % 2 and (at := text.find(b'"', stop, limit)) >= 0:
            stop = line_end(at)
            quotes += text[at:stop].count(b'"')
        yield start, stop
        start = stop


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


def _row_numbers(dialect: Dialect, rows: int, misfits: list[Any], first_row: int) -> pd.Index:
    """A line with too few or too many cells is an error, unless it is blank."""
    if not misfits:
        return pd.RangeIndex(first_row, first_row + rows)
    for line in misfits:
        if line.text.strip(f" \t`\x1a{dialect.separator}"):
            raise InputError(
                f"Row {first_row + line.number - 1} has {counted(line.actual_columns, 'cell')} "
                f"where the table has {line.expected_columns}: "
                f"{line.text[:_SHOWN_CHARACTERS]!r}. Give it one cell for each column, close "
                "its quotes, or start it with # to make it a comment."
            )
    lines = np.delete(np.arange(rows + len(misfits)), [m.number - 1 for m in misfits])
    return pd.Index(first_row + lines)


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
    dialect: Dialect, quoted: bool, types: Mapping[int, Any], blocks: list[memoryview]
) -> tuple[pa.Table, list[Any]]:
    """The rows that have a cell for each column, and the lines that do not."""
    misfits: list[Any] = []

    def set_aside(line: Any) -> str:
        misfits.append(line)
        return "skip"

    keys = [str(j) for j in range(len(dialect.heading.names))]
    options = (
        # With room for the end of a block's last row.
        arrow_csv.ReadOptions(column_names=keys, use_threads=False, block_size=2 * _BLOCK_BYTES),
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

    def read(block: memoryview) -> pa.Table:
        return arrow_csv.read_csv(pa.BufferReader(block or b"\n"), *options)

    try:
        cells = pa.concat_tables(threaded_map(read, blocks))
    except pa.ArrowInvalid as error:
        if types:  # some cell is no plain number; its text will tell what it is
            return _cells(dialect, quoted, {}, blocks)
        raise InputError(f"The rows cannot be read ({error}). Close every quote.") from error
    return cells.rename_columns(dialect.heading.names), misfits


def _count(body: memoryview, letter: str) -> int:
    codes = np.frombuffer(body, np.uint8)
    blocks = (codes[at : at + _BLOCK_BYTES] for at in range(0, len(codes), _BLOCK_BYTES))
    return sum(int(np.count_nonzero(block == ord(letter))) for block in blocks)


def _single_spaced(body: bytes) -> bytes:
    body = body.replace(b"\t", b" ")
    while b"  " in body:
        body = body.replace(b"  ", b" ")
    return body.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")
