"""Mehrotra's predictor-corrector method (1992), on the equations of `kkt_system`.

The products αz and βξ must vanish. On the central path they all equal μ. From a point near it:

    1. Factor the linear system, and predict where Newton's step to μ = 0 would end.
    2. Choose μ by the cube of the share of the products that this would leave.
    3. Correct: step towards that μ, allowing for the curvature that the prediction showed, and stop
       just short of the boundary.

It stops when the products and the residuals put the gap under its target, when rounding keeps
them from falling, or at a limit. Unlike in the textbook, each product aims at μ times its
term's `share`, so that a row of weight 2 moves as two rows would.
"""

from dataclasses import replace

import numpy as np

from svmqp.data.arrays import TINY, Array
from svmqp.program import Program
from svmqp.proof.candidate import Candidate
from svmqp.solvers.interior_point.kkt_system import UNCAPPED, Iterate, KKTSystem, Residuals
from svmqp.solvers.run import Run

# A solve takes 10 to 25 steps, and a badly scaled one under a hundred.
_MAX_STEPS = 150
# A step stops this share of the way to the nearest zero.
_TO_BOUNDARY = 0.995
# Two steps past the usual tolerance show plainly which terms are at their kinks.
_CLEAR_GAP = 1e-9
# Once the products are this share of the objective, rounding can take over: stop after so many
# steps that bring no better point.
_LATE = 1e-6
_MAX_STALLS = 3
# The first α, in the system's unit. It falls much faster than it grows, so a soft margin's is high.
_FIRST_HARD_ALPHA = 1e3
_FIRST_SOFT_ALPHA = 1e9


def follow_path(
    program: Program, run: Run, start: Candidate | None = None, careful: bool = False
) -> Candidate:
    """The best of the late iterates. Its `band` is the root of its estimated gap.

    A `careful` path factors by QR.
    """
    system = KKTSystem(program, run, careful)
    point = _cold(system) if start is None else _warm(system, start)
    target = min(run.tol / 10, _CLEAR_GAP if run.polish or not program.strongly_convex else 1.0)
    best, best_gap, stalls = point, np.inf, 0
    for _ in range(_MAX_STEPS):
        system.soften_constraints(point)
        residuals = system.residuals(point)
        complementarity, gap = _estimated_gap(system, point, residuals)
        if not np.isfinite(gap):
            break
        stalls = stalls + 1 if complementarity < _LATE and 2 * gap > best_gap else 0
        # Early on, a larger gap is no worse a point.
        if gap < best_gap or complementarity > _LATE**0.5:
            best = point
            best_gap = gap
        # A hard margin's α nears its cap only if the rows overlap, and then it already shows where.
        overlaps = program.hard and (point.positive[0] > point.positive[1])[: system.terms.n].any()
        if gap <= target or overlaps or stalls >= _MAX_STALLS or run.exhausted:
            break
        run.count("interior_point", point.u)
        run.estimate(gap)
        point = _predictor_corrector(system, point, residuals)
    found = system.terms.candidate(best.u[:-1], best.u[-1], best.positive[0])
    return replace(found, band=best_gap**0.5)


def _predictor_corrector(system: KKTSystem, point: Iterate, residuals: Residuals) -> Iterate:
    direction = system.factor(point, residuals)
    positive = point.positive
    products = positive[:2] * positive[2:]
    complementarity = products.sum()

    predicted = direction(-products).positive
    ahead = positive + _step_length(positive, predicted, 1.0) * predicted
    centring = (np.vdot(ahead[:2], ahead[2:]) / complementarity) ** 3
    mu = centring * complementarity / (2 * system.share.sum())

    step = direction(mu * system.share - products - predicted[:2] * predicted[2:])
    length = _step_length(positive, step.positive, _TO_BOUNDARY)
    return Iterate(point.u + length * step.u, positive + length * step.positive)


def _step_length(positive: Array, change: Array, share: float) -> float:
    """This share of the way to the nearest zero, and at most 1."""
    return share / max(-(change / positive).min(), share)


