"""Rows with their labels, as cross-validation hands them about."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from svmqp.data.arrays import Array, Indices
from svmqp.data.gaussians import Gaussians
from svmqp.model.steps.scaling import column_moments


@dataclass(frozen=True, eq=False)
class Examples:
    """Checked rows, each with its label or target `y`. Rows of one group stay in one fold."""

    data: Gaussians
    y: NDArray[Any]
    weights: Array | None = None
    groups: NDArray[Any] | None = None

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Indices) -> Examples:
        parts = (None if part is None else part[rows] for part in (self.weights, self.groups))
        return Examples(self.data[rows], self.y[rows], *parts)


def deviation_of(target: Array, weights: Array | None) -> float:
    """The target's weighted standard deviation."""
    return column_moments(target[:, None], weights)[1].item()


def unit_weight(weights: Array | None) -> float:
    """The weight that counts as one row.

    Weights count as repeats, so it is 1, unless they are shares that add up to fewer than the
    rows. Then it is the mean of those that are not zero.
    """
    return 1.0 if weights is None else min(float(weights[weights > 0].mean()), 1.0)
