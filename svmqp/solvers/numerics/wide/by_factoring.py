"""Minimise a `RowModel` by Newton's method on its dual, which no conditioning slows.

Given a multiplier λ for each row, the best Δ is found weight by weight. What is left is a smooth
function of λ, whose Hessian involves only the free weights. That needs every weight to have some
curvature and every constraint some give, so proximal terms are added about the last answer, and
are weakened round by round: the proximal method of multipliers, with semismooth Newton steps.
"""

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import EPS, Array
from svmqp.data.rows import as_rows
from svmqp.solvers.numerics.linear_systems import newton_system
from svmqp.solvers.numerics.model_minimum import Step
from svmqp.solvers.numerics.wide.model import RowModel
from svmqp.solvers.run import Run

# The proximal terms are a share of the model's own curvature, within this range. A smaller share
# would cost the factorisation its digits.
FIRST_DAMPING, _LEAST_DAMPING = 1e-2, 1e-11
# The share falls by this factor each round, for at most so many rounds of so many steps.
_EASING, _MAX_ROUNDS, _MAX_STEPS = 10.0, 14, 25
# A round of this few steps was easy, and the next is eased twice over.
_FEW_STEPS = 2
# A round is solved until its duality gap is this share of the model's decrease.
_SOLVED = 1e-3
# A round that adds under this share to that decrease is the last.
_LAST_GAIN = 1e-2
# A line search ends at this share of the first slope, or after so many trials.
_FLAT, _MAX_TRIALS = 0.05, 40


class DualNewton:
    """B has the model's curved rows, each with a last entry for b, and then the rows of G."""

    def __init__(self, model: RowModel, run: Run) -> None:
        self.model, self.run, constraints = model, run, model.program.constraints
        g, self.h = model.g.take(model.curved).matrix, model.h[model.curved]
        self.n, ones = len(self.h), np.ones((len(self.h), 1))
        B = as_rows(sp.hstack([g, ones], format="csr") if sp.issparse(g) else np.hstack([g, ones]))
        self.curvature = B.column_squares(self.h) + model.diagonal
        self.slack, self.compliance = np.zeros(self.n), np.zeros(0)
        if constraints.count:
            G = sp.hstack([constraints.G, np.zeros((constraints.count, 1))], format="csr")
            slack = np.maximum(-constraints.excess(model.u[:-1]), 0)
            B, self.slack = B.stacked(G), np.append(self.slack, slack)
            typical = np.maximum(self.curvature, np.median(self.curvature))
            self.compliance = (G * G) @ (1 / typical) + EPS**2
        self.B, self.lam = B, np.append(np.zeros(self.n), model.mu)
        self.floor = np.append(np.full(self.n, -np.inf), np.zeros(constraints.count))

    def minimum(self, damping: float) -> tuple[Step, float]:
        """The step, and the damping with which the next model may start."""
        delta, value, easiest = np.zeros_like(self.model.u), 0.0, damping * _EASING
        for count in range(_MAX_ROUNDS):
            found, steps = self._round(delta, damping)
            gain = value - self._value(found)
            if count == 0:
                easiest = damping * _EASING ** np.sign(steps - 2 * _FEW_STEPS)
            if gain > 0:
                delta, value = found, value - gain
            solved = steps < _MAX_STEPS  # if not, the next round goes on from its multipliers
            if self.run.out_of_time or (solved and count and value and gain <= _LAST_GAIN * -value):
                break
            if solved:
                damping = max(damping / _EASING ** (1 + (steps <= _FEW_STEPS)), _LEAST_DAMPING)
        mu = self.lam[self.n :] if len(self.compliance) else None
        return Step(delta, mu), float(np.clip(easiest, _LEAST_DAMPING * _EASING, FIRST_DAMPING))

    def _value(self, delta: Array) -> float:
        """The model, with any excess over a constraint charged at its multiplier."""
        model, scores = self.model, self.B.scores(delta) - self.slack
        change = model.program.penalty.nonsmooth_change(model.u[:-1], delta[:-1])
        of_rows = self.h @ scores[: self.n] ** 2 / 2
        of_rows += self.lam[self.n :] @ np.maximum(scores[self.n :], 0)
        return float(delta @ (model.slope + model.diagonal * delta / 2) + change + of_rows)

    def _round(self, centre: Array, damping: float) -> tuple[Array, int]:
        """The minimum with proximal terms about `centre`, and the steps that it took."""
        model, B, added = self.model, self.B, damping * self.curvature
        diagonal, give = model.diagonal + added, np.append(1 / self.h, damping * self.compliance)
        aim = self.slack - give * np.append(np.zeros(self.n), self.lam[self.n :])
        pull = B.combine(self.lam) - added * centre
        delta, free = model.separable_minimum(pull, diagonal)
        for steps in range(_MAX_STEPS):
            residual = B.scores(delta) - aim - give * self.lam
            working = np.flatnonzero((self.lam > self.floor) | (residual > 0))
            gap = residual[working] ** 2 @ (1 / give[working]) / 2
            if not gap > _SOLVED * max(-self._value(delta), 0) or self.run.out_of_time:
                return delta, steps
            move = self._direction(working, np.flatnonzero(free), diagonal, give, residual)
            turn = B.combine(move)
            first, bend = float(residual @ move), float(move @ (give * move))
            length = self._length(pull, turn, diagonal, delta, first, bend)
            self.lam, pull = np.maximum(self.lam + length * move, self.floor), pull + length * turn
            before = np.where(free, np.copysign(np.inf, model.u + delta), delta)
            delta, free = model.separable_minimum(pull, diagonal)
            # If no weight has changed its piece, the dual was quadratic and the step has solved it.
            same = np.where(free, np.copysign(np.inf, model.u + delta), delta) == before
            exact = length == 1 and same.all() and not len(self.compliance)
            if exact or not length:
                return delta, steps + 1
        return delta, _MAX_STEPS

    def _direction(
        self, working: Array, free: Array, diagonal: Array, give: Array, residual: Array
    ) -> Array:
        """Newton's step in the working rows' λ, cut short where a constraint's would pass 0."""
        move = np.zeros_like(residual)
        move[working] = residual[working] / give[working]
        if len(free):
            rows = as_rows(self.B.matrix[:, free][working])
            solve = newton_system(rows, np.zeros(len(working)))(1 / give[working], diagonal[free])
            move[working] = solve(np.zeros(len(free)), 0.0, residual[working])[2]
        room = self.floor - self.lam
        move[(room == 0) & (move < 0)] = 0
        return move * (room / move)[move < room].min(initial=1.0)

    def _length(
        self, pull: Array, turn: Array, diagonal: Array, delta: Array, first: float, bend: float
    ) -> float:
        """How far the dual rises along a move. Bisection on its slope needs no product."""
        low, high, length = 0.0, 1.0, 1.0
        for _ in range(_MAX_TRIALS if first > 0 else 0):
            there = self.model.separable_minimum(pull + length * turn, diagonal)[0]
            slope = first + turn @ (there - delta) - length * bend
            if abs(slope) <= _FLAT * first or (slope > 0 and length == 1):
                return length
            low, high = (length, high) if slope > 0 else (low, length)
            length = (low + high) / 2 if low else high / _EASING
        return low