def _estimated_gap(system: KKTSystem, point: Iterate, residuals: Residuals) -> tuple[float, float]:
    """The sum of the products, and that with the cost of the residuals, over the objective.

    At a feasible point the products are the duality gap. Each residual adds about what the dual
    would lose in being made feasible.
    """
    program = system.program
    n = system.terms.n
    alpha, _, _, xi = positive = point.positive
    w = point.u[:-1]
    penalty = program.penalty.value(w)
    if not penalty and program.linear is None and residuals.m.max() < 0:
        return 0.0, 0.0  # there is no loss either, and nothing is lower
    objective = penalty + program.affine_part(w) + system.caps[:n] @ xi[:n]
    objective += system.softness * alpha @ alpha / 2

    # A ridge pays for a weight's residual by its square. A free weight pays in full, as b does.
    size = np.abs(residuals.of_w)
    of_w = size**2 / (2 * program.l2)
    if len(program.free) or program.least:
        objective = max(abs(objective), program.gap_floor(w, point.u[-1]))
        of_w[program.free] = (size * (1 + np.abs(w)))[program.free]
    # Under an L1 penalty, |v| ≤ l1 still holds while the residual fits in the room that the
    # weight's own term has left.
    if len(penalised := system.of_weights.penalised):
        room = positive[:2, len(system.terms.y) :][:, : len(penalised)].min(axis=0)
        outside = np.maximum(size[penalised] - room, 0) / program.l1[penalised]
        of_w[penalised] = np.fmin(
            of_w[penalised], outside * objective + (size * np.abs(w))[penalised]
        )
    of_b = abs(residuals.of_b) * (1 + abs(point.u[-1]))
    of_m = np.abs(residuals.of_m) / (1 + np.abs(residuals.m))
    products = np.vdot(positive[:2], positive[2:])
    return products / objective, (products + of_w.sum() + of_b) / objective + of_m.max()


def _cold(system: KKTSystem) -> Iterate:
    """The feasible w nearest 0, with equal products for equal shares, and generous slacks."""
    program, share, n = system.program, system.share, system.terms.n
    u = np.append(program.constraints.restored(np.zeros(len(program.l2))), 0.0)
    m = system.shortfall(u)
    size = max(np.abs(m[:n]).mean(), 1.0)
    first = system.unit * (_FIRST_HARD_ALPHA if program.hard else _FIRST_SOFT_ALPHA)
    alpha = np.minimum(system.caps / 2, share * first)
    alpha = np.minimum(alpha, size / (system.softness + TINY**0.5))
    product = 2 * size * alpha
    # The terms of the constraints and the weights get the products of an average row.
    product[n:] = share[n:] * product[:n].sum() / share[:n].sum() + program.penalty.value(u[:-1])
    if program.linear is not None:  # they may have to hold it back alone
        size = max(size, np.abs(u).max())
        product[n:] += size * np.abs(program.linear).max()
    alpha[n:] = product[n:] / np.maximum(2 * size, np.abs(m[n:]))
    alpha[n:] = np.where(system.caps[n:] < UNCAPPED, system.caps[n:] / 2, alpha[n:])
    return _centred(u, alpha, system.caps - alpha, product)


def _warm(system: KKTSystem, start: Candidate) -> Iterate:
    """The point of the central path at which terms within `start.band` of a kink are undecided."""
    u = np.append(start.w, start.b)
    m = system.shortfall(u)
    caps = system.caps
    touching = (caps == UNCAPPED) & (m > -start.band)
    m[touching] = -start.band
    product = system.share * np.median(caps[: system.terms.n]) * start.band / 4
    # Solve product/β - product/α = m with α + β = cap, for the smaller of the two.
    ratio = m * caps / (2 * product)
    smaller = caps / (1 + np.abs(ratio) + np.hypot(1, ratio))
    alpha, beta = np.where(ratio > 0, [caps - smaller, smaller], [smaller, caps - smaller])
    # α falls much faster than it grows, so what holds w back starts with all the force it needs.
    count = len(system.terms.y)
    alpha[system.terms.n : count] += 0 if start.mu is None else start.mu
    if touching[count:].any():
        force = system.residuals(_centred(u, alpha, beta, product)).of_w[system.of_weights.column]
        alpha[count:] += np.maximum(-system.of_weights.y * force, 0) * touching[count:]
    return _centred(u, alpha, beta, product)


def _centred(u: Array, alpha: Array, beta: Array, product: Array) -> Iterate:
    return Iterate(u, np.array([alpha, beta, product / alpha, product / beta]))
