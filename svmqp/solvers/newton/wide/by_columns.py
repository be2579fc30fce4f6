"""Minimise a `RowModel` by coordinate descent on its working set of weights, which needs no ridge.

This is the inner loop of newGLMNET (Yuan, Ho and Lin, 2012). Unlike there, b follows every move at
once, as if the columns were centred, and moves are over-relaxed.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Indices, Matrix, csr_arrays, with_cells
from svmqp.runtime.compiling import compiled
from svmqp.solvers.newton.wide.model import RowModel
from svmqp.solvers.numerics.active_set import Step, violations
from svmqp.solvers.numerics.dual_epoch import CELLS_A_CALL, OVER_RELAXATION, soft_threshold
from svmqp.solvers.run import Run

# It leaves this share of the worst violation.
_FORCING = 0.1
# Setting a step up costs several epochs, so it gets at least this many.
_LEAST_EPOCHS = 3


class Columns(NamedTuple):
    """Column j is values[starts[j]:starts[j + 1]], in the same part of `rows`."""

    values: Array
    rows: Indices
    starts: Indices


def transposed(X: Matrix) -> Columns:
    """Single precision is enough for an inexact step, and keeps a score for each row in cache."""
    X = sp.csr_array(X)
    return Columns(*csr_arrays(with_cells(X, X.data.astype(np.float32)).tocsc().T))


def minimum(model: RowModel, g: Columns, cells: float, run: Run) -> tuple[Step, bool]:
    """The step, and whether it converged within so many `cells`. `g` is the model's."""
    here = model.here
    movable = model.low < 0, model.high > 0
    pulls = violations(here.gradient, model.l1, here.u, *movable).max(axis=0)
    enough = _FORCING * max(pulls.max(), 0)
    # The working set is the weights that are free, and those that are pulled off a kink or a bound.
    free = np.all(movable, axis=0) & ((here.u != 0) | (model.l1 == 0))
    used = np.flatnonzero((free | (pulls > 0))[:-1])

    columns, (sums, squares) = _part(g, used, model.h)
    per_unit_b = model.program.intercept / (model.h.sum() + model.diagonal[-1])
    centred = np.maximum(squares - per_unit_b * sums**2, np.finfo(np.float32).resolution * squares)
    of_model = model.diagonal, here.gradient, -here.u, model.l1, model.low, model.high
    table = np.column_stack([sums, centred, *(vector[used] for vector in of_model)])

    moves = np.zeros(len(used))
    scores = np.zeros(len(model.curved), np.float32)
    db = -per_unit_b * here.gradient[-1]
    for epoch in range(1, int(cells / (columns.starts[-1] + CELLS_A_CALL)) + _LEAST_EPOCHS):
        left, db = compiled(_epoch)(columns, table, per_unit_b, moves, scores, db)
        converged = left <= enough
        if (converged and epoch >= _LEAST_EPOCHS) or run.out_of_time:
            break
    delta = np.zeros_like(here.u)
    delta[used] = moves
    delta[-1] = db
    # Without a ridge the gap is about the worst violation.
    return Step(delta, gap=enough / model.l1.max()), converged


def _part(whole: Columns, used: Indices, h: Array) -> tuple[Columns, Array]:
    """These columns, in the rows with h > 0 and times sqrt(h); and their Σ h x and Σ h x²."""
    values, rows = map(np.empty_like, whole[:2])
    part = Columns(values, rows, np.zeros(len(used) + 1, np.uint64))
    places = (np.cumsum(h > 0) - 1).astype(np.uint32)
    sums = np.empty((2, len(used)))
    compiled(_gather)(whole, used, np.sqrt(h).astype(np.float32), places, part, sums)
    return part, sums


def _gather(
    whole: Columns, used: Indices, roots: Array, places: Indices, part: Columns, sums: Array
) -> None:
    """`places` renumbers the rows. A flat row's cell is overwritten, which needs no branch."""
    end = np.uint64(0)
    for j, column in enumerate(used):
        total = square = 0.0
        for k in range(whole.starts[column], whole.starts[column + 1]):
            row = whole.rows[k]
            cell = whole.values[k] * roots[row]
            part.values[end] = cell
            part.rows[end] = places[row]
            total += np.float64(cell) * roots[row]
            square += np.float64(cell) ** 2
            end += np.uint64(roots[row] > 0)
        sums[0, j] = total
        sums[1, j] = square
        part.starts[j + 1] = end


def _epoch(
    columns: Columns, table: Array, per_unit_b: float, moves: Array, scores: Array, db: float
) -> tuple[float, float]:
    """Move each weight in turn, keeping `scores` = sqrt(h)·gΔw: the worst violation, and Δb."""
    values, rows, starts = columns
    worst = 0.0
    for j in range(len(moves)):
        total, centred, diagonal, gradient, kink, l1, low, high = table[j]
        of_rows = np.float32(0)
        for k in range(starts[j], starts[j + 1]):
            of_rows += values[k] * scores[rows[k]]
        slope = gradient + diagonal * moves[j] + total * db + of_rows
        curvature = (centred + diagonal) / OVER_RELAXATION
        new = soft_threshold(moves[j] - slope / curvature, kink, l1 / curvature)
        new = min(max(new, low), high)
        if new != moves[j]:
            move = new - moves[j]
            moves[j] = new
            db -= per_unit_b * total * move
            worst = max(worst, abs(move) * curvature)
            for k in range(starts[j], starts[j + 1]):
                scores[rows[k]] += np.float32(move) * values[k]
    return worst, db
