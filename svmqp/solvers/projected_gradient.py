"""Accelerated proximal gradient, inside a method of multipliers.

A step goes down the gradient of the loss, and then through the penalty's `prox`, which also
projects onto the bounds. Whatever has no gradient is handled around that:

- A hinge becomes its Moreau envelope about the current slopes a, whose slope is a + m/softness,
  clipped. G w ≤ h becomes an augmented Lagrangian about the current μ. Once a minimum is near,
  a and μ take the values that they have there, which leaves no bias.
- The kinks of s are smoothed over a width ε, which shrinks whenever its bias dominates.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.data.arrays import TINY, Array
from svmqp.program import Program
from svmqp.program.evaluation import evaluate, term_derivatives
from svmqp.program.losses import HINGE, HuberHinge, RobustHinge
from svmqp.proof.bounds import bracket
from svmqp.proof.candidate import Candidate, Listed
from svmqp.proof.rounding import relative_gap
from svmqp.solvers.numerics.acceleration import Nesterov
from svmqp.solvers.numerics.multilevel import SHRINK, is_smooth
from svmqp.solvers.run import Run

# A check costs about as much as five steps.
_STEPS_BETWEEN_CHECKS = 20
# Without max_iter or time_limit it stops after this many steps, or once it has read so many cells,
# which takes about a minute. It always gets the first number of steps.
_DEFAULT_STEPS, _DEFAULT_CELLS = (500, 100_000), 5e10
# The envelope rounds a hinge over this range of m. A narrower one needs fewer updates of a, and
# more steps between them.
_ENVELOPE_WIDTH = 0.3
# If an update of a gains over this share of what the last one did, convergence is slow, at a rate
# that the width sets. So the width is narrowed by this factor, down to a floor.
_STALLED, _NARROWING, _NARROWEST = 0.3, 0.5, 1e-2
# The multipliers move once what is left of the descent is about this share of their gain. A larger
# share suits an L2 penalty slightly better, and leaves a linear program short of 1e-3.
_NEAR_MINIMUM = 0.005
# ε starts here if the loss has a kink that the envelope does not round, and if it does.
_FIRST_SMOOTHING, _FIRST_SMOOTHING_OF_SPREAD = 1.0, 1e-2


def solve(program: Program, run: Run) -> Iterator[Candidate]:
    block, limit = program.block, np.inf
    if run.max_iter == run.time_limit == np.inf:
        limit = int(np.clip(_DEFAULT_CELLS / (block.X.cells + block.noise.cells), *_DEFAULT_STEPS))
    primal, dual, aim = None, None, run.tol
    for candidate in _Multipliers(program, run).candidates():
        # Neither bound improves steadily, so the best point is paired with the best multipliers.
        found = bracket(program, candidate, np.inf)
        primal = min(found, primal or found, key=lambda bounds: bounds.upper)
        dual = max(found, dual or found, key=lambda bounds: bounds.lower)
        best = dual.candidate.moved_to(primal.candidate.w, primal.candidate.b, program.loss)
        gap = relative_gap(dual.lower, primal.upper, primal.floor)
        run.count(gap, iterations=0)
        if gap <= aim:
            yield best
            aim = gap / 4
        if run.iterations >= limit:
            run.stopped = f"reached its default limit of {limit:,} steps"
        if run.exhausted or run.stopped:
            yield best
            return


class _Multipliers:
    """The smooth problem for the current a, μ and ε, and the descent on it."""

    def __init__(self, program: Program, run: Run) -> None:
        self.program, self.run, block, start = program, run, program.block, run.start
        loss, constraints = program.loss, program.constraints
        self.enveloped = loss.quadratic == HINGE and (block.exact or loss.kappa is not None)
        self.smoothing = _FIRST_SMOOTHING * (loss.kink_width(np.zeros(1)) == 0)
        if self.enveloped:
            self.smoothing = _FIRST_SMOOTHING_OF_SPREAD * (not block.exact)
        self.u, self.width = np.zeros(block.shape[1] + 1), _ENVELOPE_WIDTH
        self.a, self.mu = np.zeros(len(block.y)), np.zeros(constraints.count)
        if start is not None:
            self.u = np.append(constraints.clip(start.w), start.b * program.intercept)
            self.a = self.a if start.multipliers is None else start.multipliers(block)
            self.mu = self.mu if start.mu is None else start.mu
        squares = block.X.column_squares(block.weight) + block.noise.sum_diagonal(block.weight)
        self.mean_squares = np.append(squares / block.weight.sum(), 1.0)

    def candidates(self) -> Iterator[Candidate]:
        descent, last_gain = Nesterov(self.run), np.inf
        while True:
            self._recentre()
            descent.restart(self._gradient, self._prox, self.u, self.metric)
            checks, value = 0, self._value(self.u)[0]
            while True:
                self.u = descent.advance(_STEPS_BETWEEN_CHECKS)
                before, (value, bias), checks = value, self._value(self.u), checks + 1
                a, mu, gain = self._updated()
                rounded = self.enveloped or self.smoothing  # if not, the loss's own slopes will do
                slopes = Listed(self.program.block.index, a) if rounded else None
                yield Candidate(self.u[:-1], self.u[-1], slopes, None, self.smoothing, mu)
                left = abs(before - value) * checks
                if left < _NEAR_MINIMUM * max(gain, bias):
                    break
            self.a, self.mu = a, mu
            if gain > _STALLED * last_gain:
                self.width = max(self.width * _NARROWING, _NARROWEST)
            last_gain = gain
            if bias > gain:
                smooth = is_smooth(self.program, self.program.block, self.u, self.smoothing)
                self.smoothing *= SHRINK**2 if smooth else SHRINK

    def _recentre(self) -> None:
        """State the smooth problem, and measure each variable in its own curvature."""
        program, block = self.program, self.program.block
        self.smooth = program
        if self.enveloped:
            # The envelope's width goes with the largest slope, which a large C makes small.
            largest = self.a.max() or min(1.0, 1 / program.alpha_scale)
            self.softness = self.width / largest
            envelope = HuberHinge(np.inf if program.hard else 1.0, self.softness)
            target = block.y * (block.offset + self.softness * self.a)
            self.smooth = replace(
                program,
                samples=replace(block, target=target, margin=0.0),
                loss=envelope if block.exact else RobustHinge(program.loss.kappa or 0.0, envelope),
                C=program.alpha_scale,
            )
        terms = term_derivatives(self.smooth.loss, self.u, self.smoothing, self.smooth.block)[0]
        one_term = block.weight.mean() * terms.by_m.max()
        curvature = program.alpha_scale * (block.weight @ terms.curvature + one_term) or 1.0
        self.metric = program.penalty.ridge + curvature * self.mean_squares + TINY**0.5
        if program.penalty.norms is None:  # its prox takes one step length for all the weights
            self.metric[:-1] = self.metric[:-1].mean()
        if len(self.mu):  # each constraint is made as stiff as the rest, along its own normal
            self.stiffness = 1 / (program.constraints.G**2 @ (1 / self.metric[:-1]) + TINY**0.5)

    def _next_mu(self, u: Array) -> Array:
        if not len(self.mu):
            return self.mu
        return np.maximum(self.mu + self.stiffness * self.program.constraints.excess(u[:-1]), 0)

    def _value(self, u: Array) -> tuple[float, float]:
        here, mu = evaluate(self.smooth, u, self.smoothing), self._next_mu(u)
        return here.value + (mu @ (mu / self.stiffness) / 2 if len(mu) else 0.0), here.bias

    def _gradient(self, u: Array) -> Array:
        """That of the loss and the constraints. The whole penalty goes by `prox`."""
        gradient = evaluate(self.smooth, u, self.smoothing).gradient
        gradient[:-1] -= self.program.penalty.ridge * u[:-1]
        if len(self.mu):
            gradient[:-1] += self._next_mu(u) @ self.program.constraints.G
        return gradient

    def _prox(self, u: Array, lengths: Array) -> Array:
        penalty = self.program.boxed_penalty
        length: Any = lengths[0] if penalty.norms is None else lengths[:-1]
        return np.append(penalty.prox(u[:-1], length), u[-1])

    def _updated(self) -> tuple[Array, Array, float]:
        """The a and μ at the current point, and how much they would raise the dual objective."""
        a = term_derivatives(self.smooth.loss, self.u, self.smoothing, self.smooth.block)[0].by_m
        mu, gain = self._next_mu(self.u), 0.0
        if self.enveloped:
            gain += self.softness / 2 * self.program.to_alpha((a - self.a) ** 2).sum()
        if len(mu):
            gain += ((mu - self.mu) ** 2 / self.stiffness).sum() / 2
        return a, mu, gain
