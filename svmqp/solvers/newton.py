"""Newton's method on the smoothed objective, while the smoothing shrinks to nothing."""

from collections.abc import Iterator

import numpy as np

from svmqp.builders.program import Program
from svmqp.proof.candidate import Candidate
from svmqp.solvers import interior_point
from svmqp.solvers.descent import Descent
from svmqp.solvers.multilevel import SHRINK, approach, is_smooth
from svmqp.solvers.run import Run

_MAX_STAGES = 24
_MAX_STEPS = 100  # at one ε
_MAX_STEPS_UNSMOOTHED = 25
_MAX_GUIDED_STEPS = 10
_MAX_OFFERS = 40
_MAX_UNSETTLED_STAGES = 4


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
        gap = 0.5 * np.dot(descent.here.gradient, descent.here.gradient) / descent.here.value
        if run.exhausted:
            return
        if gap * gap <= 0.5 * run.tol * previous or gap <= run.tol:
            ahead = descent.u + descent.step
            yield Candidate(ahead[:-1], ahead[-1])
        previous = gap
        if not descent.advance():
            return


def _follow_path(descent: Descent) -> Iterator[Candidate]:
    """Minimise at each ε, then shrink it, until its bias is within the tolerance."""
    program, run = descent.program, descent.run
    may_unsmooth, offers, unsettled = program.in_memory, 0, 0
    for _ in range(_MAX_STAGES):
        settled = False
        for _ in range(_MAX_STEPS if descent.smoothing else _MAX_STEPS_UNSMOOTHED):
            value, bias, left = descent.here.value, descent.here.bias, descent.decrement
            if run.exhausted or not np.isfinite(left) or offers == _MAX_OFFERS:
                yield descent.candidate()
                return
            sharp = bias <= run.tol / 2 * value
            if sharp and left <= run.tol / 1000 * value:
                yield descent.candidate()
                offers += 1
            settled = left <= (1e-9 if sharp else 3e-3) * bias
            if settled or not descent.advance():
                break
        else:
            unsettled += 1
        if unsettled == _MAX_UNSETTLED_STAGES:
            break

        if descent.smoothing == 0:
            smoothing, may_unsmooth = 0.1, False  # there was a kink after all
        elif may_unsmooth and is_smooth(program, program.block, descent.u, descent.smoothing):
            smoothing = 0.0
        else:
            smoothing = descent.smoothing * SHRINK
        if sharp and not settled:
            yield descent.candidate()
        descent.resmooth(smoothing)
    yield descent.candidate()
