"""Second-order steps on a working set, for where pair steps would crawl, or wait for a compiler.

The subproblem is max gᵀΔ - ½ΔᵀKΔ with low ≤ β + Δ ≤ high, and ΣΔ = 0 if there is an intercept.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import EPS, Array
from svmqp.solvers.numerics.linear_systems import cholesky_solver
from svmqp.solvers.run import Run

_MAX_STEPS = 100
_TO_BOUNDARY = 0.995
_SETTLING_FLOPS = 3e10


class Subproblem(NamedTuple):
    """`beta` and `g` are changed in place."""

    K: Array
    beta: Array
    g: Array
    low: Array
    high: Array

    def move_to(self, beta: Array) -> None:
        self.g[:] -= self.K @ (beta - self.beta)
        self.beta[:] = beta


def newton_steps(part: Subproblem, intercept: bool, run: Run) -> None:
    """Find which bounds hold by an interior-point method, then solve for the other β exactly."""
    before, g, total = part.beta.copy(), part.g.copy(), part.beta.sum()
    beta, at_low, at_high = _interior_point(part, intercept, run)
    if run.exhausted:  # too early to tell which bounds hold
        excess = (beta.sum() - total) * intercept
        room = beta - part.low if excess > 0 else part.high - beta
        part.move_to(beta - excess * room / room.sum())
    else:
        part.move_to(np.where(at_low, part.low, np.where(at_high, part.high, beta)))
        settle(part, total if intercept else None, run)
    balanced = not intercept or abs(part.beta.sum() - total) <= 1e-12 * np.abs(part.beta).sum()
    if not (balanced and (part.beta - before) @ (g + part.g) > 0):
        part.beta[:], part.g[:] = before, g


def settle(part: Subproblem, total: float | None, run: Run) -> None:
    """An active-set method: level the free rows' g, hold any β that meets a bound, free another."""
    K, beta, g, low, high = part
    free, flops = (low < beta) & (beta < high), _SETTLING_FLOPS
    noise, refused, entered = 4 * EPS * (1 + np.abs(K) @ np.abs(beta)), np.zeros(len(g), bool), 0
    for _ in range(50 + 2 * len(g)):
        excess = 0.0 if total is None else beta.sum() - total
        if total is not None and not free.any():
            rise = excess < 0 or (beta == low).all()
            room, urge = (beta < high, g) if rise else (beta > low, -g)
            free[np.where(room, urge, -np.inf).argmax()] = True
        rows, b = np.flatnonzero(free), 0.0
        if len(rows):
            change, b = _system(K[np.ix_(rows, rows)], total is not None)(g[rows], -excess)
            wall = np.where(change > 0, high[rows], low[rows])
            limits = np.where(change != 0, (wall - beta[rows]) / change, np.inf)
            stop, step = limits.argmin(), min(limits.min(), 1.0)
            moved = np.clip(beta[rows] + step * change, low[rows], high[rows])
            if step < 1:
                moved[stop], free[rows[stop]] = wall[stop], False
                refused[entered] |= step == 0 and rows[stop] == entered
            g -= (moved - beta[rows]) @ K[rows]
            beta[rows] = moved
            flops -= len(rows) ** 3 / 3 + 100 * len(rows) * len(g)
            if flops < 0 or run.out_of_time:
                return
            if step < 1:
                continue
        wrong = np.where(free | refused, 0.0, np.where(beta == low, g - b, b - g) - noise)
        entered = int(wrong.argmax())
        if wrong[entered] <= 0:
            return
        free[entered] = True


def _system(H: Array, intercept: bool) -> Callable[[Array, float], tuple[Array, float]]:
    """(r, s) ↦ (Δ, b) with HΔ + b = r and ΣΔ = s. Without an intercept, b is 0 and s is unused.

    H is overwritten.
    """
    own = H.diagonal().copy()
    pivot = int(own.argmin())
    column = H[pivot].copy()
    if intercept:  # the shortest row's Δ is s less all the others', which leaves them free
        H -= column
        H -= (column - own[pivot])[:, None]
        H[pivot], H[:, pivot], H[pivot, pivot] = 0, 0, 1
    H.flat[:: len(H) + 1] += 4 * EPS * (own + own[pivot]) + 1e-150
    inverse = cholesky_solver(H)

    def solve(r: Array, s: float) -> tuple[Array, float]:
        if not intercept:
            return inverse(r), 0.0
        rest = r - s * column
        change = inverse(rest - rest[pivot])
        change[pivot] = s - change.sum()
        return change, r[pivot] - column @ change

    return solve


def _interior_point(part: Subproblem, intercept: bool, run: Run) -> tuple[Array, Array, Array]:
    """Mehrotra's method: β, and whether each lower and each upper bound holds."""
    K, _, _, low, high = part
    n, width = len(low), high - low
    linear, total = part.g + K @ part.beta, part.beta.sum()
    # `room` is the distance to each bound, and `force` its multiplier. α starts small.
    near = np.minimum(
        width / 2, np.maximum(1 / (K.diagonal().mean() + 1e-300), np.abs(part.beta).mean())
    )
    positive = low == 0
    room = np.where(positive, [near, width - near], [width - near, near])
    beta, b = np.where(positive, near, -near), 0.0
    force = (1 + np.abs(linear - K @ beta).mean()) * near.mean() / room
    sides, remaining = np.array([[1.0], [-1.0]]), 1.0
    for _ in range(_MAX_STEPS):
        duality, size = np.vdot(room, force), np.abs(beta).sum()
        if run.exhausted or (duality < 1e-13 * size and remaining < 1e-10):
            break
        run.count(duality / size)
        residual, excess = linear - K @ beta - b, beta.sum() - total
        H = K.copy()
        H.flat[:: n + 1] += (force / room).sum(axis=0)
        solve = _system(H, intercept)
        aim = np.zeros((2, n))
        for predicting in (True, False):
            change, db = solve(residual + (sides * aim / room).sum(axis=0), -excess)
            d_room = sides * change
            d_force = aim / room - force * (1 + d_room / room)
            longest = 1 / max(-(d_room / room).min(), -(d_force / force).min(), 1e-300)
            step = min(1.0, _TO_BOUNDARY * longest)
            if predicting:
                ahead = np.vdot(room + step * d_room, force + step * d_force)
                aim = (ahead / duality) ** 3 * duality / (2 * n) - d_room * d_force
        if not np.isfinite(step * change).all():
            break
        room, force = room + step * d_room, force + step * d_force
        beta, b = np.where(room[0] < room[1], low + room[0], high - room[1]), b + step * db
        remaining *= 1 - step
    holds = (room < np.minimum(width, np.abs(beta).max()) * force) & (room <= room[::-1])
    return beta, holds[0], holds[1]
