"""Hand the program to one of cvxpy's solvers, and ask again until the certificate is met."""

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np

from svmqp.builders.forms.cvxpy_form import Pieces, total
from svmqp.builders.forms.quadratic import slacks
from svmqp.data.arrays import Array
from svmqp.program import Program
from svmqp.proof.candidate import Candidate
from svmqp.solvers.outside.borrowing import SHARE_OF_TOL, Lender
from svmqp.solvers.outside.cvxpy_calls import Caller
from svmqp.solvers.outside.cvxpy_stand_in import StandIn
from svmqp.solvers.run import Run

# A stand-in gains a digit or more in each round, so these are plenty.
_MAX_ROUNDS = 20
# Solvers measure their gap absolutely when the objective is below 1. Below this, it is rescaled.
_SMALL_OBJECTIVE = 0.1


def solve(program: Program, run: Run, solver: str) -> Iterator[Candidate]:
    lender = Lender(program, run)
    if run.start is not None and not program.hard:
        yield lender.lent(run.start.w, run.start.b)
    if not run.exhausted:
        pieces = Pieces(program)
        method = _refine_stand_in if pieces.exact_argument() is None else _solve_exact_form
        yield from method(pieces, Caller(solver, run), lender)


def _solve_exact_form(pieces: Pieces, caller: Caller, lender: Lender) -> Iterator[Candidate]:
    """A QP or a cone program, at first to about the accuracy wanted, and then to more digits."""
    slack, cost = _slack_and_cost(pieces.program)
    margins = pieces.exact_argument() <= slack
    scale = 1 / pieces.program.typical_cost
    problem: Any = pieces.problem(scale, cost, [margins])
    for accuracy in caller.accuracies():
        if caller.call(problem, accuracy):
            yield from lender.candidates(*_point(pieces), margins.dual_value / scale)
            if 0 < abs(problem.value) < _SMALL_OBJECTIVE:
                scale /= abs(problem.value)
                problem = pieces.problem(scale, cost, [margins])


def _slack_and_cost(program: Program) -> tuple[Any, Any]:
    """Variables that bound each term's shortfall, and their cost: for a QP, as in `qp()`."""
    if program.loss.quadratic is None:
        bound = cp.Variable(program.shape[0])
        return bound, total(program, program.loss.expression(bound))
    (capped, cost), (soft, curvature) = slacks(program)
    linear = cp.Variable(len(cost), nonneg=True) if len(cost) else cost
    squared = cp.Variable(len(curvature)) if len(curvature) else curvature
    return capped @ linear + soft @ squared, cost @ linear + curvature / 2 @ squared**2


def _refine_stand_in(pieces: Pieces, caller: Caller, lender: Lender) -> Iterator[Candidate]:
    """A loss averaged over errors has no conic form. Its stand-in is refitted round each answer."""
    run = caller.run
    program = pieces.program
    stand_in = StandIn(pieces)
    scale = 1 / program.typical_cost
    if run.start is not None:
        stand_in.move_to(run.start.w, run.start.b)
    for _ in range(_MAX_ROUNDS):
        losses, definitions = stand_in.losses()
        problem: Any = pieces.problem(scale, total(program, losses), definitions)
        if not caller.call(problem, SHARE_OF_TOL * run.tol):
            return
        yield from lender.candidates(*_point(pieces))
        # The solver spoke of the stand-in, and made no false claim about the loss itself.
        run.claim = f"{run.claim} on an approximate loss"
        if run.exhausted:
            return
        scale /= problem.value if 0 < problem.value < 1 else 1
        stand_in.move_to(*_point(pieces))
    run.stopped = f"reached its limit of {_MAX_ROUNDS} rounds of refining the loss"


def _point(pieces: Pieces) -> tuple[Array, float]:
    return np.array(pieces.w.value, float), float(pieces.b.value)
