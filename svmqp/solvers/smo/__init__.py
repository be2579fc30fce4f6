"""The backend for kernels: sequential minimal optimisation on a working set."""

from collections.abc import Iterator

import numpy as np

from svmqp.data.arrays import Array
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed
from svmqp.proof.witness import conflicting_copies
from svmqp.solvers.numerics.hinge_dual import starting_multipliers
from svmqp.solvers.run import Run
from svmqp.solvers.smo.rounds import Dual

# The hard margin is a soft one whose C, in units of 1 / k(x, x), is raised until it binds no row.
_HARD_CS = (1e4, 1e8, 1e12)
# A warm start's multiplier is on its bound if it is this close, in shares of the bound.
_ON_BOUND = 1 - 1e-5


def solve(program: Program, run: Run) -> Iterator[Candidate]:
    block = program.block
    dual = Dual(program, run, block.y * _starting_alpha(program, run))
    if not program.hard:
        yield from dual.optimise(program.C * block.weight)
        return
    if (pair := conflicting_copies(dual.rows.points, block.y)) is not None:
        yield Candidate(np.zeros(block.shape[1]), 0.0, Listed(block.index[pair], np.ones(2)))
    unit, least = np.median(block.X.squared_norms()) or 1.0, 2 * np.abs(dual.beta).max()
    for C in _HARD_CS:
        for candidate in dual.optimise(np.full(len(block.y), max(C / unit, least))):
            yield candidate
            if dual.capped:
                break
        if not dual.capped:
            return


def _starting_alpha(program: Program, run: Run) -> Array:
    """The warm start's α, made feasible while moving as few rows as possible off their bounds."""
    y, cost = program.block.y, program.C * program.block.weight
    if run.start is None:
        return np.zeros(len(y))
    alpha = np.maximum(y * run.start.w[program.block.X.matrix], 0)
    rescaled = starting_multipliers(program, run)
    if 2 * np.sum(rescaled > _ON_BOUND * cost) > np.count_nonzero(rescaled):
        alpha = rescaled  # multipliers that are held by C follow it to its new value
    alpha = np.where(alpha > _ON_BOUND * cost, cost, alpha)
    if program.intercept:
        excess = alpha @ y
        heavier = np.flatnonzero(y * excess > 0)
        heavier = heavier[np.argsort(alpha[heavier])]
        alpha[heavier] = np.clip(np.cumsum(alpha[heavier]) - abs(excess), 0, alpha[heavier])
    return alpha
