"""Get near the optimum cheaply, by Newton's method on ever larger subsamples.

Each level is solved only as far as its own sampling error, and lends its Hessian to the next.
"""

from dataclasses import replace

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.rows import CHUNK_CELLS
from svmqp.data.samples import MAX_SUBSAMPLE_CELLS, Block
from svmqp.program import Program
from svmqp.program.evaluation import is_large
from svmqp.solvers.numerics.descent import Descent
from svmqp.solvers.numerics.matrix_free import hessian_fits
from svmqp.solvers.run import Run

# After ε shrinks by this factor, Newton's method still converges in a few steps.
SHRINK = 0.2
# Each level has this many times the terms of the one before, so all of them cost under one pass.
_GROWTH = 8
# A level has at least this many terms, and so many a feature. The first is worth having even if it
# is thin, since on Dask it spares many passes.
_THINNEST_FIRST, _THINNEST = (300, 10), (750, 15)
# On a smooth loss, a Hessian from this many terms a feature reaches a gap of 1e-6 in two steps.
_ENOUGH_A_FEATURE = 1100
# A level that has taken this many steps is not served by the smaller one's Hessian.
_SAMPLED_STEPS, _MAX_LEVEL_STEPS = 6, 60
# A warm start needs no smoothing if its kinks are rounded over this width. Otherwise its ε is its
# doubt, within this range.
_WARM_SMOOTH, _WARM_SMOOTHING = 0.02, (0.04, 0.1)
# If the objective grows by this factor from one level to the next, ε goes back up to this.
_LEAP, _LOST_SMOOTHING = 3, 0.5
# Enough terms to tell whether the kinks are rounded, where there are no levels.
_PROBED_TERMS = 1000
# A level's sampling error is never taken as more than this share of its objective.
_MOST_NOISE = 0.05
# A level ends once Newton's decrement and the smoothing's bias are within these multiples of that.
_DECREMENTS, _BIASES = 0.3, 3


def levels(program: Program) -> list[Block]:
    """Nested subsamples, smallest first. There are none of a small or wide problem."""
    d, samples = program.samples.shape[1], program.samples
    found: list[Block] = []
    size = min(samples.shape[0] // _GROWTH, MAX_SUBSAMPLE_CELLS // samples.row_cells)
    if program.in_memory and program.loss.kappa is None and not program.piecewise_linear:
        size = min(size, max(_ENOUGH_A_FEATURE * (d + 1), CHUNK_CELLS // samples.row_cells))
    least, a_feature = _THINNEST_FIRST
    while size >= max(least, a_feature * d) and hessian_fits(program):
        samples = samples.subsample(size)
        found.insert(0, samples)
        size, (least, a_feature) = size // _GROWTH, _THINNEST
    return found


def approach(
    program: Program, run: Run, rough: bool = False, max_factored: float = np.inf
) -> Descent:
    """A descent on all the terms that starts from the warm start, or else from the subsamples.

    It borrows the last one's Hessian if it needs no smoothing, or if a `rough` minimum will do.
    """
    ladder = levels(program)
    largest = ladder[-1] if ladder else None

    def on_all(u: Array, smoothing: float) -> Descent:
        lender = largest if rough or not smoothing else None
        return Descent(program, u, smoothing, run, lender, max_factored=max_factored)

    if run.start is not None:
        u = np.append(run.start.w, run.start.b)
        if len(ladder) > 1 and run.start.doubt**2 < run.tol / 10:
            largest = ladder[-2]  # from so near, a less exact Hessian will do
        probed = largest or program.samples.subsample(_PROBED_TERMS)
        smooth = is_smooth(program, probed, u, _WARM_SMOOTH)
        smoothing = 0.0 if smooth else float(np.clip(run.start.doubt, *_WARM_SMOOTHING))
        return on_all(u, smoothing)

    u, value = np.zeros(program.samples.shape[1] + 1), np.inf
    smoothing = float(program.loss.kink_width(np.zeros(1)) < _LOST_SMOOTHING)
    smaller, compiled = None, is_large(program.samples)
    for level in ladder:
        descent = Descent(replace(program, samples=level), u, smoothing, run, smaller, compiled)
        descend_to_noise(_widened_if_lost(descent, value), len(level.y))
        smaller, u, value = level, descent.minimiser, descent.here.value
        # From the last level's minimum, the whole problem is as good as warm.
        needed = min(descent.smoothing, _WARM_SMOOTH) if level is largest else descent.smoothing
        smoothing = 0.0 if is_smooth(program, level, u, needed) else descent.smoothing / 2
    return _widened_if_lost(on_all(u, smoothing), value)


def _widened_if_lost(descent: Descent, value_before: float) -> Descent:
    """If a subsample could be separated, rows that it missed lie far inside its margin.

    The objective then leaps, and a sharp kink would let each step see only one of them.
    """
    if descent.here.value > _LEAP * value_before:
        descent.use_exact_hessian()
        descent.resmooth(_LOST_SMOOTHING)
    return descent


def is_smooth(program: Program, terms: Block, u: Array, smoothing: float) -> bool:
    """Whether the loss, or every term's own spread, rounds the kinks as well as `smoothing`."""
    widths = terms.reduce(lambda part: [program.loss.kink_width(part.noise.spread(u[:-1]))])
    return all(width > smoothing / 2 for width in widths)


def descend_to_noise(descent: Descent, terms: int) -> None:
    """Descend and sharpen until what is left is as small as the sampling error of so many terms.

    That error is about one term's cost for each variable.
    """
    program = descent.program
    one_term = program.C * program.samples.summary.weights.sum() / terms
    for steps in range(_MAX_LEVEL_STEPS):
        value, bias = descent.here.value, descent.here.bias
        noise = min(len(descent.u) * one_term, _MOST_NOISE * value)
        if descent.run.exhausted:
            return
        if steps == _SAMPLED_STEPS:
            descent.use_exact_hessian()
        if descent.decrement > _DECREMENTS * max(noise, bias / _BIASES):
            if not descent.advance():
                return
        elif bias > 2 * _BIASES * noise:  # the bias goes as ε²
            descent.resmooth(descent.smoothing * max(SHRINK, np.sqrt(_BIASES * noise / bias)))
        else:
            return
