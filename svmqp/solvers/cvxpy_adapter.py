"""Hand the program to one of cvxpy's solvers, and ask again until the certificate is met."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import TypeAlias

import cvxpy as cp
import numpy as np

from svmqp.builders.atom import above_planes
from svmqp.builders.cvxpy_form import Pieces
from svmqp.builders.planes import planes_for_each, slopes
from svmqp.builders.program import Program
from svmqp.builders.smoothed import reciprocal
from svmqp.data.arrays import Array
from svmqp.proof.candidate import Candidate, Listed
from svmqp.solvers.borrowing import borrow_multipliers
from svmqp.solvers.cvxpy_calls import call
from svmqp.solvers.run import Run

_FIRST_PLANES = 12
_MAX_ROUNDS = 20
_FAN = np.array([-1.0, 0.0, 1.0])

# The multipliers cost a solve of their own, so they are fetched once, and only when needed.
Lender: TypeAlias = Callable[[], Callable[[Array, float], Candidate]]


def solve(program: Program, run: Run, solver: str) -> Iterator[Candidate]:
    lender = cache(partial(borrow_multipliers, program, run))
    if run.start is not None and not program.hard:
        yield lender()(run.start.w, run.start.b)
    if not run.exhausted:
        pieces = Pieces(program)
        method = _refine_planes if pieces.hinge_argument() is None else _solve_exact_form
        yield from method(pieces, run, solver, lender)


def _solve_exact_form(pieces: Pieces, run: Run, solver: str, lender: Lender) -> Iterator[Candidate]:
    """A QP or a cone program. A second try asks for more digits, of an objective of better size."""
    program, block = pieces.program, pieces.program.block
    slack = 0 if program.hard else cp.Variable(len(block.y), nonneg=True)
    margins = pieces.hinge_argument() <= slack
    scale = _first_scale(program)
    for accuracy in (run.tol / 100, run.tol / 1e5):
        problem = pieces.problem(scale, slack, [margins])
        if call(problem, solver, accuracy, run):
            w, b = _point(pieces)
            a = margins.dual_value / (scale * program.alpha_scale * block.weight)
            yield Candidate(w, b, Listed(block.index, a))
            if not program.piecewise_linear or program.box:
                yield lender()(w, b)
            scale = _rescaled(scale, problem)
        else:
            scale = 1.0
        if run.exhausted or run.claim == cp.USER_LIMIT:
            return


def _refine_planes(pieces: Pieces, run: Run, solver: str, lender: Lender) -> Iterator[Candidate]:
    """The expected hinge, as the maximum of planes that grow denser around the current answer."""
    program = pieces.program
    planes, scale, failures = _Planes(program), _first_scale(program), 0
    if run.start is not None:
        planes.add_around(run.start.w, run.start.b, run.tol)
    for _ in range(_MAX_ROUNDS):
        problem = pieces.problem(scale, *above_planes(pieces.m, pieces.s, planes.rows, planes.z))
        added = False
        if call(problem, solver, run.tol / 100, run):
            w, b = _point(pieces)
            yield lender()(w, b)
            scale, added = _rescaled(scale, problem), planes.add_around(w, b, run.tol)
        failures += not added or run.claim != cp.OPTIMAL
        if run.exhausted or failures > 3 or not added:
            return


class _Planes:
    """Plane k belongs to sample `rows[k]`, and touches its loss where m/s is `z[k]`."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.rows, self.z = planes_for_each(len(program.block.y), _FIRST_PLANES)
        self.width = 0.15

    def add_around(self, w: Array, b: float, tol: float) -> bool:
        """Give each sample whose planes fall short at (w, b) a narrow fan there. False if none do."""
        program, block = self.program, self.program.block
        m, s = np.broadcast_arrays(block.shortfall(w, b), block.noise.spread(w))
        a, rho = slopes(self.z)
        modelled, losses = np.zeros(len(m)), program.loss.value(m, s)
        np.maximum.at(modelled, self.rows, a * m[self.rows] + rho * s[self.rows])
        objective = 0.5 * w @ w + program.C * block.weight @ losses
        shortfalls = program.C * block.weight * (losses - modelled)
        rows = np.flatnonzero(shortfalls > 0.1 * tol * objective / len(m))
        z = (m * reciprocal(s))[rows, None] + self.width * _FAN
        self.rows = np.append(self.rows, np.repeat(rows, len(_FAN)))
        self.z = np.append(self.z, z)
        self.width /= 4
        return bool(len(rows))


def _first_scale(program: Program) -> float:
    """The multiple of the objective at which a typical row's multiplier is at most 1."""
    return float(1 / (program.alpha_scale * np.median(program.block.weight)))


def _rescaled(scale: float, problem: cp.Problem) -> float:
    """Solvers measure their gap absolutely when the objective is below 1."""
    return scale / problem.value if 0 < problem.value < 1 else scale


def _point(pieces: Pieces) -> tuple[Array, float]:
    return np.array(pieces.w.value, float), float(pieces.b.value)
