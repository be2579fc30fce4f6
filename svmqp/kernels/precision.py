"""Matrix products and the exponential in doubled precision, from float64 operations alone.

A kernel's scores are sums that can cancel by many digits, and a proof must then see past float64.
"""

import math
from decimal import Context, Decimal
from functools import cache

import numpy as np

from svmqp.data.arrays import EPS, Array
from svmqp.data.doubled import Doubled, doubled_product

# Those of a float64.
_SIGNIFICAND_BITS = 53
# Three slices of about 22 bits leave a remainder whose rounding is below doubled precision's own.
_SLICES = 3
# exp(x) is the tabulated exp(-j) and exp(-k/1024), times exp(r). With |r| < 4.9e-4, the terms of
# exp(r) past 1 + r are so small that float64 gives them to within EXP_ROUNDING.
_TABLE_SIZE = 1024
EXP_ROUNDING = 1e-22
# Decimal digits, a few more than a doubled number holds.
_DIGITS = Context(prec=40)


def lifted(values: Array) -> Doubled:
    """Floats as doubled numbers, with both parts written out."""
    return Doubled(values, np.zeros_like(values))


def inner_products(A: Doubled, B: Doubled) -> Doubled:
    """A Bᵀ, for shapes (n, d) and (m, d).

    Each row is cut into slices with so few bits that BLAS multiplies them without rounding.
    """
    terms = max(np.count_nonzero(part.high, axis=1).max(initial=1) for part in (A, B))
    left, left_rest = _sliced(A.high, _bits(terms))
    right, right_rest = _sliced(B.high, _bits(terms))
    small = (left_rest[-1] + A.low) @ B.high.T + A.high @ B.low.T
    for k, piece in enumerate(left):
        small += piece @ right_rest[-1 - k].T
    total = Doubled(small)
    for k, piece in enumerate(left):
        for other in right[: _SLICES - k]:
            total += Doubled(piece @ other.T)
    return total


def product_rounding(terms: int) -> float:
    """A bound on the error of `inner_products`, for rows of `terms` non-zeros.

    It is relative to the greater of Σ|a||b| and max|a| max|b|. Only the low parts and what the
    slices leave over are multiplied with rounding.
    """
    leftover = 2 * (_SLICES + 1) * terms * 2.0 ** (-_SLICES * _bits(terms))
    return (terms / 2 + _SLICES**2 + 1) * EPS * (leftover + 2 * EPS)


def squared_lengths(A: Doubled) -> Doubled:
    """‖a‖² for each row, shape (n,)."""
    squares = A * A
    return doubled_product(squares.high, np.ones(A.high.shape[1])) + Doubled(squares.low.sum(1))


def exponential(x: Doubled) -> Doubled:
    """exp(x) for x ≤ 0, to within EXP_ROUNDING of its value, where float64 does not underflow."""
    steps = np.rint(-x.high * _TABLE_SIZE).astype(int)
    r = x + Doubled(steps / _TABLE_SIZE)
    tail = r.high**2 * np.polyval([1 / math.factorial(k) for k in (6, 5, 4, 3, 2)], r.high)
    whole, part = np.divmod(steps, _TABLE_SIZE)
    return _table(1)[whole] * _table(_TABLE_SIZE)[part] * (r + Doubled(tail) + Doubled(1.0))


def _bits(terms: int) -> int:
    """How many bits two slices may have, if a sum of `terms` of their products is to be exact."""
    return (_SIGNIFICAND_BITS - int(terms).bit_length()) // 2


def _sliced(A: Array, bits: int) -> tuple[list[Array], list[Array]]:
    """The slices of each row, on ever finer grids, and what is left of A after each."""
    top = np.frexp(np.abs(A).max(axis=1, initial=0, keepdims=True))[1]
    slices = []
    rests = []
    for k in range(1, _SLICES + 1):
        # Adding this number rounds to multiples of 2^(top - k·bits).
        pivot = np.ldexp(0.75, top + _SIGNIFICAND_BITS - k * bits)
        piece = (A + pivot) - pivot
        A = A - piece
        slices.append(piece)
        rests.append(A)
    return slices, rests


@cache
def _table(denominator: int) -> Doubled:
    """exp(-k / denominator) for each k below _TABLE_SIZE."""
    exact = [_DIGITS.exp(_DIGITS.divide(-k, denominator)) for k in range(_TABLE_SIZE)]
    high = np.array(exact, float)
    low = map(_DIGITS.subtract, exact, map(Decimal.from_float, high))
    return Doubled(high, np.fromiter(low, float))
