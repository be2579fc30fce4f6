"""Proximal Newton's method on a smoothed objective, while the smoothing shrinks to nothing.

A kink is rounded over a width ε, by putting sqrt(s² + ε²) for each term's spread s. That raises the
objective by at most a known `bias`, which falls with ε.

    1. Get near the optimum on ever larger subsamples (`subsamples`).
    2. At this ε, take steps (`descent`) until Newton's decrement is small beside the bias. A step
       minimises a quadratic model of the loss, plus the penalty itself, within the constraints
       (Lee, Sun and Saunders, 2014). It comes from the Hessian (`dense`), or without it (`wide`).
    3. Shrink ε, or drop it if the loss is smooth without it, and go back to 2.

It offers a candidate whenever the bias and the step's predicted gap are both within the tolerance.
It ends when a smooth loss has settled, when its stages are used up or several do not settle, or at
a limit. `least_squares` needs none of this, and `kernel` has the steps for a kernel's coefficients.
"""

from collections.abc import Generator, Iterator
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from svmqp.program import Program
from svmqp.program.evaluation import SHRINK
from svmqp.program.losses import StudentHinge
from svmqp.proof.candidate import Candidate
from svmqp.solvers.newton import least_squares
from svmqp.solvers.newton.descent import MAX_STEPS, Descent
from svmqp.solvers.newton.subsamples import WARM_SMOOTHING, approach, descend_to_noise, is_smooth
from svmqp.solvers.newton.wide import may_go_without_hessian
from svmqp.solvers.numerics.linear_systems import MAX_SIDE
from svmqp.solvers.run import Run

# This many shrinkings take ε from 1 to float64's last digit.
_MAX_STAGES = 24
# After this many stages that run out of steps, rounding has taken over.
_MAX_SLOW_STAGES = 5
# While its bias is above the tolerance, a stage ends once Newton's decrement is this share of that.
_SETTLED = 0.01
# A decrement of this share of the objective is rounding, and no further step will help.
_CONVERGED = 1e-27


class _Outcome(Enum):
    """How a stage ended."""

    SETTLED = auto()  # no step at this ε would matter
    BLOCKED = auto()  # the line search found no lower point
    SLOW = auto()  # it ran out of steps
    HALTED = auto()  # by a limit, by an overflow, or for want of a minimum


def can_step(program: Program) -> bool:
    return program.shape[1] <= MAX_SIDE or may_go_without_hessian(program)


def solve(program: Program, run: Run, stages: int = _MAX_STAGES) -> Iterator[Candidate]:
    if least_squares.applies(program):
        yield from least_squares.solve(program, run)
    descent = approach(program, run)
    may_drop_smoothing = program.in_memory
    outcomes = []
    while True:
        outcomes.append((yield from _minimise(descent)))
        spent = len(outcomes) == stages or outcomes.count(_Outcome.SLOW) == _MAX_SLOW_STAGES
        if spent or outcomes[-1] is _Outcome.HALTED:
            break
        here = descent.here
        if not here.smoothing:  # smoothing can still help a stalled loss whose curvature jumps
            if not (program.has_kink if outcomes[-1] is _Outcome.SETTLED else program.loss.kinks):
                break
            # There is a kink after all. At w = 0, for instance, no errors round it.
            smoothing = WARM_SMOOTHING
            may_drop_smoothing = False
        elif may_drop_smoothing and is_smooth(program, program.block, here.u, here.smoothing):
            smoothing = 0.0
        else:
            smoothing = here.smoothing * SHRINK
        # Steps by columns can take long, and only a stage's end gives them a bound worth having.
        if descent.is_sharp or descent.is_by_columns:
            yield descent.candidate()
        descent.resmooth(smoothing)
    yield descent.candidate()


def rough_minimum(program: Program, run: Run) -> Candidate:
    """A point within the rows' sampling error of a hinge's optimum, for another method."""
    descent = approach(replace(program, loss=StudentHinge()), run, rough=True)
    descend_to_noise(descent, program.shape[0])
    u = descent.minimiser
    return Candidate(u[:-1], u[-1], mu=descent.step.mu)


def refined(program: Program, start: Candidate, run: Run) -> Candidate:
    """A smooth loss's minimum, by exact Hessians: too few terms may curve for a subsample's."""
    descent = Descent(program, np.append(start.w, start.b), 0.0, run)
    return next(_minimise(descent), None) or descent.candidate()


def _minimise(descent: Descent) -> Generator[Candidate, None, _Outcome]:
    """Steps at one ε. After a candidate is refused, the next must be predicted to be better."""
    aim = descent.run.tol
    for _ in range(MAX_STEPS):
        here = descent.here
        if descent.run.exhausted or not np.isfinite(descent.decrement) or descent.has_no_minimum:
            return _Outcome.HALTED
        if descent.is_sharp and descent.predicted_gap <= aim:
            aim = SHRINK * descent.predicted_gap
            yield descent.candidate()
        enough = _CONVERGED * here.size if descent.is_sharp else _SETTLED * here.bias
        if descent.decrement <= enough:
            return _Outcome.SETTLED
        if not descent.advance():
            return _Outcome.BLOCKED
    return _Outcome.SLOW
