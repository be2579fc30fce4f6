"""Interior-point steps on a working set's dual, for where pair steps would crawl.

The step is the shared one of `mehrotra`. Its linear system is in β and not in a factor's w, because
the rounds go on from β: where C is large, a w that is good to many digits can have a poor β.
"""

from collections.abc import Callable

import numpy as np

from svmqp.data.arrays import EPS, TINY, Array
from svmqp.solvers.numerics.linear_systems import cholesky_solver
from svmqp.solvers.numerics.mehrotra import Direction, predictor_corrector
from svmqp.solvers.run import Run
from svmqp.solvers.smo.optimality import Point

# A solve takes 20 to 40 steps.
_MAX_STEPS = 100
# The method ends with its products at this share of Σ|β|, which is about where rounding stops it.
_LEAST_DUALITY = 1e-13
# A term without a cap is given one that is this many times the α of the largest shortfall.
_AMPLE = 1e3
# An answer is taken if it keeps Σβ to within this share of Σ|β|.
_BALANCED = 1e-12
# How a change in β changes its room above the low bound, and below the high one.
_SIDES = np.array([[1.0], [-1.0]])


def second_order_steps(K: Array, part: Point, intercept: bool, run: Run) -> None:
    """K has the softness on its diagonal. If nothing is gained, `part` is left as it was."""
    beta, g, total = part.beta, part.g, part.beta.sum()
    inside, b = _interior_point(K, part, intercept, run)
    # A β goes to its bound if a step in that β alone would take it there.
    alone = inside + (g - K @ (inside - beta) - b) / K.diagonal()
    found = np.where(alone <= part.low, part.low, np.where(alone >= part.high, part.high, inside))
    room = np.minimum(found - part.low, part.high - found)
    if intercept and abs(excess := found.sum() - total) < room.sum():
        found -= excess * room / room.sum()
    new_g = g - K @ (found - beta)
    balanced = abs(found.sum() - total) * intercept <= _BALANCED * np.abs(found).sum()
    if balanced and (found - beta) @ (g + new_g) > 0:
        beta[:], g[:] = found, new_g


def _interior_point(K: Array, part: Point, intercept: bool, run: Run) -> tuple[Array, float]:
    """(β, b). The positive variables are the room to each bound, and then the bounds' forces."""
    linear, total, rises = part.g + K @ part.beta, part.beta.sum(), part.low == 0
    caps = np.minimum(part.high - part.low, _AMPLE * (1 + np.abs(linear).max()) / part.softness)
    low, high = np.where(rises, 0, -caps), np.where(rises, caps, 0)
    alpha = np.minimum(caps / 2, max(1 / (K.diagonal().mean() + TINY), np.abs(part.beta).mean()))
    beta, b = np.where(rises, alpha, -alpha), 0.0
    room = np.array([beta - low, high - beta])
    positive = np.vstack([room, (1 + np.abs(linear - K @ beta).mean()) * alpha.mean() / room])
    for _ in range(_MAX_STEPS):
        duality = np.vdot(positive[:2], positive[2:]) / np.abs(beta).sum()
        if run.exhausted or duality < _LEAST_DUALITY:
            break
        run.count(duality)
        residual = linear - K @ beta - b + positive[2] - positive[3]
        direction = _direction(K, positive, residual, total - beta.sum(), intercept)
        db, change = predictor_corrector(direction, positive, np.ones(len(beta)))
        if not np.isfinite(change).all():
            break
        positive, b = positive + change, b + db.item()
        beta = np.where(positive[0] < positive[1], low + positive[0], high - positive[1])
    return beta, b


def _direction(
    K: Array, positive: Array, residual: Array, shortage: float, intercept: bool
) -> Direction:
    """Newton's step, which clears the `residual` of the gradient and the `shortage` in Σβ."""
    room, force = positive[:2], positive[2:]
    H = K.copy()
    H.flat[:: len(H) + 1] += (force / room).sum(axis=0)
    solve = _bordered_solver(H, intercept)

    def direction(aim: Array) -> tuple[Array, Array]:
        change, db = solve(residual + (_SIDES * aim / room).sum(axis=0), shortage)
        d_room = _SIDES * change
        return np.array(db), np.vstack([d_room, (aim - force * d_room) / room])

    return direction


def _bordered_solver(H: Array, intercept: bool) -> Callable[[Array, float], tuple[Array, float]]:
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
    H.flat[:: len(H) + 1] += 4 * EPS * (own + own[pivot]) + np.sqrt(TINY)  # above its rounding
    inverse = cholesky_solver(H.T)

    def solve(r: Array, s: float) -> tuple[Array, float]:
        if not intercept:
            return inverse(r), 0.0
        rest = r - s * column
        change = inverse(rest - rest[pivot])
        change[pivot] = s - change.sum()
        return change, r[pivot] - column @ change

    return solve
