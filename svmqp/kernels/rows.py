"""The φ(x) as `Rows`. A vector is held as its coefficients, so a sum of rows is a scatter."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from svmqp.data.arrays import EPS, Array, Indices, Matrix
from svmqp.data.doubled import Doubled
from svmqp.data.rows import Extent, Image, Rows
from svmqp.kernels.precision import lifted
from svmqp.kernels.space import FeatureSpace
from svmqp.records import record


@record
class KernelExtent(Extent):
    """`low` and `high` bound the rows' coefficients, and `radius` the weighted rows' lengths."""

    space: FeatureSpace
    weighted: Any

    def __add__(self, other: Extent) -> Extent:
        return self

    @property
    def diameter(self) -> float:
        return 2 * self.radius

    def spread(self, w: Array) -> float:
        return float(np.ptp(self.space.scores(w)[self.weighted]))

    def reach(self, w: Array) -> float:
        return float(np.abs(self.space.scores(w)[self.weighted]).max())

    def image(self, w: Array, doubled: bool = False) -> Image:
        space = self.space
        scores = space.doubled_scores(w).high if doubled else space.scores(w)
        size = space.size(w)
        relative = space.rounding(w, doubled)
        blur = relative * size * self.radius + space.ridge * np.abs(w).max()
        in_product = (np.count_nonzero(w) + 2) * EPS * np.abs(w) @ np.abs(scores)
        return Image(scores, blur, relative * size**2 + space.ridge * w @ w + in_product)


@record
class KernelRows(Rows):
    """`matrix` lists which of the space's points the rows are."""

    bounds: KernelExtent
    explicit = False

    @classmethod
    def of(cls, space: FeatureSpace, weight: Array) -> KernelRows:
        n = len(weight)
        radius = float(space.lengths[weight > 0].max())
        extent = KernelExtent(np.zeros(n), np.ones(n), radius, 1, space, weight > 0)
        return cls(np.arange(n), extent)

    @property
    def space(self) -> FeatureSpace:
        return self.bounds.space

    @property
    def points(self) -> Matrix:
        return self.space.points[self.matrix]

    def inner_times(self, rows: Indices, columns: Indices, coefficients: Array) -> Array:
        """K[rows, columns] @ coefficients, numbered as these rows are. Each point counts once."""
        points, place = np.unique(self.matrix[rows], return_inverse=True)
        return self.space.times(self.take(columns).combine(coefficients), points)[place]

    def take(self, rows: Any) -> Rows:
        return replace(self, matrix=self.matrix[rows])

    def stacked(self, *others: Matrix) -> Rows:
        return replace(self, matrix=np.concatenate([self.matrix, *others]))

    def scores(self, w: Array) -> Array:
        return self.space.scores(w)[self.matrix]

    def combine(self, coefficients: Array) -> Array:
        n = len(self.space.lengths)
        sums = [np.bincount(self.matrix, row, n) for row in np.atleast_2d(coefficients)]
        return np.array(sums, float).reshape(*coefficients.shape[:-1], n)

    def doubled_scores(self, w: Array) -> Doubled:
        return self.space.doubled_scores(w)[self.matrix]

    def doubled_combine(self, coefficients: Array) -> Doubled:
        return lifted(self.combine(coefficients))

    def outer(self, column_weights: Array) -> Array:
        """The Gram matrix. Feature space has no columns to weigh."""
        return self.space.gram(self.matrix)

    def squared_norms(self) -> Array:
        return self.space.lengths[self.matrix] ** 2

    def extent(self) -> Extent:
        return self.bounds

    def _no_columns(self, *arguments: Any, **named: Any) -> NoReturn:
        raise TypeError("A kernel's features have no columns.")

    used_columns = typical_row = moved = column_squares = gram = _no_columns
