"""Proximal Newton's method on the smoothed objective, one step at a time."""

from dataclasses import replace

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.samples import Block
from svmqp.program import Program
from svmqp.program.evaluation import Evaluation, evaluate, is_large
from svmqp.proof.candidate import Candidate, Predicted
from svmqp.solvers.numerics.curvature import bounded, hessian
from svmqp.solvers.numerics.importance import TERMS_A_FEATURE, curving_terms
from svmqp.solvers.numerics.line_search import line_search
from svmqp.solvers.numerics.matrix_free import hessian_fits, matrix_free_step
from svmqp.solvers.numerics.model_minimum import Step
from svmqp.solvers.numerics.model_step import model_step
from svmqp.solvers.numerics.wide import WideSteps
from svmqp.solvers.run import Run

# In a subsample's Hessian, the terms under this share of the largest curvature are thinned, which
# spares two in five and adds a tenth to its variance. The share falls in proportion under the first
# of these counts of terms a feature, and under the second no term can be spared.
_GENTLE, _AMPLE_A_FEATURE, _SCANT_A_FEATURE = 0.7, 1000, 50
# Past this diagonal, rounding in H rivals its ridge, and only products with the rows are accurate.
_STIFFEST = 1e11
# With H to precondition them, conjugate gradients soon cut the residual to this · sqrt(objective).
_REFINED = 1e-6
# A step whose decrement is under this share of the smoothing's bias needs no line search.
_SURE_STEP = 0.1
# So many draws at one ε show that a drawn Hessian misses something, such as a rare feature. From
# then on it is exact.
_DRAWN_STEPS = 4
# The gap from a drawn Hessian can be this many times its estimate. A step costs less than a proof.
_DRAWN_MARGIN = 10


