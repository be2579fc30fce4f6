"""The minimum of a quadratic model with an L1 penalty, bounds and linear constraints.

    minimise  gradient·Δ + ½ΔᵀHΔ + l1‖w + Δw‖₁   with w + Δw within the constraints

A primal active-set method keeps each weight on one side of 0, where |w| is linear. Unlike the
textbook method it frees several weights at once, and it takes G w ≤ h by an augmented Lagrangian:
constraints that are redundant, or all meet at w = 0, then cannot make it cycle.
"""

from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import EPS, TINY, Array, Indices, dense
from svmqp.program.constraints import Constraints
from svmqp.solvers.numerics.linear_systems import cholesky_solver
from svmqp.solvers.run import Run

# A solve changes each weight's and each row's state once or twice. Far more is rounding at play.
_CHANGES_EACH = 5
# At most as many weights are freed at once as are free already, or else this many.
_FIRST_FREED = 16
# A row of G is this many times as stiff as the model along it, so each update of μ gains as much.
# More would cost the factorisation its digits.
_STIFFNESS = 1e5
# If an update of μ cuts the violation by less than this factor, the rows are stiffened by it.
_LEAST_GAIN, _MAX_UPDATES = 30, 12
# With fewer free weights than this, factoring again is as quick as updating.
_WORTH_UPDATING = 100


class Step(NamedTuple):
    """Δ = (Δw, Δb), and the multipliers of G w ≤ h at the model's minimum."""

    delta: Array
    mu: Array | None = None


