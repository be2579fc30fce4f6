"""How a text table is written, as its first lines show. CleverCSV tells the separator."""

from __future__ import annotations

import csv
import io
import re
from dataclasses import dataclass
from itertools import islice

from svmqp.data.tables.numerals import NO_VALUE, is_number
from svmqp.errors import InputError
from svmqp.io.formats.heading import SAMPLE_ROWS, Heading, find_heading

_SEPARATORS = [",", ";", "\t", "|", " "]
# CleverCSV tries every dialect on its sample, so that is kept short, but to no fewer than 3 lines.
_SNIFFED_CHARACTERS = 8000
_SNIFFED_LINES = 3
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
        stream = (line.decode().replace("\0", "") for line in io.BytesIO(text))
        comments: list[str] = []
        lines: list[str] = []
        for line in stream:
            if line.strip() and not line.lstrip().startswith("#"):
                lines = [line, *islice(stream, SAMPLE_ROWS)]
                break
            comments.append(line)
        separator = _separator(lines)
        fields = [_split([line.lstrip("# \t")], separator)[0][0] for line in comments]
        # The last comment that has only words may name the columns.
        words = [k for k, cells in enumerate(fields) if cells and not any(map(is_number, cells))]
        rows, starts = _split(
            ["\n" if line.startswith("# ") else line for line in lines], separator
        )
        heading = find_heading(rows, fields[words[-1]] if words else ())
        padded = any(line.count(separator) == line.count(separator + " ") > 0 for line in lines)
        # Without a header below them, later comments may be rows whose ids start with #.
        above = len(comments) + starts[heading.body] if heading.body else max(words, default=-1) + 1
        return cls(separator, heading, above, padded)

    def body(self, text: bytes) -> bytes:
        """The rows in the file's text."""
        return text[sum(map(len, islice(io.BytesIO(text), self.lines_above))) :]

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
    rows = []
    starts = [0]
    try:
        for row in reader:
            rows.append(row)
            starts.append(reader.line_num)
    except csv.Error as error:
        raise InputError(f"The file is not a table ({error}).") from error
    return rows, starts
