"""The multipliers, and the choice of which terms to visit."""

from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.data.arrays import TINY, Array, read_only
from svmqp.data.rows import CHUNK_CELLS, DenseRows
from svmqp.program import Program
from svmqp.proof.candidate import Candidate
from svmqp.runtime.compiling import compiled
from svmqp.solvers.numerics.dual_epoch import (
    BALANCE_STIFFNESS,
    CELLS_A_CALL,
    CELLS_A_TERM,
    Layout,
    epoch,
    flat,
    shuffle,
    triangular,
)
from svmqp.solvers.numerics.hinge_dual import best_intercept, starting_multipliers
from svmqp.solvers.numerics.terms import Terms
from svmqp.solvers.run import Run

# A textbook example of so few numbers is solved before Numba could be imported.
INTERPRETED_CELLS = 100
# A warm start's terms are visited if they are within this many of its doubts from their kinks.
_DOUBTS = 3
# Σα/2 stands for the objective, and is summed again only while the gap is above this share of it.
_SETTLED = 1e-3
# The active rows are shortened, by `triangular`, if they are dense, this long and at most so many.
_LONG_ROW, _MOST_SHORTENED = 100, 2000
# What that costs, in cells read: BLAS does this many products in the time of one cell, each entry
# of the factor takes so many cells, and the call itself so many.
_BLAS_SPEED, _CELLS_AN_ENTRY, _CELLS_TO_SHORTEN = 20, 10, 3e5
# Scaling α to balance it costs about this share of the imbalance.
_COST_OF_IMBALANCE = 0.1


