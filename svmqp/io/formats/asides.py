"""Rows that people put into a table, and that are not its data: totals, and the header again."""

import re

import numpy as np
import pyarrow.compute as pc

from svmqp.data.arrays import Mask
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
    return _without(table, _at_the_foot(table) | _subtotals(table), "a total or summary")


def _without(table: Table, rows: Mask, reason: str) -> Table:
    if not rows.any():
        return table
    numbers = table.rows[rows].tolist()
    which = f"row{'s' * (len(numbers) > 1)} {listed(numbers)}"
    return table[~rows].noted(f"Skipped {which}: {reason}.")


def _repeats_header(table: Table) -> Mask:
    """As where files were put end to end."""
    names = [name for name in table.header.names if not name.startswith("Unnamed: ")]
    same = np.full(len(table), bool(names))
    for name in names:
        same &= np.asarray(pc.equal(table.text(name), name).fill_null(False))
        if not same.any():
            break
    return same


def _at_the_foot(table: Table) -> Mask:
    body = len(table)
    while body > 2 and _ends_in_a_summary(table[:body], table.worded):
        body -= 1
    return np.arange(len(table)) >= body


def _ends_in_a_summary(table: Table, names: list[str]) -> bool:
    """Whether a word such as Total or Mean is the last row's alone."""
    for name in names:
        cells = table.text(name)
        word = cells[-1].as_py() or ""
        if not _SUMMARY.fullmatch(word) or pc.index(cells[:-1], word).as_py() >= 0:
            continue
        # "average" may as well be a rating. A summary has no label or id, and so leaves a gap.
        if _AVERAGE.fullmatch(word) and len(table.cells[-1:].drop_null()):
            raise InputError(
                f"Row {table.rows[-1]} says {word!r}, and could be data or a summary. Delete it if "
                "it is a summary, or else move it up."
            )
        return True
    return False


def _subtotals(table: Table) -> Mask:
    """Rows anywhere that say "total" and hold one: of all the rest, or of those since the last."""
    said = np.zeros(len(table), bool)
    for name in table.worded:
        words = pc.match_substring_regex(table.column(name), rf"(?i)\b({_SUM})\b")
        said |= np.asarray(words.fill_null(False))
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
