"""The multipliers, and the choice of which rows to visit."""

from typing import Any

import numpy as np

from svmqp.data.arrays import Array, read_only
from svmqp.data.rows import CHUNK_CELLS, DenseRows
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed
from svmqp.runtime.compiling import compiled
from svmqp.solvers.coordinate_descent.epoch import Layout, epoch, flat, triangular
from svmqp.solvers.numerics.hinge_dual import best_intercept, estimated_gap, starting_multipliers
from svmqp.solvers.run import Run

INTERPRETED_CELLS = 100


class State:
    """α, the w = Σαyx that goes with it, b, and the rows that are still being visited."""

    def __init__(self, program: Program, run: Run) -> None:
        self.program, self.run, block = program, run, program.block
        n, d = block.shape
        norms = block.per_row(lambda rows: rows.X.squared_norms())
        self.rho = 0.01 * (norms.mean() or 1.0) * program.intercept
        self.layout = flat(block.X.matrix)
        self.cost = program.C * block.weight
        self.per_row = [read_only(a) for a in (block.y, self.cost, norms + self.rho + 1e-100)]
        self.alpha = starting_multipliers(program, run)
        self.w, self.b, self.active = np.zeros(d), 0.0, np.arange(n)
        if run.start is not None and self.alpha.any():
            self._resume(run.start)
        self.cells_read, self.leeway = 0.0, np.inf
        self.last_seen: tuple[Array, float, Array] | None = None
        self.rng = np.random.default_rng(0)
        self.epoch: Any = compiled(epoch) if block.X.cells > INTERPRETED_CELLS else epoch

    def _resume(self, start: Candidate) -> None:
        block = self.program.block
        self.w, self.b = block.X.combine(self.alpha * block.y), start.b * self.program.intercept
        if not self.program.hard:
            # Rows far from the expected margin would only shake w about while the others settle.
            m = block.shortfall(start.w, start.b)
            self.active = np.flatnonzero((np.abs(m) <= 3 * start.doubt) | (self._violations(m) > 0))

    def descend(self, target: float, stop: float) -> None:
        """Run epochs until the active rows' gap is about `target`, or `stop` cells are read."""
        block = self.program.block
        if not self._epochs(self.layout, self.w, target, stop, may_shorten=True):
            return
        rows = np.sort(self.active)
        before = self.alpha[rows]
        self.cells_read += self._cost_of_shortening()
        layout, w = triangular(block.X.matrix, rows, self.w) or (self.layout, self.w.copy())
        self._epochs(layout, w, target, stop, may_shorten=False)
        self.w += block.X.take(rows).combine((self.alpha[rows] - before) * block.y[rows])

    def _epochs(
        self, layout: Layout, w: Array, target: float, stop: float, may_shorten: bool
    ) -> bool:
        """True if they were broken off because shorter rows would have paid for themselves."""
        excess, objective, began = float(self.alpha @ self.program.block.y), 0.0, self.cells_read
        while len(self.active) and not self.run.exhausted and self.cells_read < stop:
            if may_shorten and self.cells_read - began > self._cost_of_shortening():
                return True
            self.rng.shuffle(self.active)
            kept, excess, gap, self.leeway, cells = self.epoch(
                *layout, *self.per_row,
                self.alpha, w, self.b, excess, self.rho, self.active, self.leeway,
            )  # fmt: skip
            self.active, self.b = self.active[:kept], self.b + self.rho * excess
            self.cells_read += cells + 20 * kept + 5000
            self.run.count()
            objective = objective if gap < 1e-3 * objective else self.alpha.sum() / 2
            if gap + abs(excess) <= target * objective:
                break
        return False

    def _cost_of_shortening(self) -> float:
        """In cells read. It helps only dense rows that are longer than they are many."""
        X, k = self.program.block.X, len(self.active)
        d = X.matrix.shape[1]
        helps = isinstance(X, DenseRows) and k <= min(d, 2000) and d > 100
        return k * k * (d / 20 + 10) + 3e5 if helps else np.inf

    def review(self) -> float:
        """Look at every row: the true gap, and a fresh choice of the rows to visit."""
        program, block, alpha = self.program, self.program.block, self.alpha
        m = self._shortfalls()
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

    def _shortfalls(self) -> Array:
        """Every row's m. If the plane has hardly moved, rows that are settled keep their last."""
        block = self.program.block
        if self.last_seen is not None:
            w, b, m = self.last_seen
            drift = block.summary.extent.radius * np.linalg.norm(self.w - w) + abs(self.b - b)
            unsure = np.flatnonzero((np.abs(m) <= drift) | (self._violations(m) > 0))
            if 4 * len(unsure) < len(m):
                rows, m = block.take(unsure), m.copy()
                m[unsure] = rows.shortfall(self.w, self.b)
                self.cells_read += 2 * rows.X.cells + 20 * len(m) + 5000
                return m
        m = block.per_row(lambda rows: rows.shortfall(self.w, self.b))
        self.last_seen = self.w.copy(), self.b, m
        self.cells_read += block.X.cells + 5000
        return m

    def _violations(self, m: Array) -> Array:
        """How far each row is on the side of the margin that its α does not allow."""
        return np.where(m > 0, m * (self.alpha < self.cost), -m * (self.alpha > 0))

    def candidate(self) -> Candidate:
        block = self.program.block
        a = self.alpha / (self.program.alpha_scale * block.weight)
        # α is already exactly at its bounds, and on large data a finish would cost a fifth more.
        large = block.X.cells > CHUNK_CELLS
        return Candidate(self.w.copy(), self.b, Listed(block.index, a), finished=large)