class Descent:
    """The point u = (w, b), the smoothing ε, and the Newton step from there.

    With a `subsample`, the Hessian is the subsample's and BFGS corrects it, so that a step costs
    one pass over the rows and no matrix product. Without one, many terms with errors have their
    Hessian from a draw at each step: see `importance`. `compiled` is given when the program's own
    rows are a subsample, and says whether the whole data is large. `max_factored` is for
    `WideSteps`.
    """

    def __init__(
        self,
        program: Program,
        u: Array,
        smoothing: float,
        run: Run,
        subsample: Block | None = None,
        compiled: bool | None = None,
        max_factored: float = np.inf,
    ) -> None:
        self.program, self.run, self.subsample, self.compiled = program, run, subsample, compiled
        self.u, self.smoothing = self._feasible(u), smoothing
        self.here = self._evaluate(self.u)
        self.estimate: Array | None = None
        self.mu: Array | None = None
        self._last_minimiser: tuple[Array, float] | None = None
        self._draws_left = _DRAWN_STEPS
        self._drawn: Array | None = None
        self._wide = None if hessian_fits(program) else WideSteps(program, run, max_factored)
        self._find_step()

    @property
    def decrement(self) -> float:
        """About how far the quadratic model says that the objective can still fall."""
        return float(-0.5 * (self.here.gradient @ self.step + self._nonsmooth_change))

    @property
    def sharp(self) -> bool:
        """Whether the smoothing's bias is within the tolerance."""
        return self.here.bias <= self.run.tol / 2 * self.here.value

    @property
    def provable(self) -> bool:
        """Whether the step is exact enough for its multipliers to prove the tolerance."""
        if self._drawn is not None:  # a drawn Hessian is good to the root of its size
            gap = self.gap_from(self._drawn @ self.step / np.sqrt(TERMS_A_FEATURE))
            return gap <= self.run.tol * self.here.value / _DRAWN_MARGIN
        return self._wide is None or self._wide.unsolved <= self.run.tol

    @property
    def minimiser(self) -> Array:
        """The best guess at the smoothed objective's minimiser."""
        return self.u + self.step if 0 < self.decrement < _SURE_STEP * self.here.bias else self.u

    def gap_from(self, gradient: Array) -> float:
        """The gap that this much gradient leaves: its square, or without a ridge, itself."""
        if ridge := self.program.penalty.ridge:
            return float(gradient @ gradient / (2 * ridge))
        return float(self.here.value * np.abs(gradient).max())

    def candidate(self) -> Candidate:
        """The point, with the multipliers that the Newton step predicts for the minimum.

        The slopes at the point itself would not do: near a kink they are never balanced. Only the
        step's end has weights exactly at 0 or at a bound, so with those that is the point. A step
        from a sample of the Hessian is found again from all of it, if it is too rough to prove.
        """
        if self._drawn is not None and not self.provable:
            self._find_step(exact=True)
        multipliers = Predicted(self.program.loss, self.u, self.smoothing, self.step)
        near = self.decrement < self.run.tol * self.here.value and not self.program.ridge_only
        u, direction = self.u + near * self.step, np.array([self.u[:-1], self.step[:-1]])
        return Candidate(u[:-1], u[-1], multipliers, direction, self.smoothing, self.mu)

    def advance(self) -> bool:
        """Move along the step. False if it leads nowhere."""
        decrement = self.decrement
        gap = (decrement + self.here.bias) / self.here.value
        self.run.count(gap if self.compiled is None else None, at=self.u)
        length, there = line_search(
            lambda length: self._evaluate(self.u + length * self.step),
            self.here, self.step, self._nonsmooth_change, self.program.ridge_only, self.run,
        )  # fmt: skip
        if not length:
            return False
        moved, turned = length * self.step, there.gradient - self.here.gradient
        self.u, self.here = self.u + moved, there
        if (H := self.estimate) is not None and moved @ turned > 0:
            expected = H @ moved
            H += np.outer(turned, turned / (moved @ turned))
            H -= np.outer(expected, expected / (moved @ expected or np.inf))
        if self._drawn is not None:  # it is kept while it does as well as a new draw would
            self._take(self._step_with(self._drawn))
            if 0 <= self.decrement <= decrement / TERMS_A_FEATURE:
                return True
        if self.subsample is None and self._draws_left:
            self._draws_left -= 1
        self._find_step()
        return True

    def resmooth(self, smoothing: float) -> None:
        """Change ε. At a kink the minimiser is linear in ε, so extrapolate from the last two."""
        (u, before), last = (self.minimiser, self.smoothing), self._last_minimiser
        self.smoothing, self._last_minimiser, self.estimate = smoothing, (u, before), None
        self._draws_left = self._draws_left and _DRAWN_STEPS
        guesses = [u]
        if last is not None and last[1] != before:
            guesses.append(u + (u - last[0]) * (smoothing - before) / (before - last[1]))
        found = ((u, self._evaluate(u)) for u in map(self._feasible, guesses))
        self.u, self.here = min(found, key=lambda pair: pair[1].value)
        self._find_step()

    def use_exact_hessian(self) -> None:
        if self.subsample is not None:
            self.subsample = self.estimate = None
            self._find_step()

    def _feasible(self, u: Array) -> Array:
        return np.append(self.program.constraints.restored(u[:-1]), u[-1] * self.program.intercept)

    def _evaluate(self, u: Array) -> Evaluation:
        return evaluate(self.program, u, self.smoothing, self.compiled)

    def _find_step(self, exact: bool = False) -> None:
        self._drawn = None
        self._take(self._newton_step(may_draw=not exact and self._draws_left > 0))

    def _take(self, step: Step) -> None:
        self.step, self.mu = step
        self._nonsmooth_change = self.program.penalty.nonsmooth_change(self.u[:-1], self.step[:-1])

    def _newton_step(self, may_draw: bool) -> Step:
        program, u, gradient = self.program, self.u, self.here.gradient
        drawn = may_draw and self.subsample is None and bool(self.here.slopes)
        large = self.compiled or is_large(program.samples)
        if self._wide is not None:
            if step := self._wide(u, self.smoothing, gradient, self.here.value, self.mu):
                return step
            self._wide = None
        if self.subsample is None:
            curved = curving_terms(program, self.here.slopes) if drawn else program
            H = hessian(curved, u, self.smoothing, 0.0, large)
            if H.diagonal()[:-1].max() >= _STIFFEST and program.ridge_only and program.in_memory:
                accuracy = _REFINED * np.sqrt(self.here.value)
                return Step(
                    matrix_free_step(program, u, self.smoothing, gradient, accuracy, self.run, H)
                )
        else:
            if self.estimate is None:
                sampled = replace(program, samples=self.subsample)
                count = len(self.subsample.y) / len(u)
                ample = min(count / _AMPLE_A_FEATURE, 1) * (count >= _SCANT_A_FEATURE)
                self.estimate = hessian(sampled, u, self.smoothing, _GENTLE * ample, large)
            H = self.estimate
        self._drawn = H if drawn else None
        return self._step_with(H)

    def _step_with(self, H: Array) -> Step:
        program, u, gradient = self.program, self.u, self.here.gradient
        return model_step(program, bounded(program, H, u, gradient), u, gradient, self.mu, self.run)
