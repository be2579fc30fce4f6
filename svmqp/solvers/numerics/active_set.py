"""The minimum of a quadratic model with an L1 penalty, bounds and linear constraints.

    minimise  gradient·Δ + ½ΔᵀHΔ + l1·|w + Δw|   with w + Δw within the constraints

A primal active-set method (Nocedal and Wright, 2006) keeps each weight on one side of
0, where |w| is linear. It moves to the minimum over the free weights, holds any that meets a kink
or a bound on the way, and then frees those that the gradient pulls away. It stops when none is
pulled.

Unlike the textbook method it frees many weights at once, and it takes G w ≤ h by an
augmented Lagrangian: constraints that are redundant, or all meet at w = 0, then cannot make it
cycle.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import EPS, TINY, Array, dense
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
_LEAST_GAIN = 30
_MAX_UPDATES = 12


class Step(NamedTuple):
    """Δ = (Δw, Δb), and the multipliers of G w ≤ h at the model's minimum.

    `gap` is the relative duality gap that the step's own error will leave.
    """

    delta: Array
    mu: Array | None = None
    gap: float = 0.0


def step_limits(u: Array, constraints: Constraints) -> tuple[Array, Array]:
    """The least and the most that each part of Δ can be."""
    low, high = constraints.box or (-np.inf, np.inf)
    return np.append(low - u[:-1], -np.inf), np.append(high - u[:-1], np.inf)


def violations(gradient: Array, l1: Array, sign: Array, may_fall: Array, may_rise: Array) -> Array:
    """How fast the objective falls as each variable rises, and as it falls: shape (2, d + 1)."""
    up = -gradient - np.where(sign < 0, -l1, l1)
    down = gradient - np.where(sign > 0, -l1, l1)
    return np.where([may_rise, may_fall], [up, down], 0.0)


def minimiser(
    H: Array, u: Array, l1: Array, constraints: Constraints, mu: Array | None, run: Run
) -> Callable[[Array], Step]:
    """gradient ↦ the model's minimum, for a positive semidefinite H."""
    if not (constraints or l1.any()):
        inverse = cholesky_solver(H)
        return lambda gradient: Step(-inverse(gradient))
    # An active set needs every part of H definite, despite its rounding.
    H = H + np.diag(4 * len(H) * EPS * H.diagonal())
    return _ActiveSet(H, u, l1, constraints, mu, run).minimum


