"""Rows that people put into a table, and that are not its data: totals, and the header again."""

import re
from functools import partial
from itertools import takewhile

import numpy as np
import pyarrow.compute as pc

from svmqp.data.arrays import Mask
from svmqp.data.tables.numerals import matching
from svmqp.data.tables.table import Table
from svmqp.display.words import listed
from svmqp.errors import InputError

_SUM = r"(sub)?totals?|totale|sum|summe|suma|somme|gesamt"
_AVERAGE = re.compile(r"mean|average|median", re.IGNORECASE)
_SUMMARY = re.compile(rf"(?i)((grand|sub)[ -]?)?({_SUM}|{_AVERAGE.pattern}):?")
# The sum of rounded numbers may differ from the rounded sum by about this much of it.
_ROUNDING = 1e-3


def without_asides(table: Table, keep_empty: bool) -> Table:
    """The table without such rows, and with a note of each kind."""
    if not keep_empty and all(column.null_count for column in table.cells.columns):
        gaps = [np.asarray(column.is_null()) for column in table.cells.columns]
        table = _without(table, np.all(gaps, axis=0), "empty")
    if not len(table) or len(set(table.header.names)) < len(table.header.names):
        return table
    table = _without(table, _repeats_header(table), "the header is repeated")
    summaries = _totals(table)
    foot = takewhile(partial(_is_summary, table), reversed(range(2, len(table))))
    summaries[list(foot)] = True
    return _without(table, summaries, "a total or summary")


def _without(table: Table, rows: Mask, reason: str) -> Table:
    if not (numbers := table.rows[rows].tolist()):
        return table
    return table[~rows].noted(f"Skipped row{'s' * (len(numbers) > 1)} {listed(numbers)}: {reason}.")


def _repeats_header(table: Table) -> Mask:
    """As where files were put end to end."""
    names = [name for name in table.header.names if not name.startswith("Unnamed: ")]
    same = np.full(len(table), bool(names))
    for name in names:
        if same.any():
            same &= np.asarray(pc.equal(table.text(name), name).fill_null(False))
    return same


def _is_summary(table: Table, row: int) -> bool:
    """Whether the row has a word such as Total or Mean, and no row above has."""
    for name in table.worded:
        cells = table.text(name)
        word = cells[row].as_py() or ""
        if _SUMMARY.fullmatch(word) and pc.index(cells, word).as_py() == row:
            # "average" may as well be a rating. A summary has no label or id, and so leaves a gap.
            if _AVERAGE.fullmatch(word) and table.cells.slice(row, 1).drop_null():
                raise InputError(
                    f"Row {table.rows[row]} says {word!r}, and could be data or a summary. "
                    "Delete it if it is a summary, or else move it up."
                )
            return True
    return False


def _totals(table: Table) -> Mask:
    """Rows anywhere that say "total" and hold one: of all the rest, or of those since the last."""
    said = np.zeros(len(table), bool)
    for name in table.worded:
        said |= matching(table.column(name), rf"(?i)\b({_SUM})\b")
    totals = np.zeros_like(said)
    for name in filter(table.is_numeric, table.header.names if said.any() else ()):
        values = np.nan_to_num(table.readable(name), posinf=0, neginf=0)
        stated = values[said]
        data = values * ~said
        # An ordinary value may equal a short sum by chance.
        large = abs(stated) > abs(data).max()
        for sums in (np.diff(data.cumsum()[said], prepend=0), data.sum()):
            totals[said] |= large & np.isclose(stated, sums, _ROUNDING, 0)
    return totals
