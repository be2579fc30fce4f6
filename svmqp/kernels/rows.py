"""Rows φ(x) of a kernel's feature space.

There a vector is Σⱼ wⱼ φ(xⱼ) over the training rows, and is held as its coefficients w. So the
scores are K w, a sum of rows is a scatter, and the inner product is uᵀK w.
"""

from __future__ import annotations

import weakref
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from svmqp.data.arrays import EPS, Array, Indices, Matrix
from svmqp.data.doubled import Doubled
from svmqp.data.rows import Extent, Image, Rows
from svmqp.kernels.formulas import LONG_EPS
from svmqp.kernels.kernel import Kernel, Tile
from svmqp.kernels.products import extended_times, summing_depth, tiled_matrix, tiled_times

# K w costs far more than all the rest of a certificate, which asks for it several times, for
# multiples of one w. This is the calling thread's latest (space, w, K w), plain and extended.
_latest: dict[bool, ContextVar[Any]] = {
    extended: ContextVar("latest product", default=None) for extended in (False, True)
}


def forget_products() -> None:
    """Start afresh, so that not even the rounding of a solve depends on an earlier one."""
    for latest in _latest.values():
        latest.set(None)


@dataclass(frozen=True, eq=False)
class FeatureSpace:
    """The span of φ(points). `lengths` are the ‖φ(x)‖, and K + ridge·I is positive semidefinite."""

    kernel: Kernel
    points: Matrix
    lengths: Array
    terms: int
    ridge: float

    @cached_property
    def _tile(self) -> Tile:
        return self.kernel.tile(self.points, self.kernel.centre(self.points))

    def gram(self, rows: Indices, columns: Indices) -> Array:
        return tiled_matrix(self.kernel, self._tile.take(rows), self._tile.take(columns))

    def times(self, rows: Indices | slice, columns: Indices, coefficients: Array) -> Array:
        """K[rows, columns] @ coefficients."""
        left, right = self._tile.take(rows), self._tile.take(columns)
        return tiled_times(self.kernel, left, right, coefficients)

    def scores(self, w: Array, extended: bool = False) -> Array:
        """K w, shape (n,)."""
        if not w.any():
            return np.zeros(len(w))
        space, earlier, scores = _latest[extended].get() or (lambda: None, w, w)
        if space() is self:
            top = np.abs(earlier).argmax()
            ratio = w[top] / earlier[top]
            rest = (w - np.longdouble(ratio) * earlier).astype(float)
            if self.size(rest) <= (1e-9 if extended else 16 * EPS) * self.size(w):
                return ratio * scores + (self._times(rest) if extended else 0.0)
        scores = self._times(w, extended)
        _latest[extended].set((weakref.ref(self), w.copy(), scores))
        return scores.copy()

    def size(self, w: Array) -> Any:
        """Σ |wⱼ| ‖φ(xⱼ)‖, to which the rounding of K w is proportional."""
        return np.abs(w) @ self.lengths

    def rounding(self, w: Array, extended: bool) -> float:
        """A bound on the error of (K w)ᵢ, over ‖φ(xᵢ)‖ size(w)."""
        depth = summing_depth(int(np.count_nonzero(w)))
        summing = (depth / 2 + 2) * LONG_EPS if extended else (depth / 2 + 18) * EPS
        return summing + self.kernel.rounding(self.terms, extended)

    def _times(self, w: Array, extended: bool = False) -> Array:
        used = np.flatnonzero(w)
        if extended:
            return extended_times(self.kernel, self.points, self.points[used], w[used])
        return self.times(slice(None), used, w[used])


@dataclass(frozen=True)
class KernelExtent(Extent):
    """`low` and `high` bound the rows' coefficients, and `radius` the weighted rows' lengths."""

    space: FeatureSpace
    weighted: Any

    def __add__(self, other: Extent) -> Extent:
        return self

    def reach(self, w: Array) -> float:
        return float(np.abs(self.space.scores(w)[self.weighted]).max())

    def image(self, w: Array, doubled: bool = False) -> Image:
        space = self.space
        scores, size = space.scores(w, doubled).astype(float), space.size(w)
        relative = space.rounding(w, doubled)
        blur = relative * size * self.radius + space.ridge * np.abs(w).max()
        in_product = (np.count_nonzero(w) + 2) * EPS * np.abs(w) @ np.abs(scores)
        return Image(scores, blur, relative * size**2 + space.ridge * w @ w + in_product)


@dataclass(frozen=True, eq=False)
class KernelRows(Rows):
    """`matrix` lists which of the space's points the rows are."""

    bounds: KernelExtent
    explicit = False

    @classmethod
    def of(cls, space: FeatureSpace, weight: Array) -> KernelRows:
        n, radius = len(weight), float(space.lengths[weight > 0].max())
        extent = KernelExtent(np.zeros(n), np.ones(n), radius, 1, space, weight > 0)
        return cls(np.arange(n), extent)

    @property
    def space(self) -> FeatureSpace:
        return self.bounds.space

    @property
    def points(self) -> Matrix:
        return self.space.points[self.matrix]

    def inner(self, rows: Indices, columns: Indices) -> Array:
        """K[rows, columns], numbered as these rows are."""
        return self.space.gram(self.matrix[rows], self.matrix[columns])

    def inner_times(self, rows: Indices, columns: Indices, coefficients: Array) -> Array:
        """`inner(rows, columns) @ coefficients`."""
        return self.space.times(self.matrix[rows], self.matrix[columns], coefficients)

    def take(self, rows: Any) -> Rows:
        return replace(self, matrix=self.matrix[rows])

    def stacked(self, *others: Matrix) -> Rows:
        return replace(self, matrix=np.concatenate([self.matrix, *others]))

    def scores(self, w: Array) -> Array:
        return self.space.scores(w)[self.matrix]

    def combine(self, coefficients: Array) -> Array:
        w = np.zeros((*coefficients.shape[:-1], len(self.space.lengths)))
        w[..., self.matrix] = coefficients
        return w

    def doubled_scores(self, w: Array) -> Doubled:
        scores = self.space.scores(w, extended=True)[self.matrix]
        high = scores.astype(float)
        return Doubled(high, (scores - high).astype(float))

    def doubled_combine(self, coefficients: Array) -> Doubled:
        w = self.combine(coefficients)
        return Doubled(w, np.zeros_like(w))

    def outer(self, column_weights: Array) -> Array:
        """The Gram matrix. Feature space has no columns to weigh."""
        return self.space.gram(self.matrix, self.matrix)

    def squared_norms(self) -> Array:
        return self.space.lengths[self.matrix] ** 2

    def extent(self) -> Extent:
        return self.bounds

    def _no_columns(self, *arguments: Any, **named: Any) -> NoReturn:
        raise TypeError("A kernel's features have no columns.")

    used_columns = typical_row = moved = column_squares = gram = _no_columns
