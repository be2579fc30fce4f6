"""Newton's step from a Hessian that is formed as a matrix.

On many rows the Hessian is an estimate, so that a step costs little more than one pass:

- With a subsample, it is the subsample's, and BFGS corrects it after each step.
- Without one, many terms with errors have it from a new draw at each step.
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
from svmqp.solvers.run import AIM, Run

# Leaving out the terms with under this share of the mean curvature hardly adds to an estimate's
# error.
_NEARLY_FLAT = 0.02


class DenseSteps:
    """The steps of one descent. `is_estimate` says whether the last came from an estimate.

    None does once they are no longer `trusted`.
    """

    def __init__(self, program: Program, run: Run, subsample: Block | None) -> None:
        self.program = program
        self.run = run
        self.trusted = True
        self._subsample = subsample

    def __call__(self, here: Evaluation, mu: Array | None, first: bool) -> Step:
        """`mu` is a guess at the constraints' multipliers. A `first` step begins a stage."""
        program = self.program
        self.is_estimate = self.trusted and bool(self._subsample or here.slopes)
        if not self.is_estimate:
            return exact_step(program, here, mu, self.run)
        if first or not self._subsample:
            some = replace(program, samples=self._subsample or drawn_terms(program, here))
            self._H = hessian(some, here.u, here.smoothing, _NEARLY_FLAT)
        else:
            self._H = _bfgs(self._H, here.u - self._last.u, here.gradient - self._last.gradient)
        self._last: Evaluation = here
        step = model_minimum(program, bounded(program, self._H, here), here, mu, self.run)
        # The step would clear this much gradient. As much is left of it as the last step left.
        cleared = self._H @ step.delta
        size = cleared @ step.delta
        left = 1.0 if first else min(size / self._last_size, 1.0)
        self._last_size: float = size
        return step._replace(gap=_gap_from(program, here, np.sqrt(left) * cleared) / AIM)


def exact_step(program: Program, here: Evaluation, mu: Array | None, run: Run) -> Step:
    H = bounded(program, hessian(program, here.u, here.smoothing), here)
    return model_minimum(program, H, here, mu, run)


def model_minimum(program: Program, H: Array, here: Evaluation, mu: Array | None, run: Run) -> Step:
    """The minimum of gradient·Δ + ½ΔᵀHΔ plus the rest of the penalty, within the constraints."""
    if not program.intercept:  # b has no gradient, so it stays put if nothing ties it to w
        H[-1, :-1] = H[:-1, -1] = 0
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
