"""Related problems on shared rows, as they are stated."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.builders.parts import as_loss, as_regression_loss, unchecked_penalty
from svmqp.builders.problems import (
    ExpectedHinge,
    ExpectedRegression,
    HardMargin,
    Penalised,
    Problem,
    Regression,
    SoftMargin,
)
from svmqp.data.arrays import Array, Indices, as_flag
from svmqp.data.covariance import Diagonal
from svmqp.data.gaussians import Gaussians, exact_rows
from svmqp.kernels import Kernel
from svmqp.kernels.precomputed import Precomputed
from svmqp.program.losses import Quadratic
from svmqp.program.penalties import L2, Elastic, Penalty
from svmqp.records import record
from svmqp.solving.batch.tasks import Tasks

_MAY_BE_QUADRATIC = SoftMargin, ExpectedHinge, Regression, ExpectedRegression


class RowTerms(NamedTuple):
    """The terms that one row makes: one for a class, and two for a target, with these `costs`."""

    loss: Quadratic
    costs: tuple[float, ...]
    margin: float
    intercept: bool


@record
class Family:
    """`build(rows, y, **keywords)` for each task, at each of the `values` of the keyword `name`.

    The name is "C" or "lam". A problem that has neither gets one value, which is not used.
    Problem k is task k // len(values), at value k % len(values).
    """

    build: Any
    data: Gaussians
    tasks: Tasks
    name: str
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
    def free_penalty(self) -> Penalty | None:
        """The penalty, if there is one and the same for all weights, and nothing confines them."""
        penalty = self.keywords.get("penalty", "l2")
        by_feature = self.keywords.keys() & {"penalty_weights", "bounds", "constraints"}
        if by_feature or penalty is None or not self.values.all():
            return None
        return unchecked_penalty(penalty)

    def row_terms(self) -> RowTerms | None:
        """None unless the problems are quadratic programs with a C, and ½‖w‖² alone."""
        uncertain = self.build.uses_errors and not self.data.noise.exact
        if uncertain or self.build not in _MAY_BE_QUADRATIC or self.free_penalty != L2:
            return None
        intercept = as_flag(self.keywords.get("fit_intercept", True), "fit_intercept")
        if issubclass(self.build, Regression):
            loss = as_regression_loss(self.keywords.get("loss"))
            shape = loss.side.quadratic
            return shape and RowTerms(shape, loss.costs, -loss.tube, intercept)
        shape = as_loss(self.keywords.get("loss", "hinge")).quadratic
        return shape and RowTerms(shape, (1.0,), 1.0, intercept)

    def columns(self, task: int) -> Indices | None:
        """The columns that the task's sparse rows use, if the other weights are sure to be zero.

        None stands for all columns. That is also the answer if the rows are too full for a typical
        task to leave many columns out.
        """
        X = self.data.mean
        if self.kernel is not None or not sp.issparse(X) or X.nnz >= X.shape[1] * len(self.tasks):
            return None
        if not isinstance(self.data.noise, Diagonal) or not isinstance(self.free_penalty, Elastic):
            return None
        entries = np.sort(X[self.tasks.one(task)[0]].indices)  # np.unique hashes, far more slowly
        return entries[np.diff(entries, prepend=-1) > 0] if len(entries) else None

    def problem(self, task: int, columns: Indices | None) -> Problem:
        """The task's problem, at its default C, on these columns or on all."""
        rows, y, weight = self.tasks.one(task)
        data = self.data
        if len(rows) < len(data):
            square = isinstance(self.kernel, Precomputed)
            data = exact_rows(data.mean[rows][:, rows]) if square else data[rows]
        weights = {} if self.build is HardMargin else {"sample_weight": weight}
        data = data if columns is None else data[:, columns]
        return self.build(data, y, kernel=self.kernel, **weights, **self.keywords)

    def at(self, problem: Any, place: int) -> Problem:
        """A task's problem at one of the values."""
        if not isinstance(problem, Penalised):
            return problem
        return problem.with_penalty(**{self.name: float(self.values[place])})
