"""Rows with their labels, as cross-validation hands them about."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from svmqp.data.arrays import Array, Indices
from svmqp.data.gaussians import Gaussians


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
