"""Cut each column into ramps, so that a kernel measures distance one column at a time."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from svmqp.data.arrays import Array, Indices
from svmqp.data.gaussians import Gaussians
from svmqp.data.step import Step
from svmqp.errors import InputError
from svmqp.model.steps.inputs import densified
from svmqp.model.steps.normal_scores import NormalScores, enough_for_quantiles
from svmqp.records import record

# Quartiles. On a dozen real tables, thirds did worse and eighths no better.
_PIECES = 4


@record
class Ramps(Step):
    """x → (clip(x, a, b) - a) / √(b - a), for each two `knots` a < b that follow in x's column.

    `knots` has shape (d, pieces + 1). Between two knots of a column, the squared distance of its
    ramps is |x - z| and not (x - z)². So an RBF kernel on them is a rounded exp(-γ‖x - z‖₁), in
    which one outlying column cannot hide that two rows agree in the rest.
    """

    knots: Array
    reads_errors = False

    def __post_init__(self) -> None:
        if self.knots.ndim != 2 or (np.diff(self.knots) < 0).any() or not self.n_outputs:
            raise InputError("Ramps need rising knots for each column.")

    @classmethod
    def fit(cls, values: Array, weights: Array) -> Ramps:
        """At the weighted quantiles of `values`, which has no gaps."""
        values, weights = enough_for_quantiles(values, weights)
        ranks = np.linspace(0, 1, _PIECES + 1)
        knots = np.quantile(values, ranks, 0, method="inverted_cdf", weights=weights).T
        if not np.diff(knots).any():  # a table of constants still has a feature
            knots[0, -1] += 1
        return cls(knots)

    def __str__(self) -> str:
        return "ramps between quartiles"

    @cached_property
    def columns(self) -> Indices:
        """The column that each ramp is of."""
        return np.diff(self.knots).nonzero()[0]

    @cached_property
    def _ramps(self) -> NormalScores:
        """The piecewise-linear map of the `columns`: through (a, 0) and (b, √(b - a))."""
        ends = sliding_window_view(self.knots, 2, axis=1)[np.diff(self.knots) > 0]
        return NormalScores(ends, np.sqrt(ends - ends[:, :1]))

    @property
    def n_features(self) -> int:
        return len(self.knots)

    @property
    def n_outputs(self) -> int:
        return len(self.columns)

    @property
    def error_cells(self) -> int:
        return self.n_outputs * self.n_features

    def __call__(self, data: Gaussians) -> Gaussians:
        """Errors follow the mean slope, as they do through any piecewise-linear map."""
        return self._ramps(densified(data).affine(np.eye(self.n_features)[self.columns]))

    def values(self, data: Gaussians) -> Array:
        return self._ramps.of(densified(data).mean[:, self.columns])
