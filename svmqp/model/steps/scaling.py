"""Standardise values and errors together."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import EPS, Array, Matrix, with_cells
from svmqp.data.gaussians import Gaussians
from svmqp.data.step import Step
from svmqp.errors import InputError
from svmqp.kernels.products import slabs
from svmqp.model.steps.inputs import densified, refuse_infinite
from svmqp.records import record

# The square of anything smaller is not far from underflowing to 0.
_SMALLEST = 1e-150
# A column whose deviation is under this share of its mean varies only in its last digits.
_ROUNDING = 4 * EPS


@record
class Scaling(Step):
    """x → (x - centre) / scale, column by column. Both have shape (d,)."""

    centre: Array
    scale: Array
    reads_errors = False

    def __post_init__(self) -> None:
        if self.scale.ndim != 1 or self.centre.shape != self.scale.shape or (self.scale <= 0).any():
            raise InputError("A scaling needs a centre and a positive scale for each feature.")

    @classmethod
    def of(cls, means: Array, deviations: Array, centred: bool = True) -> Scaling:
        """From the columns' statistics. One that varies only by rounding keeps its units."""
        underflowed = (deviations == 0) & (means != 0) & (np.abs(means) < _SMALLEST)
        if (unfit := underflowed | ~np.isfinite(deviations)).any():
            raise InputError(
                f"The values of feature {unfit.argmax()} (counting from 0) are too large or too "
                "small to square. Change their units."
            )
        scale = np.where(deviations > _ROUNDING * np.abs(means), deviations, 1.0)
        return cls(means if centred else np.zeros_like(scale), scale)

    @classmethod
    def fit(cls, data: Gaussians, weights: Array | None = None) -> Scaling:
        """To unit variance, and to zero mean unless that would make a sparse table dense."""
        refuse_infinite(data.mean)
        return cls.of(*column_moments(data.mean, weights), centred=not sp.issparse(data.mean))

    @property
    def n_features(self) -> int:
        return len(self.scale)

    @property
    def row_cells(self) -> int:
        return self.n_features if self.centre.any() else 0

    def __str__(self) -> str:
        return "standardise each column" if self.centre.any() else "scale each column"

    def __call__(self, data: Gaussians) -> Gaussians:
        data = densified(data) if self.centre.any() else data
        noise = data.noise.scaled(1 / self.scale[None])
        return Gaussians.assemble(self.values(data), noise, data.feature_names)

    def values(self, data: Gaussians) -> Matrix:
        if sp.issparse(X := data.mean) and not self.centre.any():
            return with_cells(X, X.data / self.scale[X.indices])
        # Subtracting first keeps the digits of a column that lies far from zero.
        mean = densified(data).mean - self.centre
        mean /= self.scale
        return mean

    def undo(self, data: Gaussians) -> Gaussians:
        return data.affine(self.scale, self.centre)


@np.errstate(all="ignore")  # Scaling.of refuses the result
def column_moments(values: Matrix, weights: Array | None = None) -> tuple[Array, Array]:
    """Each column's weighted mean and standard deviation, without its gaps. 0 if it is empty."""
    weights = np.ones(values.shape[0]) if weights is None else weights
    sums: Any = _sparse_sums if sp.issparse(values) else _dense_sums
    mean = np.zeros(values.shape[1])
    # The second pass, about the first one's mean, does not cancel, and it mends that mean.
    for _ in range(2):
        count, first, second = sums(values, weights, mean)
        count = np.where(count > 0, count, 1)
        mean = mean + first / count
    return mean, np.sqrt(np.maximum(second / count - (first / count) ** 2, 0))


def _dense_sums(values: Array, weights: Array, centre: Array) -> Array:
    """Σ c (x - centre)ᵖ over the values present, for p = 0, 1, 2: shape (3, d)."""
    sums = np.zeros((3, len(centre)))
    for rows in slabs(*values.shape):
        offset = values[rows] - centre
        c = weights[rows]
        gaps = np.isnan(offset)
        offset[gaps] = 0
        sums += c @ ~gaps, c @ offset, c @ offset**2
    return sums


def _sparse_sums(values: Matrix, weights: Array, centre: Array) -> list[Array]:
    offset = values.data - centre[values.indices]
    zeros = np.maximum(weights.sum() - weights @ with_cells(values, np.ones(values.nnz)), 0)
    powers = (np.where(np.isnan(offset), 0, offset**p) for p in range(3))
    return [weights @ with_cells(values, x) + zeros * (-centre) ** p for p, x in enumerate(powers)]
