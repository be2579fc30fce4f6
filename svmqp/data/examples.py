"""Rows with their labels: what a reader gives, and what training takes."""

from __future__ import annotations

from typing import Any

from svmqp.data.gaussians import Gaussians
from svmqp.records import record


@record
class Examples:
    """Checked rows, each with its label or target `y`. Rows of one group stay in one fold.

    A file's labels are its classes counted from 0, and `names` are its own names for the rows.
    A target may have errors `y_std`, shape (n,), which correlate with the features' by `y_corr`,
    shape (n, d).
    """

    data: Gaussians
    y: Any
    weights: Any = None
    groups: Any = None
    names: Any = None
    y_std: Any = None
    y_corr: Any = None

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Any) -> Examples:
        others = self.y, self.weights, self.groups, self.names, self.y_std, self.y_corr
        return Examples(self.data[rows], *(None if x is None else x[rows] for x in others))