class State:
    """α, the v = Σαyx and the w that go with it, b, and the `active` terms that are visited.

    `leeway` is the largest violation of a KKT condition last seen, in units of m. Work is counted
    in `cells_read`. `table` and `shape` are as `epoch` takes them.
    """

    def __init__(self, program: Program, run: Run) -> None:
        self.program, self.run, self.terms = program, run, Terms(program)
        terms, (l1, l2), d = self.terms, program.penalty.norms or (0, 1), program.samples.shape[1]
        self.X = terms.X.take(np.arange(len(terms.y))) if terms.X.copies > 1 else terms.X
        norms = program.block.per_row(lambda rows: rows.X.squared_norms()) / l2
        self.rho = BALANCE_STIFFNESS * (norms.mean() or 1.0) * program.intercept
        if terms.k:
            norms = np.append(norms, (program.constraints.G**2).sum(axis=1) / l2)
        curvature = norms + self.rho * terms.ones + terms.softness + TINY**0.5
        floor = np.zeros(len(terms.y))
        columns = terms.y, floor, terms.caps, curvature, terms.offset, terms.softness, terms.ones
        self.layout, self.table = flat(self.X.matrix), read_only(np.column_stack(columns))
        # With an L1 penalty or a box, w is not v itself.
        self.shaped = bool(l1) or program.box is not None
        shape = np.zeros((d * self.shaped, 4))
        shape[:, 1] = l1 / l2
        shape[:, 2], shape[:, 3] = program.box or (-np.inf, np.inf)
        self.shape = 1 / l2, read_only(shape)

        self.alpha = np.append(starting_multipliers(program, run), np.zeros(terms.k))
        self.v, self.b, self.active = np.zeros(d), 0.0, np.arange(len(terms.y))
        if run.start is not None and self.alpha.any():
            self._resume(run.start)
        self.w: Any = program.boxed_penalty.maximiser(self.v) if self.shaped else self.v
        self.cells_read, self.leeway = 0.0, np.inf
        self.last_seen: tuple[Array, float, Array] | None = None
        self.rng = np.random.default_rng(0)
        made: Any = compiled if self.X.cells > INTERPRETED_CELLS else lambda loop: loop
        self.epoch, self.shuffle = made(epoch), made(shuffle)

    def _resume(self, start: Candidate) -> None:
        if start.mu is not None:
            self.alpha[self.terms.n :] = start.mu
        self.v, self.b = self.X.combine(self.alpha * self.terms.y), start.b * self.program.intercept
        if not self.program.hard:
            # Terms far from the expected margin would only shake w about while the others settle.
            m = self.terms.shortfall(start.w, start.b)
            unsure = (np.abs(m) <= _DOUBTS * start.doubt) | (self._violations(m) > 0)
            self.active = np.flatnonzero(unsure)

    @property
    def _imbalance(self) -> float:
        return float(self.alpha[: self.terms.n] @ self.program.block.y) * self.program.intercept

    def descend(self, target: float, stop: float) -> None:
        """Run epochs until the active terms' gap is about `target`, or `stop` cells are read."""
        if not self._epochs(self.layout, self.v, self.w, target, stop, may_shorten=True):
            return
        rows = np.sort(self.active)
        before = self.alpha[rows]
        self.cells_read += self._cost_of_shortening()
        layout, w = triangular(self.X.matrix, rows, self.w) or (self.layout, self.w.copy())
        self._epochs(layout, w, w, target, stop, may_shorten=False)
        self.w += self.X.take(rows).combine((self.alpha[rows] - before) * self.terms.y[rows])

    def _epochs(
        self, layout: Layout, v: Array, w: Array, target: float, stop: float, may_shorten: bool
    ) -> bool:
        """True if they were broken off because shorter rows would have paid for themselves."""
        excess, objective, began = self._imbalance, 0.0, self.cells_read
        while len(self.active) and not self.run.exhausted and self.cells_read < stop:
            if may_shorten and self.cells_read - began > self._cost_of_shortening():
                return True
            self.run.count(at=(lambda: np.append(w, self.b)) if may_shorten else None)
            self.shuffle(self.active, self.rng.random(len(self.active)))
            kept, excess, gap, self.leeway, cells = self.epoch(
                *layout, self.table, *self.shape,
                self.alpha, v, w, self.b, excess, self.rho, self.active, self.leeway,
            )  # fmt: skip
            self.active, self.b = self.active[:kept], self.b + self.rho * excess
            self.cells_read += cells + CELLS_A_TERM * kept + CELLS_A_CALL
            objective = objective if gap < _SETTLED * objective else self._objective()
            if gap + abs(excess) <= target * objective:
                break
        return False

    def _objective(self) -> float:
        """Σ α·offset is between one and two times the optimum."""
        return abs(float(self.alpha @ self.terms.offset)) / 2

    def _cost_of_shortening(self) -> float:
        """In cells read. It helps only dense rows that are longer than they are many."""
        k, d = len(self.active), self.X.shape[1]
        helps = isinstance(self.X, DenseRows) and k <= min(d, _MOST_SHORTENED) and d > _LONG_ROW
        cost = k * k * (d / _BLAS_SPEED + _CELLS_AN_ENTRY) + _CELLS_TO_SHORTEN
        return cost if helps and not self.shaped else np.inf

    def review(self) -> float:
        """Look at every term: the true gap, and a fresh choice of the terms to visit."""
        program, terms, excess = self.program, self.terms, abs(self._imbalance)
        m = self._shortfalls()
        off = self._violations(m)
        if program.piecewise_linear and excess > terms.caps[: terms.n][off[: terms.n] > 0].sum():
            # These terms cannot restore the balance. With a small C, b would be slow to find more.
            shift = 0.0 if program.hard else best_intercept(program, m[: terms.n])
            self.b, m = self.b + shift, m - terms.y * terms.ones * shift
            off = self._violations(m)
        self.leeway = float(off.max())
        self.active = np.flatnonzero((off > 0) | (np.abs(m) <= self.leeway))
        return abs(self._gap(m)) + _COST_OF_IMBALANCE * excess / (2 * self._objective() + TINY)

    def _gap(self, m: Array) -> float:
        """The relative gap of α, if it is balanced, and of the w that it gives."""
        program, alpha, n = self.program, self.alpha, self.terms.n
        penalty = program.penalty.value(self.w)
        lower = penalty + float(alpha @ (m - self.terms.softness * alpha / 2))
        if program.hard:
            closest = 1 - m.max()  # dividing w by this puts the closest row on the margin
            if not closest > 0:
                return np.inf
            return 1 - np.divide(lower, program.penalty.value(self.w / closest))
        loss = program.C * program.block.weight @ program.loss.value(m[:n])
        return float(1 - lower / (penalty + loss + 2 * alpha[n:] @ np.abs(m[n:])))

    def _shortfalls(self) -> Array:
        """Every term's m. If the plane has hardly moved, terms that are settled keep their last."""
        block, constraints = self.program.block, self.program.constraints
        if self.last_seen is not None and not constraints.count:
            w, b, m = self.last_seen
            drift = block.summary.extent.radius * np.linalg.norm(self.w - w) + abs(self.b - b)
            unsure = np.flatnonzero((np.abs(m) <= drift) | (self._violations(m) > 0))
            if 4 * len(unsure) < len(m):  # picking rows out costs a few times as much as reading
                rows, m = block.take(unsure), m.copy()
                m[unsure] = rows.shortfall(self.w, self.b)
                self.cells_read += 2 * rows.X.cells + CELLS_A_TERM * len(m) + CELLS_A_CALL
                return m
        m = block.per_row(lambda rows: rows.shortfall(self.w, self.b))
        self.last_seen = self.w.copy(), self.b, m
        self.cells_read += block.X.cells + CELLS_A_CALL
        return np.append(m, constraints.excess(self.w)) if constraints.count else m

    def _violations(self, m: Array) -> Array:
        """How far each term is on the side of its kink that its α does not allow."""
        m = m - self.terms.softness * self.alpha
        return np.where(m > 0, m * (self.alpha < self.terms.caps), -m * (self.alpha > 0))

    def candidate(self) -> Candidate:
        # α is already exactly at its bounds, and on large data a polish would cost a fifth more.
        found = self.terms.candidate(self.w.copy(), self.b, self.alpha)
        return replace(found, polished=self.X.cells > CHUNK_CELLS)
