"""Get near the optimum cheaply, by Newton's method on ever larger subsamples.

Each level is solved only as far as its own sampling error, and lends its Hessian to the next.
"""

from dataclasses import replace

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.samples import MAX_SUBSAMPLE_CELLS, Block
from svmqp.program import Program
from svmqp.program.evaluation import SHRINK
from svmqp.solvers.newton.descent import MAX_STEPS, Descent
from svmqp.solvers.newton.wide import needs_no_hessian
from svmqp.solvers.run import Run

# ε starts here from a point that is near the optimum already.
WARM_SMOOTHING = 0.1
# Each level has this many times the terms of the one before, so all of them cost under one pass.
_GROWTH = 8
# A level has at least this many terms, and so many a feature.
_LEAST_TERMS = 500
_LEAST_A_FEATURE = 10
# A rough minimum is a hinge's, of whose terms only the few near the kink give the Hessian.
_LEAST_A_ROUGH_FEATURE = 20
# A level's sampling error is never taken as more than this share of its objective.
_MOST_NOISE = 0.05
# A level ends once Newton's decrement is within its sampling error divided by this, and the
# smoothing's bias within that error times this. An objective that grows by as much has leapt.
_SLACK = 3


def approach(program: Program, run: Run, rough: bool = False) -> Descent:
    """A descent on all the terms, which starts from the warm start or else from the subsamples.

    It borrows the last one's Hessian if it needs no smoothing, or if a `rough` minimum will do.
    """
    levels = _levels(program, _LEAST_A_ROUGH_FEATURE if rough else _LEAST_A_FEATURE)
    smaller = None
    ceiling = np.inf
    if run.start is None:
        u = np.zeros(program.shape[1] + 1)
        smoothing = 1.0 if program.loss.kink_width(np.zeros(1)) < 1 / 2 else 0.0
        for level in levels:
            descent = Descent(replace(program, samples=level), u, smoothing, run, smaller, program)
            if not descend_to_noise(_widened_if_lost(descent, ceiling), len(level.y)):
                continue
            u = descent.minimiser
            ceiling = descent.here.value + (_SLACK - 1) * descent.here.size
            smaller = level
            smoothing = descent.here.smoothing / 2  # the next level has less noise to hide a bias
    else:
        u = np.append(run.start.w, run.start.b)
        smoothing = WARM_SMOOTHING
        smaller = levels[0] if levels else None  # from so near, a rough Hessian will do
    if levels or run.start:
        probed = smaller or program.samples.subsample(_LEAST_TERMS)
        if is_smooth(program, probed, u, min(2 * smoothing, SHRINK * WARM_SMOOTHING)):
            smoothing = 0.0
    lender = smaller if rough or not smoothing else None
    return _widened_if_lost(Descent(program, u, smoothing, run, lender), ceiling)


def is_smooth(program: Program, terms: Block, u: Array, smoothing: float) -> bool:
    """Whether the loss, or every term's own spread, rounds the kinks as well as `smoothing`."""
    widths = terms.reduce(lambda part: [program.loss.kink_width(part.noise.spread(u[:-1]))])
    return min(widths) > smoothing / 2


def descend_to_noise(descent: Descent, terms: int) -> bool:
    """Descend and sharpen until what is left is as small as the sampling error of so many terms.

    That error is about one term's cost for each variable. False if the objective falls without end,
    as a subsample's can with free weights even if the whole has a minimum.
    """
    program = descent.program
    one_term = program.C * program.samples.summary.weights.sum() / terms
    for _ in range(MAX_STEPS):
        here = descent.here
        noise = min(len(here.u) * one_term, _MOST_NOISE * here.size)
        if descent.run.exhausted:
            break
        separated = len(program.free) and here.size < one_term * program.samples.margin
        if separated or not np.isfinite(descent.decrement):
            return False
        if descent.decrement > max(noise, here.bias / _SLACK) / _SLACK:
            if not descent.advance():
                break
        elif here.bias > 2 * _SLACK * noise:  # the bias goes as ε²
            descent.resmooth(here.smoothing * max(SHRINK, np.sqrt(_SLACK * noise / here.bias)))
        else:
            break
    else:
        return program.strongly_convex
    return True


def _levels(program: Program, a_feature: int) -> list[Block]:
    """Nested subsamples, smallest first. There are none of a small or wide problem."""
    samples = program.samples
    n, d = samples.shape
    size = min(n // _GROWTH, MAX_SUBSAMPLE_CELLS // samples.row_cells)
    levels: list[Block] = []
    while size >= max(_LEAST_TERMS, a_feature * d) and not needs_no_hessian(program):
        samples = samples.subsample(size)
        levels.insert(0, samples)
        size //= _GROWTH
    return levels


def _widened_if_lost(descent: Descent, ceiling: float) -> Descent:
    """If a subsample could be separated, rows that it missed lie far inside its margin.

    The objective then leaps past `ceiling`, and a sharp kink would let a step see only one of them.
    """
    if descent.here.value > ceiling:
        descent.resmooth(1 / 2 if descent.program.loss.kinks else 0.0, exact=True)
    return descent
