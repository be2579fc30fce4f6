"""The KKT conditions of a quadratic program, and Newton's step on them.

Each term has a multiplier α, the room β = cap - α, a surplus z and a slack ξ, all positive, and

    l2·w + l1 = Σ αᵢyᵢxᵢ        Σ αᵢyᵢ = 0        ξ - z = m - softness·α        αz = βξ = 0

Terms of one weight add only to the diagonal of the linear system.
"""

from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import Array
from svmqp.program import Program
from svmqp.solvers.numerics.linear_systems import Solve, System
from svmqp.solvers.numerics.mehrotra import Direction
from svmqp.solvers.numerics.terms import Terms, WeightTerms

# Stands for no cap. No multiplier comes near it, and its square is still a float.
UNCAPPED = 1e100
# A constraint's softness is this share of z/α for a term whose α is the sum of all the others.
# More would leave w outside the constraint by enough for a large C to notice.
_GIVE = 1e-5


class Residuals(NamedTuple):
    """How far the first three conditions are from holding; and each term's m."""

    of_w: Array
    of_b: float
    of_m: Array
    m: Array


class KKTSystem:
    """u is (w, b), and `positive` has the rows α, β, z and ξ. `hard_cap` caps a hard margin's α."""

    def __init__(self, program: Program, system: System, hard_cap: float) -> None:
        assert program.penalty.norms is not None
        self.l1, self.l2 = program.penalty.norms
        self.terms, self.d = Terms(program), program.samples.shape[1]
        self.of_weights = WeightTerms.of(program, self.l1)
        self.count, extra = len(self.terms.y), len(self.of_weights.y)
        self.y = np.append(self.terms.y, self.of_weights.y)
        self.softness = np.append(self.terms.softness, np.zeros(extra))
        self.caps = np.minimum(np.append(self.terms.caps, self.of_weights.caps), UNCAPPED)
        if program.hard:
            self.caps[: self.terms.n] = hard_cap * program.block.weight
        self._ridge, self._give = np.full(self.d, self.l2), np.inf
        self._factorise = system(self.terms.X, self.terms.ones)

    def shortfall(self, u: Array) -> Array:
        m = self.terms.shortfall(u[:-1], u[-1])
        return np.append(m, self.of_weights.shortfall(u[:-1])) if len(self.y) > self.count else m

    def residuals(self, u: Array, positive: Array) -> Residuals:
        alpha, _, z, xi = positive
        m, signed = self.shortfall(u), alpha * self.y
        of_w = self.terms.X.combine(signed[: self.count]) - self.l2 * u[:-1]
        if len(signed) > self.count:
            of_w += self._by_weight(signed[self.count :]) - self.l1
        of_b = signed[: self.count] @ self.terms.ones
        return Residuals(of_w, of_b, m + z - xi - self.softness * alpha, m)

    def direction(self, positive: Array, residuals: Residuals) -> Direction:
        """Factor the system at this point."""
        ratios = positive[2:] / positive[:2]
        solve = self._solver(1 / (ratios[0] + ratios[1] + self.softness))

        def towards(aim: Array) -> tuple[Array, Array]:
            scaled = aim / positive[:2]
            pushed = self.y * (residuals.of_m + scaled[0] - scaled[1])
            dw, db, lam = solve(residuals.of_w, residuals.of_b, pushed)
            change = np.empty_like(positive)
            change[0] = self.y * lam
            change[1] = -change[0]
            change[2:] = scaled - ratios * change[:2]
            return np.append(dw, db), change

        return towards

    def soften_constraints(self, positive: Array) -> None:
        """Let the constraints give a little, and ever less as the products fall.

        Where rows are redundant, as an equality's two are, nothing else would keep their
        multipliers from growing against each other until the system is too stiff to solve.
        """
        if self.terms.k:
            n, alpha = self.terms.n, positive[0]
            net = np.abs(alpha[n : self.count] @ self.terms.program.constraints.G).max()
            product = np.vdot(positive[:2], positive[2:]) / (2 * len(alpha))
            self._give = min(self._give, _GIVE * product / max(alpha[:n].sum(), net) ** 2)
            self.softness[n : self.count] = self._give

    def _solver(self, weights: Array) -> Solve:
        count, X, ones = self.count, self.terms.X, self.terms.ones
        if len(weights) == self.terms.n:
            return self._factorise(weights, self._ridge)
        diagonal = self._ridge + self._by_weight(weights[count:])
        of_rows = self._factorise(weights[:count], diagonal)

        def solve(r_w: Array, r_b: float, g: Array) -> tuple[Array, float, Array]:
            r_w = r_w + self._by_weight((weights * g)[count:])
            dw, db, lam = of_rows(r_w, r_b, g[:count])
            # Without a ridge the bound is linear in the error of Σλx, so refine that once.
            more = of_rows(r_w + X.combine(lam) - diagonal * dw, r_b + lam @ ones, np.zeros(count))
            dw, db, lam = dw + more[0], db + more[1], lam + more[2]
            of_weights = weights[count:] * (g[count:] - dw[self.of_weights.column])
            return dw, db, np.append(lam, of_weights)

        return solve

    def _by_weight(self, values: Array) -> Array:
        return np.bincount(self.of_weights.column, values, self.d)
