"""The proximal Newton step by coordinate descent, for an L1 penalty or bounds on wide data.

The model's Hessian is a diagonal plus Σ h (x, 1)(x, 1)ᵀ. That is exact for exact rows; errors add
only their diagonal, and the line search makes up for the rest. Only the weights that are free, or
are pulled off their kinks, take part. Every few epochs the iterates are extrapolated.
"""

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Indices, read_only
from svmqp.program import Program
from svmqp.program.evaluation import term_derivatives
from svmqp.runtime.compiling import compiled
from svmqp.solvers.numerics.anderson import extrapolated
from svmqp.solvers.numerics.curvature import least_curvature
from svmqp.solvers.run import Run

# The model is solved until its worst violation is this share of the first.
_FORCING = 0.05
# Epochs between extrapolations, and the most of those rounds for one step.
_EPOCHS, _MAX_ROUNDS = 5, 40
# At most as many weights join at once as are free already, or else this many.
_FIRST_JOINED = 2000


class CoordinateStep:
    """It keeps the rows by columns, which is dear to arrange, from one step to the next."""

    def __init__(self, program: Program, run: Run) -> None:
        assert program.penalty.norms is not None
        self.program, self.run, (self.l1, self.l2) = program, run, program.penalty.norms
        X, d = program.block.X.stored.matrix, program.samples.shape[1]
        ones = np.ones((X.shape[0], 1))
        self.columns = sp.hstack([sp.csc_array(X), sp.csc_array(ones)], format="csc")
        low, high = program.box or (np.full(d, -np.inf), np.full(d, np.inf))
        reach = np.inf if program.intercept else 0.0
        self.low, self.high = np.append(low, -reach), np.append(high, reach)
        self.l1s = np.append(np.full(d, self.l1), 0.0)

    def __call__(self, u: Array, smoothing: float, gradient: Array) -> Array:
        program, block = self.program, self.program.block
        terms, inverse_s = term_derivatives(program.loss, u, smoothing, block)
        cost = program.C * block.weight
        h = (cost * terms.curvature).reshape(-1, block.X.copies).sum(axis=1)
        diagonal = self.l2 + block.noise.sum_diagonal(cost * terms.by_s * inverse_s)
        diagonal = np.append(diagonal, 0.0) + least_curvature(program, u, gradient)
        used, worst = self._working_set(u, gradient)

        X = self.columns[:, used]
        X.data *= np.sqrt(h)[X.indices]
        X.eliminate_zeros()
        slope, start, diagonal, *limits = (
            vector[used] for vector in (gradient, u, diagonal, self.l1s, self.low, self.high)
        )
        curvature = diagonal + (X * X).sum(axis=0)
        layout = X.data, X.indices.view(f"u{X.indices.itemsize}"), X.indptr.astype(np.uint64)
        fixed = [read_only(a) for a in (*layout, slope, start, diagonal, curvature, *limits)]

        def model(x: Array, scores: Array) -> float:
            move = x - start
            change = self.l1 and limits[0] @ (np.abs(x) - np.abs(start))
            return float(move @ (slope + diagonal * move / 2) + scores @ scores / 2 + change)

        x, scores = start.copy(), np.zeros(len(h))
        for _ in range(_MAX_ROUNDS):
            seen = [x.copy()]
            while (
                len(seen) <= _EPOCHS
                and (left := compiled(_epoch)(*fixed, x, scores)) > _FORCING * worst
            ):
                seen.append(x.copy())
            if left <= _FORCING * worst or self.run.out_of_time:
                break
            leap = extrapolated(np.array(seen[:-1]), np.diff(seen, axis=0))
            leap = np.where((leap * x > 0) | (limits[0] == 0), leap, 0.0).clip(*limits[1:])
            if model(leap, moved := X @ (leap - start)) < model(x, scores):
                x, scores = leap, moved
        step = np.zeros_like(u)
        step[used] = x - start
        return step

    def _working_set(self, u: Array, gradient: Array) -> tuple[Indices, float]:
        """The weights to work on, and the length of the worst one's least subgradient."""
        up = np.where(u < self.high, -gradient - self.l1s * np.where(u < 0, -1, 1), 0.0)
        down = np.where(u > self.low, gradient - self.l1s * np.where(u > 0, -1, 1), 0.0)
        violation = np.maximum(np.maximum(up, down), 0)
        free = (self.low < u) & (u < self.high) & ((u != 0) | (self.l1s == 0))
        waiting = np.flatnonzero(~free & (violation > 0))
        count = max(_FIRST_JOINED, int(free.sum()))
        free[waiting[np.argsort(-violation[waiting])[:count]]] = True
        return np.flatnonzero(free), float(violation.max())


def _epoch(
    values: Array, rows: Indices, starts: Indices, slope: Array, start: Array, diagonal: Array,
    curvature: Array, l1: Array, low: Array, high: Array, x: Array, scores: Array,
) -> float:  # fmt: skip
    """Minimise over each weight in turn, keeping `scores` = X(x - start): the worst violation."""
    worst = 0.0
    for j in range(len(x)):
        column, at = values[starts[j] : starts[j + 1]], rows[starts[j] : starts[j + 1]]
        pull = slope[j] + diagonal[j] * (x[j] - start[j])
        for k in range(len(column)):
            pull += column[k] * scores[at[k]]
        aim, reach = x[j] - pull / curvature[j], l1[j] / curvature[j]
        new = min(max(aim - min(max(aim, -reach), reach), low[j]), high[j])
        if new != x[j]:
            move, x[j] = new - x[j], new
            worst = max(worst, abs(move) * curvature[j])
            for k in range(len(column)):
                scores[at[k]] += move * column[k]
    return worst
