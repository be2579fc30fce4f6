"""The proximal Newton step: the minimum of a quadratic model plus the rest of the penalty.

    minimise  gradient·Δ + ½ΔᵀHΔ + l1‖w + Δw‖₁   with w + Δw within the constraints

A primal active-set method solves that. It keeps each weight on one side of 0, where |w| is linear,
and frees several weights at once. Any other penalty is split off, and reached through its `prox`.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr, solve_triangular

from svmqp.data.arrays import EPS, TINY, Array, Indices, dense
from svmqp.program import Program
from svmqp.program.constraints import Constraints
from svmqp.solvers.numerics.anderson import fixed_point
from svmqp.solvers.numerics.linear_systems import cholesky_solver

# A solve changes each weight's and each constraint's state once or twice. Far more is a cycle.
_CHANGES_EACH = 6
# At most as many weights are freed at once as are free already, or else this many.
_FIRST_FREED = 16
# A row of G counts as spanned by others, or as parallel to a move, to within this share.
_DEPENDENT = 1e-11
# Splitting ends once its two halves differ by this share of the step, or after so many rounds.
_SPLIT_ACCURACY, _MAX_SPLITS = 1e-6, 1500


class Step(NamedTuple):
    """Δ = (Δw, Δb), and the multipliers of G w ≤ h at the model's minimum."""

    delta: Array
    mu: Array | None = None


def model_step(program: Program, H: Array, u: Array, gradient: Array) -> Step:
    """H is positive definite, of side d + 1. Without an intercept, H[-1, -1] is infinite."""
    if program.ridge_only:
        return Step(-cholesky_solver(H)(gradient))
    if (norms := program.penalty.norms) is None:
        return _by_splitting(program, H, u, gradient)
    return _ActiveSet(H, u, norms.l1, program.constraints).minimum(gradient)


