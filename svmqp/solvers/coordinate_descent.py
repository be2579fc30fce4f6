"""Dual coordinate descent for the plain hinge, which costs one row's non-zeros a step.

One α cannot move alone and keep e = Σαy at zero. So the dual gains the penalty ρe²/2, and b, its
multiplier, moves by ρe after each epoch.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.builders.program import Program
from svmqp.compiling import compiled, prefetch
from svmqp.data.arrays import Array, Indices, read_only
from svmqp.data.rows import CHUNK_CELLS
from svmqp.data.samples import Block
from svmqp.proof.candidate import Candidate, Listed
from svmqp.solvers import interior_point
from svmqp.solvers.hinge_dual import best_intercept, estimated_gap, starting_multipliers
from svmqp.solvers.run import Run

_INTERPRETED_CELLS = 100
_MAX_PASSES = 1000
_ROWS_AHEAD = 3


def solve(program: Program, run: Run) -> Iterator[Candidate]:
    block = program.block
    state = _State(program, run)
    most, aim, gap = _patience(block, len(block.y)), run.tol * 0.8, 1.0
    while state.cells_read < most and not run.exhausted:
        began, before = state.cells_read, min(gap, 1.0)
        spell = min(30 * _one_pass(block), _patience(block, len(state.active)) / 3)
        state.descend(max(before / 100, aim / 2), min(began + spell, most), run)
        gap = state.review()
        run.count(gap, iterations=0)
        if gap <= aim:
            yield state.candidate()
            aim = gap / 4
        # Few rows may be left in doubt, and then it is soon cheaper to factor than to go on.
        patience = _patience(block, len(state.active))
        gained_per_cell = np.log(before / gap) / (state.cells_read - began)
        if state.cells_read > patience and np.log(gap / aim) > 2 * patience * gained_per_cell:
            break
    yield state.candidate()

    # It is crawling, as it does for a large C or badly scaled columns: curvature is needed.
    useful = gap < 0.1 or state.leeway < 1
    run.start = replace(state.candidate(), doubt=min(state.leeway / 3, 0.3)) if useful else None
    yield from interior_point.solve(program, run)


def _one_pass(block: Block) -> float:
    return block.X.cells + 20 * len(block.y)


def _patience(block: Block, in_doubt: int) -> float:
    """How many cells may be read: about half of what the interior-point method would cost."""
    n, d = block.shape
    side, one_pass = min(in_doubt, d), _one_pass(block)
    if block.X.cells <= _INTERPRETED_CELLS:
        return 1e5
    passes, factoring = 8 + 32 * in_doubt / n, 0.12 * side**2 * min(in_doubt, 8 * side)
    return max(3e6, min(passes * one_pass + factoring, _MAX_PASSES * one_pass))


class _State:
    """α, the w = Σαyx that goes with it, b, and the rows that are still being visited."""

    def __init__(self, program: Program, run: Run) -> None:
        self.program, block = program, program.block
        X = block.X.matrix
        n, d = block.shape
        if sp.issparse(X):
            storage = (X.data, X.indices.view(f"u{X.indices.itemsize}"), X.indptr.astype(np.uint64))
        else:
            storage = (X.reshape(-1), np.zeros(0, np.uint32), d * np.arange(n + 1, dtype=np.uint64))
        norms = block.per_row(lambda rows: rows.X.squared_norms())
        self.rho = 0.01 * (norms.mean() or 1.0) * program.intercept
        self.fixed = [
            read_only(a)
            for a in (*storage, block.y, program.C * block.weight, norms + self.rho + 1e-100)
        ]
        self.alpha = starting_multipliers(program, run)
        self.w = block.X.combine(self.alpha * block.y) if self.alpha.any() else np.zeros(d)
        self.b = run.start.b if self.alpha.any() and run.start and program.intercept else 0.0
        self.active, self.cells_read = np.arange(n), 0.0
        if run.start is not None and self.alpha.any() and not program.hard:
            # Rows far from the expected margin would only shake w about while the others settle.
            m = block.shortfall(run.start.w, run.start.b)
            near = np.abs(m) <= 3 * run.start.doubt
            self.active = np.flatnonzero(near | (self._violations(m) > 0))
        self.rng = np.random.default_rng(0)
        self.epoch: Any = compiled(_epoch) if block.X.cells > _INTERPRETED_CELLS else _epoch
        self.leeway = np.inf

    def descend(self, target: float, stop: float, run: Run) -> None:
        """Run epochs until the gap over the active rows is about `target`."""
        y = self.program.block.y
        excess = float(self.alpha @ y)
        objective = 0.0
        while len(self.active) and not run.exhausted and self.cells_read < stop:
            self.rng.shuffle(self.active)
            kept, excess, gap, self.leeway, cells = self.epoch(
                *self.fixed, self.alpha, self.w, self.b, excess, self.rho, self.active, self.leeway
            )
            self.active, self.b = self.active[:kept], self.b + self.rho * excess
            self.cells_read += cells + 20 * kept + 5000
            run.count()
            objective = objective if gap < 1e-3 * objective else self.alpha.sum() / 2
            if gap + abs(excess) <= target * objective:
                break

    def review(self) -> float:
        """Look at every row: the true gap, and a fresh choice of the rows to visit."""
        program, block, alpha = self.program, self.program.block, self.alpha
        m = block.per_row(lambda rows: rows.shortfall(self.w, self.b))
        self.cells_read += block.X.cells + 5000
        excess = abs(alpha @ block.y) * program.intercept
        off = self._violations(m)
        if excess > program.C * block.weight[off > 0].sum() and not program.hard:
            # These rows cannot restore the balance. With a small C, b would take ages to find more.
            shift = best_intercept(program, m)
            self.b, m = self.b + shift, m - block.y * shift
            off = self._violations(m)
        self.leeway = float(off.max())
        self.active = np.flatnonzero((off > 0) | (np.abs(m) <= self.leeway))
        return abs(estimated_gap(program, self.w, m, alpha)) + excess / (10 * alpha.sum() + 1e-300)

    def _violations(self, m: Array) -> Array:
        """How far each row is on the side of the margin that its α does not allow."""
        below_cap = self.alpha < self.program.C * self.program.block.weight
        return np.where(m > 0, m * below_cap, -m * (self.alpha > 0))

    def candidate(self) -> Candidate:
        block = self.program.block
        a = self.alpha / (self.program.alpha_scale * block.weight)
        # α is already exactly at its bounds, and on large data a finish would cost a fifth more.
        large = block.X.cells > CHUNK_CELLS
        return Candidate(self.w.copy(), self.b, Listed(block.index, a), finished=large)


def _epoch(
    values: Array, columns: Indices, starts: Indices, y: Array, cost: Array, curvature: Array,
    alpha: Array, w: Array, b: float, excess: float, rho: float, active: Indices, leeway: float,
) -> tuple[int, float, float, float, float]:  # fmt: skip
    """Minimise over each active α in turn. Dense rows have no `columns`.

    A row at a bound, and clear of the margin by a third of `leeway`, is dropped from `active`.
    Returns the rows kept, Σαy, the gap and the largest violation seen, and the cells read.
    """
    kept, gap, worst, cells = 0, 0.0, 0.0, 0.0
    for place, i in enumerate(active):
        # The order is random, so ask memory early for the rows to come.
        if place + 2 * _ROWS_AHEAD < len(active):
            later, soon = active[place + 2 * _ROWS_AHEAD], active[place + _ROWS_AHEAD]
            for per_row in (y, cost, curvature):
                prefetch(per_row, later)
            prefetch(alpha, later)
            prefetch(starts, later)
            for cell in range(starts[soon], min(starts[soon + 1], starts[soon] + 160), 8):
                prefetch(values, cell)
                prefetch(columns, cell)
        row, at = values[starts[i] : starts[i + 1]], columns[starts[i] : starts[i + 1]]
        score = b + rho * excess
        if len(columns):
            for k in range(len(row)):
                score += row[k] * w[at[k]]
        else:
            for k in range(len(row)):
                score += row[k] * w[k]
        cells += len(row)
        m = 1 - y[i] * score
        room = cost[i] - alpha[i] if m > 0 else alpha[i]
        if room <= 0 and abs(m) > leeway / 3:
            continue
        active[kept], kept = i, kept + 1
        if room <= 0:
            continue
        gap, worst = gap + abs(m) * (room if room < np.inf else alpha[i]), max(worst, abs(m))
        new = min(max(alpha[i] + m / curvature[i], 0.0), cost[i])
        push = (new - alpha[i]) * y[i]
        alpha[i], excess = new, excess + push
        if len(columns):
            for k in range(len(row)):
                w[at[k]] += push * row[k]
        else:
            for k in range(len(row)):
                w[k] += push * row[k]
    return kept, excess, gap, worst, cells
