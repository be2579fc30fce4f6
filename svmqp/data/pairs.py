"""A regression's row is two terms, one for each side of its target, that share one stored row.

Term 2i has y = -1 and term 2i + 1 has y = +1. Products are taken once for the two.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from svmqp.data.arrays import Array, Matrix
from svmqp.data.covariance import Covariance, Implicit
from svmqp.data.doubled import Doubled
from svmqp.data.rows import Extent, Rows
from svmqp.data.samples import Block, Samples


def terms_of(costs: tuple[float, float], tube: float, rows: Samples) -> Samples:
    """`two_sided` of each block. The terms' summary follows from the rows', which spares a pass."""
    terms = rows.transformed(partial(two_sided, costs, tube))
    whole = rows.summary
    counts = np.full(2, whole.counts.sum())
    weights = np.multiply(costs, whole.weights.sum())
    vars(terms)["summary"] = replace(whole, counts=counts, weights=weights)
    return terms


def two_sided(costs: tuple[float, float], tube: float, rows: Block) -> Block:
    """The terms m = ±(target - w·x - b) - tube of rows that have targets, weighted by `costs`."""
    n = len(rows.weight)
    X = PairedRows(rows.X) if rows.X.explicit else rows.X.take(_twice(np.arange(n)))
    noise = rows.noise if rows.noise.shared else PairedCovariance(rows.noise)
    y = np.tile([-1.0, 1.0], n)
    weight = _twice(rows.weight) * np.tile(costs, n)
    index = _twice(2 * rows.index) + (y > 0)
    return Block(X, y, weight, noise, index, _twice(rows.target), -tube)


def _twice(values: Array) -> Array:
    return np.repeat(values, 2, axis=0)


def _summed(values: Array) -> Array:
    """Each pair's sum, along the last axis."""
    return values[..., ::2] + values[..., 1::2]


def _take(stored: Any, pairs: int, terms: Any, paired: type) -> Any:
    """A slice of whole pairs is still paired. Any other choice gets a row for each term."""
    if not isinstance(terms, slice):
        return stored.take(np.asarray(terms) // 2)
    start, stop, step = terms.indices(2 * pairs)
    if step == 1 and start % 2 == stop % 2 == 0:
        return paired(stored.take(slice(start // 2, stop // 2)))
    return stored.take(np.arange(start, stop, step) // 2)


class PairedRows(Rows):
    rows: Rows
    copies = 2

    def __init__(self, rows: Rows) -> None:
        vars(self)["rows"] = rows

    @cached_property
    def matrix(self) -> Matrix:
        return self.take(np.arange(self.shape[0])).matrix

    @property
    def stored(self) -> Rows:
        return self.rows

    @property
    def shape(self) -> tuple[int, int]:
        return 2 * self.rows.shape[0], self.rows.shape[1]

    def take(self, rows: Any) -> Rows:
        return _take(self.rows, self.rows.shape[0], rows, PairedRows)

    def scores(self, w: Array) -> Array:
        return _twice(self.rows.scores(w))

    def combine(self, coefficients: Array) -> Array:
        return self.rows.combine(_summed(coefficients))

    def doubled_scores(self, w: Array) -> Doubled:
        scores = self.rows.doubled_scores(w)
        return Doubled(_twice(scores.high), _twice(scores.low))

    def column_squares(self, weights: Array) -> Array:
        return self.rows.column_squares(_summed(weights))

    def gram(self, weights: Array) -> Array:
        return self.rows.gram(_summed(weights))

    def outer(self, column_weights: Array) -> Array:
        return np.repeat(_twice(self.rows.outer(column_weights)), 2, axis=1)

    def squared_norms(self) -> Array:
        return _twice(self.rows.squared_norms())

    def extent(self) -> Extent:
        return self.rows.extent()

    def typical_row(self, extent: Extent) -> Array:
        return self.rows.typical_row(extent)

    def moved(self, centre: Array, scale: float) -> Rows:
        return PairedRows(self.rows.moved(centre, scale))


class PairedCovariance(Implicit):
    noise: Covariance

    def __init__(self, noise: Covariance) -> None:
        vars(self).update(noise=noise, d=noise.d)

    @property
    def values(self) -> Matrix:
        return self.written_out().values

    @property
    def stored(self) -> Covariance:
        return self.noise

    def take(self, rows: Any) -> Covariance:
        return _take(self.noise, self.noise.values.shape[0], rows, PairedCovariance)

    def stacked(self, others: list[Covariance], lengths: list[int]) -> Covariance:
        return self.written_out().stacked(others, lengths)

    def between(self, w: Array, u: Array) -> Array:
        return _twice(self.noise.between(w, u))

    def sum_times(self, weights: Array, w: Array) -> Array:
        return self.noise.sum_times(_summed(weights), w)

    def sum_diagonal(self, weights: Array) -> Array:
        return self.noise.sum_diagonal(_summed(weights))

    def sum(self, weights: Array) -> Array:
        return self.noise.sum(_summed(weights))

    def scaled(self, scale: Matrix) -> Covariance:
        return PairedCovariance(self.noise.scaled(scale))

    def written_out(self) -> Covariance:
        return self.take(np.arange(2 * self.noise.values.shape[0]))
