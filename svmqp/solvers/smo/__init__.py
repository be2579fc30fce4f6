"""The backend for kernels: sequential minimal optimisation, or else a factor of the kernel matrix.

Pair steps suit a long table and a loss that makes a quadratic program. The factor serves the rest:
few rows, few dimensions, any other loss, and whatever the pair steps could not prove.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed
from svmqp.proof.witness import conflicting_copies
from svmqp.solvers.numerics.hinge_dual import starting_multipliers
from svmqp.solvers.reductions.kernel_factor import distinct_points
from svmqp.solvers.run import Run
from svmqp.solvers.smo.factored import hard_multipliers, through_doubled_factor, through_factor
from svmqp.solvers.smo.rounds import Dual

# So few rows are solved through the factor in less time than it takes to import Numba.
_COMPILED_FROM_ROWS = 400
# In a feature space of so few dimensions pair steps crawl, and the factor is narrow.
_FEW_DIMENSIONS = 100
# The hard margin is a soft one whose C binds no row. These are in units of 1 / k(x, x). The first
# shows quickly where classes overlap, and a margin that the second binds is too thin to prove.
_FIRST_HARD_C, _LAST_HARD_C = 1e4, 1e12
# Where classes overlap, so many rows are enough to show that, and are solved within a second.
_CONTESTED_ROWS = 768
# A warm start's multiplier is on its bound if it is this close, in shares of the bound.
_ON_BOUND = 1 - 1e-5


def solve(program: Program, run: Run) -> Iterator[Candidate]:
    block, (space, points) = program.block, distinct_points(program)
    if program.hard and (pair := conflicting_copies(space.points[points], block.y)) is not None:
        yield Candidate(np.zeros(block.shape[1]), 0.0, Listed(block.index[pair], np.ones(2)))
    narrow = space.kernel.dimensions(space.points.shape[1]) <= _FEW_DIMENSIONS
    if program.quadratic is None or len(points) < _COMPILED_FROM_ROWS or narrow:
        yield from through_factor(program, run)
    else:
        yield from _by_pair_steps(program, run)
    yield from through_doubled_factor(program, run)


def _by_pair_steps(program: Program, run: Run) -> Iterator[Candidate]:
    dual = Dual(program, run, program.block.y * _starting_alpha(program, run))
    yield from _hard_margin(dual) if program.hard else dual.optimise(program)
    if dual.low_rank:
        yield from through_factor(program, run)


def _hard_margin(dual: Dual) -> Iterator[Candidate]:
    """The margin of some rows bounds that of all, so the most contested are tried on their own."""
    program, block, beta = dual.program, dual.program.block, dual.point.beta
    unit, least = np.median(block.X.squared_norms()) or 1.0, 2 * np.abs(beta).max()
    yield from dual.optimise(replace(program, C=max(_FIRST_HARD_C / unit, least)))
    if not dual.capped or dual.run.exhausted:
        return
    for rows in _contested(dual):
        contested = replace(program, samples=block.take(np.sort(rows[:_CONTESTED_ROWS])))
        yield (found := hard_multipliers(contested, dual.run))
        if dual.too_thin(found.w):
            dual.low_rank = False  # no other method would do better
            return
    if not dual.low_rank:
        yield from dual.optimise(replace(program, C=max(_LAST_HARD_C / unit, least)))


def _contested(dual: Dual) -> Iterator[Indices]:
    """The rows by falling α, and then by their likeness to the one with the most α around it."""
    rows, alpha = dual.rows, np.abs(dual.point.beta)
    yield np.argsort(-alpha)
    every = np.arange(len(alpha))
    centre = every[[rows.inner_times(every, every, alpha).argmax()]]
    yield np.argsort(-rows.inner_times(every, centre, np.ones(1)))


def _starting_alpha(program: Program, run: Run) -> Array:
    """The warm start's α, made feasible while moving as few terms as possible off their bounds."""
    y, caps = program.block.y, program.caps
    if run.start is None:
        return np.zeros(len(y))
    alpha = np.maximum(y * run.start.w[program.block.X.matrix], 0)
    if not program.hard:
        rescaled = starting_multipliers(program, run)
        if 2 * np.sum(rescaled > _ON_BOUND * caps) > np.count_nonzero(rescaled):
            alpha = rescaled  # multipliers that are held by C follow it to its new value
    alpha = np.where(alpha > _ON_BOUND * caps, caps, alpha)
    if program.intercept:
        excess = alpha @ y
        heavier = np.flatnonzero(y * excess > 0)
        heavier = heavier[np.argsort(alpha[heavier])]
        alpha[heavier] = np.clip(np.cumsum(alpha[heavier]) - abs(excess), 0, alpha[heavier])
    return alpha
