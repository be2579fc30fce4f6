"""Related problems on shared rows, as they are stated."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.builders.problems import Problem
from svmqp.data.arrays import Array, Indices
from svmqp.data.covariance import Diagonal
from svmqp.data.gaussians import Gaussians, exact_rows
from svmqp.kernels import Kernel
from svmqp.kernels.precomputed import Precomputed
from svmqp.solving.batch.tasks import Tasks


@dataclass(frozen=True, eq=False)
class Family:
    """`build(rows, y, **keywords)` for each task, at each of the `values` of the keyword `name`.

    The name is "C" or "lam". A hard margin has none, and one value that is not used. Problem k is
    task k // len(values), at value k % len(values).
    """

    build: Callable[..., Problem]
    data: Gaussians
    tasks: Tasks
    name: str | None
    values: Array
    kernel: Kernel | None
    keywords: dict[str, Any]

    def __len__(self) -> int:
        return len(self.tasks) * len(self.values)

    @property
    def rising(self) -> Indices:
        """The places of the values in order of increasing C, which suits warm starts."""
        return np.argsort(-self.values if self.name == "lam" else self.values, kind="stable")

    @property
    def plain_weights(self) -> bool:
        """Whether w is unconstrained, with a penalty that treats each weight alike and apart."""
        confined = any(self.keywords.get(key) is not None for key in ("bounds", "constraints"))
        penalty = self.keywords.get("penalty", "l2")
        return not confined and (
            isinstance(penalty, str) or getattr(penalty, "norms", None) is not None
        )

    def columns(self, task: int) -> Indices | None:
        """The columns that the task's sparse rows use, if the other weights are sure to be zero.

        None stands for all columns. That is also the answer if the rows are too full for a typical
        task to leave many columns out.
        """
        X, separable = self.data.mean, isinstance(self.data.noise, Diagonal) and self.plain_weights
        if self.kernel is not None or not sp.issparse(X) or not separable:
            return None
        if X.nnz >= X.shape[1] * len(self.tasks):
            return None
        entries = np.sort(X[self.tasks.rows_of(task)].indices)  # np.unique hashes, far more slowly
        return entries[np.diff(entries, prepend=-1) > 0] if len(entries) else None

    def problem(self, task: int, columns: Indices | None) -> Problem:
        """The task's problem, at its default C, on these columns or on all."""
        (rows, y, weight), data = self.tasks.one(task), self.data
        if len(rows) < len(data):
            square = isinstance(self.kernel, Precomputed)
            data = exact_rows(data.mean[rows][:, rows]) if square else data[rows]
        weights = {} if self.name is None else {"sample_weight": weight}
        data = data if columns is None else data[:, columns]
        return self.build(data, y, kernel=self.kernel, **weights, **self.keywords)

    def at(self, problem: Any, place: int) -> Problem:
        """A task's problem at one of the values."""
        if self.name is None:
            return problem
        return problem.with_penalty(**{self.name: float(self.values[place])})