class _ActiveSet:
    """Weights are *held* at a kink or a bound, and *working* rows of G are kept at equality."""

    def __init__(self, H: Array, u: Array, l1: float, constraints: Constraints) -> None:
        w, fixed_b = u[:-1], H[-1, -1] == np.inf
        self.H, self.l1, self.delta = np.nan_to_num(H, posinf=1.0), l1, np.zeros(len(u))
        low, high = constraints.box or (-np.inf, np.inf)
        # Everything is measured from u. b has no kink, and so none within reach.
        self.low = np.append(low - w, 0.0 if fixed_b else -np.inf)
        self.high = np.append(high - w, 0.0 if fixed_b else np.inf)
        self.kink = np.append(-w if l1 else np.full(len(w), np.nan), np.nan)
        self.held = (self.low >= 0) | (self.high <= 0) | (self.kink == 0)
        self.side = np.nan_to_num(np.sign(-self.kink))
        # Rows tie weights together, so one can end a rounding error of the others from its kink.
        self.negligible = 8 * EPS * np.abs(w).max() * bool(constraints.count)
        self.G, self.slack = np.zeros((0, len(u))), np.zeros(0)
        if constraints.count:
            self.G = np.pad(dense(constraints.G), ((0, 0), (0, 1)))
            slack = -constraints.excess(w)
            self.slack = np.where(slack > self.negligible + 2 * constraints.rounding(w), slack, 0.0)
        self.working = self.slack == 0

    def minimum(self, gradient: Array) -> Step:
        mu, moved = np.zeros(len(self.G)), True
        for _ in range(_CHANGES_EACH * (len(self.delta) + len(mu))):
            move, found = self._free_move(gradient + self.H @ self.delta + self.l1 * self.side)
            if not np.isfinite(move).all():
                break
            length = self._advance(move)
            noise = len(move) * EPS * (np.abs(gradient) + np.abs(found) @ np.abs(self.G) + self.l1)
            moved = moved or bool((length * np.abs(move) * self.H.diagonal() > noise).any())
            if length < 1:
                continue
            mu, pull = found, gradient + self.H @ self.delta
            if moved or not len(mu):
                going_on, moved = self._release(pull + mu @ self.G, noise, mu), False
            else:
                mu, going_on = self._leave_corner(pull, noise)
            if not going_on:
                break
        return Step(self.delta.copy(), np.maximum(mu, 0) if len(mu) else None)

    def _free_move(self, slope: Array) -> tuple[Array, Array]:
        """The move to the minimum over the free weights, and the working rows' multipliers."""
        move, mu = np.zeros(len(slope)), np.zeros(len(self.G))
        free, rows = np.flatnonzero(~self.held), np.flatnonzero(self.working)
        H = self.H[np.ix_(free, free)]
        if not len(free):
            return move, mu
        if not len(rows):
            move[free] = -cholesky_solver(H)(slope[free])
        else:  # in the null space of the rows, with every weight in units of its own curvature
            unit = H.diagonal() ** -0.5
            H, slope, A = H * unit * unit[:, None], slope[free] * unit, self.G[rows][:, free] * unit
            sizes = np.linalg.norm(A, axis=1) + TINY
            Q, R, order = qr(A.T / sizes, pivoting=True, check_finite=False)
            rank = np.count_nonzero(np.abs(R.diagonal()) > _DEPENDENT)
            kept, Z = order[:rank], Q[:, rank:]
            x = -Z @ cholesky_solver(Z.T @ H @ Z)(slope @ Z) if Z.size else np.zeros(len(free))
            if rank:
                left = -(slope + H @ x) @ Q[:, :rank]
                mu[rows[kept]] = (
                    solve_triangular(R[:rank, :rank], left, check_finite=False) / sizes[kept]
                )
            move[free] = x * unit
        return move, mu

    def _advance(self, move: Array) -> float:
        """Go along `move` as far as is allowed, and hold whatever is in the way."""
        wall = np.where(move > 0, self.high, self.low)
        wall = np.where((self.side * move < 0) & ((self.kink - wall) * move < 0), self.kink, wall)
        limits = np.where(move != 0, (wall - self.delta) / move, np.inf)
        rise = self.G @ move
        parallel = _DEPENDENT * (np.abs(self.G) @ np.abs(move))
        rising = (rise > parallel) & ~self.working
        row_limits = np.where(rising, np.maximum(self.slack, 0) / rise, np.inf)
        length = max(min(limits.min(), row_limits.min(initial=1.0)), 0.0)
        self.delta += length * move
        self.slack -= length * rise * (np.abs(rise) > parallel)
        if len(rise):
            self.negligible = max(self.negligible, 8 * EPS * np.abs(self.delta[:-1]).max())
        touching = (np.abs(wall - self.delta) <= self.negligible) & (move != 0)
        stopped = (limits <= length) | touching
        self.delta[stopped], self.held[stopped] = wall[stopped], True
        if length < 1 and row_limits.min(initial=np.inf) <= length:
            self.working[row_limits.argmin()], self.slack[row_limits.argmin()] = True, 0.0
        return length

    def _urges(self, pull: Array) -> tuple[Array, Array]:
        """How fast the model falls as each weight rises, and as it sinks. -∞ if it may not."""
        sign, at_kink = np.nan_to_num(np.sign(self.delta - self.kink)), self.delta == self.kink
        up = np.where(self.delta < self.high, -pull - self.l1 * (sign + at_kink), -np.inf)
        down = np.where(self.delta > self.low, pull + self.l1 * (sign - at_kink), -np.inf)
        return up, down

    def _free(self, weights: Indices, direction: Array) -> None:
        offset = (self.delta - self.kink)[weights]
        self.side[weights] = np.nan_to_num(np.sign(np.where(offset == 0, direction[weights], offset)))
        self.held[weights] = False

    def _release(self, pull: Array, noise: Array, mu: Array) -> bool:
        """Let go of the row or the weights that hold the point back most, if any do."""
        up, down = self._urges(pull)
        gain = np.where(self.held, np.maximum(up, down) - noise, 0.0)
        if -mu.min(initial=0) > max(gain.max(), noise.max()):
            self.working[mu.argmin()] = False
            return True
        count = min(max(_FIRST_FREED, np.count_nonzero(~self.held)), np.count_nonzero(gain > 0))
        self._free(np.argsort(-gain / np.sqrt(self.H.diagonal()))[:count], np.where(up > down, 1, -1))
        return bool(count)

    def _leave_corner(self, pull: Array, noise: Array) -> tuple[Array, bool]:
        """Where more constraints meet than are needed, letting go of them in turn can cycle.

        So take the steepest descent that they all allow, which is a projection onto a cone: a
        non-negative least-squares problem. Returns its multipliers, and whether it descends.
        """
        from scipy.optimize import nnls

        tight, unit = np.flatnonzero(self.slack <= 0), self.H.diagonal() ** -0.5
        urges = np.concatenate(self._urges(pull))
        urges[len(pull) :][~self.held] = -np.inf  # a free weight is one variable, of either sign
        allowed = np.flatnonzero(urges > -np.inf)
        weight, sign = allowed % len(pull), np.where(allowed < len(pull), 1.0, -1.0)
        rows = self.G[tight][:, weight] * (sign * unit[weight])
        normals = np.hstack([rows.T, -np.eye(len(weight))[:, self.held[weight]]])
        aim, mu = urges[allowed] * unit[weight], np.zeros(len(self.G))
        if not normals.size or not np.isfinite(aim).all():
            return mu, False
        try:
            found = nnls(normals, aim, maxiter=10 * sum(normals.shape))[0]
        except RuntimeError:  # out of iterations
            return mu, False
        mu[tight], steps = found[: len(tight)], aim - normals @ found
        steps[np.abs(steps) <= (noise * unit).max() + _DEPENDENT * np.abs(steps).max()] = 0
        move = np.bincount(weight, sign * steps, len(pull)) * unit
        if not move.any():
            return mu, False
        self._free(np.flatnonzero(self.held & (move != 0)), move)
        self.working[tight] = mu[tight] > 0
        self._advance(move * (steps @ steps) / (move @ self.H @ move))
        return mu, True


