"""Newton's method on the smoothed objective, one step at a time."""

from dataclasses import replace

import numpy as np

from svmqp.data.arrays import EPS, Array
from svmqp.data.samples import Block
from svmqp.program import Program
from svmqp.program.evaluation import Evaluation, evaluate
from svmqp.proof.candidate import Candidate, Predicted
from svmqp.solvers.numerics.curvature import dense_step, hessian
from svmqp.solvers.numerics.matrix_free import hessian_fits, matrix_free_step
from svmqp.solvers.run import Run

_MAX_TRIALS = 40


class Descent:
    """The point u = (w, b), the smoothing ε, and the Newton step from there.

    With a `guide`, a subsample, the Hessian is the guide's and BFGS corrects it, so that a step
    costs one pass over the rows and no matrix product.
    """

    def __init__(
        self,
        program: Program,
        u: Array,
        smoothing: float,
        run: Run,
        guide: Block | None = None,
        compiled: bool | None = None,
    ) -> None:
        self.program, self.run, self.guide, self.compiled = program, run, guide, compiled
        self.u = np.append(program.clip(u[:-1]), u[-1] * program.intercept)
        self.smoothing = smoothing
        self.here = self._evaluate(self.u)
        self._estimate: Array | None = None
        self._last_minimiser: tuple[Array, float] | None = None
        self.step = self._newton_step()

    @property
    def decrement(self) -> float:
        """How far the quadratic model says the objective can still fall."""
        return float(-0.5 * self.here.gradient @ self.step)

    @property
    def minimiser(self) -> Array:
        """The best guess at it: the step is taken if it is small enough to be trusted unseen."""
        return self.u + self.step if self.decrement < 0.1 * self.here.bias else self.u

    def candidate(self) -> Candidate:
        """The point, with the multipliers that the Newton step predicts for the minimum.

        The slopes at the point itself would not do: near a kink they are never balanced.
        """
        multipliers = Predicted(self.program.loss, self.u, self.smoothing, self.step)
        w, b = self.u[:-1], self.u[-1]
        return Candidate(w, b, multipliers, np.array([w, self.step[:-1]]), self.smoothing)

    def advance(self) -> bool:
        """Move along the step. False if it leads nowhere."""
        self.run.count(
            (self.decrement + self.here.bias) / self.here.value if self.compiled is None else None
        )
        length, there = self._line_search()
        if not length:
            return False
        moved, turned = length * self.step, there.gradient - self.here.gradient
        self.u, self.here = self.u + moved, there
        if (H := self._estimate) is not None and moved @ turned > 0:
            expected = H @ moved
            H += np.outer(turned, turned / (moved @ turned))
            H -= np.outer(expected, expected / (moved @ expected))
        self.step = self._newton_step()
        return True

    def resmooth(self, smoothing: float) -> None:
        """Change ε. At a kink the minimiser is linear in ε, so extrapolate from the last two."""
        (u, before), last = (self.minimiser, self.smoothing), self._last_minimiser
        self.smoothing, self._last_minimiser, self._estimate = smoothing, (u, before), None
        guesses = [u]
        if last is not None and last[1] != before:
            guesses.append(u + (u - last[0]) * (smoothing - before) / (before - last[1]))
        guesses = [np.append(self.program.clip(u[:-1]), u[-1]) for u in guesses]
        self.u, self.here = min(((u, self._evaluate(u)) for u in guesses), key=lambda p: p[1].value)
        self.step = self._newton_step()

    def drop_guide(self) -> None:
        if self.guide is not None:
            self.guide = self._estimate = None
            self.step = self._newton_step()

    def _evaluate(self, u: Array) -> Evaluation:
        return evaluate(self.program, u, self.smoothing, self.compiled)

    def _newton_step(self) -> Array:
        program, u, gradient = self.program, self.u, self.here.gradient
        if not hessian_fits(program):
            size = np.linalg.norm(gradient)
            accuracy = size * np.clip(size / np.sqrt(self.here.value), 1e-4, 0.03)
            return matrix_free_step(program, u, self.smoothing, gradient, accuracy, self.run)
        if self.guide is None:
            H = hessian(program, u, self.smoothing, 1e-15)
            # Once rounding in H rivals its identity, only products with the rows are accurate.
            if H.diagonal()[:-1].max() < 1e11 or program.box or not program.in_memory:
                return dense_step(program, H, u, gradient)
            accuracy = 1e-6 * np.sqrt(self.here.value)
            return matrix_free_step(program, u, self.smoothing, gradient, accuracy, self.run, H)
        if self._estimate is None:
            self._estimate = hessian(replace(program, samples=self.guide), u, self.smoothing, 3e-3)
        return dense_step(program, self._estimate, u, gradient)

    def _line_search(self) -> tuple[float, Evaluation]:
        """A length at which the slope along the step has mostly gone.

        The objective is convex, so slopes bracket the minimum even when values differ by rounding.
        """
        here, first_slope = self.here, -2 * self.decrement
        left, left_slope, right, right_slope = 0.0, first_slope, np.inf, np.nan
        at_left, at_right, length = here, here, 1.0
        for trial in range(_MAX_TRIALS if first_slope < 0 else 0):
            there = self._evaluate(self.u + length * self.step)
            slope = np.dot(there.gradient, self.step)
            lower = there.value <= here.value * (1 + 8 * EPS)
            if abs(slope) <= 0.4 * -first_slope and (lower or slope <= 0):
                return length, there
            if slope < 0:
                left, left_slope, at_left = length, slope, there
            else:
                right, right_slope, at_right = length, slope, there
            if self.run.out_of_time or (right == np.inf and (self.program.box or trial > 5)):
                break
            if right == np.inf:
                length *= 2.5
                continue
            # Where the two tangents cross: exact for one kink, and the middle for a parabola.
            width = right - left
            rise = at_right.value - at_left.value
            share = (right_slope * width - rise) / ((right_slope - left_slope) * width)
            if 0.35 < share < 0.65:
                share = left_slope / (left_slope - right_slope)
            length = left + width * np.clip(
                np.nan_to_num(share), 1e-3 if trial % 3 < 2 else 0.3, 0.9
            )
        return left, at_left
