"""Rosenblatt's perceptron, which stops at the first plane that separates the classes."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.builders.forms.qp import primal_qp
from svmqp.builders.problems import HardMargin
from svmqp.data.arrays import Array, Matrix
from svmqp.errors import ConvergenceWarning, InputError, NotSeparableError
from svmqp.model import Model
from svmqp.solvers import registry
from svmqp.solving import driver
from svmqp.solving.solution import Status

# After this many updates it is worth asking whether any plane would do.
_UPDATES_BEFORE_ASKING = 1000
_SECONDS_FOR_ASKING = 10.0
_ROWS_AT_ONCE = 512
# A row that only rounding puts on its own side is still a mistake.
_ON_THE_PLANE = 1e-6


def perceptron(X: Any, y: Any, *, max_updates: int = 100_000) -> Model:
    """Go round the rows in order, adding y·(1, x) to (b, w) at each mistake, until there is none.

    The rows are first centred and scaled by one factor, so their units and origin do not matter.
    If no plane separates the classes, it raises NotSeparableError, naming the rows in conflict.
    If `max_updates` runs out otherwise, it returns its last plane, with a ConvergenceWarning.
    """
    if not isinstance(max_updates, int | np.integer) or max_updates < 1:
        raise InputError(f"max_updates must be a whole number of at least 1, not {max_updates!r}.")
    problem = HardMargin(X, y)
    program = problem.program
    if not program.in_memory:
        raise InputError("perceptron needs the rows in memory; pass X.compute().")
    rows = program.block.X
    centre = rows.typical_row(rows.extent())
    scale = np.sqrt(rows.moved(centre, 1.0).squared_norms().mean()) or 1.0
    moved = replace(program.block, X=rows.moved(centre, scale))
    rule = _Rule(primal_qp(replace(program, samples=moved)).A)

    if not rule.separates_within(min(max_updates, _UPDATES_BEFORE_ASKING)):
        _require_separable(problem)
        if not rule.separates_within(max_updates):
            warnings.warn(
                f"The perceptron reached max_updates={max_updates} with "
                f"{np.count_nonzero(rule.A @ rule.u <= _ON_THE_PLANE):,} of {len(moved.y):,} rows "
                "still wrong. Raise max_updates, standardise the features, or solve HardMargin.",
                ConvergenceWarning,
                stacklevel=2,
            )
    w = rule.u[1:] / scale
    return problem.model(w, float(rule.u[0] - w @ centre))


class _Rule:
    """The search for u = (b, w) with A u > 0, where row i of A is yᵢ(1, xᵢ)."""

    def __init__(self, A: Matrix) -> None:
        self.A = A
        self.u: Array = np.zeros(A.shape[1])
        self.updates = self.row = 0

    def separates_within(self, updates: int) -> bool:
        n, right_in_a_row = self.A.shape[0], 0
        while right_in_a_row < n:
            wrong = self.A[self.row : self.row + _ROWS_AT_ONCE] @ self.u <= _ON_THE_PLANE
            if not wrong.any():
                right_in_a_row += len(wrong)
                self.row = (self.row + len(wrong)) % n
                continue
            if self.updates >= updates:
                return False
            mistake = self.row + int(wrong.argmax())
            self._add(self.A[mistake : mistake + 1])
            self.updates, self.row, right_in_a_row = self.updates + 1, (mistake + 1) % n, 0
        return True

    def _add(self, row: Matrix) -> None:
        if sp.issparse(row):
            self.u[row.indices] += row.data
        else:
            self.u += row[0]


def _require_separable(problem: HardMargin) -> None:
    any_plane = driver.new_run(0.99, None, _SECONDS_FOR_ASKING)
    answer = driver.run_backend(problem, registry.choose(problem.program, "auto"), any_plane)
    if answer.status is Status.INFEASIBLE:
        conflict = answer.message.partition(" The weights are")[0]
        raise NotSeparableError(
            f"The perceptron would never stop. {conflict} Use SoftMargin to allow violations."
        )
