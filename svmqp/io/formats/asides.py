"""Rows that people put into a table, and that are not its data: totals, and the header again."""

import re

import numpy as np
import pyarrow.compute as pc

from svmqp.data.arrays import Mask
from svmqp.data.tables.table import Table
from svmqp.display.words import counted, listed

_AVERAGE = re.compile(r"mean|average|median", re.IGNORECASE)
_SUMMARY = re.compile(rf"(?i)((grand|sub)[ -]?)?(totals?|sum|{_AVERAGE.pattern}):?")
_TOTAL = r"(?i)\b((sub)?totals?|sum)\b"
# A total, a mean and a median may stand under each other, with a count or two between.
_LAST_ROWS = 5
# Subtotals are put in by hand, so a longer table is not searched for them.
_BY_HAND_ROWS = 100_000
# In fewer rows, the last one may equal the sum of the others by chance.
_ROWS_FOR_A_SUM = 6
# The sum of rounded numbers may differ from the rounded sum by about this much of it.
_ROUNDING = 1e-3
# A rounded or outdated average is within this many standard deviations of the true one.
_NEARLY_CENTRAL = 0.2


def without_asides(table: Table) -> Table:
    """The table without such rows or empty ones, and with a note of each kind."""
    table = table.without_empty_rows()
    if not len(table) or len(set(table.header.names)) < len(table.header.names):
        return table
    if (headers := _repeats_header(table)).any():
        note = f"Skipped {counted(int(headers.sum()), 'row')} where the header stands again."
        table = table[~headers].noted(note)
    if len(table) > 2 and (totals := _at_the_foot(table) | _subtotals(table)).any():
        rows = table.rows[totals].tolist()
        note = f"Skipped as a total or summary of the others: row{'s' * (len(rows) > 1)}"
        table = table[~totals].noted(f"{note} {listed(rows)}.")
    return table


def _repeats_header(table: Table) -> Mask:
    """As where files were put end to end."""
    names = [name for name in table.header.names if not name.startswith("Unnamed: ")]
    same = np.full(len(table), bool(names))
    for name in names:
        column = table.column(name)
        same &= column.type == "string" and np.asarray(pc.equal(column, name).fill_null(False))
        if not same.any():
            break
    return same


def _at_the_foot(table: Table) -> Mask:
    """The last rows, if a word such as Total or Mean is theirs alone, or the last one is a sum."""
    found, averages = np.zeros(len(table), bool), []
    for back, row in enumerate(table[-_LAST_ROWS:].cells.to_pylist()[::-1], 1):
        words = {n: c.strip() for n, c in row.items() if _SUMMARY.fullmatch(str(c).strip())}
        own = [c for n, c in words.items() if pc.sum(pc.equal(table.text(n), c)).as_py() == 1]
        if not own:
            break
        found[-back] = True
        averages += [len(table) - back] * all(map(_AVERAGE.fullmatch, own))
    above = table[: len(table) - int(found.sum())]
    for row in averages:  # "average" may as well be a rating, or a word among words
        found[row] = _is_central(table[row : row + 1], above)
    found[-1] = found[-1] or (len(table) >= _ROWS_FOR_A_SUM and _last_row_is_a_sum(table))
    return found


def _is_central(row: Table, above: Table) -> bool:
    """Whether at least half of the row's numbers are their column's mean or median, or nearly."""
    central = []
    for name in filter(above.is_numeric, above.header.names):
        value, others = row.readable(name)[0], above.readable(name)
        if np.isfinite(value) and len(others := others[np.isfinite(others)]):
            centres = np.array([others.mean(), np.median(others)])
            near = np.abs(centres - value) <= _NEARLY_CENTRAL * others.std()
            central.append(near.any() or value in centres.round())
    return 2 * sum(central) >= len(central)


def _last_row_is_a_sum(table: Table) -> bool:
    """Whether it holds sums and no other number, whatever it is called."""
    last, others, sums, exceeds = table[-1:], table[:-1], 0, False
    for name in table.header.names:
        if not table.is_numeric(name) or np.isnan(total := last.readable(name)[0]):
            continue
        above = others.readable(name)
        above = above[np.isfinite(above)]
        if not np.isclose(above.sum(), total, rtol=_ROUNDING, atol=0):
            return False
        sums += int(np.count_nonzero(above) > 1)
        exceeds |= bool(abs(total) > np.abs(above).max(initial=0))
    return sums > 1 or (sums == 1 and exceeds)


def _subtotals(table: Table) -> Mask:
    """Rows anywhere that say "total" and hold one: of all the rest, or of those since the last."""
    said = np.zeros(len(table), bool)
    for column in table.cells.columns if len(table) <= _BY_HAND_ROWS else ():
        if column.type == "string":
            said |= np.asarray(pc.match_substring_regex(column, _TOTAL).fill_null(False))
    at, holds_one = np.flatnonzero(said), np.False_
    for name in filter(table.is_numeric, table.header.names if len(at) else ()):
        values = np.nan_to_num(table.readable(name), posinf=0, neginf=0)
        running = np.cumsum(values * ~said)
        sums = np.diff(running[at], prepend=0), running[-1]
        agrees = np.logical_or(*(np.isclose(values[at], s, _ROUNDING, 0) for s in sums))
        # An ordinary value may equal a short sum by chance.
        holds_one = holds_one | agrees & (np.abs(values[at]) > np.abs(values * ~said).max())
    said[at] = holds_one
    return said
