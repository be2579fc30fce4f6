"""Kernel values and their sums, for compiled loops that cannot call back into Python."""

from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import Array, Indices, read_only
from svmqp.runtime.compiling import helper

# How a value follows from the product of a row of `left` and a row of `right`.
LINEAR, EXPONENTIAL, POWER, LOOKED_UP = range(4)
# Smaller exponents give values that no sum notices, and subnormal numbers are slow.
LEAST_EXPONENT = -200.0
# exp(r) for |r| ≤ ½ ln 2 is its Taylor series to this degree, to the last digit.
_DEGREE = 13
_TAYLOR = tuple(1 / np.cumprod([1.0, *range(1, _DEGREE + 1)])[::-1])
_LN2 = float(np.log(2))
# How a float64 is laid out, from which 2ᵏ is put together.
_EXPONENT_BIAS = 1023
_SIGNIFICAND_BITS = 52


class Source(NamedTuple):
    """k(xᵢ, xⱼ) is leftᵢ·rightⱼ, its exponential, its power `degree`, or else left[i, j].

    Where values are looked up, `right` has no columns.
    """

    kind: int
    left: Array
    right: Array
    degree: int

    @classmethod
    def of(cls, kind: int, left: Array, right: Array, degree: int = 1) -> "Source":
        """With arrays of one layout, since a loop would be compiled again for another."""
        left, right = (read_only(np.ascontiguousarray(side)) for side in (left, right))
        return cls(kind, left, right, int(degree))


class RowCache(NamedTuple):
    """The kernel's rows for one problem's `points`, each computed when it is first needed.

    `right` is the source's, for these points. A row is `rows[slot]`, or is absent if its slot is
    -1. `filled` holds one number: how many slots are taken.
    """

    points: Indices
    right: Array
    rows: Array
    slots: Indices
    filled: Indices


@helper
def fill_values(source: Source, rows: Indices, columns: Indices, right: Array, out: Array) -> None:
    """out = K[rows, columns], where `right` is the source's for those columns."""
    if source.kind == LOOKED_UP:
        for i in range(len(rows)):
            known = source.left[rows[i]]
            for j in range(len(columns)):
                out[i, j] = known[columns[j]]
        return
    np.dot(source.left[rows], right.T, out)
    for i in range(len(rows)):
        row = out[i]
        if source.kind == EXPONENTIAL:
            exponentiate(row)
        elif source.kind == POWER:
            _raise(row, source.degree)


@helper
def subtract_product(
    source: Source, cache: RowCache, members: Indices, moves: Array, total: Array
) -> None:
    """total -= K[:, members] @ moves. A member that has not moved costs nothing."""
    at = np.nonzero(moves)[0]
    moved = members[at]
    if source.kind == LINEAR:
        w = np.dot(moves[at], cache.right[moved])
        _subtract(1.0, np.dot(cache.right, w), total)
        return
    _admit(source, cache, moved)
    for i in at:
        _subtract(moves[i], cache.rows[cache.slots[members[i]]], total)


@helper
def _subtract(coefficient: float, row: Array, total: Array) -> None:
    for j in range(len(total)):
        total[j] -= coefficient * row[j]


@helper
def _admit(source: Source, cache: RowCache, members: Indices) -> None:
    """Compute the members' rows that are absent."""
    first = cache.filled[0]
    absent = members[cache.slots[members] < 0]
    for k in absent:
        cache.slots[k] = cache.filled[0]
        cache.filled[0] += 1
    if len(absent):
        rows = cache.rows[first : cache.filled[0]]
        fill_values(source, cache.points[absent], cache.points, cache.right, rows)


@helper
def _raise(values: Array, degree: int) -> None:
    """values ** degree in place, by multiplications, which are vectorised."""
    base = values.copy()
    for _ in range(degree - 1):
        for j in range(len(values)):
            values[j] *= base[j]


@helper
def exponentiate(values: Array) -> None:
    """exp(x) = 2ᵏ exp(x - k ln 2), in place. Unlike a call of exp, this is vectorised."""
    for j in range(len(values)):
        x = min(max(values[j], LEAST_EXPONENT), 0.0)
        k = np.floor(x * (1 / _LN2) + 0.5)
        r = x - k * _LN2
        series = 0.0
        for coefficient in _TAYLOR:
            series = series * r + coefficient
        bits = np.int64(np.int32(k) + _EXPONENT_BIAS) << _SIGNIFICAND_BITS
        values[j] = series * np.int64(bits).view(np.float64)
