"""A cvxpy model's constraints as bounds and linear constraints on w, and their duals."""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.optimize import LinearConstraint

from svmqp.builders.cvxpy_models.affine import refuse
from svmqp.builders.cvxpy_models.unknowns import Unknowns
from svmqp.data.arrays import Array

# Each kind of constraint keeps its expression between these.
_RANGES: dict[Any, tuple[float, float]] = {
    cp.constraints.Inequality: (-np.inf, 0.0),
    cp.constraints.NonPos: (-np.inf, 0.0),
    cp.constraints.NonNeg: (0.0, np.inf),
    cp.constraints.Equality: (0.0, 0.0),
    cp.constraints.Zero: (0.0, 0.0),
}
# A weight is at its bound if it is within this share of the largest weight from it.
_AT_BOUND = 1e-6


class Limit(NamedTuple):
    """low ≤ A w ≤ high, which the user wrote as `stated`."""

    stated: Any
    A: sp.csr_array
    low: Array
    high: Array

    @classmethod
    def of(cls, constraint: Any, unknowns: Unknowns) -> "Limit":
        if type(constraint) not in _RANGES:
            refuse(constraint, "they take only the constraints <=, >= and ==")
        A, offset = unknowns.in_w(constraint.expr, constraint)
        low, high = (np.full(len(offset), side) for side in _RANGES[type(constraint)])
        for side in (low, high):
            side -= np.where(np.isfinite(side), offset, 0)
        return cls(constraint, A, low, high)

    @property
    def is_bounds(self) -> bool:
        """Whether each row has one weight. Backends keep to bounds more cheaply than to rows."""
        return bool((np.diff(self.A.indptr) == 1).all())

    def as_rows(self) -> LinearConstraint:
        return LinearConstraint(self.A, self.low, self.high)

    def as_bounds(self) -> Array:
        """Shape (2, rows): the least and the most that each row allows its weight."""
        ends = np.array([self.low, self.high]) / self.A.data
        return np.where(self.A.data > 0, ends, ends[::-1])

    def dual_value(self, multipliers: Array) -> Array:
        """cvxpy's sign and shape, for multipliers that are positive at an upper limit."""
        sign = -1 if isinstance(self.stated, cp.constraints.NonNeg) else 1
        return sign * multipliers.reshape(self.stated.shape, order="F") + 0.0


def tightest(limits: list[Limit], d: int) -> tuple[Array, Array]:
    """The box in which w meets all these bounds."""
    low, high = np.full(d, -np.inf), np.full(d, np.inf)
    for limit in limits:
        least, most = limit.as_bounds()
        np.maximum.at(low, limit.A.indices, least)
        np.minimum.at(high, limit.A.indices, most)
    return low, high


def bound_multipliers(limits: list[Limit], solution: Any) -> list[Array]:
    """Each weight's pull against its box, given to the first of the bounds that holds it there."""
    w, pull, found = solution.w, _unbalanced_pull(solution), []
    for limit in limits:
        columns, (least, most) = limit.A.indices, limit.as_bounds()
        wall = np.where(pull[columns] > 0, most, least)
        holding = np.flatnonzero(np.abs(w[columns] - wall) <= _AT_BOUND * np.abs(w).max())
        holding = holding[np.unique(columns[holding], return_index=True)[1]]
        multipliers = np.zeros(len(columns))
        multipliers[holding] = pull[columns[holding]] / limit.A.data[holding]
        pull[columns[holding]] = 0
        found.append(multipliers)
    return found


def _unbalanced_pull(solution: Any) -> Array:
    """Minus the Lagrangian's slope in w, without the bounds. At the optimum only they resist it."""
    program, w = solution.problem.program, solution.w
    block, (l1, l2) = program.block, program.penalty.norms
    pull = block.X.combine(solution.alpha * block.y) - l2 * w
    if not block.exact:
        m, s = np.broadcast_arrays(block.shortfall(w, solution.b), block.noise.spread(w))
        by_s = program.to_alpha(program.loss.derivatives(m, s, 0.0).by_s)
        pull -= block.noise.sum_times(by_s / np.where(s > 0, s, np.inf), w)
    if solution.mu is not None:
        pull -= solution.mu @ program.constraints.G
    return solution.problem.scale * (pull - np.where(w, l1 * np.sign(w), np.clip(pull, -l1, l1)))
