"""What is kept of a solve once its rows are let go."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.errors import NoWeightsError
from svmqp.model import Model
from svmqp.solving.solution import Certificate, Solution, Stats, Status


@dataclass(frozen=True, eq=False)
class Answer:
    """A `Solution` without its problem, so that it neither holds the rows nor changes with them.

    `support` and `alpha` number the rows of this one problem. Both are empty on Dask.
    """

    status: Status
    objective: float
    margin: float
    certificate: Certificate = field(repr=False)
    stats: Stats = field(repr=False)
    message: str = field(repr=False)
    model: Model = field(repr=False)
    n_rows: int = field(repr=False)
    support: Indices = field(repr=False)
    support_alpha: Array = field(repr=False)

    @classmethod
    def of(cls, solution: Solution) -> Answer:
        support, alpha = np.zeros(0, np.intp), np.zeros(0)
        if isinstance(solution.alpha, np.ndarray):
            support, alpha = solution.support, solution.alpha[solution.support]
        return cls(
            solution.status, solution.objective, solution.margin, solution.certificate,
            solution.stats, solution.message, solution.model,
            solution.problem.data.shape[0], support, alpha,
        )  # fmt: skip

    @property
    def w(self) -> Array:
        if self.model.steps:
            raise NoWeightsError(
                "With a kernel there is no w: the plane lies in the kernel's feature space, and "
                "gives the columns of X no weights. Use decision_function(X), or dual_coef_."
            )
        return self.model.w

    @property
    def b(self) -> float:
        return self.model.b

    @property
    def alpha(self) -> Array:
        alpha = np.zeros(self.n_rows)
        alpha[self.support] = self.support_alpha
        return alpha

    @property
    def problem(self) -> NoReturn:
        raise AttributeError(
            "A fitted estimator keeps no training rows, so its solutions have no problem and no "
            "kkt(). State the problem yourself, as in svmqp.solve(svmqp.SoftMargin(X, y))."
        )

    kkt = problem
