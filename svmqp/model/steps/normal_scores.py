"""Give every column a standard normal distribution, whatever its units, skew or outliers."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtri

from svmqp.data.arrays import Array
from svmqp.data.gaussians import Gaussians
from svmqp.data.step import Step
from svmqp.errors import InputError
from svmqp.model.steps.inputs import densified
from svmqp.records import record

# Between this many quantiles the map is nearly straight. The outermost score is ±2.4.
_QUANTILES = 64
# Quantiles of this many rows are right to a small part of their spacing.
_MOST_ROWS = 50_000


@record
class NormalScores(Step):
    """x → Φ⁻¹(x's rank), piecewise linear through (`knots[j]`, `scores[j]`) for column j.

    Both have shape (d, quantiles). A value past the outermost knot gets that knot's score, and a
    gap stays a gap. An error is scaled by the map's mean slope over one deviation to each side.
    """

    knots: Array
    scores: Array
    reads_errors = False

    def __post_init__(self) -> None:
        fits = self.knots.ndim == 2 and self.knots.size and self.scores.shape == self.knots.shape
        if not fits or (np.diff(self.knots) < 0).any():
            raise InputError("Normal scores need rising knots for each column, each with a score.")

    @classmethod
    def fit(cls, values: Array, weights: Array) -> NormalScores:
        """From the weighted quantiles of each column's values, without its gaps."""
        values, weights = enough_for_quantiles(values, weights)
        ranks = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
        knots, scores = np.zeros((2, values.shape[1], _QUANTILES))
        for j, column in enumerate(values.T):
            if (seen := ~np.isnan(column)).any():
                knots[j] = np.quantile(
                    column[seen], ranks, method="inverted_cdf", weights=weights[seen]
                )
                # Knots that coincide, as a count's or a flag's do, share their mean score.
                tie = np.unique(knots[j], return_inverse=True)[1]
                scores[j] = (np.bincount(tie, ndtri(ranks)) / np.bincount(tie))[tie]
        return cls(knots, scores)

    def __str__(self) -> str:
        return "normal scores"

    @property
    def n_features(self) -> int:
        return len(self.knots)

    def __call__(self, data: Gaussians) -> Gaussians:
        data = densified(data)
        noise = data.noise
        if not noise.exact:
            std = data.std
            rise = np.nan_to_num(self.of(data.mean + std) - self.of(data.mean - std))
            noise = noise.scaled(rise / np.where(std > 0, 2 * std, 1))
        return Gaussians.assemble(self.of(data.mean), noise, data.feature_names)

    def values(self, data: Gaussians) -> Array:
        return self.of(densified(data).mean)

    def of(self, values: Array) -> Array:
        """The scores of a plain table, shape (n, d)."""
        result = np.empty(values.shape)
        for j, column in enumerate(values.T):
            result[:, j] = np.interp(column, self.knots[j], self.scores[j])
        return result


def enough_for_quantiles(values: Array, weights: Array) -> tuple[Array, Array]:
    """The rows that have weight, or a sample if they are many, and their weights."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(weights))[:_MOST_ROWS]
    return values[rows], weights[rows]
