"""How a text table is written, as its first lines show. CleverCSV tells the separator."""

from __future__ import annotations

import csv
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Any

import pyarrow as pa

from svmqp.data.tables.numerals import NO_VALUE, is_number
from svmqp.errors import InputError
from svmqp.io.formats.content import Content, plain_lines
from svmqp.io.formats.heading import SAMPLE_ROWS, Heading, find_heading

_SEPARATORS = [",", ";", "\t", "|", " "]
# CleverCSV tries every dialect on its sample, so that is kept short, but to no fewer than 3 lines.
_SNIFFED_CHARACTERS, _SNIFFED_LINES = 8000, 3
_LINE = re.compile(rb"[^\r\n]*(\r\n?|\n)|.+")
_INTEGER, _FLOAT = re.compile(r"0|-?[1-9]\d*"), re.compile(r"-?\d*\.?\d*([eE][+-]?\d+)?")
_SURE_POINT = re.compile(r"\b0\.|\.(?!\d{3}$)")  # unlike that of 1.234, which may be a thousand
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
        stream = (plain_lines(line[0]).decode().replace("\0", "") for line in _LINE.finditer(text))
        comments: list[str] = []
        lines: list[str] = []
        for line in stream:
            if line.strip() and not line.lstrip().startswith("#"):
                lines = [line, *islice(stream, SAMPLE_ROWS)]
                break
            comments.append(line)
        separator = _separator(lines)
        hashed = _hashed_rows(comments, lines, separator)
        del comments[len(comments) - hashed :]
        comment = next((line for line in reversed(comments) if line.strip("# \t\n")), "")
        rows, starts = _split(
            ["\n" if line.startswith("# ") else line for line in lines], separator
        )
        heading = find_heading(rows, _split([comment.lstrip("# \t")], separator)[0][0])
        padded = any(line.count(separator) == line.count(separator + " ") > 0 for line in lines)
        types = _number_types(rows[heading.body :], len(heading.names))
        above = len(comments) + (0 if hashed else starts[heading.body])
        return cls(separator, heading, above, padded, types)

    def start(self, text: Content) -> int:
        """Where the rows start in the file's text."""
        return sum(len(line[0]) for line in islice(_LINE.finditer(text), self.lines_above))

    def is_row(self, line: str) -> bool:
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


def _hashed_rows(comments: list[str], lines: list[str], separator: str) -> int:
    """How many of the last comments look like the rows below, where no header stands between."""

    def numbers(line: str) -> list[bool]:
        return list(map(is_number, _split([line], separator)[0][0][1:]))

    first = numbers(lines[0]) if lines else []
    return len(list(takewhile(lambda line: any(first) and numbers(line) == first, comments[::-1])))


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
