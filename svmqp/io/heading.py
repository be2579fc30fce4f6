"""Find the column names among a table's first rows, below any title and above any units."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from svmqp.errors import InputError
from svmqp.io.numerals import NO_VALUE, is_number

Row: TypeAlias = Sequence[str]

SAMPLE_ROWS = 200


class Heading(NamedTuple):
    names: list[str]
    body: int  # the position of the first row of data
    notes: tuple[str, ...] = ()


def find_heading(rows: Sequence[Row], comment: Row = ()) -> Heading:
    """`comment` is the last comment above the rows, where NumPy and others put the names."""
    filled = {at: [cell.strip() for cell in row] for at, row in enumerate(rows) if _count(row)}
    if not filled:
        raise InputError("The file holds no table: it is empty, or has only comments.")
    lower = list(filled.values())[len(filled) // 2 :]
    width = max(Counter(map(len, lower)).most_common(), key=lambda tally: tally[::-1])[0]
    columns = [[row[j] for row in lower if len(row) == width] for j in range(width)]
    numeric = [j for j, cells in enumerate(columns) if _mostly_numbers(cells)]
    first = next((at for at, row in filled.items() if _is_data(row, numeric)), len(rows))
    above = [at for at in filled if at < first]
    header = max(above, key=lambda at: _count(filled[at]), default=None)

    if header is None or 2 * _count(filled[header]) <= sum(map(any, columns)) - 1:
        if first < len(rows) and _is_numbered_header(filled[first], columns):
            return Heading(_fitted(filled[first], columns), first + 1)
        start = first if first < len(rows) else min(filled)
        if len(comment) == width and all(comment[1:]) and not any(map(is_number, comment)):
            return Heading(list(comment), start)
        note = f"No header was found, so the columns are named column1 to column{width}."
        return Heading([f"column{j + 1}" for j in range(width)], start, (note,))

    units = [at for at in above if at > header] if first < len(rows) else []
    if units and all(_is_units(filled[at], columns, numeric) for at in units):
        note = f"The row of units below the header was skipped ({' '.join(filled[units[0]])[:60]})."
        return Heading(_fitted(filled[header], columns), first, (" ".join(note.split()),))
    return Heading(_fitted(filled[header], columns), header + 1)


def _count(row: Row) -> int:
    """How many different things the row says."""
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
    return enough and not any(map(is_number, row)) and not _recurs(row, columns)


def _is_numbered_header(row: Row, columns: Sequence[Row]) -> bool:
    """Names such as 0, 1, 2, or wavelengths beside a word that its column never holds again."""
    numbers = [cell for cell in row if is_number(cell)]
    words = [cell if cell not in numbers else "" for cell in row]
    if len(numbers) > 1 and numbers == list(map(str, range(len(numbers)))):
        return not _recurs(words if any(words) else row, columns)
    plain = [float(cell) for cell in numbers if cell.replace(".", "", 1).isdecimal()]
    rising = len(plain) == len(numbers) > 2 and all(a < b for a, b in pairwise(plain))
    return rising and any(words) and not _recurs(words, columns)


def _recurs(row: Row, columns: Sequence[Row]) -> bool:
    return any(cell and cell in column for cell, column in zip(row, columns, strict=False))


def _fitted(names: Row, columns: Sequence[Row]) -> list[str]:
    """As many names as columns. R leaves out the name of the first column, its index."""
    if len(names) == len(columns) - 1 and any(columns[-1]):
        return ["", *names]
    padded = [*names, *[""] * (len(columns) - len(names))]
    return padded if any(padded[len(columns) :]) else padded[: len(columns)]
