"""Rows with their labels, as cross-validation hands them about."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from svmqp.data.arrays import Array, Indices
from svmqp.data.gaussians import Gaussians


@dataclass(frozen=True, eq=False)
class Examples:
    """Checked rows, each with its label or target `y`. Rows of one group stay in one fold.

    Where reading a table learns from its rows, as in choosing what stands in for a missing error,
    `reread(seen)` gives all of `data` again, having learnt from the rows `seen` alone.
    """

    data: Gaussians
    y: NDArray[Any]
    weights: Array | None = None
    groups: NDArray[Any] | None = None
    reread: Callable[[Indices], Gaussians] | None = None

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Indices) -> Examples:
        parts = (None if part is None else part[rows] for part in (self.weights, self.groups))
        return Examples(self.data[rows], self.y[rows], *parts)

    def split(self, seen: Indices, held: Indices) -> tuple[Examples, Examples]:
        """The rows to train on, and the rows held out."""
        whole = self if self.reread is None else replace(self, data=self.reread(seen))
        return whole[seen], whole[held]
