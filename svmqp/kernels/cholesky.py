"""K ≈ LLᵀ by pivoted Cholesky: the rows of L are coordinates of the φ(x), up to K's rank."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from svmqp.data.arrays import EPS, Array, Indices
from svmqp.data.doubled import Doubled
from svmqp.kernels.kernel import DIAGONAL_BLOCK_ROWS
from svmqp.kernels.precision import inner_products, lifted
from svmqp.kernels.products import runs
from svmqp.kernels.space import FeatureSpace

# What is left of a k(x, x) is rounding once it is this many times the error of one value.
_ROUNDING_UNITS = 16
# Pivots are sought among this many rows at a time. On a longer table a block stops at this share
# of its first pivot, since a far smaller pivot would magnify the other rows' rounding.
_BLOCK_ROWS = 2048
_BLOCK_ENDS_AT = 1e-4
# In doubled precision the pivot is a short row. Only rows whose unexplained share of k(x, x) is at
# least this fraction of the largest such share may be chosen.
_ELIGIBLE = 1e-2


class Cholesky(NamedTuple):
    """L is `high` + `low`, shape (n, rank), and L[pivots] is lower triangular.

    `rounding` is the typical error of LLᵀ, over sqrt(k(x, x) k(z, z)).
    """

    high: Array
    low: Array | None
    pivots: Indices
    rounding: float

    def combination(self, coefficients: Array) -> Doubled:
        """Lᵀ coefficients."""
        if self.low is None:
            return Doubled(coefficients @ self.high)
        return inner_products(Doubled(self.high.T, self.low.T), lifted(coefficients[None]))[:, 0]

    def coefficients(self, w: Array) -> Array:
        """The c with Lᵀc = w that is zero but at the pivots."""
        c = np.zeros(len(self.high))
        pivots = self.pivots
        if self.low is None:
            triangle = self.high[pivots, : len(pivots)]
            c[pivots] = solve_triangular(triangle.T, w[: len(pivots)], check_finite=False)
            return c
        # With the rest kept in doubled precision, each c makes up for the later ones' rounding.
        rest = lifted(w)
        for k, pivot in reversed(list(enumerate(pivots))):
            c[pivot] = rest.high[k] / self.high[pivot, k]
            rest -= Doubled(self.high[pivot], self.low[pivot]) * Doubled(c[pivot])
        return c


def of_matrix(K: Array, least: float = 0.0) -> Cholesky:
    """For a matrix in memory. It stops at pivots under `least`, or at rounding."""
    least = max(least, _ROUNDING_UNITS * EPS * K.diagonal().max())
    packed, order, rank, _ = dpstrf(K.T, tol=least, lower=True)
    L = np.zeros((len(K), max(rank, 1)))
    L[order - 1, :rank] = np.tril(packed[:, :rank])
    return Cholesky(L, None, order[:rank] - 1, EPS)


def of_points(space: FeatureSpace, points: Indices, max_rank: int) -> Cholesky:
    """Without holding K. It is cut short once it has `max_rank` columns."""
    left = space.lengths[points] ** 2
    least = _ROUNDING_UNITS * EPS * left.max()
    L = np.zeros((len(points), 0))
    rng = np.random.default_rng(0)
    pivots: list[int] = []
    while left.max() > least and len(pivots) < max_rank:
        # Rows that have much left, at random, since the very largest lie close together.
        block = np.argsort(-left * rng.random(len(left)) ** 2)[:_BLOCK_ROWS]
        rest = space.gram(points[block]) - L[block] @ L[block].T
        found = of_matrix(rest, max(least, _BLOCK_ENDS_AT * left.max()))
        own = found.pivots[: max_rank - len(pivots)]
        if not len(own) or rest.diagonal().max() <= least:
            break
        new = block[own]
        triangle = found.high[own, : len(own)]
        columns = space.between(points[new], points) - L[new] @ L.T
        columns = solve_triangular(triangle, columns, lower=True, check_finite=False).T
        columns[pivots] = 0
        columns[new] = triangle
        L = np.hstack([L, columns])
        pivots.extend(new)
        left -= np.einsum("nk,nk->n", columns, columns)
    if not pivots:
        L = np.zeros((len(points), 1))
    return Cholesky(L, None, np.array(pivots, np.intp), EPS)


def doubled_of_points(space: FeatureSpace, points: Indices, max_rank: int) -> Cholesky | None:
    """In doubled precision, or None if the rank is above `max_rank`.

    Short rows are preferred as pivots: a vector that is made of long ones cancels by more digits.
    """
    X = space.points[points]
    kernel = space.kernel
    own = space.lengths[points] ** 2
    blocks = [kernel.doubled(X[at], X[at]) for at in runs(len(own), DIAGONAL_BLOCK_ROWS)]
    left = Doubled(*np.hstack([[np.diag(K.high), np.diag(K.low)] for K in blocks]))
    rounding = kernel.rounding(space.terms, doubled=True)
    high, low = np.zeros((2, len(own), max_rank + 1))
    pivots: list[int] = []
    for k in range(max_rank + 1):
        relative = np.where(own > 0, left.high / own, 0)
        relative[pivots] = 0
        if not relative.max() > _ROUNDING_UNITS * rounding:
            width = max(k, 1)
            return Cholesky(high[:, :width], low[:, :width], np.array(pivots, np.intp), rounding)
        p = int(np.where(relative >= _ELIGIBLE * relative.max(), own / relative, np.inf).argmin())
        known = Doubled(high[:, :k], low[:, :k])
        rest = kernel.doubled(X, X[[p]]) - inner_products(known, known[[p]])
        column = rest[:, 0] / _square_root(left[p])
        high[:, k] = column.high
        low[:, k] = column.low
        high[pivots, k] = low[pivots, k] = 0
        left -= column * column
        pivots.append(p)
    return None


def _square_root(x: Doubled) -> Doubled:
    """One Newton step from float64's."""
    root = Doubled(np.sqrt(x.high))
    return root + Doubled((x - root * root).high / (2 * root.high))
