"""Find the column names among a table's first rows, below any title and above any units."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from statistics import multimode
from typing import NamedTuple, TypeAlias

from svmqp.data.tables.numerals import NO_VALUE, is_number
from svmqp.data.tables.units import unit_in
from svmqp.display.words import counted, listed
from svmqp.errors import InputError

Row: TypeAlias = Sequence[str]

# Enough rows that most of them are data, below the longest title.
SAMPLE_ROWS = 200
LABEL_NAMES = ("label", "class", "target")
# The last few of those rows show what the columns hold.
_TYPICAL_ROWS = 30


class Heading(NamedTuple):
    names: list[str]
    body: int  # the position of the first row of data
    numeric: list[int]  # the columns that mostly hold numbers
    units: Mapping[str, str]
    notes: tuple[str, ...]


def find_heading(rows: Sequence[Row], comment: Row = ()) -> Heading:
    """`comment` has the words above the rows, where NumPy and others put the names."""
    filled = {at: list(map(str.strip, row)) for at, row in enumerate(rows) if "".join(row).strip()}
    if not filled:
        raise InputError("The file holds no table: it is empty, or has only comments.")
    lower = list(filled.values())[len(filled) // 2 :][-_TYPICAL_ROWS:]
    width = max(multimode(map(len, lower)))
    columns = _columns(lower, width)
    numeric = [j for j, cells in enumerate(columns) if _mostly_numbers(cells)]
    first = next((at for at, row in filled.items() if _is_data(row, numeric)), len(rows))
    above = [at for at in filled if at < first]
    header = max(above, key=lambda at: _count(filled[at]), default=None)
    notes: list[str] = []
    units: dict[str, str] = {}

    if header is not None and 2 * _count(filled[header]) >= sum(map(any, columns)):
        names = _fitted(filled[header], columns)
        top = header
        body = header + 1
        between = [filled[at] for at in above if at > header] if first < len(rows) else []
        data = [row for at, row in filled.items() if at >= first]
        if between and all(_is_units(row, _columns(data, width), numeric) for row in between):
            units = _units(names, between, numeric)
            body = above[-1] + 1
            notes.append(f"{counted(len(between), 'row')} below the header held units, not data.")
    else:
        top = body = first if first < len(rows) else min(filled)
        below = _columns([row for at, row in filled.items() if at > top], width)
        if _is_numbered_header(filled[top], below):
            names = _fitted(filled[top], columns)
            body = top + 1
            notes.append("The first row holds numbers, and was taken for the header.")
        elif len(comment) == width and all(comment[1:]):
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
    return len(set(row) - {""})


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


def _units(names: Row, rows: Sequence[Row], numeric: Sequence[int]) -> dict[str, str]:
    """What the one row of units states, rules of dashes apart. A second header is an error."""
    row, *others = [row for row in rows if any(map(unit_in, row))] or [[]]
    heads = [name for j, name in enumerate(names) if j in numeric and j < len(row) and row[j]]
    if others or _count(heads) < len(heads):
        raise InputError(
            f"The header takes several rows: {listed(names)}, and then {listed(row)}. Join them "
            "into one row of names. Only one row of units may follow it."
        )
    stated = zip(names, map(unit_in, row), strict=False)
    return {name: unit for name, unit in stated if unit and unit != name}


def _is_numbered_header(row: Row, columns: Sequence[Row]) -> bool:
    """Whether a row that is mostly numbers holds names, such as 0, 1, 2, years or wavelengths.

    Never if one of its words recurs in the `columns` below, as a label does. Otherwise, it does if
    the numbers count from 0, or a word is a label's name, or they are in order, and stand beside
    a word that is no id or are whole above fractions.
    """
    numbers = list(filter(is_number, row))
    words = ["" if is_number(cell) or cell.lower() in NO_VALUE else cell for cell in row]
    if len(numbers) > 1 and numbers == list(map(str, range(len(numbers)))):
        return not _recurs(words if any(words) else row, columns)
    if _recurs(words, columns) or not any(columns):
        return False
    if any(word.lower() in LABEL_NAMES for word in words):
        return True
    values = [float(cell) for cell in numbers if cell.replace(".", "", 1).isdecimal()]
    if (
        len(values) < 2
        or len(values) < len(numbers)
        or sorted(set(values)) not in (values, values[::-1])
    ):
        return False
    below = dict(zip_longest(row, columns, fillvalue=""))
    named = any(len(set(below[w])) < len(below[w]) or _mostly_numbers(below[w]) for w in words if w)
    return named or all(n.isdecimal() and all("." in cell for cell in below[n]) for n in numbers)


def _recurs(row: Row, columns: Sequence[Row]) -> bool:
    return any(cell and cell in column for cell, column in zip(row, columns, strict=False))


def _fitted(names: Row, columns: Sequence[Row]) -> list[str]:
    """As many names as columns. R leaves out the name of the first column, its index."""
    if len(names) == len(columns) - 1 and any(columns[-1]):
        return ["", *names]
    padded = [*names, *[""] * (len(columns) - len(names))]
    return padded if any(padded[len(columns) :]) else padded[: len(columns)]
