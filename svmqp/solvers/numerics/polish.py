"""The polish: turn an answer that is nearly optimal into the exact one.

For a hinge and a ridge that is a primal active-set method on the dual (Nocedal and Wright, 2006,
section 16.5). Rows are *free* (on the margin, 0 < α < cap) or held at a bound of α. Each step
solves the KKT equations for the free rows, then holds a row whose α would leave its range, or frees
one that is on the wrong side of the margin. From a good guess it takes one step. It never squares a
condition number, so it also rescues margins too thin for normal equations.

For any other problem, weights that are nearly 0 or at a bound are `snapped` there.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import qr, solve_triangular

from svmqp.builders.forms.recovery import best_intercept
from svmqp.data.arrays import EPS, TINY, Array, Indices, dense
from svmqp.data.samples import Block
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed
from svmqp.solvers.run import Run

# The work allowed, in flops: for tidying an answer that is good already, and for rescuing one.
TIDY = 3e8
RESCUE = 3e10
# A row this near the margin counts as outside it, while the plane is still an interior point.
NEARLY_OUTSIDE = 1e-3
# Python's own time for a step, in flops. However large the data, the budget has so many passes.
_STEP_OVERHEAD = 2e6
_LEAST_PASSES = 300
# A share of α under this is rounding.
_ROUNDING = 1e-13
# Shortfalls that differ by less than this are the same.
_SAME = 1e-9
# A weight is snapped if that changes no score by more than this share of a typical shortfall. The
# bolder tries come first, and the certificate turns down any that cost too much.
_REACHES = (1e-3, 1e-5, 1e-7)


def can_polish(program: Program) -> bool:
    in_reach = program.in_memory and program.explicit
    return in_reach and program.piecewise_linear and program.ridge_only


def separates(rows: Block, plane: Candidate) -> bool:
    return bool(rows.shortfall(plane.w, plane.b).max() < NEARLY_OUTSIDE)


def exact_first(program: Program, run: Run, interior: Candidate) -> Iterator[Candidate]:
    """An interior point, and the exact solution that it leads to: the more promising first."""
    if not can_polish(program):
        if interior.band < NEARLY_OUTSIDE**0.5:
            yield from snapped(program, interior)
        yield interior
        return
    doubtful = program.hard and not separates(program.block, interior)
    if doubtful or run.exhausted or not run.polish:
        yield interior
    if run.polish and not run.exhausted:
        converged = interior.band**2 <= min(run.tol, _SAME) and not doubtful
        # It may always cost as much as another of the interior-point method's own steps.
        one_step = 4 * min(program.shape) ** 3
        exact = polish(program, interior, run, one_step + (TIDY if converged else RESCUE))
        yield from filter(
            None, [exact, interior] if exact and exact.polished else [interior, exact]
        )


def snapped(program: Program, point: Candidate, reaches: tuple = _REACHES) -> Iterator[Candidate]:
    """The point with weights moved onto 0 or a bound, and the same multipliers, if any is near."""
    w = point.w
    kinks = list(program.box or ())
    if program.penalty.norms is None or program.l1.any():
        kinks.append(np.zeros_like(w))
    if not kinks:
        return
    nearest = np.choose(np.abs(np.subtract(kinks, w)).argmin(axis=0), kinks)
    change = np.abs(nearest - w) * program.extent.sizes
    before = 0
    for reach in reaches:
        moved = (change <= reach) & (nearest != w)
        if moved.any() and moved.sum() != before:
            found = point.moved_to(np.where(moved, nearest, w), point.b, program.loss)
            yield replace(found, polished=True)
        before = moved.sum()


def polish(program: Program, guess: Candidate, run: Run, flops: float) -> Candidate | None:
    """The exact solution, marked `polished`; or else the last point that `flops` paid for."""
    block = program.block
    caps = program.caps
    extent = block.summary.extent
    w = guess.w
    b = guess.b
    m = block.shortfall(w, b)
    alpha, free = _initial_sets(program, guess, m)
    flops += _LEAST_PASSES * block.X.cells
    last = None
    entered = -1
    refused = np.zeros(len(m), bool)  # rows that were freed and at once held again
    while not run.out_of_time:
        if program.intercept and not free.any():
            free[_next_anchor(block, m, alpha, caps)] = True
        rows = np.flatnonzero(free)
        width = min(block.shape[1], len(rows) * extent.terms)
        flops -= 4 * len(rows) * width * min(len(rows), width) + 4 * block.X.cells + _STEP_OVERHEAD
        if flops < 0:
            break
        plane, change = _free_rows_step(program, alpha, rows)

        # ── how far α can go before a row must be held
        room = np.where(change > 0, caps[rows] - alpha[rows], alpha[rows])
        moves = np.abs(change) > 8 * EPS * np.abs(change).max(initial=0)
        if plane is not None:  # a move at the level of rounding must not block the step
            moves &= np.abs(change) > room + _ROUNDING * alpha[rows].max(initial=0)
        limits = np.where(moves, room / np.abs(change), np.inf)
        step = limits.min(initial=np.inf)
        if step < np.inf:
            stop = limits.argmin()
            held = rows[stop]
            alpha[rows] = np.clip(alpha[rows] + step * change, 0, caps[rows])
            alpha[held] = caps[held] if change[stop] > 0 else 0.0
            free[held] = False
            refused[held] |= step == 0 and held == entered
            continue
        if plane is None:  # α can grow for ever: the hulls touch
            return Candidate(w, b, Listed.of(program, np.bincount(rows, change, len(alpha))))

        # ── the whole step, and then the row that is furthest on its wrong side
        alpha[rows] = np.clip(alpha[rows] + change, 0, caps[rows])
        w, b = plane
        m = block.shortfall(w, b)
        last = Candidate(w, b, Listed.of(program, alpha))
        wrong = np.where(free | refused, 0.0, np.where(alpha > 0, -m, m))
        entered = int(wrong.argmax())
        if wrong[entered] <= 4 * EPS * (extent.reach(w) + abs(b) + 1):
            # If no row pins b, a whole interval is optimal: go to its middle.
            shift = best_intercept(program, m, np.minimum(caps, 2 * alpha.max() or 1.0))
            return replace(last, b=b + shift * (abs(shift) > _SAME), polished=True)
        free[entered] = True
    return last


def _initial_sets(program: Program, guess: Candidate, m: Array) -> tuple[Array, Array]:
    """(α, free). A row is held if its α is nearer to a bound than the row is to the margin."""
    caps = program.caps
    a = m > 0 if guess.multipliers is None else np.nan_to_num(guess.multipliers(program.block))
    alpha = np.clip(program.to_alpha(a), 0, caps)
    if program.hard and (m.max() >= 1 or not np.isfinite(alpha.sum())):
        return np.zeros_like(m), np.zeros(len(m), bool)  # the guess does not even separate
    unit = np.minimum(caps, alpha.max() + TINY)
    at_zero = alpha <= unit * np.maximum(-m, 0)
    at_cap = caps - alpha <= unit * np.maximum(m, 0)
    return np.where(at_zero, 0.0, np.where(at_cap, caps, alpha)), ~(at_zero | at_cap)


def _next_anchor(block: Block, m: Array, alpha: Array, caps: Array) -> int:
    """The row nearest the margin among those that can restore Σαy = 0."""
    must_rise = block.y * (alpha @ block.y) < 0
    able = np.where(must_rise, alpha < caps, alpha > 0)
    return int(np.where(able, np.abs(m), np.inf).argmin())


def _free_rows_step(
    program: Program, alpha: Array, rows: Indices
) -> tuple[tuple[Array, float] | None, Array]:
    """The (w, b) that puts `rows` on the margin, and the change in their α.

    If no plane passes through them all, there is no point, and the change is a direction in which
    the dual objective rises while w stays put.
    """
    block = program.block
    chosen = block.X.take(rows)
    columns = chosen.used_columns()
    X = dense(chosen.matrix[:, columns])
    y = block.y[rows]
    scores = y * block.offset[rows]
    held = alpha * block.y
    held[rows] = 0
    w = block.X.combine(held)
    if program.intercept:  # one row is the origin and fixes b, and its α keeps the balance
        anchor = np.minimum(alpha, program.caps - alpha)[rows].argmax()
        origin = X[anchor]
        level = scores[anchor]
        w[columns] -= held.sum() * origin
        X = X - origin
        scores -= level

    Q, inverse, Z = _factors(X)
    push = scores - Z @ (scores @ Z)  # the change in αy
    consistent = np.abs(push).max(initial=0) < _SAME
    if consistent:
        push[:] = 0
        from_held = w[columns]
        for _ in range(3):  # each answer is refined from its own residual
            w[columns] += Q @ (inverse @ (scores - X @ w[columns]))
            push += (w[columns] - from_held - (alpha[rows] * y + push) @ X) @ Q @ inverse
    b = 0.0
    if program.intercept:
        push[anchor] -= push.sum() + consistent * (alpha @ block.y)
        b = level - origin @ w[columns]
    return (w, b) if consistent else None, y * push


def _factors(X: Array) -> tuple[Array, Array, Array]:
    """Q, T⁻¹Zᵀ and Z, where X = Z T Qᵀ, T is triangular, and Z and Q have orthonormal columns."""
    # With the largest columns first, Householder QR keeps the small ones accurate.
    sizes = np.linalg.norm(X, axis=0)
    order = np.argsort(-sizes)
    Q, R, pivots = qr(X[:, order].T, mode="economic", pivoting=True, check_finite=False)
    noise = 4 * EPS * max(X.shape) * sizes[order][: len(R)]
    rank = np.logical_and.accumulate(np.abs(R.diagonal()) > noise).sum()
    Z, T = qr(R[:rank].T, mode="economic", check_finite=False)
    Z = Z[np.argsort(pivots)]
    return Q[np.argsort(order), :rank], solve_triangular(T, Z.T, check_finite=False), Z
