"""How well each row was measured, as features."""

from __future__ import annotations

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.gaussians import Gaussians, exact_rows
from svmqp.data.step import Step
from svmqp.errors import InputError
from svmqp.model.steps.inputs import densified
from svmqp.model.steps.normal_scores import NormalScores
from svmqp.records import record


@record
class ErrorFeatures(Step):
    """For the `sized` columns the normal scores of σ, and of x/σ; then 1 for each `flagged` gap.

    `sized` and `flagged` are masks of shape (d,). A gap gets the typical score, 0.
    """

    sizes: NormalScores
    signal_to_noise: NormalScores
    sized: Array
    flagged: Array
    fills_gaps = True

    def __post_init__(self) -> None:
        maps = self.sizes, self.signal_to_noise
        shapes = {(each.n_features,) if isinstance(each, NormalScores) else None for each in maps}
        if len(shapes | {self.sized.shape, self.flagged.shape}) > 1:
            raise InputError("Error features need normal scores and two marks for each column.")

    @classmethod
    def fit(cls, data: Gaussians, weights: Array) -> ErrorFeatures:
        """For the columns whose errors vary, and those that have gaps."""
        errors, ratios = _errors(data)
        sizes = NormalScores.fit(errors, weights)
        sized = np.ptp(sizes.knots, axis=1) > 0
        flagged = weights @ np.isnan(errors) > 0
        return cls(sizes, NormalScores.fit(ratios, weights), sized, flagged)

    def __str__(self) -> str:
        counts = np.count_nonzero(self.sized), np.count_nonzero(self.flagged)
        return "error sizes of {} and missing-value flags of {} columns".format(*counts)

    @property
    def needs_errors(self) -> bool:
        return bool(self.sized.any())

    @property
    def n_features(self) -> int:
        return len(self.sized)

    @property
    def n_outputs(self) -> int:
        return int(2 * np.count_nonzero(self.sized) + np.count_nonzero(self.flagged))

    @property
    def row_cells(self) -> int:
        return 4 * self.n_features

    def __call__(self, data: Gaussians) -> Gaussians:
        errors, ratios = _errors(data)
        scores = self.sizes.of(errors), self.signal_to_noise.of(ratios)
        kept = [np.nan_to_num(each[:, self.sized != 0]) for each in scores]
        return exact_rows(np.hstack([*kept, np.isnan(errors[:, self.flagged != 0])]))


def _errors(data: Gaussians) -> tuple[Array, Array]:
    """Each value's σ, and x/σ. Both are NaN at a gap, and the ratio where it is not finite."""
    data = densified(data)
    errors = np.where(np.isnan(data.mean), np.nan, data.std)
    with np.errstate(all="ignore"):
        ratios = data.mean / errors
    return errors, np.where(np.isinf(ratios), np.nan, ratios)
