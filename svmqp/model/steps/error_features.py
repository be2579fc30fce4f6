"""How well each row was measured, as features."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.gaussians import Gaussians, exact_rows
from svmqp.data.step import Step
from svmqp.errors import InputError
from svmqp.model.steps.inputs import densified
from svmqp.model.steps.normal_scores import NormalScores


@dataclass(frozen=True, eq=False)
class ErrorFeatures(Step):
    """The normal scores of the errors of the `sized` columns, then 1 for a gap in a `flagged` one.

    `sized` and `flagged` are masks of shape (d,). A gap gets the typical error, a score of 0.
    """

    sizes: NormalScores
    sized: Array
    flagged: Array
    fills_gaps = True

    def __post_init__(self) -> None:
        d = self.sizes.n_features if isinstance(self.sizes, NormalScores) else None
        if not self.sized.shape == self.flagged.shape == (d,):
            raise InputError("Error features need normal scores and two marks for each column.")

    @classmethod
    def fit(cls, data: Gaussians, weights: Array | None = None) -> ErrorFeatures:
        """For the columns whose errors vary, and those that have gaps."""
        errors = _errors(data)
        sizes, gaps = NormalScores.fit(errors, weights), np.isnan(errors)
        flagged = np.asarray((gaps if weights is None else gaps[weights > 0]).any(axis=0))
        return cls(sizes, np.ptp(sizes.knots, axis=1) > 0, flagged)

    def __str__(self) -> str:
        counts = np.count_nonzero(self.sized), np.count_nonzero(self.flagged)
        return "error sizes of {} and gaps of {} columns".format(*counts)

    @property
    def needs_errors(self) -> bool:
        return bool(self.sized.any())

    @property
    def n_features(self) -> int:
        return len(self.sized)

    @property
    def n_outputs(self) -> int:
        return int(np.count_nonzero(self.sized) + np.count_nonzero(self.flagged))

    @property
    def row_cells(self) -> int:
        return 2 * self.n_features

    def __call__(self, data: Gaussians) -> Gaussians:
        return exact_rows(self.values(data))

    def values(self, data: Gaussians) -> Array:
        errors = _errors(data)
        sizes = np.nan_to_num(self.sizes.of(errors)[:, self.sized != 0])
        return np.hstack([sizes, np.isnan(errors[:, self.flagged != 0])])


def _errors(data: Gaussians) -> Array:
    """Each value's standard deviation, and NaN at the gaps."""
    data = densified(data)
    return np.where(np.isnan(data.mean), np.nan, data.std)