def _by_splitting(program: Program, H: Array, u: Array, gradient: Array) -> Step:
    """Douglas-Rachford splitting between the constrained model and the penalty's `prox`."""
    w, penalty, constraints = u[:-1], program.penalty, program.constraints
    # The split converges fastest with a stiffness between the curvatures of its two halves.
    own = (penalty.value(w) + 1) / (w @ w + 1)
    spectrum = np.maximum(np.linalg.eigvalsh(np.nan_to_num(H[:-1, :-1])), 0) + own
    stiffness = np.sqrt(spectrum[0] * spectrum[len(w) // 4])
    H = H + np.diag(np.append(np.full(len(w), stiffness), 0))
    inverse, active = cholesky_solver(H), _ActiveSet(H, u, 0.0, constraints)

    def halves(z: Array) -> tuple[Step, Array]:
        pulled = gradient - stiffness * np.append(z, 0)
        step = active.minimum(pulled) if constraints else Step(-inverse(pulled))
        return step, penalty.prox(w + 2 * step.delta[:-1] - z, 1 / stiffness)

    def residual(z: Array) -> tuple[Array, float]:
        step, point = halves(z)
        enough = _SPLIT_ACCURACY * np.linalg.norm(step.delta) + 4 * EPS * np.linalg.norm(w + z)
        return point - w - step.delta[:-1], float(enough)

    starts = gradient[:-1] / stiffness, -penalty.subgradient(w) / stiffness
    start = min(starts, key=lambda z: np.linalg.norm(residual(z)[0]))
    step, point = halves(fixed_point(residual, start, _MAX_SPLITS))
    return step._replace(delta=np.where(np.append(point == 0, False), -u, step.delta))
