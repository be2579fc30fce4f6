"""A primal-dual interior-point method: follow the central path of a `KKTSystem` to its end."""

from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import TINY, Array
from svmqp.solvers.interior_point.kkt_system import UNCAPPED, KKTSystem, Residuals
from svmqp.solvers.numerics.mehrotra import predictor_corrector
from svmqp.solvers.run import Run

# A solve takes 10 to 25 steps, and a badly scaled one under a hundred.
_MAX_STEPS = 150
# Until the products are this share of the objective, a larger gap does not mean a worse point.
_EARLY = 1e-3
# From this share on, rounding can take over: stop after so many steps that gain under a tenth.
_LATE, _MAX_STALLS, _GAIN = 1e-6, 3, 0.9
# A step to the path's end takes a term at its kink all the way there, and a doubtful one half way.
_REACHES_KINK = 0.6
# A weight that nothing pulls on is at 0 all along the path, to within this share of its slacks.
_BY_SYMMETRY = 1e-3
# For that step the constraints keep this share of their softness.
_STIFFENING = 1e-3


class Near(NamedTuple):
    """A point (w, b), and how far its shortfalls may be from their final values."""

    w: Array
    b: float
    doubt: float
    mu: Array | None = None


class Iterate(NamedTuple):
    u: Array
    positive: Array
    gap: float


def follow_path(
    system: KKTSystem, start: Near | float, target: float, separating_target: float, run: Run
) -> Iterate:
    """The best iterate, with its estimated gap.

    `start` is a nearby point, or else the most that a typical α starts at. A plane with every row
    outside its margin need only meet `separating_target`.
    """
    weight = system.terms.program.block.weight
    share = np.append(weight, np.full(len(system.y) - len(weight), weight.mean()))
    share /= np.median(weight)
    u, positive = (
        _warm(system, share, start) if isinstance(start, Near) else _cold(system, share, start)
    )
    best, stalls = Iterate(u, positive, np.inf), 0
    for _ in range(_MAX_STEPS):
        system.soften_constraints(positive)
        residuals = system.residuals(u, positive)
        duality, gap = _estimated_gap(system, u, positive, residuals)
        if not np.isfinite(gap):
            break
        stalls = stalls + 1 if gap > _GAIN * best.gap and duality < _LATE else 0
        if gap < best.gap or duality > _EARLY:
            best = Iterate(u, positive, gap)
        enough = gap <= target or (
            gap <= separating_target and residuals.m[: len(weight)].max() <= 0
        )
        if enough or stalls >= _MAX_STALLS or run.exhausted:
            break
        run.count(gap, at=u)
        free, change = predictor_corrector(system.direction(positive, residuals), positive, share)
        u, positive = u + free, positive + change
    return best


def vertex(system: KKTSystem, iterate: Iterate) -> Array:
    """The (w, b) at the end of the path, with weights that reach 0 or a bound exactly there."""
    u, positive, _ = iterate
    system.softness[system.terms.n :] *= _STIFFENING
    direction = system.direction(positive, system.residuals(u, positive))
    ahead, terms = u + direction(-positive[:2] * positive[2:])[0], system.of_weights
    slack = positive[2:, system.count :].min(axis=0)
    before = np.maximum(np.abs(terms.shortfall(u[:-1])), _BY_SYMMETRY * slack)
    arrived = np.abs(terms.shortfall(ahead[:-1])) <= _REACHES_KINK * before
    ahead[terms.column[arrived]] = (terms.y * terms.offset + 0.0)[arrived]
    return ahead


def _estimated_gap(
    system: KKTSystem, u: Array, positive: Array, residuals: Residuals
) -> tuple[float, float]:
    """The sum of the products, and that with the cost of the residuals, over the objective."""
    alpha, xi, n, w = positive[0], positive[3], system.terms.n, u[:-1]
    objective = system.terms.program.penalty.value(w) + system.caps[:n] @ xi[:n]
    objective += np.dot(system.softness * alpha, alpha) / 2
    duality = np.vdot(positive[:2], positive[2:]) / objective
    of_w = residuals.of_w @ residuals.of_w / (2 * system.l2 * objective) if system.l2 else np.inf
    if system.l1:  # |v| ≤ l1 still holds for a residual that fits in the room of its L1 term
        room = positive[:2, system.count : system.count + system.d].min(axis=0)
        size = np.abs(residuals.of_w)
        of_w = min(of_w, max((size - room).max(), 0) / system.l1 + size @ np.abs(w) / objective)
    of_b = abs(residuals.of_b) * (1 + abs(u[-1])) / objective
    of_m = np.abs(residuals.of_m) / (1 + np.abs(residuals.m))
    return duality, duality + of_w + of_b + of_m.max()


def _cold(system: KKTSystem, share: Array, first_alpha: float) -> tuple[Array, Array]:
    """The feasible w nearest 0, with equal products for equal shares, and generous slacks."""
    program, n = system.terms.program, system.terms.n
    u = np.append(program.constraints.restored(np.zeros(system.d)), 0.0)
    m = system.shortfall(u)
    size = max(np.abs(m[:n]).mean(), 1.0)
    alpha = np.minimum(
        np.minimum(system.caps / 2, share * first_alpha), size / (system.softness + TINY**0.5)
    )
    product = 2 * size * alpha
    product[n:] = share[n:] * product[:n].sum() / share[:n].sum() + program.penalty.value(u[:-1])
    alpha[n:] = product[n:] / np.maximum(2 * size, np.abs(m[n:]))
    alpha[n:] = np.where(system.caps[n:] < UNCAPPED, system.caps[n:] / 2, alpha[n:])
    return u, _positive(alpha, system.caps - alpha, product)


def _warm(system: KKTSystem, share: Array, near: Near) -> tuple[Array, Array]:
    """The point of the central path at which a term within `doubt` of its kink is undecided."""
    u, caps, n = np.append(near.w, near.b), system.caps, system.terms.n
    m = system.shortfall(u)
    touching = (caps == UNCAPPED) & (m > -near.doubt)
    m = np.where(touching, -near.doubt, m)
    product = share * np.median(caps[:n]) * near.doubt / 4
    lean = m * caps / (2 * product)  # then product/β - product/α = m
    smaller = caps / (1 + np.abs(lean) + np.hypot(1, lean))
    alpha, beta = np.where(lean > 0, [caps - smaller, smaller], [smaller, caps - smaller])
    # α falls much faster than it grows, so what holds w back starts with all the force it needs.
    if near.mu is not None:
        alpha[n : system.count] += near.mu
    if len(bounds := np.flatnonzero(touching[system.count :])):
        terms, pull = system.of_weights, system.residuals(u, _positive(alpha, beta, product)).of_w
        alpha[system.count + bounds] += np.maximum(-terms.y * pull[terms.column], 0)[bounds]
    return u, _positive(alpha, beta, product)


def _positive(alpha: Array, beta: Array, product: Array) -> Array:
    return np.array([alpha, beta, product / alpha, product / beta])
