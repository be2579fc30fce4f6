"""Whitened principal components, which bring out small differences between correlated columns."""

from __future__ import annotations

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.gaussians import Gaussians
from svmqp.data.step import Step
from svmqp.display.words import counted
from svmqp.errors import InputError
from svmqp.model.steps.inputs import densified
from svmqp.records import record

# A direction with less than this share of the largest variance holds only the rounding of columns
# that were computed from others.
_LEAST_VARIANCE = 1e-9


@record
class Projection(Step):
    """x → matrix @ (x - centre), for a matrix of shape (outputs, d)."""

    centre: Array
    matrix: Array
    reads_errors = False

    def __post_init__(self) -> None:
        if self.matrix.ndim != 2 or self.centre.shape != self.matrix.shape[1:]:
            raise InputError(
                "A projection needs a centre, and a column of its matrix, per feature."
            )

    @classmethod
    def whitening(cls, values: Array, weights: Array | None = None) -> Projection:
        """To uncorrelated outputs of unit variance, the widest first. `values` has no gaps."""
        covariance = np.atleast_2d(np.cov(values.T, aweights=weights, bias=True))
        variances, directions = np.linalg.eigh(covariance)
        kept = np.flatnonzero(variances > _LEAST_VARIANCE * variances[-1])[::-1]
        matrix = (directions[:, kept] / np.sqrt(variances[kept])).T if len(kept) else directions
        return cls(np.average(values, axis=0, weights=weights), matrix)

    def __str__(self) -> str:
        return counted(self.n_outputs, "whitened component")

    @property
    def n_features(self) -> int:
        return len(self.centre)

    @property
    def n_outputs(self) -> int:
        return len(self.matrix)

    @property
    def error_cells(self) -> int:
        return self.matrix.size

    def __call__(self, data: Gaussians) -> Gaussians:
        return Gaussians.assemble(self.values(data), data.noise.mapped(self.matrix))

    def values(self, data: Gaussians) -> Array:
        return (densified(data).mean - self.centre) @ self.matrix.T
