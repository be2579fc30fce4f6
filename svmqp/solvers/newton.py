"""Newton's method on the smoothed objective, while the smoothing shrinks to nothing."""

from collections.abc import Iterator

import numpy as np

from svmqp.data.samples import MAX_SUBSAMPLE_CELLS
from svmqp.program import Program
from svmqp.proof.candidate import Candidate
from svmqp.proof.repair import SPARED_ONE_IN
from svmqp.solvers import interior_point
from svmqp.solvers.numerics.descent import Descent
from svmqp.solvers.numerics.multilevel import SHRINK, approach, is_smooth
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
    """Guided steps on a smooth problem.

    The certificate is itself a pass over the rows, so a point is offered as soon as the rate of
    progress predicts that it will do. Its gap is ½‖gradient‖², or with spare rows far less.
    """
    run, stride = descent.run, _repair_stride(descent.program)
    assert descent.guide is not None
    # The share of the excess that a step leaves. At first it is the guide's sampling error.
    rate, before = 4 * len(descent.u) / len(descent.guide.y), 0.0
    for _ in range(_MAX_GUIDED_STEPS):
        if run.exhausted:
            return
        value, gradient, excess = descent.here.value, descent.here.gradient, descent.decrement
        rate, before = min(excess / before, 1.0) if before else rate, excess
        allowed, ahead = 0.5 * run.tol * value, descent.u + descent.step
        plain_gap = rate * 0.5 * np.dot(gradient, gradient)
        if stride and plain_gap > allowed / 20 and rate * excess * stride <= allowed:
            yield Candidate(ahead[:-1], ahead[-1], repair_stride=stride)
        elif plain_gap <= allowed:
            yield Candidate(ahead[:-1], ahead[-1])
        if not descent.advance():
            return


def _repair_stride(program: Program) -> int:
    """The rows of a repair must cost a fraction of a pass, yet span the features. Else 0."""
    n, d = program.samples.shape
    cells = n * max(program.samples.row_cells, d)
    stride = max(37, cells // MAX_SUBSAMPLE_CELLS) | 1  # odd, since classes may alternate
    return stride if n >= 10 * d * stride * SPARED_ONE_IN else 0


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
