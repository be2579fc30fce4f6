"""Proximal Newton's method on the smoothed objective, while the smoothing shrinks to nothing."""

from collections.abc import Iterator

import numpy as np

from svmqp.data.samples import MAX_SUBSAMPLE_CELLS
from svmqp.program import Program
from svmqp.proof.candidate import Candidate
from svmqp.proof.repair import SPARED_ONE_IN
from svmqp.solvers import interior_point
from svmqp.solvers.numerics.descent import Descent
from svmqp.solvers.numerics.matrix_free import hessian_fits
from svmqp.solvers.numerics.multilevel import SHRINK, approach, is_smooth
from svmqp.solvers.numerics.wide import TooMuchToFactorError, most_worth_factoring
from svmqp.solvers.run import Run

# This many shrinkings take ε from 1 to float64's last digit.
_MAX_STAGES = 24
# And this many take it to where a loss that is smooth at all needs none.
_FEW_STAGES = 6
# Steps at one ε. Without smoothing, a long run of them means that there is a kink after all.
_MAX_STEPS, _MAX_STEPS_UNSMOOTHED = 100, 40
# ε then starts again from here.
_RESMOOTHING = 0.1
# Steps with a subsample's Hessian gain a digit each, and the proof of an L1 penalty needs ten.
_MAX_SAMPLED_STEPS = 20
# After this many refused points, or stages that never converge, rounding has taken over.
_MAX_OFFERS, _MAX_UNSETTLED_STAGES = 40, 4
# A stage ends once Newton's decrement is this share of the smoothing's bias. The second is for when
# that bias is within the tolerance.
_PASSING, _LAST = 3e-3, 1e-9
# From this ε up, a loss that rounds its own kinks later on is left at this share. One that keeps
# them needs each minimiser exactly, to extrapolate from.
_WIDE_SMOOTHING, _ROUGH = 0.15, 0.1
# A decrement of this share of the objective is rounding, and no further step will help.
_CONVERGED = 1e-27
# A point is offered once its decrement is this share of the tolerance, since its gap is larger.
_OFFERED = 1e-3
# `proof.repair` looks at no more than one term in this many, and needs so many spared per feature.
_LEAST_STRIDE, _SPARE_A_FEATURE = 37, 10
# A longer stride is cheaper, and is taken while it is this far within both of its limits.
_STRIDE_MARGIN = 5
# A repair costs a little, so it is skipped if the plain gap is predicted to be this far within.
_SAFELY_WITHIN = 20


def solve(program: Program, run: Run) -> Iterator[Candidate]:
    quadratic = program.quadratic is not None and program.penalty.norms is not None
    if quadratic and program.piecewise_linear and not program.in_memory:
        # Each pass over partitioned rows is dear, and a working set needs the fewest.
        yield from interior_point.solve(program, run)
    if program.hard:
        return
    if quadratic and program.in_memory and not program.piecewise_linear:
        yield from _with_interior_point(program, run)
    else:
        descent = approach(program, run)
        yield from _quasi_newton(descent)
        yield from _follow_path(descent)


def _with_interior_point(program: Program, run: Run) -> Iterator[Candidate]:
    """Newton's method crawls if a large C leaves few terms with any loss. The other never does."""
    try:
        descent = approach(program, run, max_factored=most_worth_factoring(program))
        yield from _quasi_newton(descent)
        if hessian_fits(program):
            yield from _follow_path(descent, stages=1 if descent.smoothing == 0 else _FEW_STAGES)
            yield from interior_point.solve(program, run)
        yield from _follow_path(descent)
    except TooMuchToFactorError:
        yield from interior_point.solve(program, run)
        yield from _follow_path(approach(program, run))


def _quasi_newton(descent: Descent) -> Iterator[Candidate]:
    """Steps with a subsample's Hessian, if the descent has one. It is left with its own.

    The certificate is itself a pass over the rows, so a point is offered as soon as the rate of
    progress predicts that it will do.
    """
    program, run = descent.program, descent.run
    if descent.subsample is None:
        return
    # The share of the excess that a step leaves. At first it is the subsample's sampling error.
    rate, before = 4 * len(descent.u) / len(descent.subsample.y), 0.0
    for _ in range(_MAX_SAMPLED_STEPS):
        if run.exhausted:
            return
        value, excess = descent.here.value, descent.decrement
        rate, before = min(abs(excess / before), 1.0) if before else rate, excess
        allowed, ahead = 0.5 * run.tol * value, descent.u + descent.step
        plain_gap = descent.gap_from(np.sqrt(rate) * (descent.estimate @ descent.step))
        stride = _repair_stride(program, rate * excess / allowed)
        if stride and plain_gap > allowed / _SAFELY_WITHIN:
            yield Candidate(ahead[:-1], ahead[-1], repair_stride=stride)
        elif plain_gap <= allowed:
            yield Candidate(ahead[:-1], ahead[-1], mu=descent.mu)
        if not descent.advance():
            break
    descent.use_exact_hessian()


def _repair_stride(program: Program, excess: float) -> int:
    """The stride at which a repair's terms cost a fraction of a pass, yet span the features.

    The gap will be about the stride times the `excess`, here a share of what is allowed. It is 0 if
    no stride will do.
    """
    n, d = program.samples.shape
    cells = n * max(program.samples.row_cells, d)
    least = max(_LEAST_STRIDE, cells // MAX_SUBSAMPLE_CELLS)
    most = n // (_SPARE_A_FEATURE * d * SPARED_ONE_IN)
    if least > most or not least * excess <= 1 or not program.ridge_only:
        return 0
    longest = most / max(1, excess * most)
    return max(least, int(longest / _STRIDE_MARGIN)) | 1  # odd, since signs may alternate


def _follow_path(descent: Descent, stages: int = _MAX_STAGES) -> Iterator[Candidate]:
    """Minimise at each ε, then shrink it, until its bias is within the tolerance."""
    program, run = descent.program, descent.run
    may_unsmooth, offers, unsettled = program.in_memory, 0, 0
    rounds_itself = program.loss.kappa is None and not program.piecewise_linear
    for _ in range(stages):
        settled = False
        passing = _ROUGH if rounds_itself and descent.smoothing > _WIDE_SMOOTHING else _PASSING
        for _ in range(_MAX_STEPS if descent.smoothing else _MAX_STEPS_UNSMOOTHED):
            value, bias, left = descent.here.value, descent.here.bias, descent.decrement
            if run.exhausted or not np.isfinite(left) or offers == _MAX_OFFERS:
                yield descent.candidate()
                return
            sharp = descent.sharp
            if sharp and left <= _OFFERED * run.tol * value and descent.provable:
                yield descent.candidate()
                offers += 1
            settled = left <= max((_LAST if sharp else passing) * bias, _CONVERGED * value)
            if settled or not descent.advance():
                break
        else:
            unsettled += 1
        if unsettled == _MAX_UNSETTLED_STAGES:
            break
        # At w = 0 every spread is 0, so a kink that the errors had rounded is back.
        kinked = program.loss.kink_width(np.zeros(1)) == 0
        if descent.smoothing == 0 and abs(left) <= _CONVERGED * value and not kinked:
            break
        if descent.smoothing == 0:
            smoothing, may_unsmooth = _RESMOOTHING, False
        elif may_unsmooth and is_smooth(program, program.block, descent.u, descent.smoothing):
            smoothing = 0.0
        else:
            smoothing = descent.smoothing * SHRINK
        if sharp and not (settled and descent.provable):
            yield descent.candidate()
        descent.resmooth(smoothing)
    yield descent.candidate()
