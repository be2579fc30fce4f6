"""Get near the optimum cheaply, by Newton's method on ever larger subsamples.

Each level is solved only as far as its own sampling error, and guides the next one's steps.
"""

from dataclasses import replace

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.rows import CHUNK_CELLS
from svmqp.data.samples import MAX_SUBSAMPLE_CELLS, Block
from svmqp.program import Program
from svmqp.program.evaluation import is_large
from svmqp.program.losses import GaussianHinge
from svmqp.solvers.numerics.descent import Descent
from svmqp.solvers.numerics.matrix_free import hessian_fits
from svmqp.solvers.run import Run

SHRINK = 0.2
_GROWTH = 8
_GUIDED_STEPS = 6
_MAX_LEVEL_STEPS = 60


def levels(program: Program) -> list[Block]:
    """Nested subsamples, smallest first. There are none of a small or wide problem."""
    d, samples = program.samples.shape[1], program.samples
    found: list[Block] = []
    size = min(samples.shape[0] // _GROWTH, MAX_SUBSAMPLE_CELLS // samples.row_cells)
    if program.in_memory and isinstance(program.loss, GaussianHinge) and not samples.exact:
        # With this many rows two guided steps reach a gap of 1e-6, and more only pay if cheap.
        size = min(size, max(1100 * (d + 1), CHUNK_CELLS // samples.row_cells))
    # A first level is worth having even if it is thin, since on Dask it spares many passes.
    while size >= (max(750, 15 * d) if found else max(300, 10 * d)) and hessian_fits(program):
        samples = samples.subsample(size)
        found.insert(0, samples)
        size //= _GROWTH
    return found


def approach(program: Program, run: Run) -> Descent:
    """A descent on all the rows that starts from the warm start, or else from the subsamples."""
    ladder = levels(program)
    guide = ladder[-1] if ladder else None
    if run.start is not None:
        u = np.append(run.start.w, run.start.b)
        if len(ladder) > 1 and run.start.doubt**2 < run.tol / 10:
            guide = ladder[-2]  # from so near, a rough Hessian will do
        smooth = is_smooth(program, guide or program.samples.subsample(1000), u, 0.02)
        smoothing = 0.0 if smooth else float(np.clip(run.start.doubt, 0.04, 0.1))
        return Descent(program, u, smoothing, run, guide)
    u, smoothing, value = np.zeros(program.samples.shape[1] + 1), 1.0, np.inf
    smaller, compiled = None, is_large(program.samples)
    for level in ladder:
        descent = Descent(replace(program, samples=level), u, smoothing, run, smaller, compiled)
        settle(_widened_if_lost(descent, value), len(level.y))
        smaller, u, value = level, descent.minimiser, descent.here.value
        smoothing = (
            0.0 if is_smooth(program, level, u, descent.smoothing) else descent.smoothing / 2
        )
    return _widened_if_lost(Descent(program, u, smoothing, run, guide), value)


def _widened_if_lost(descent: Descent, value_before: float) -> Descent:
    """If a subsample could be separated, rows that it missed lie far inside its margin.

    A sharp kink would then let each step see only one of them.
    """
    if descent.here.value > 3 * value_before:
        descent.drop_guide()
        descent.resmooth(0.5)
    return descent


def is_smooth(program: Program, rows: Block, u: Array, smoothing: float) -> bool:
    """Whether every row's own spread rounds its kink at least as well as `smoothing` does."""
    if not isinstance(program.loss, GaussianHinge):
        return False
    return bool(rows.noise.spread(u[:-1]).min() > smoothing / 2)


def settle(descent: Descent, rows: int) -> None:
    """Descend and sharpen until what is left is as small as the sampling error of `rows` rows."""
    program = descent.program
    one_row = program.C * program.samples.summary.weights.sum() / rows
    for steps in range(_MAX_LEVEL_STEPS):
        noise = min(len(descent.u) * one_row, 0.05 * descent.here.value)
        if descent.run.exhausted:
            return
        if steps == _GUIDED_STEPS:
            descent.drop_guide()
        if descent.decrement > 0.3 * max(noise, descent.here.bias / 3):
            if not descent.advance():
                return
        elif descent.here.bias > 6 * noise:
            descent.resmooth(
                descent.smoothing * max(SHRINK, np.sqrt(3 * noise / descent.here.bias))
            )
        else:
            return
