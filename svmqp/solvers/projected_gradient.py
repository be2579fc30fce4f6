"""Accelerated proximal gradient, inside a method of multipliers.

    1. Take steps of FISTA (Beck and Teboulle, 2009) on a smooth stand-in for the problem. A step
       goes down the loss's gradient, and then through the penalty's `prox`, which also projects
       onto the bounds. The momentum restarts when it points uphill (O'Donoghue and Candès, 2015).
    2. Near that minimum, move the stand-in, as below, and go back to 1.
    3. Stop when the best point and the best multipliers so far are within the tolerance of each
       other, or at a limit.

The stand-in takes care of whatever has no gradient:

- A hinge becomes its Moreau envelope about the current slopes a, whose slope is a + m/softness,
  clipped. G w ≤ h becomes an augmented Lagrangian about the current μ. In step 2, a and μ take the
  values that they have at the minimum, which leaves no bias (Rockafellar, 1976).
- The kinks of s are smoothed over a width ε, which shrinks whenever its bias dominates.

Unlike in the textbook, each variable has its own step length, from the size of its column.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice
from typing import Any

import numpy as np

from svmqp.data.arrays import EPS, TINY, Array
from svmqp.program import Program
from svmqp.program.evaluation import SHRINK, evaluate, term_derivatives
from svmqp.program.losses import HINGE, HuberHinge, RobustHinge
from svmqp.proof.bounds import Extremes, bracket
from svmqp.proof.candidate import Candidate, Listed
from svmqp.solvers.run import AIM, Run, default_passes

# A check costs about as much as five steps.
_STEPS_BETWEEN_CHECKS = 20
# Each step first tries a little less curvature than the last, so that the estimate can fall.
_RELAXING = 0.9
# The envelope rounds a hinge over this range of m. A narrower one needs fewer updates of a, and
# more steps between them.
_ENVELOPE_WIDTH = 0.3
# If an update of a gains over this share of what the last one did, convergence is slow, at a rate
# that the width sets. So the width is halved, down to a floor. ε starts there if there is an
# envelope.
_STALLED = 0.3
_NARROWEST = 1e-2
# The multipliers move once what is left of the descent is about this share of their gain. A larger
# share suits an L2 penalty slightly better, and leaves a linear program short of 1e-3.
_NEAR_MINIMUM = 0.005


def solve(program: Program, run: Run) -> Iterator[Candidate]:
    limit = default_passes(program.block.X.cells + program.block.noise.cells)
    # Neither bound improves steadily, so the best point is paired with the best multipliers.
    best = Extremes()
    aim = run.tol
    for candidate in _method_of_multipliers(_StandIn(program, run.start), run):
        best.add(bracket(program, candidate, np.inf))
        run.estimate(best.gap)
        last = run.must_stop(limit)
        if best.gap <= aim or last:
            yield best.paired(program)
            aim = AIM * best.gap
        if last:
            return


class _StandIn:
    """The smooth problem for the current a, μ and ε. `metric` is each variable's curvature."""

    def __init__(self, program: Program, start: Candidate | None) -> None:
        block = program.block
        loss = program.loss
        self.program = self.smooth = program
        self.enveloped = loss.quadratic == HINGE and (block.exact or loss.kappa is not None)
        self.width = _ENVELOPE_WIDTH
        self.smoothing = (
            _NARROWEST * (not block.exact) if self.enveloped else float(program.has_kink)
        )
        self.u = np.zeros(block.shape[1] + 1)
        self.a = np.zeros(len(block.y))
        self.mu = np.zeros(program.constraints.count)
        if start is not None:
            self.u = np.append(program.constraints.clip(start.w), start.b * program.intercept)
        squares = block.X.column_squares(block.weight) + block.noise.sum_diagonal(block.weight)
        self.mean_squares = np.append(squares / block.weight.sum(), 1.0)
        self.restate()

    def restate(self) -> None:
        program = self.program
        block = program.block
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
        # Near w = 0 the errors hardly round the kink, and the constraints must be as stiff.
        terms = term_derivatives(self.smooth.loss, self.u, self.smoothing, self.smooth.block)[0]
        one_term = block.weight.mean() * terms.by_m.max()
        curvature = program.alpha_scale * (block.weight @ terms.curvature + one_term) or 1.0
        self.metric = np.append(program.l2, 0) + curvature * self.mean_squares + TINY**0.5
        if program.penalty.norms is None:  # its prox takes one step length for all the weights
            self.metric[:-1] = self.metric[:-1].mean()
        self.stiffness = self.mu
        if len(self.mu):  # each constraint is made as stiff as the rest, along its own normal
            self.stiffness = 1 / (program.constraints.squares @ (1 / self.metric[:-1]) + TINY**0.5)

    def value(self) -> tuple[float, float]:
        """At u; and the smoothing's bias there."""
        here = evaluate(self.smooth, self.u, self.smoothing)
        mu = self._next_mu(self.u)
        return here.value + float(mu @ (mu / self.stiffness)) / 2, here.bias

    def gradient(self, u: Array) -> Array:
        """That of the loss and the constraints. The whole penalty goes by `prox`."""
        gradient = evaluate(self.smooth, u, self.smoothing).gradient
        gradient[:-1] -= self.program.l2 * u[:-1]
        if len(self.mu):
            gradient[:-1] += self._next_mu(u) @ self.program.constraints.G
        return gradient

    def prox(self, u: Array, lengths: Array) -> Array:
        penalty = self.program.boxed_penalty
        length: Any = lengths[0] if penalty.norms is None else lengths[:-1]
        return np.append(penalty.prox(u[:-1], length), u[-1])

    def next_multipliers(self) -> tuple[Array, Array, float]:
        """The a and μ at u, and how much they would raise the dual objective."""
        a = term_derivatives(self.smooth.loss, self.u, self.smoothing, self.smooth.block)[0].by_m
        mu = self._next_mu(self.u)
        gain = ((mu - self.mu) ** 2 / self.stiffness).sum() / 2
        if self.enveloped:
            gain += self.softness / 2 * self.program.to_alpha((a - self.a) ** 2).sum()
        return a, mu, gain

    def _next_mu(self, u: Array) -> Array:
        if not len(self.mu):
            return self.mu
        return np.maximum(self.mu + self.stiffness * self.program.constraints.excess(u[:-1]), 0)


