"""The KKT conditions of a quadratic program, and Newton's step on them.

Each term has a multiplier α, the room β = cap - α, a surplus z and a slack ξ, all positive, and

    l2·w + l1 + q = Σ αᵢyᵢxᵢ      Σ αᵢyᵢ = 0      ξ - z = m - softness·α        αz = βξ = 0

The sums are over the `Terms` of the rows and the constraints, and then the `WeightTerms`, which
stand for the bounds and for the kink of l1·|w|. All but
Δw and Δb are eliminated from the step, so its cost is linear in the rows, as in Ferris and Munson
(2002). Terms of one weight add only to the diagonal.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.program import Program
from svmqp.solvers.numerics.linear_systems import Solve, newton_system, orthogonal_system
from svmqp.solvers.numerics.terms import Terms
from svmqp.solvers.run import Run

# Stands for no cap. No multiplier comes near it, and its square is still a float.
UNCAPPED = 1e100
# The hard margin is a soft one with this C, over the rows' mean squared length.
_HARD_C = 1e14
_CAREFUL_HARD_C = 1e26
# A constraint's softness is this share of z/α for a term whose α is the sum of all the others.
# More would leave w outside the constraint by enough for a large C to notice.
_CONSTRAINT_SOFTNESS = 1e-5


class Iterate(NamedTuple):
    """u = (w, b), and the rows α, β, z and ξ, shape (4, terms). A step has the same form."""

    u: Array
    positive: Array


class Residuals(NamedTuple):
    """How far the first three conditions are from holding; and each term's m."""

    of_w: Array
    of_b: float
    of_m: Array
    m: Array


class WeightTerms(NamedTuple):
    """Terms of one weight each: m = offset - y·w[column]. Those of the `penalised` come first.

    l1·|w| is l1·w, plus the term m = -w with a cap of 2·l1. A bound is a term with no cap.
    """

    penalised: Indices
    column: Indices
    y: Array
    offset: Array
    caps: Array

    @classmethod
    def of(cls, program: Program) -> WeightTerms:
        stops = np.array([np.where(program.l1, 0.0, np.inf), *(program.box or ())])
        kind, column = np.nonzero(np.isfinite(stops))  # a kink, a lower bound or an upper one
        y = np.where(kind < 2, 1.0, -1.0)
        caps = np.where(kind, np.inf, 2 * program.l1[column])
        return cls(np.flatnonzero(program.l1), column, y, y * stops[kind, column], caps)


class KKTSystem:
    """`share` is each term's weight over the median row's. `unit` is the size of a typical α.

    A `careful` system is factored by QR, and has the digits for a thinner hard margin.
    """

    def __init__(self, program: Program, run: Run, careful: bool) -> None:
        self.program = program
        self.terms = terms = Terms(program)
        self.of_weights = of_weights = WeightTerms.of(program)
        self.y = np.append(terms.y, of_weights.y)
        self.softness = np.append(terms.softness, np.zeros(len(of_weights.y)))
        self.caps = np.minimum(np.append(terms.caps, of_weights.caps), UNCAPPED)
        weight = program.block.weight
        self.unit = 1 / (program.block.X.squared_norms().mean() or 1.0)
        if program.hard:
            self.caps[: terms.n] = (_CAREFUL_HARD_C if careful else _HARD_C) * self.unit * weight
        self.share = np.append(weight, np.full(len(self.y) - terms.n, weight.mean()))
        self.share /= np.median(weight)
        self._linear = 0.0 if program.linear is None else program.linear
        self._constraint_softness = np.inf
        self._factorise = (orthogonal_system if careful else newton_system)(
            terms.X, terms.ones, run
        )

    def shortfall(self, u: Array) -> Array:
        m = self.terms.shortfall(u[:-1], u[-1])
        own = self.of_weights
        return np.append(m, own.offset - own.y * u[own.column]) if len(own.y) else m

    def residuals(self, point: Iterate) -> Residuals:
        alpha, _, z, xi = point.positive
        count = len(self.terms.y)
        signed = alpha * self.y
        of_w = self.terms.X.combine(signed[:count]) - self.program.l2 * point.u[:-1]
        of_w += self._by_weight(signed[count:]) - self.program.l1
        m = self.shortfall(point.u)
        of_m = m + z - xi - self.softness * alpha
        return Residuals(of_w - self._linear, signed[:count] @ self.terms.ones, of_m, m)

    def factor(self, point: Iterate, residuals: Residuals) -> Callable[[Array], Iterate]:
        """The function from a wanted change in the products (αz, βξ) to Newton's step."""
        positive = point.positive
        ratios = positive[2:] / positive[:2]
        solve = self._solver(1 / (ratios[0] + ratios[1] + self.softness))

        def direction(wanted: Array) -> Iterate:
            scaled = wanted / positive[:2]
            g = self.y * (residuals.of_m + scaled[0] - scaled[1])
            dw, db, lam = solve(residuals.of_w, residuals.of_b, g)
            change = np.empty_like(positive)
            change[0] = self.y * lam
            change[1] = -change[0]
            change[2:] = scaled - ratios * change[:2]
            return Iterate(np.concatenate((dw, [db])), change)

        return direction

    def soften_constraints(self, point: Iterate) -> None:
        """Let the constraints be broken a little, and ever less as the products fall.

        Where rows are redundant, as an equality's two are, nothing else would keep their
        multipliers from growing against each other until the system is too stiff to solve.
        """
        if not self.terms.k:
            return
        alpha = point.positive[0]
        rows = slice(self.terms.n, len(self.terms.y))
        pulls = np.abs(alpha[rows] @ self.program.constraints.G) + np.abs(self._linear)
        force = max(alpha[: rows.start].sum(), pulls.max())
        product = np.vdot(point.positive[:2], point.positive[2:]) / (2 * len(alpha))
        softness = _CONSTRAINT_SOFTNESS * product / force**2
        self.softness[rows] = self._constraint_softness = min(self._constraint_softness, softness)

    def _solver(self, weights: Array) -> Solve:
        if len(weights) == self.terms.n and self.program.strongly_convex:
            return self._factorise(weights, self.program.l2)
        count = len(self.terms.y)
        X = self.terms.X
        diagonal = self.program.l2 + self._by_weight(weights[count:])
        of_rows = self._factorise(weights[:count], diagonal)

        def solve(r_w: Array, r_b: float, g: Array) -> tuple[Array, float, Array]:
            r_w = r_w + self._by_weight((weights * g)[count:])
            dw, db, lam = of_rows(r_w, r_b, g[:count])
            # Without a ridge the bound is linear in the error of Σλx, so refine that once.
            left = r_w + X.combine(lam) - diagonal * dw
            more_w, more_b, more_lam = of_rows(left, r_b + lam @ self.terms.ones, np.zeros(count))
            dw = dw + more_w
            of_weights = weights[count:] * (g[count:] - dw[self.of_weights.column])
            return dw, db + more_b, np.append(lam + more_lam, of_weights)

        return solve

    def _by_weight(self, values: Array) -> Array:
        return np.bincount(self.of_weights.column, values, len(self.program.l2))
