"""The polish: solve the hinge's KKT equations exactly, from a guess of the rows on the margin.

Rows are *free* (on the margin, 0 < α < cost) or held at a bound of α. Each step solves the
equations for the free rows, then holds a row whose α would leave its range, or frees one that is
on the wrong side of the margin. From a good guess it takes one step. It never squares a condition
number, so it also rescues margins too thin for normal equations.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import qr
from scipy.linalg.lapack import dtrtrs

from svmqp.data.arrays import EPS, TINY, Array, Indices, dense
from svmqp.data.samples import Block
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed
from svmqp.solvers.run import Run

# The work allowed, in flops: for tidying an answer that is good already, and for rescuing one.
TIDY, RESCUE = 3e8, 3e10
# Python's own time for a step, in flops. However large the data, the budget has so many passes.
_STEP_OVERHEAD, _LEAST_PASSES = 2e6, 300
# Shares of α under these are rounding: in a step that would pass a bound, and at a bound.
_OVERSHOOT, _AT_BOUND = 1e-13, 1e-12
# Shortfalls that differ by less than this are the same.
_SAME = 1e-9


def can_polish(program: Program) -> bool:
    return (
        program.piecewise_linear and program.ridge_only and program.in_memory and program.explicit
    )


def polish(program: Program, guess: Candidate, run: Run, flops: float) -> Candidate | None:
    """The exact solution, marked `polished`; or else the last point that `flops` paid for."""
    block = program.block
    cost = program.caps
    w, b = guess.w, guess.b
    m = block.shortfall(w, b)
    alpha, free = _initial_sets(program, guess, m, cost)
    extent, flops = block.summary.extent, flops + _LEAST_PASSES * block.X.cells
    solved, refused, entered = None, np.zeros(len(m), bool), -1
    while not run.out_of_time:
        rows = np.flatnonzero(free)
        if program.intercept and not len(rows):
            rows = np.array([np.abs(m).argmin()])
            free[rows] = True
        width = min(block.shape[1], len(rows) * extent.terms)
        flops -= 4 * len(rows) * width * min(len(rows), width) + 4 * block.X.cells + _STEP_OVERHEAD
        if flops < 0:
            break
        target, change = _free_rows_step(block, program.intercept, alpha, rows, cost)

        room = np.where(change > 0, cost[rows] - alpha[rows], alpha[rows])
        moves = np.abs(change) > 8 * EPS * np.abs(change).max(initial=0)
        if target is not None:  # a move at the level of rounding must not block the step
            moves &= np.abs(change) > room + _OVERSHOOT * alpha[rows].max(initial=0)
        limits = np.where(moves, room / np.abs(change), np.inf)
        step = limits.min(initial=np.inf)
        if target is None and step == np.inf:  # α can grow for ever: the hulls touch
            alpha = np.zeros_like(alpha)
            alpha[rows] = change
            return _candidate(program, w, b, alpha)
        if step < np.inf:
            stop = limits.argmin()
            alpha[rows] = np.clip(alpha[rows] + step * change, 0, cost[rows])
            alpha[rows[stop]] = cost[rows[stop]] if change[stop] > 0 else 0.0
            free[rows[stop]] = False
            refused[entered] |= step == 0 and rows[stop] == entered
            if program.intercept and len(rows) == 1:
                free[_next_anchor(block, m, alpha, cost)] = True
            continue

        assert target is not None
        alpha[rows] = np.clip(alpha[rows] + change, 0, cost[rows])
        w, b = target
        m = block.shortfall(w, b)
        solved = (w, b, alpha.copy())
        wrong = np.where(free | refused, 0.0, np.where(alpha > 0, -m, m))
        entered = int(wrong.argmax())
        if wrong[entered] <= 4 * EPS * (extent.reach(w) + abs(b) + 1):
            b += _intercept_play(program, m, alpha, cost)
            return replace(_candidate(program, w, b, alpha), polished=True)
        free[entered] = True
    return None if solved is None else _candidate(program, *solved)


def _candidate(program: Program, w: Array, b: float, alpha: Array) -> Candidate:
    return Candidate(w + 0.0, b + 0.0, Listed(program.block.index, program.to_slopes(alpha)))


def _initial_sets(program: Program, guess: Candidate, m: Array, cost: Array) -> tuple[Array, Array]:
    """Hold a row at a bound if its α is nearer to that bound than the row is to the margin."""
    block = program.block
    a = (m > 0) * 1.0 if guess.multipliers is None else np.nan_to_num(guess.multipliers(block))
    alpha = np.clip(program.to_alpha(a), 0, cost)
    if program.hard and (m.max() >= 1 or not np.isfinite(alpha.sum())):
        return np.zeros_like(m), np.zeros(len(m), bool)  # the guess does not even separate
    unit = np.minimum(cost, alpha.max() + TINY)
    at_zero, at_cost = alpha <= unit * np.maximum(-m, 0), cost - alpha <= unit * np.maximum(m, 0)
    return np.where(at_zero, 0.0, np.where(at_cost, cost, alpha)), ~(at_zero | at_cost)


def _next_anchor(block: Block, m: Array, alpha: Array, cost: Array) -> int:
    """The row nearest the margin among those that can restore Σαy = 0."""
    must_rise = block.y * (alpha @ block.y) < 0
    able = np.where(must_rise, alpha < cost, alpha > 0)
    return int(np.where(able, np.abs(m), np.inf).argmin())


def _intercept_play(program: Program, m: Array, alpha: Array, cost: Array) -> float:
    """If no row pins b, a whole interval is optimal: the shift to its middle."""
    if not program.intercept:
        return 0.0
    y, slack = program.block.y, _AT_BOUND * np.minimum(cost, alpha.max())
    outside, inside = alpha < cost - slack, alpha > slack
    lowest = (y * m)[np.where(y > 0, outside, inside)].max(initial=-np.inf)
    highest = (y * m)[np.where(y > 0, inside, outside)].min(initial=np.inf)
    return (lowest + highest) / 2 if _SAME < highest - lowest < np.inf else 0.0


def _free_rows_step(
    block: Block, intercept: bool, alpha: Array, rows: Indices, cost: Array
) -> tuple[tuple[Array, float] | None, Array]:
    """The (w, b) that puts `rows` on the margin, and the change in their α.

    If no plane passes through them all, there is no point, and the change is a direction in which
    the dual objective rises while w stays put.
    """
    chosen = block.X.take(rows)
    columns, y = chosen.used_columns(), block.y[rows]
    X = dense(chosen.matrix[:, columns])
    held = alpha * block.y
    held[rows] = 0
    w = block.X.combine(held) if held.any() else np.zeros(block.shape[1])
    others, offset = np.ones(len(rows), bool), block.margin + y * block.targets[rows]
    h = offset
    if intercept:  # one row fixes b, and its α keeps the balance
        anchor = int(np.minimum(alpha[rows], cost[rows] - alpha[rows]).argmax())
        others[anchor], origin = False, X[anchor]
        w[columns] -= held.sum() * origin
        X, h = X - origin, offset - y * y[anchor] * offset[anchor]
    G, h = (X * y[:, None])[others], h[others]

    change = np.zeros(len(rows))
    plane = _LeastNorm(G)
    unreachable = plane.unreachable(h)
    consistent = np.abs(unreachable).max(initial=0) < _SAME
    if consistent:
        from_held = w[columns]
        for _ in range(3):
            w[columns] += plane.point(h - G @ w[columns])
        for _ in range(2):
            now = (alpha[rows] + change)[others]
            change[others] += plane.multipliers(w[columns] - from_held - now @ G)
    else:
        change[others] = unreachable
    if not intercept:
        return (w, 0.0) if consistent else None, change
    change[anchor] = -y[anchor] * (change @ y + consistent * (alpha @ block.y))
    return (w, y[anchor] * offset[anchor] - origin @ w[columns]) if consistent else None, change


class _LeastNorm:
    """G = Z T Qᵀ, with orthonormal columns in Z and Q, and T triangular and invertible."""

    def __init__(self, G: Array) -> None:
        # With the largest columns first, Householder QR keeps the small ones accurate.
        sizes = np.sqrt(np.einsum("kd,kd->d", G, G))
        order = np.argsort(-sizes)
        Q, R, pivots = qr(G[:, order].T, mode="economic", pivoting=True, check_finite=False)
        noise = 4 * EPS * max(G.shape) * sizes[order][: len(R)]
        rank = int(np.argmin(np.append(np.abs(np.diag(R)) > noise, False)))
        self.Q = Q[np.argsort(order), :rank]
        self.lower = rank == len(G)
        Z, self.T = (np.eye(rank), R[:rank].T) if self.lower else qr(R[:rank].T, mode="economic")
        self.Z = Z[np.argsort(pivots)]

    def unreachable(self, h: Array) -> Array:
        """The part of h that no G w can match."""
        return h - self.Z @ (h @ self.Z)

    def point(self, h: Array) -> Array:
        """The shortest w with G w = h."""
        return self.Q @ self._divided(h @ self.Z, transposed=False)

    def multipliers(self, w: Array) -> Array:
        """The shortest λ with Gᵀλ = w."""
        return self.Z @ self._divided(w @ self.Q, transposed=True)

    def _divided(self, v: Array, transposed: bool) -> Array:
        return dtrtrs(self.T, v, lower=self.lower, trans=transposed)[0] if len(v) else v
