"""Mehrotra's predictor-corrector method for the soft margin on rows in memory.

The KKT conditions, with room β = cost - α, surplus z and slack ξ, are

    w = Σ αᵢyᵢxᵢ        Σ αᵢyᵢ = 0        ξ - z = m        αz = 0        βξ = 0

Newton's method follows αz = βξ = μ·share down to zero, keeping α, β, z and ξ positive. A row's
share grows with its cost, so that a row of weight 2 moves as two rows would.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.rows import Rows
from svmqp.data.samples import Block
from svmqp.solvers.numerics.linear_systems import Factorise, Solve
from svmqp.solvers.run import Run

_MAX_STEPS = 150
_TO_BOUNDARY = 0.995


class Iterate(NamedTuple):
    w: Array
    b: float
    alpha: Array


class Near(NamedTuple):
    """A point (w, b), and how far its shortfalls may be from their final values."""

    w: Array
    b: float
    doubt: float


def mehrotra(
    block: Block,
    cost: Array,
    intercept: bool,
    target: float,
    run: Run,
    start: Near | float,
    system: Callable[[Rows, Array, bool], Factorise],
    rough_target: float,
) -> tuple[Iterate, bool]:
    """Minimise ½‖w‖² + Σ costᵢ max(0, mᵢ): the best iterate, and whether its gap met `target`.

    `start` is a nearby point, or else the most that a typical α starts at. A plane with
    every row outside its margin need only meet `rough_target`.
    """
    X, y = block.X, block.y
    d = block.shape[1]
    share = cost / np.median(cost)
    w, b, positive = _start(block, cost, share, start)  # rows of `positive`: α, β, z, ξ
    factor = system(X, np.ones(d), intercept)
    best, best_gap, stalled = Iterate(w, b, positive[0]), np.inf, 0
    for _ in range(_MAX_STEPS):
        alpha, beta, z, xi = positive
        m = block.shortfall(w, b)
        r_w, r_b, r_m = X.combine(alpha * y) - w, alpha @ y if intercept else 0.0, m + z - xi
        products = positive[:2] * positive[2:]
        duality = products.sum()
        objective = 0.5 * w @ w + cost @ xi
        gap = (duality + 0.5 * r_w @ r_w + abs(r_b) * (1 + abs(b))) / objective + np.abs(r_m).max()
        if not np.isfinite(gap):
            break
        stalled = stalled + 1 if gap > 0.9 * best_gap and duality < 1e-6 * objective else 0
        if gap < best_gap or duality > 1e-3 * objective:
            best, best_gap = Iterate(w, b, alpha), gap
        enough = gap <= target or (gap <= rough_target and m.max() <= 0)
        if enough or stalled >= 3 or run.exhausted:
            break
        run.count(gap)

        solve = factor(1 / (z / alpha + xi / beta))
        # Predict: where would the step to μ = 0 end?
        _, _, change = _direction(solve, y, positive, r_w, r_b, r_m, -products)
        ahead = positive + min(1.0, _room(positive, change)) * change
        mu = (np.vdot(ahead[:2], ahead[2:]) / duality) ** 3 * duality / (2 * share.sum())
        # Correct: aim at that μ, allowing for the curvature that the prediction showed.
        aim = mu * share - products - change[:2] * change[2:]
        dw, db, change = _direction(solve, y, positive, r_w, r_b, r_m, aim)
        step = min(1.0, _TO_BOUNDARY * _room(positive, change))
        w, b, positive = w + step * dw, b + step * db, positive + step * change
    return best, bool(best_gap <= target)


def _start(
    block: Block, cost: Array, share: Array, start: Near | float
) -> tuple[Array, float, Array]:
    """A point with αz = βξ = μ·share in every row."""
    if not isinstance(start, Near):
        w, b = np.zeros(block.shape[1]), 0.0
        alpha = np.minimum(cost / 2, share * start)
        beta, product = cost - alpha, 2 * alpha
    else:
        w, b, doubt = start
        lean, product = 2 * block.shortfall(w, b) / doubt, cost * doubt / 4
        smaller = cost / (1 + np.abs(lean) + np.hypot(1, lean))
        alpha, beta = np.where(lean > 0, [cost - smaller, smaller], [smaller, cost - smaller])
    return w, b, np.array([alpha, beta, product / alpha, product / beta])


def _direction(
    solve: Solve, y: Array, positive: Array, r_w: Array, r_b: float, r_m: Array, aim: Array
) -> tuple[Array, float, Array]:
    """The Newton step that clears the residuals and changes (αz, βξ) by `aim`."""
    scaled = aim / positive[:2]
    dw, db, lam = solve(r_w, r_b, y * (r_m + scaled[0] - scaled[1]))
    change = np.empty_like(positive)
    change[0] = y * lam
    change[1] = -change[0]
    change[2:] = scaled - positive[2:] / positive[:2] * change[:2]
    return dw, db, change


def _room(positive: Array, change: Array) -> float:
    """The longest step that keeps every entry positive."""
    return float(1 / max(-(change / positive).min(), 1e-300))
