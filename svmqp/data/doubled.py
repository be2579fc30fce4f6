"""Arithmetic at twice float64's precision, for the sums that a proof cannot afford to round."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Matrix
from svmqp.records import record


@record
class Doubled:
    """The unevaluated sum high + low, good to about 32 digits. `high` is its nearest float."""

    high: Any
    low: Any = 0.0

    def __getitem__(self, place: Any) -> Doubled:
        return Doubled(self.high[place], np.broadcast_to(self.low, self.high.shape)[place])

    def __add__(self, other: Doubled) -> Doubled:
        total = _exact_sum(self.high, other.high)
        return _exact_sum(total.high, total.low + self.low + other.low)

    def __sub__(self, other: Doubled) -> Doubled:
        return self + Doubled(-other.high, -other.low)

    def __mul__(self, other: Doubled) -> Doubled:
        product = _exact_product(self.high, other.high)
        return _exact_sum(product.high, product.low + self.high * other.low + self.low * other.high)

    def __truediv__(self, other: Doubled) -> Doubled:
        first = Doubled(self.high / other.high)
        return first + Doubled((self - first * other).high / other.high)


def doubled_product(A: Matrix, v: Array) -> Doubled:
    """A @ v, for dense or sparse A of shape (n, d)."""
    cells = sp.coo_array(A)
    terms = _exact_product(cells.data, v[cells.col])

    def row_sums(values: Array) -> Array:
        return np.bincount(cells.row, values, minlength=A.shape[0])

    # Rounded to a grid that is coarse for their row's total, the terms add up without error.
    total = Doubled(np.zeros(A.shape[0]))
    rest = terms.high
    for _ in range(2):
        pivot = np.ldexp(4.0, np.frexp(row_sums(np.abs(rest)))[1])[cells.row]
        on_grid = (rest + pivot) - pivot
        total = total + Doubled(row_sums(on_grid))
        rest = rest - on_grid
    return total + Doubled(row_sums(rest + terms.low))


def _exact_sum(a: Any, b: Any) -> Doubled:
    total = a + b
    b_kept = total - a
    return Doubled(total, (a - (total - b_kept)) + (b - b_kept))


def _exact_product(a: Any, b: Any) -> Doubled:
    a1, a2 = _halves(a)
    b1, b2 = _halves(b)
    product = a * b
    return Doubled(product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2)


def _halves(a: Any) -> tuple[Any, Any]:
    """Two numbers of 26 bits each that add up to a (Veltkamp's split)."""
    spread = (2.0**27 + 1) * a
    top = spread - (spread - a)
    return top, a - top