def _method_of_multipliers(stand_in: _StandIn, run: Run) -> Iterator[Candidate]:
    """A candidate every few steps, without end."""
    last_gain = np.inf
    while True:
        steps = _fista(stand_in, run)
        value = stand_in.value()[0]
        for checks in count(1):
            for stand_in.u in islice(steps, _STEPS_BETWEEN_CHECKS):
                pass
            a, mu, gain = stand_in.next_multipliers()
            rounded = stand_in.enveloped or stand_in.smoothing  # if not, the loss's slopes will do
            slopes = Listed(stand_in.program.block.index, a) if rounded else None
            yield Candidate(stand_in.u[:-1], stand_in.u[-1], slopes, None, stand_in.smoothing, mu)
            before = value
            value, bias = stand_in.value()
            # At a rate of 1/k, k times the last fall is about what is left to fall.
            if abs(before - value) * checks < _NEAR_MINIMUM * max(gain, bias):
                break
        stand_in.a = a
        stand_in.mu = mu
        if gain > _STALLED * last_gain:
            stand_in.width = max(stand_in.width / 2, _NARROWEST)
        if bias > max(gain, AIM * run.tol * abs(value)):
            stand_in.smoothing *= SHRINK
        last_gain = gain
        stand_in.restate()


def _fista(stand_in: _StandIn, run: Run) -> Iterator[Array]:
    """The iterates from `stand_in.u`. The step length backtracks on the change in the gradient."""
    metric = stand_in.metric
    u = ahead = stand_in.u
    curvature = 1.0
    downhill = 0  # steps since the momentum last pointed uphill
    while not run.exhausted:
        run.count("projected_gradient", u)
        slope = stand_in.gradient(ahead)
        curvature = max(_RELAXING * curvature, EPS)
        while True:
            lengths = 1 / (curvature * metric)
            new = stand_in.prox(ahead - lengths * slope, lengths)
            move = new - ahead
            seen = (stand_in.gradient(new) - slope) @ move / (move @ (metric * move))
            if not seen > curvature:
                break
            curvature = max(seen, 2 * curvature)
        downhill = 0 if (metric * move) @ (new - u) < 0 else downhill + 1
        ahead = new + downhill / (downhill + 3) * (new - u)
        u = new
        yield u
