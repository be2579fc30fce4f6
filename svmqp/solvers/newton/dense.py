"""Newton's step from a Hessian that is formed as a matrix.

On many rows the Hessian is an estimate, so that a step costs little more than one pass:

- With a subsample, it is the subsample's, and BFGS corrects it after each step.
- Without one, many terms with errors have it from a new draw at each step.

If an estimate has not finished a stage in a few steps, it misses something, such as a rare feature.
From then on the Hessian is exact.
"""

from dataclasses import replace

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.samples import Block
from svmqp.program import Program
from svmqp.program.evaluation import Evaluation
from svmqp.program.penalties import GroupNorms
from svmqp.solvers.newton.group_steps import by_groups
from svmqp.solvers.newton.hessian import bounded, drawn_terms, hessian
from svmqp.solvers.newton.splitting import by_splitting
from svmqp.solvers.numerics.active_set import Step, minimiser
from svmqp.solvers.numerics.linear_systems import pin_intercept
from svmqp.solvers.run import AIM, Run

# A step from an estimate gains about a digit, and the proof of an L1 penalty needs ten.
ESTIMATED_STEPS = 12
# Leaving out the terms with under this share of the mean curvature hardly adds to a subsample's
# error.
_FLAT = 0.02


class DenseSteps:
    """The steps of one descent. `is_estimate` says whether the last came from an estimate."""

    def __init__(self, program: Program, run: Run, subsample: Block | None) -> None:
        self.program = program
        self.run = run
        self.is_estimate = False
        self._subsample = subsample
        self._may_estimate = True
        self._stage: list[tuple[Evaluation, Array, float]] = []

    def stop_estimating(self) -> None:
        self._may_estimate = False

    def __call__(self, here: Evaluation, mu: Array | None) -> Step:
        """`mu` is a guess at the constraints' multipliers."""
        program = self.program
        if self._stage and self._stage[-1][0].smoothing != here.smoothing:
            self._stage.clear()
        self._may_estimate &= len(self._stage) < ESTIMATED_STEPS
        self.is_estimate = self._may_estimate and bool(self._subsample or here.slopes)
        H = self._hessian(here)
        step = model_minimum(program, bounded(program, H, here), here, mu, self.run)
        if not self.is_estimate:
            return step
        # The step would clear this much gradient. As much is left of it as the last step left.
        cleared = H @ step.delta
        size = cleared @ step.delta
        left = min(size / self._stage[-1][2], 1.0) if self._stage else 1.0
        self._stage.append((here._replace(slopes=[]), H, size))
        return step._replace(gap=_gap_from(program, here, np.sqrt(left) * cleared) / AIM)

    def _hessian(self, here: Evaluation) -> Array:
        program = self.program
        if self.is_estimate and self._subsample is None:
            program = drawn_terms(program, here)
        elif self.is_estimate and self._stage:
            last, H, _ = self._stage[-1]
            return _bfgs(H, here.u - last.u, here.gradient - last.gradient)
        elif self.is_estimate and self._subsample:
            return hessian(replace(program, samples=self._subsample), here.u, here.smoothing, _FLAT)
        return hessian(program, here.u, here.smoothing)


def model_minimum(program: Program, H: Array, here: Evaluation, mu: Array | None, run: Run) -> Step:
    """The minimum of gradient·Δ + ½ΔᵀHΔ plus the rest of the penalty, within the constraints."""
    if not program.intercept:
        pin_intercept(H)
    if isinstance(program.penalty, GroupNorms):
        return by_groups(program, H, here, mu, run)
    if program.penalty.norms is None:
        return by_splitting(program, H, here, mu, run)
    return minimiser(H, here.u, program.l1, program.constraints, mu, run)(here.gradient)


def _bfgs(H: Array, moved: Array, turned: Array) -> Array:
    """H, corrected to agree that the gradient `turned` when the point `moved`."""
    expected = H @ moved
    if not (moved @ turned > 0 and moved @ expected > 0):
        return H
    gained = np.outer(turned, turned / (moved @ turned))
    return H + gained - np.outer(expected, expected / (moved @ expected))


def _gap_from(program: Program, here: Evaluation, gradient: Array) -> float:
    """The relative gap that this much gradient leaves: its square, or without a ridge, itself.

    What it leaves on a free weight depends on the loss, and only the proof can tell.
    """
    ridge = np.delete(program.l2, program.free).min(initial=np.inf)
    gradient = np.delete(gradient, program.free)
    if ridge:
        return float(gradient @ gradient / (2 * ridge * here.size))
    return float(np.abs(gradient).max())
