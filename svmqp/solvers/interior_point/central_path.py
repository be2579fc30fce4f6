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
    point = _first_point(system, start)
    target = min(run.tol / 10, _CLEAR_GAP if run.polish or not program.strongly_convex else 1.0)
    best, best_gap, stalls = point, np.inf, 0
    for _ in range(_MAX_STEPS):
        residuals = system.residuals(point)
        complementarity, gap = _estimated_gap(system, point, residuals)
        if not np.isfinite(gap):
            break
        stalls = stalls + 1 if complementarity < _LATE and 2 * gap > best_gap else 0
        # Early on, a larger gap is no worse a point.
        if gap < best_gap or complementarity > _LATE**0.5:
            best, best_gap = point, gap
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
    ahead = positive + min(1.0, _longest_step(positive, predicted)) * predicted
    centring = (np.vdot(ahead[:2], ahead[2:]) / complementarity) ** 3
    mu = centring * complementarity / (2 * system.share.sum())

    step = direction(mu * system.share - products - predicted[:2] * predicted[2:])
    length = min(1.0, _TO_BOUNDARY * _longest_step(positive, step.positive))
    return Iterate(point.u + length * step.u, positive + length * step.positive)


def _longest_step(positive: Array, change: Array) -> float:
    """The longest step that keeps every entry positive."""
    return float(1 / max(-(change / positive).min(), TINY))


def _estimated_gap(system: KKTSystem, point: Iterate, residuals: Residuals) -> tuple[float, float]:
    """The sum of the products, and that with the cost of the residuals, over the objective.

    At a feasible point the products are the duality gap. Each residual adds about what the dual
    would lose in being made feasible.
    """
    program, n = system.program, system.terms.n
    alpha, _, _, xi = positive = point.positive
    w = point.u[:-1]
    penalty = program.penalty.value(w)
    if not penalty and program.linear is None and residuals.m.max() < 0:
        return 0.0, 0.0  # there is no loss either, and nothing is lower
    objective = penalty + program.affine_part(w) + system.caps[:n] @ xi[:n]
    objective += np.dot(system.softness * alpha, alpha) / 2
    if len(program.free) or program.least:
        objective = max(abs(objective), program.gap_floor(w, point.u[-1]))

    # A ridge pays for a weight's residual by its square. Without one it pays in full, as b does.
    size = np.abs(residuals.of_w)
    of_w = np.fmin(size**2 / (2 * program.l2), size * (1 + np.abs(w)))
    of_b = abs(residuals.of_b) * (1 + abs(point.u[-1]))
    of_m = np.abs(residuals.of_m) / (1 + np.abs(residuals.m))
    products = np.vdot(positive[:2], positive[2:])
    return products / objective, (products + of_w.sum() + of_b) / objective + of_m.max()


def _first_point(system: KKTSystem, start: Candidate | None) -> Iterate:
    """Equal products for equal shares, at the start or else at the feasible w nearest 0.

    A term within about `slack` of its kink is undecided. From cold they all are.
    """
    program, share, n = system.program, system.share, system.terms.n
    u = np.append(program.constraints.restored(np.zeros(len(program.l2))), 0.0)
    if start is not None:
        u = np.append(start.w, start.b)
    m = system.shortfall(u)
    slack = start.band / 4 if start else max(np.abs(m[:n]).mean(), 1.0)
    first = system.unit * (_FIRST_HARD_ALPHA if program.hard else _FIRST_SOFT_ALPHA)
    alpha = np.minimum(system.caps / 2, share * first)
    alpha = np.minimum(alpha, slack / (system.softness + TINY**0.5))
    product = 2 * slack * alpha
    # The terms of the constraints and the weights get the products of an average row.
    product[n:] = share[n:] * product[:n].sum() / share[:n].sum() + program.penalty.value(u[:-1])
    if start is not None:
        # This solves product/β - product/α = m. What holds w back may have to hold all the rows.
        alpha[:n] *= 1 + m[:n] / (2 * slack + np.hypot(2 * slack, m[:n]))
        product[n:] = product[:n].sum()
    if program.linear is not None:  # or to hold back the linear term alone
        slack = max(slack, np.abs(u).max())
        product[n:] += slack * np.abs(program.linear).max()
    uncapped = product / np.maximum(2 * slack, np.abs(m))
    alpha[n:] = np.where(system.caps < UNCAPPED, system.caps / 2, uncapped)[n:]
    beta = system.caps - alpha
    return Iterate(u, np.array([alpha, beta, product / alpha, product / beta]))
