"""Hand the program to one of cvxpy's solvers, and ask again until the certificate is met."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np

from svmqp.builders.forms.cvxpy_form import Pieces
from svmqp.data.arrays import Array
from svmqp.data.covariance import no_errors
from svmqp.data.rows import DenseRows
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed
from svmqp.solvers.outside.borrowing import borrow_multipliers
from svmqp.solvers.outside.cvxpy_calls import call
from svmqp.solvers.outside.cvxpy_planes import Fans
from svmqp.solvers.run import Run

_MAX_ROUNDS = 20
# How many rounds may end with the solver itself unsure of its answer.
_MAX_STRIKES = 5
_MODEST_ACCURACY = 1e-5

# The multipliers cost a solve of their own, so they are fetched once, and only when needed.
Lender: TypeAlias = Callable[[], Callable[[Array, float], Candidate]]


def solve(program: Program, run: Run, solver: str) -> Iterator[Candidate]:
    n, d = program.block.shape
    plain = program.piecewise_linear and not program.box
    if plain and d > n and isinstance(program.block.X, DenseRows):
        yield from _solve_in_span(program, run, solver)
        return
    lender = cache(partial(borrow_multipliers, program, run))
    if not plain:
        lender()  # now, for the solver may use up all the time
    if run.start is not None and not program.hard:
        yield lender()(run.start.w, run.start.b)
    if not run.exhausted:
        pieces = Pieces(program)
        method = _refine_planes if pieces.hinge_argument() is None else _solve_exact_form
        yield from method(pieces, run, solver, lender)


def _solve_in_span(program: Program, run: Run, solver: str) -> Iterator[Candidate]:
    """w is a sum of rows, so in an orthonormal basis of their span it has only n entries."""
    basis, coordinates = np.linalg.qr(program.block.X.matrix.T)
    rows = replace(program.block, X=DenseRows(coordinates.T), noise=no_errors(len(coordinates)))
    run.start = run.start and replace(run.start, w=run.start.w @ basis)
    for candidate in solve(replace(program, samples=rows), run, solver):
        a = Listed(rows.index, candidate.multipliers(rows)) if candidate.multipliers else None
        yield Candidate(basis @ candidate.w, candidate.b, a)


def _solve_exact_form(pieces: Pieces, run: Run, solver: str, lender: Lender) -> Iterator[Candidate]:
    """A QP or a cone program. A second try asks for more digits, or after a breakdown for fewer."""
    program, block = pieces.program, pieces.program.block
    slack = 0 if program.hard else cp.Variable(len(block.y), nonneg=True)
    shortfall: Any = pieces.hinge_argument()
    margins = shortfall <= slack
    scale, accuracy = _first_scale(program), run.tol / 100
    for _ in range(2):
        problem = pieces.problem(scale, slack, [margins])
        if call(problem, solver, accuracy, run):
            w, b = _point(pieces)
            a = margins.dual_value / (scale * program.alpha_scale * block.weight)
            yield Candidate(w, b, Listed(block.index, a))
            if not program.piecewise_linear or program.box:
                yield lender()(w, b)
            scale, accuracy = _rescaled(scale, problem), accuracy / 1000
        else:
            accuracy = max(accuracy, _MODEST_ACCURACY)
        if run.exhausted or run.claim == cp.USER_LIMIT:
            return


def _refine_planes(pieces: Pieces, run: Run, solver: str, lender: Lender) -> Iterator[Candidate]:
    """The expected hinge, round by round, until the caller is content or the solver is spent."""
    fans, scale, strikes = Fans(pieces), _first_scale(pieces.program), 0
    if run.start is not None:
        fans.move_to(run.start.w, run.start.b)
    for _ in range(_MAX_ROUNDS):
        problem = pieces.problem(scale, *fans.losses())
        if not call(problem, solver, max(fans.accuracy, run.tol / 100), run):
            return
        w, b = _point(pieces)
        yield lender()(w, b)
        strikes += run.claim != cp.OPTIMAL
        if run.exhausted or strikes >= _MAX_STRIKES:
            return
        scale = _rescaled(scale, problem)
        fans.move_to(w, b)


def _first_scale(program: Program) -> float:
    """The multiple of the objective at which a typical row's multiplier is at most 1."""
    return float(1 / (program.alpha_scale * np.median(program.block.weight)))


def _rescaled(scale: float, problem: Any) -> float:
    """Solvers measure their gap absolutely when the objective is below 1."""
    return scale / problem.value if 0 < problem.value < 1 else scale


def _point(pieces: Pieces) -> tuple[Array, float]:
    return np.array(pieces.w.value, float), float(pieces.b.value)
