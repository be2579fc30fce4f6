"""Find the column names among a table's first rows, below any title and above any units."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from svmqp.data.tables.numerals import NO_VALUE, is_number
from svmqp.data.tables.units import unit_in
from svmqp.display.words import counted
from svmqp.errors import InputError

Row: TypeAlias = Sequence[str]

# Enough rows that most of them are data, below the longest title.
SAMPLE_ROWS = 200
LABEL_NAMES = ("label", "class", "target")
# Fewer rows than this do not show what a column's numbers are like.
_ENOUGH_ROWS = 8
_YEAR = re.compile(r"(19|20)\d\d")


class Heading(NamedTuple):
    names: list[str]
    body: int  # the position of the first row of data
    numeric: list[int]  # the columns that mostly hold numbers
    units: Mapping[str, str]
    notes: tuple[str, ...]


def find_heading(rows: Sequence[Row], comment: Row = ()) -> Heading:
    """`comment` is the last comment above the rows, where NumPy and others put the names."""
    filled = {at: [cell.strip() for cell in row] for at, row in enumerate(rows) if _count(row)}
    if not filled:
        raise InputError("The file holds no table: it is empty, or has only comments.")
    lower = list(filled.values())[len(filled) // 2 :]
    width = max(Counter(map(len, lower)).most_common(), key=lambda tally: tally[::-1])[0]
    columns = _columns(lower, width)
    numeric = [j for j, cells in enumerate(columns) if _mostly_numbers(cells)]
    first = next((at for at, row in filled.items() if _is_data(row, numeric)), len(rows))
    above = [at for at in filled if at < first]
    header = max(above, key=lambda at: _count(filled[at]), default=None)
    notes: list[str] = []
    units: dict[str, str] = {}

    if header is not None and 2 * _count(filled[header]) >= sum(map(any, columns)):
        names, top, body = _fitted(filled[header], columns), header, header + 1
        between = [filled[at] for at in above if at > header] if first < len(rows) else []
        if between and all(_is_units(row, columns, numeric) for row in between):
            stated = zip(names, map(unit_in, between[0]), strict=False)
            units, body = {name: unit for name, unit in stated if unit}, above[-1] + 1
            notes.append(f"{counted(len(between), 'row')} below the header held units, not data.")
    else:
        top = body = first if first < len(rows) else min(filled)
        below = _columns([row for at, row in filled.items() if at > top], width)
        if _is_numbered_header(filled[top], below):
            names, body = _fitted(filled[top], columns), top + 1
            notes.append("The first row holds numbers, and was taken for the header.")
        elif len(comment) == width and all(comment[1:]) and not any(map(is_number, comment)):
            names = list(comment)
        else:
            names = [f"column{j + 1}" for j in range(width)]
            notes.append(f"No header was found, so the columns are named column1 to column{width}.")
    if titles := sum(at < top for at in filled):
        notes.append(f"Skipped {counted(titles, 'line')} above the table, as its title.")
    return Heading(names, body, numeric, units, tuple(notes))


def _columns(rows: Sequence[Row], width: int) -> list[list[str]]:
    return [[row[j] for row in rows if len(row) == width] for j in range(width)]


def _count(row: Row) -> int:
    """How many different cells the row has, empty ones apart."""
    return len({cell.strip() for cell in row} - {""})


def _mostly_numbers(cells: Row) -> bool:
    given = [cell for cell in cells if cell.lower() not in NO_VALUE]
    return 2 * len(given) > len(cells) and 2 * sum(map(is_number, given)) > len(given)


def _is_data(row: Row, numeric: Sequence[int]) -> bool:
    return 2 * sum(j < len(row) and is_number(row[j]) for j in numeric) > len(numeric)


def _is_units(row: Row, columns: Sequence[Row], numeric: Sequence[int]) -> bool:
    words = [row[j] for j in numeric if j < len(row) and row[j].lower() not in NO_VALUE]
    # One word beside a label is more likely a mistyped first row.
    enough = len(words) > 1 or len(words) == sum(map(bool, row))
    others = [cell if cell != "1" else "" for cell in row]  # 1 is the unit of a pure number
    return enough and not any(map(is_number, others)) and not _recurs(others, columns)


def _is_numbered_header(row: Row, columns: Sequence[Row]) -> bool:
    """Whether a row that is mostly numbers holds names, such as 0, 1, 2, years or wavelengths.

    Never if one of its words recurs in the `columns` below, as a label does. Otherwise, it does if
    the numbers count from 0, or a word is a label's name, or the numbers rise beside a word, or
    they are years or unlike the numbers below.
    """
    numbers = [cell for cell in row if is_number(cell)]
    words = [cell if cell not in numbers else "" for cell in row]
    if len(numbers) > 1 and numbers == list(map(str, range(len(numbers)))):
        return not _recurs(words if any(words) else row, columns)
    if len(set(numbers)) < len(numbers) or _recurs(words, columns):
        return False
    pairs = list(zip(row, columns, strict=False))
    if any(word.lower() in LABEL_NAMES for word in words):
        return True
    misfits = [_is_misfit(cell, column) for cell, column in pairs if cell in numbers]
    # A word that its column never holds again tells only if the others there do repeat.
    lone_word = any(c not in numbers and c and len(set(col)) < len(col) for c, col in pairs)
    plain = [float(cell) for cell in numbers if cell.replace(".", "", 1).isdecimal()]
    rising = len(plain) == len(numbers) > 2 and all(a < b for a, b in pairwise(plain))
    years = len(numbers) > 1 and all(map(_YEAR.fullmatch, numbers))
    if (rising and any(words)) or (lone_word and (years or 2 * sum(misfits) > len(misfits))):
        return True
    return len(misfits) > 1 and all(misfits) and len(plain) == len(numbers)


def _is_misfit(cell: str, column: Row) -> bool:
    """Whether a number is unlike those below it: whole among fractions, or far outside them."""
    below = [other.replace(",", ".") for other in column if is_number(other)]
    try:
        value, values = float(cell), list(map(float, below))
    except ValueError:  # marks for thousands, which a name would not have
        return False
    if len(values) < _ENOUGH_ROWS:
        return False
    low, high = min(values), max(values)
    whole_alone = value != 0 and cell.isdecimal() and all("." in other for other in below)
    return whole_alone or max(low - value, value - high) > high - low


def _recurs(row: Row, columns: Sequence[Row]) -> bool:
    return any(cell and cell in column for cell, column in zip(row, columns, strict=False))


def _fitted(names: Row, columns: Sequence[Row]) -> list[str]:
    """As many names as columns. R leaves out the name of the first column, its index."""
    if len(names) == len(columns) - 1 and any(columns[-1]):
        return ["", *names]
    padded = [*names, *[""] * (len(columns) - len(names))]
    return padded if any(padded[len(columns) :]) else padded[: len(columns)]
