"""Columns that would spoil a model unnoticed: text, ids, and those that hold the answer."""

import re

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.data.tables.spellings import folded
from svmqp.data.tables.table import Table

TEXT = "not numbers"
IDENTIFIER = "ids or row numbers"
LEAK = "gives the label away"

_ID_NAME = re.compile(
    r"(.*[_.-])?(id|uuid|objid|rowid|recno)|id[_.-].*|index|idx|row(_?(no|num|number))?|"
    r"(id)?#|name|__index_level_\d+__|"
    r"(.*_)?(code|serial|sample|case|record|patient|subject)_?(no\.?|number)"
)
_VERDICT_NAME = re.compile(r"flag|score|prob|pred|disposition|verdict")
# Fewer rows than this can show any pattern by chance.
_ENOUGH_ROWS = 20
# A whole-numbered column whose name ends in "id" holds ids if its median is this large.
_CATALOGUE_NUMBER = 10_000
# A flag or a probability has this share of its values from 0 to 1; the rest may be stand-ins.
_IN_UNIT_RANGE = 0.99
# A class is all but ruled out where it has under this share of the rows that chance would give it.
_RULED_OUT = 0.1


def reason_to_leave_out(table: Table, name: str, codes: Indices | None = None) -> str | None:
    """Judged on a table's sample, whose classes are `codes` (or -1)."""
    if name in table.index or _ID_NAME.fullmatch(folded(name)) or re.search("[a-z](ID|Id)$", name):
        return IDENTIFIER
    if not table.is_numeric(name):
        return TEXT
    values = table.sample.readable(name)
    whole = not (np.floor(values) < values).any()
    if whole and (table.has_codes(name) or _numbers_the_rows(table, name, values)):
        return IDENTIFIER
    if codes is None:
        return None
    known = (codes >= 0) & np.isfinite(values)
    values = values[known]
    codes = codes[known]
    is_verdict = _VERDICT_NAME.search(folded(name)) and _vetoes(values, codes)
    return LEAK if is_verdict or _restates(values, codes) else None


def _numbers_the_rows(table: Table, name: str, whole_numbers: Array) -> bool:
    """Like kepid and unlike lipid; or a nameless first column, as pandas and R save; or a count."""
    is_catalogue = folded(name).endswith("id") and np.median(whole_numbers) >= _CATALOGUE_NUMBER
    if is_catalogue or name.startswith("Unnamed: 0"):
        return True
    if not _ENOUGH_ROWS <= len(whole_numbers) == len(np.unique(whole_numbers)):
        return False
    # Of a table in several parts, only the first rows are all here.
    return _is_count(whole_numbers[:_ENOUGH_ROWS]) or _is_count(table.readable(name))


def _is_count(values: Array) -> bool:
    """0, 1, 2, … or 1, 2, 3, …, in any order."""
    return values.min() in (0, 1) and bool((np.diff(np.sort(values)) == 1).all())


def _restates(values: Array, codes: Indices) -> bool:
    """Whether there is one value for each class, and one class for each value."""
    classes, counts = np.unique(codes, return_counts=True)
    as_many = 1 < len(classes) == len(np.unique(values)) and counts.min() >= _ENOUGH_ROWS
    return as_many and len(set(zip(values, codes, strict=True))) == len(classes)


def _vetoes(values: Array, codes: Indices) -> bool:
    """Whether it is a flag or a probability, and one side of it all but rules out a class."""
    if not len(values) or np.mean((values >= 0) & (values <= 1)) < _IN_UNIT_RANGE:
        return False
    totals = np.bincount(codes)
    for side in (values > 0.5, values <= 0.5):
        expected = totals * side.mean()
        found = np.bincount(codes[side], minlength=len(totals))
        if ((expected >= _ENOUGH_ROWS) & (found < _RULED_OUT * expected)).any():
            return True
    return False