class _ActiveSet:
    """H is positive definite, of side d + 1.

    Weights are *held* at a kink or a bound. Rows of G are *working* while they are charged for.
    Each call of `minimum` starts from the last one's answer, and the first from `mu`.
    """

    def __init__(
        self, H: Array, u: Array, l1: Array, constraints: Constraints, mu: Array | None, run: Run
    ) -> None:
        w = u[:-1]
        self.run = run
        self.H = H
        self.l1 = np.append(l1, 0.0)
        self.delta = np.zeros(len(u))
        self.size = np.abs(w).max()
        # Everything is measured from u. NaN stands for no kink.
        self.low, self.high = step_limits(u, constraints)
        self.kink = np.where(self.l1 > 0, -u, np.nan)
        self.side = np.sign(u)
        self.held = (self.low >= 0) | (self.high <= 0) | (self.kink == 0)
        self.G = np.zeros((0, len(u)))
        self.slack = self.mu = self.stiffness = np.zeros(constraints.count)
        self.tolerance = constraints.tolerance
        if constraints.count:
            self.G = np.pad(dense(constraints.G), ((0, 0), (0, 1)))
            self.slack = -constraints.excess(w)
            self.slack[np.abs(self.slack) <= constraints.rounding(w)] = 0
            compliance = np.vecdot(self.G, cholesky_solver(H)(self.G.T).T)
            self.stiffness = _STIFFNESS / np.where(compliance > 0, compliance, 1)
            self.mu = self.mu if mu is None else mu

    def minimum(self, gradient: Array) -> Step:
        if not len(self.G):
            self._descend(gradient)
            return Step(self.delta.copy())
        worst = np.inf
        for _ in range(_MAX_UPDATES):
            self._descend(gradient)
            before = self.mu
            self.mu = np.maximum(self._forces(), 0)
            # How far each row is from being met, or from equality if it has a multiplier.
            rounding = 8 * EPS * (np.abs(self.G) @ np.abs(self.delta) + np.abs(self.slack))
            size = max(self.size, np.abs(self.delta[:-1]).max())
            off = np.abs(self.mu - before) / self.stiffness - self.tolerance - EPS**1.5 * size
            last = worst
            worst = (off - rounding).max()
            if not worst > 0:
                break
            if worst > last / _LEAST_GAIN:
                if worst <= EPS * size:
                    break
                self.stiffness = self.stiffness * _LEAST_GAIN
        return Step(self.delta.copy(), self.mu)

    def _forces(self) -> Array:
        """Each row's multiplier in the augmented Lagrangian, where that is positive."""
        return self.mu + self.stiffness * (self.G @ self.delta - self.slack)

    def _descend(self, gradient: Array) -> None:
        """Minimise for the current μ."""
        working = self._forces() >= 0
        moved = True
        for _ in range(_CHANGES_EACH * (len(self.delta) + len(self.G))):
            move = self._newton_move(gradient, working)
            if not np.isfinite(move).all() or self.run.out_of_time:
                return
            length = self._advance(move, working)
            moved |= bool((length * np.abs(move) > 8 * EPS * np.abs(self.delta)).any())
            if length == 1:
                if not (moved and self._release(gradient, working)):
                    return
                moved = False

    def _newton_move(self, gradient: Array, working: Array) -> Array:
        """To the minimum over the free weights, with the working rows charged for."""
        free = ~self.held
        H = self.H[free]
        rows = self.G[working][:, free]
        slope = (gradient + self.l1 * self.side)[free] + H @ self.delta
        stiffened = cholesky_solver(H[:, free] + (rows.T * self.stiffness[working]) @ rows)
        move = np.zeros(len(free))
        move[free] = -stiffened(slope + self._forces()[working] @ rows)
        return move

    def _advance(self, move: Array, working: Array) -> float:
        """Go along `move` as far as is allowed, and hold or charge for whatever is in the way."""
        wall = np.where(move > 0, self.high, self.low)
        wall = np.where((self.side * move < 0) & ((self.kink - wall) * move < 0), self.kink, wall)
        limits = np.where(move != 0, (wall - self.delta) / move, np.inf)
        length = min(max(limits.min(), 0.0), 1.0)
        rise = self.stiffness * (self.G @ move)
        meets = np.where(rise > 0, np.maximum(-self._forces(), 0) / (rise + TINY), np.inf)
        length = min(length, meets[~working].min(initial=1.0))
        stopped = limits <= length
        self.delta = np.where(stopped, wall, self.delta + length * move)
        self.held |= stopped
        working |= meets <= length
        return length

    def _release(self, gradient: Array, working: Array) -> bool:
        """Let go of the rows that pull the wrong way, or else the weights that hold back most."""
        if (loose := working & (self._forces() < 0)).any():
            working[loose] = False
            return True
        sign = np.nan_to_num(np.sign(self.delta - self.kink))
        movable = self.delta > self.low, self.delta < self.high
        slope = gradient + self.H @ self.delta + (self._forces() * working) @ self.G
        up, down = violations(slope, self.l1, sign, *movable)
        noise = len(sign) * EPS * (np.abs(gradient) + self.l1)
        gain = np.where(self.held, np.maximum(up, down) - noise, 0.0)
        count = min(max(_FIRST_FREED, np.count_nonzero(~self.held)), np.count_nonzero(gain > 0))
        freed = np.argsort(-gain / np.sqrt(self.H.diagonal()))[:count]
        self.held[freed] = False
        self.side[freed] = np.where(sign, sign, np.sign(up - down))[freed]
        return bool(count)