class QuadraticModel:
    """H is positive definite, of side d + 1. Without an intercept, H[-1, -1] is infinite.

    Weights are *held* at a kink or a bound. Rows of G are *working* while they are charged for.
    Each call of `minimum` starts from the last one's answer, and the first from `mu`.
    """

    def __init__(
        self, H: Array, u: Array, l1: float, constraints: Constraints, mu: Array | None, run: Run
    ) -> None:
        w, b_range = u[:-1], 0.0 if H[-1, -1] == np.inf else np.inf
        self.H, self.l1, self.delta = np.nan_to_num(H, posinf=1.0), l1, np.zeros(len(u))
        low, high = constraints.box or (-np.inf, np.inf)
        # Everything is measured from u. NaN stands for no kink.
        self.low, self.high = np.append(low - w, -b_range), np.append(high - w, b_range)
        self.kink = np.append(-w if l1 else np.full(len(w), np.nan), np.nan)
        self.held = (self.low >= 0) | (self.high <= 0) | (self.kink == 0)
        self.side, self.size = np.nan_to_num(np.sign(-self.kink)), np.abs(w).max()
        self.G, self.slack = np.zeros((0, len(u))), np.zeros(0)
        self.mu = self.stiffness = np.zeros(constraints.count)
        if constraints.count:
            self.G = np.pad(dense(constraints.G), ((0, 0), (0, 1)))
            self.slack = -constraints.excess(w)
            self.slack[np.abs(self.slack) <= constraints.rounding(w)] = 0
            compliance = np.vecdot(self.G, cholesky_solver(H)(self.G.T).T)
            self.stiffness = _STIFFNESS / np.where(compliance > 0, compliance, 1)
            self.mu = self.mu if mu is None else mu
        self.leeway, self.run = constraints.leeway, run

    def minimum(self, gradient: Array) -> Step:
        if not len(self.G):
            self._descend(gradient)
            return Step(self.delta.copy())
        worst = np.inf
        for _ in range(_MAX_UPDATES):
            self._descend(gradient)
            before, self.mu = self.mu, np.maximum(self._forces(), 0)
            # How far each row is from being met, or from equality if it has a multiplier.
            rounding = 8 * EPS * (np.abs(self.G) @ np.abs(self.delta) + np.abs(self.slack))
            size = max(self.size, np.abs(self.delta[:-1]).max())
            off = np.abs(self.mu - before) / self.stiffness - self.leeway - EPS**1.5 * size
            last, worst = worst, (off - rounding).max()
            if not worst > 0:
                break
            if worst > last / _LEAST_GAIN:
                if worst <= EPS * size:
                    break
                self.stiffness = self.stiffness * _LEAST_GAIN
        # Rows tie weights together, so one can end a rounding error of the others from its kink.
        near = np.abs(self.delta - self.kink) <= 8 * EPS * size
        return Step(np.where(near, self.kink, self.delta), self.mu)

    def _forces(self) -> Array:
        """Each row's multiplier in the augmented Lagrangian, where that is positive."""
        return self.mu + self.stiffness * (self.G @ self.delta - self.slack)

    def _descend(self, gradient: Array) -> None:
        """Minimise for the current μ."""
        working, moved, inverse = self._forces() >= 0, True, None
        for _ in range(_CHANGES_EACH * (len(self.delta) + len(self.G))):
            inverse = inverse or self._inverse(working)
            move = -inverse(self._pull(gradient, working) + self.l1 * self.side)
            if not np.isfinite(move).all() or self.run.out_of_time:
                return
            rows_before = np.count_nonzero(working)
            length = self._advance(move, working)
            moved |= bool((length * np.abs(move) > 8 * EPS * np.abs(self.delta)).any())
            same_rows = rows_before == np.count_nonzero(working)
            if length < 1 and same_rows and len(inverse.free) >= _WORTH_UPDATING:
                inverse.hold(self.held)
                continue
            # Updates lose digits, so only a fresh factor may end the search.
            again, inverse = length < 1 or inverse.updated > 0, None
            if again:
                continue
            if not (moved and self._release(gradient, working)):
                return
            moved = False

    def _inverse(self, working: Array) -> "_Inverse":
        free = np.flatnonzero(~self.held)
        H, rows = self.H[free][:, free], self.G[working][:, free]
        if len(rows):
            H += (rows.T * self.stiffness[working]) @ rows
        return _Inverse(H, free)

    def _pull(self, gradient: Array, working: Array) -> Array:
        """The gradient of all but the L1 penalty."""
        pull = gradient + self.H @ self.delta
        return pull + (self._forces() * working) @ self.G if len(working) else pull

    def _advance(self, move: Array, working: Array) -> float:
        """Go along `move` as far as is allowed, and hold or charge for whatever is in the way."""
        wall = np.where(move > 0, self.high, self.low)
        wall = np.where((self.side * move < 0) & ((self.kink - wall) * move < 0), self.kink, wall)
        limits = np.where(move != 0, (wall - self.delta) / move, np.inf)
        length = min(max(limits.min(), 0.0), 1.0)
        if len(working):
            rise = self.stiffness * (self.G @ move)
            meets = np.where(rise > 0, np.maximum(-self._forces(), 0) / (rise + TINY), np.inf)
            length = min(length, meets[~working].min(initial=1.0))
            working |= meets <= length
        self.delta += length * move
        stopped = limits <= length
        self.delta[stopped], self.held[stopped] = wall[stopped], True
        return length

    def _release(self, gradient: Array, working: Array) -> bool:
        """Let go of the rows that pull the wrong way, or else the weights that hold back most."""
        if (loose := working & (self._forces() < 0)).any():
            working[loose] = False
            return True
        pull = self._pull(gradient, working)
        sign, at_kink = np.nan_to_num(np.sign(self.delta - self.kink)), self.delta == self.kink
        up = np.where(self.delta < self.high, -pull - self.l1 * (sign + at_kink), 0.0)
        down = np.where(self.delta > self.low, pull + self.l1 * (sign - at_kink), 0.0)
        noise = len(pull) * EPS * (np.abs(gradient) + self.l1)
        gain = np.where(self.held, np.maximum(up, down) - noise, 0.0)
        count = min(max(_FIRST_FREED, np.count_nonzero(~self.held)), np.count_nonzero(gain > 0))
        freed = np.argsort(-gain / np.sqrt(self.H.diagonal()))[:count]
        self.held[freed] = False
        self.side[freed] = np.where(at_kink, np.where(up > down, 1.0, -1.0), sign)[freed]
        return bool(count)


class _Inverse:
    """The inverse of H, which covers the `free` entries of a vector; it gives 0 for the others.

    Holding one more entry subtracts a matrix of rank one, which costs d² and not a factor's d³.
    """

    def __init__(self, H: Array, free: Indices) -> None:
        self.free, self.still_free = free, np.ones(len(free), bool)
        self.solve = cholesky_solver(H) if len(free) else np.copy
        self.removed, self.updated = np.empty_like(H), 0

    def __call__(self, r: Array) -> Array:
        x = np.zeros(len(r))
        x[self.free] = self._times(r[self.free])
        return x

    def hold(self, held: Array) -> None:
        for j in np.flatnonzero(held[self.free] & self.still_free):
            column = self._times(1.0 * (np.arange(len(self.free)) == j))
            self.removed[self.updated] = column / np.sqrt(column[j] if column[j] > 0 else np.inf)
            self.still_free[j], self.updated = False, self.updated + 1

    def _times(self, r: Array) -> Array:
        if not self.updated:
            return self.solve(r)
        r, removed = r * self.still_free, self.removed[: self.updated]
        return (self.solve(r) - (removed @ r) @ removed) * self.still_free
