"""One proximal Newton step at a time: its direction, and then its length."""

import numpy as np

from svmqp.data.arrays import EPS, Array
from svmqp.data.samples import Block
from svmqp.program import Program
from svmqp.program.evaluation import Evaluation, evaluate
from svmqp.proof.candidate import Candidate, Predicted
from svmqp.solvers.newton.dense import DenseSteps
from svmqp.solvers.newton.wide import WideSteps, needs_no_hessian
from svmqp.solvers.run import AIM, Run

# A stage usually takes under ten steps. A line search usually takes one trial.
MAX_STEPS = 60
# A step from an inexact Hessian gains about a digit, and the proof of an L1 penalty needs ten. If
# a stage takes more, that Hessian misses something, such as a rare feature.
_TRUSTED_STEPS = 12
# A point's gap is typically this many times its decrement, if the Hessian is exact.
_GAP_A_DECREMENT = 10
# A step whose decrement is under this share of the smoothing's bias needs no line search.
_SURE_STEP = 0.1
# A length will do once the slope is down to this share of the first: Wolfe's strong condition.
_FLAT = 0.4
# A trial length keeps this share of its bracket away from either end.
_SAFEGUARD = 0.02


class Descent:
    """`here` is the point u = (w, b) and its ε, and `step` is Newton's step from there.

    With a `subsample`, the Hessian is estimated from that. `whole` is given if the program's own
    rows are a subsample: it is the program that they stand for.
    """

    def __init__(
        self,
        program: Program,
        u: Array,
        smoothing: float,
        run: Run,
        subsample: Block | None = None,
        whole: Program | None = None,
    ) -> None:
        self.program = program
        self.run = run
        self._whole = whole or program
        wide = needs_no_hessian(program)
        self._steps = WideSteps(program, run) if wide else DenseSteps(program, run, subsample)
        self.is_by_columns = wide and not program.strongly_convex
        self._last_minimiser: tuple[Array, float] | None = None
        self._move_to(self._evaluate(self._feasible(u), smoothing), None, 0)

    @property
    def is_sharp(self) -> bool:
        """Whether the smoothing's bias is within the tolerance."""
        return self.here.bias <= AIM * self.run.tol * self.here.size

    @property
    def has_no_minimum(self) -> bool:
        """Whether unpenalised weights have taken a loss that never reaches 0 to nearly nothing."""
        program = self.program
        n, d = program.shape
        endless = len(program.free) == d and not (program.loss.kinks or program.constraints)
        one_term = program.C * program.samples.summary.weights.sum() / n
        return endless and self.here.size < self.run.tol * one_term

    @property
    def predicted_gap(self) -> float:
        """That of `candidate`: what is left to descend, and what the step's own error leaves."""
        left = self.decrement * (1 if self._steps.is_estimate else _GAP_A_DECREMENT)
        return left / self.here.size + self.step.gap

    @property
    def minimiser(self) -> Array:
        """The best guess at the smoothed objective's minimiser."""
        sure = 0 < self.decrement < _SURE_STEP * self.here.bias
        return self.here.u + sure * self.step.delta

    def candidate(self) -> Candidate:
        """The point, with the multipliers that the Newton step predicts for the minimum.

        The slopes at the point itself would not do: near a kink they are never balanced. Only the
        step's end has weights exactly at 0 or at a bound, so with those that is the point.
        """
        u, smoothing, (delta, mu, _) = self.here.u, self.here.smoothing, self.step
        near = self.decrement < self.run.tol * self.here.size
        if self._steps.is_estimate and not smoothing and self.predicted_gap <= self.run.tol:
            # The loss's own slopes at the step's end are as good, and much cheaper to prove.
            return Candidate(u[:-1] + delta[:-1], u[-1] + delta[-1], mu=mu)
        point = u + delta if near and not self.program.ridge_only else u
        multipliers = Predicted(self.program.loss, u, smoothing, delta)
        direction = np.array([u[:-1], delta[:-1]])
        return Candidate(point[:-1], point[-1], multipliers, direction, smoothing, mu)

    def advance(self) -> bool:
        """Move along the step. False if it leads nowhere, even with the exact Hessian."""
        here = self.here
        self.run.count("newton", here.u)
        if self._whole is self.program:
            self.run.estimate((self.decrement + here.bias) / here.size)
        there = self._line_search()
        if there is here and not self._steps.is_estimate:
            return False
        self._steps.trusted &= there is not here and self._taken + 1 < _TRUSTED_STEPS
        self._move_to(there, self.step.mu, self._taken + 1)
        return True

    def resmooth(self, smoothing: float, exact: bool = False) -> None:
        """Change ε. At a kink the minimiser is linear in ε, so extrapolate from the last two."""
        u = self.minimiser
        before = self.here.smoothing
        guesses = [u]
        if (last := self._last_minimiser) is not None and last[1] != before:
            guesses.append(u + (u - last[0]) * (smoothing - before) / (before - last[1]))
        self._last_minimiser = u, before
        self._steps.trusted &= not exact
        found = (self._evaluate(self._feasible(guess), smoothing) for guess in guesses)
        self._move_to(min(found, key=lambda there: there.value), self.step.mu, 0)

    def _move_to(self, there: Evaluation, mu: Array | None, taken: int) -> None:
        """`decrement` is about how far the objective can still fall, by the quadratic model."""
        self.here = there
        self._taken = taken  # steps at this ε
        self.step = self._steps(there, mu, first=not taken)
        self._chord = self.program.penalty.nonsmooth_change(there.u[:-1], self.step.delta[:-1])
        self.decrement = float(-0.5 * (there.gradient @ self.step.delta + self._chord))

    def _line_search(self) -> Evaluation:
        """The point along the step where the slope has mostly gone; or `here`, if there is none.

        The objective is convex, so slopes bracket its minimum even when values differ only by
        rounding. The penalty's nonsmooth part is taken at its chord, which is above it.
        """
        here = self.here
        delta = self.step.delta
        first_slope = -2 * self.decrement
        left, left_slope, at_left = 0.0, first_slope, here
        right = np.inf
        length = 1.0
        for _ in range(MAX_STEPS if first_slope < 0 else 0):
            there = self._evaluate(here.u + length * delta, here.smoothing)
            slope = there.gradient @ delta + self._chord
            lower = slope <= 0 or there.value <= here.value + 64 * EPS * here.size
            if lower and abs(slope) <= _FLAT * -first_slope:
                return there
            if slope < 0:
                left, left_slope, at_left = length, slope, there
            else:
                right, right_slope, at_right = length, slope, there
            if self.run.out_of_time or right == np.inf:
                break  # past its end, a step may cross a kink or a constraint
            # Where the two tangents cross is exact for one kink. The secant is, for a parabola.
            width = right - left
            rise = at_right.smooth - at_left.smooth + self._chord * width
            crossing = (right_slope - rise / width) / (right_slope - left_slope)
            secant = left_slope / (left_slope - right_slope)
            share = secant if 1 / 3 < crossing < 2 / 3 else np.nan_to_num(crossing)
            length = left + width * np.clip(share, _SAFEGUARD, 1 - _SAFEGUARD)
        return at_left

    def _feasible(self, u: Array) -> Array:
        return np.append(self.program.constraints.restored(u[:-1]), u[-1] * self.program.intercept)

    def _evaluate(self, u: Array, smoothing: float) -> Evaluation:
        return evaluate(self.program, u, smoothing, self._whole.is_large)
