"""Newton's method on the smoothed objective, while the smoothing shrinks to nothing."""

from collections.abc import Iterator

import numpy as np

from svmqp.builders.program import Program
from svmqp.proof.candidate import Candidate
from svmqp.solvers import interior_point
from svmqp.solvers.descent import Descent
from svmqp.solvers.multilevel import SHRINK, approach, is_smooth
from svmqp.solvers.run import Run

_MAX_STEPS = 600
_MAX_STEPS_UNSMOOTHED = 25
_MAX_GUIDED_STEPS = 10
_MAX_REJECTIONS = 12
_LEAST_SMOOTHING = 1e-15


def solve(program: Program, run: Run) -> Iterator[Candidate]:
    if program.piecewise_linear and not program.in_memory and program.box is None:
        # Each pass over partitioned rows is dear, and a working set needs the fewest.
        yield from interior_point.solve(program, run)
    if program.hard:
        return
    descent = approach(program, run)
    if descent.guide is not None and descent.smoothing == 0 and program.box is None:
        yield from _quasi_newton(descent)
    descent.drop_guide()
    yield from _follow_path(descent)


def _quasi_newton(descent: Descent) -> Iterator[Candidate]:
    """Guided steps on a smooth problem. With the loss's own slopes, the gap is ½‖gradient‖².

    The certificate is itself a pass over the rows, so a point is offered as soon as the rate of
    progress predicts that it will do.
    """
    run, previous = descent.run, 0.0
    for _ in range(_MAX_GUIDED_STEPS):
        gap = 0.5 * descent.here.gradient @ descent.here.gradient / descent.here.value
        if run.exhausted:
            return
        if gap * gap <= 0.5 * run.tol * previous or gap <= run.tol:
            ahead = descent.u + descent.step
            yield Candidate(ahead[:-1], ahead[-1])
        previous = gap
        if not descent.advance():
            return


def _follow_path(descent: Descent) -> Iterator[Candidate]:
    program, run = descent.program, descent.run
    # A step on few rows costs little, and the next digits of w come with it.
    aim = run.tol * (0.5 if program.samples.shape[0] > 20_000 else 0.01)
    may_unsmooth, steps_at_this_smoothing, rejections, moving = program.in_memory, 0, 0, True
    for _ in range(_MAX_STEPS):
        here, decrement = descent.here, descent.decrement
        if run.exhausted or not np.isfinite(decrement):
            break
        centred = decrement <= 0.02 * here.bias or not moving
        if here.bias <= aim * here.value and (decrement <= 0.1 * aim * here.value or not moving):
            yield descent.candidate()
            rejections += 1
            if rejections == _MAX_REJECTIONS:
                return
            centred = not moving or rejections % 4 == 0

        if descent.smoothing == 0 and (centred or steps_at_this_smoothing > _MAX_STEPS_UNSMOOTHED):
            smoothing, may_unsmooth = 0.1, False  # there was a kink after all
        elif not centred:
            moving, steps_at_this_smoothing = descent.advance(), steps_at_this_smoothing + 1
            continue
        elif may_unsmooth and is_smooth(program, program.block, descent.u, descent.smoothing):
            smoothing = 0.0
        elif descent.smoothing > _LEAST_SMOOTHING:
            smoothing = descent.smoothing * SHRINK
        else:
            break
        descent.resmooth(smoothing)
        steps_at_this_smoothing, moving = 0, True
    yield descent.candidate()
