"""Rows that people put into a table, and that are not its data: totals, and the header again."""

import re

import numpy as np
import pyarrow.compute as pc

from svmqp.data.tables.table import Table
from svmqp.display.words import counted, listed

_SUMMARY = re.compile(r"(?i)((grand|sub)[ -]?)?(totals?|sum|mean|average|median):?")
# A total, a mean and a median may stand under each other, with a count or two between.
_LAST_ROWS = 5
# In fewer rows, the last one may equal the sum of the others by chance.
_ROWS_FOR_A_SUM = 6
# The sum of rounded numbers may differ from the rounded sum by about this much of it.
_ROUNDING = 1e-3


def without_asides(table: Table) -> Table:
    """The table without such rows or empty ones, and with a note of each kind."""
    table = table.without_empty_rows()
    if not len(table) or len(set(table.header.names)) < len(table.header.names):
        return table
    if (headers := _repeats_header(table)).any():
        note = f"Skipped {counted(int(headers.sum()), 'row')} where the header stands again."
        table = table[~headers].noted(note)
    if len(table) > 2 and (first := _first_summary(table)) < len(table):
        rows = table.rows[first:].tolist()
        note = f"Skipped as a total or summary of the others: row{'s' * (len(rows) > 1)}"
        table = table[:first].noted(f"{note} {listed(rows)}.")
    return table


def _repeats_header(table: Table) -> np.ndarray:
    """As where files were put end to end."""
    same = np.ones(len(table), bool)
    for name in table.header.names:
        if not name.startswith("Unnamed: "):
            column = table.column(name)
            same &= column.type == "string" and np.asarray(pc.equal(column, name).fill_null(False))
        if not same.any():
            break
    return same & any(not name.startswith("Unnamed: ") for name in table.header.names)


def _first_summary(table: Table) -> int:
    """Where the summaries at the foot begin. A word such as Total that recurs above is a value."""
    first, foot = len(table), table[-_LAST_ROWS:].cells.to_pylist()
    for row in foot[::-1]:
        words = {n: c.strip() for n, c in row.items() if _SUMMARY.fullmatch(str(c).strip())}
        if not any(pc.sum(pc.equal(table.text(n), c)).as_py() == 1 for n, c in words.items()):
            break
        first -= 1
    return first - 1 if first == len(table) and _last_row_is_a_sum(table) else first


def _last_row_is_a_sum(table: Table) -> bool:
    """Whether it holds two or more sums and no other number, whatever it is called."""
    last, sums = table[-1:], 0
    for name in table.header.names if len(table) >= _ROWS_FOR_A_SUM else ():
        if not last.is_numeric(name) or np.isnan(total := last.readable(name)[0]):
            continue
        # A long column is parsed only if its first rows leave room for this being its sum.
        top = table[:-1].top.readable(name)
        if (top >= 0).all() and top.sum() > total * (1 + _ROUNDING):
            return False
        above = table[:-1].readable(name)
        if not np.isclose(np.nansum(above[np.isfinite(above)]), total, rtol=_ROUNDING, atol=0):
            return False
        sums += int(np.count_nonzero(np.nan_to_num(above)) > 1)
    return sums > 1
