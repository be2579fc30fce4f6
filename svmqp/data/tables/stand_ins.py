"""Tell the numbers that stand for a gap, such as -999 and 99.99, from real values.

A listed number is a gap if it is more than twice as far from 0 as every other value of its sign.
A positive one could be a price, so its column must also hold ten other values.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from svmqp.data.arrays import Array, Mask, extremes

INFINITIES = (-np.inf, np.inf)
_OF_EITHER_SIGN = {99, 99.9, 99.99, 99.999, 999, 999.9, 999.99, 9999, 99999, 999999, 1e30}
_LISTED = {-9, -9.9, -9.99, -9.999, -32768, *_OF_EITHER_SIGN, *(-x for x in _OF_EITHER_SIGN)}
# A column of float32 holds 99.99 as 99.98999786.
_IN_FLOAT32 = {mark: float(np.float32(mark)) for mark in _LISTED}
_AS_LISTED = {cell: float(mark) for mark in _LISTED for cell in (mark, _IN_FLOAT32[mark])}
# With this many different values, a column holds measurements, and not a few prices or codes.
_MANY_VALUES = 10


def ends(values: Array) -> set[float]:
    """A column's lowest and highest values: all that the test needs. Those of its parts unite."""
    distinct = np.unique(values[np.isfinite(values)])
    return {*distinct[:_MANY_VALUES].tolist(), *distinct[-_MANY_VALUES:].tolist()}


def judge(values: Collection[float]) -> tuple[list[float], list[float]]:
    """Of a column's `ends`: the stand-ins, and the listed extremes that fail the test."""
    listed = sorted({_AS_LISTED[value] for value in values if value in _AS_LISTED})
    others = [value for value in values if value not in _AS_LISTED]
    low = min([0, *others])
    high = max([0, *others])
    measured = len(others) >= _MANY_VALUES
    gaps = [mark for mark in listed if mark < 2 * low or (measured and mark > 2 * high)]
    return gaps, [mark for mark in listed if mark not in gaps and not low < mark < high]


def among(names: Sequence[str], rows: Array) -> Iterator[tuple[str, float]]:
    """Each stand-in in a matrix, with its column's name."""
    for j in np.flatnonzero(np.isin(extremes(rows), list(_AS_LISTED)).any(axis=0)).tolist():
        gaps, _ = judge(ends(rows[:, j]))
        yield from ((names[j], mark) for mark in gaps)


def cells_of(values: Array, mark: float) -> Mask:
    return (values == mark) | (values == _IN_FLOAT32.get(mark, mark))
