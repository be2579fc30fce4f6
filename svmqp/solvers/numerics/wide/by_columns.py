"""Minimise a `RowModel` by coordinate descent on its weights, which needs no ridge.

Only the weights that are free, or are pulled off their kinks, take part. It differs from the
textbook method in that b follows every move at once, as if the columns were centred, and in that
moves are over-relaxed.
"""

import numpy as np

from svmqp.data.arrays import Array, Indices, read_only
from svmqp.runtime.compiling import compiled
from svmqp.solvers.numerics.dual_epoch import CELLS_A_CALL, CELLS_A_TERM, soft_threshold
from svmqp.solvers.numerics.wide.columns import Columns
from svmqp.solvers.numerics.wide.model import RowModel
from svmqp.solvers.run import Run

# At most as many weights join at once as are free already, or else this share of the rows.
_FIRST_JOINED = 0.4
# Each move is this many times the best one. On text that saves a third of the epochs.
_RELAXATION = 1.2
# Setting a step up costs several epochs, so it gets at least this many.
_LEAST_EPOCHS = 3
# Columns are kept in single precision, so centring leaves at least this share of their curvature.
_LEAST_CENTRED = 1e-6


def by_columns(
    model: RowModel, g: Columns, target: float, cells: float, run: Run
) -> tuple[Array, bool]:
    """Δ, and whether the worst violation fell to `target` within so many `cells`.

    `g` is the model's, by columns.
    """
    used, h = _working_set(model), model.h[model.curved]
    sums, squares = g.gather(used, model.h)
    per_unit_b = model.program.intercept / (h.sum() + model.diagonal[-1])
    diagonal = model.diagonal[used]
    curvature = diagonal + np.maximum(squares - per_unit_b * sums**2, _LEAST_CENTRED * squares)
    of_model = (vector[used] for vector in (model.slope, -model.u, model.l1, *model.limits))
    table = read_only(np.column_stack([sums, diagonal, curvature, *of_model]))

    delta, scores = np.zeros(len(used)), np.zeros(len(h), np.float32)
    db, worst = -per_unit_b * model.slope[-1], np.inf
    an_epoch = int((g.ends - g.starts).sum()) + CELLS_A_TERM * len(used) + CELLS_A_CALL
    for epochs in range(1, int(cells / an_epoch) + _LEAST_EPOCHS):
        worst, db = compiled(_epoch)(
            g.values, g.rows, g.starts, g.ends, table, per_unit_b, _RELAXATION, delta, scores, db
        )
        if (worst <= target and epochs >= _LEAST_EPOCHS) or run.out_of_time:
            break
    step = np.zeros_like(model.u)
    step[used], step[-1] = delta, db
    return step, worst <= target


def _working_set(model: RowModel) -> Indices:
    used, violations = model.is_free[:-1].copy(), model.violations[:-1]
    waiting = np.flatnonzero(~used & (violations > 0))
    count = max(int(_FIRST_JOINED * len(model.h)) + 1, int(used.sum()))
    used[waiting[np.argsort(-violations[waiting])[:count]]] = True
    return np.flatnonzero(used)


def _epoch(
    values: Array, rows: Indices, starts: Indices, ends: Indices, table: Array, per_unit_b: float,
    relaxation: float, delta: Array, scores: Array, db: float,
) -> tuple[float, float]:  # fmt: skip
    """Move each weight in turn, keeping `scores` = sqrt(h)·gΔw: the worst violation, and Δb."""
    worst = 0.0
    for j in range(len(delta)):
        total, diagonal, slope = table[j, 0], table[j, 1], table[j, 3]
        curvature = table[j, 2] / relaxation
        kink, l1, low, high = table[j, 4], table[j, 5], table[j, 6], table[j, 7]
        column, at = values[starts[j] : ends[j]], rows[starts[j] : ends[j]]
        of_rows = np.float32(0)
        for k in range(len(column)):
            of_rows += column[k] * scores[at[k]]
        pull = slope + diagonal * delta[j] + total * db + of_rows
        aim, reach = delta[j] - pull / curvature, l1 / curvature
        new = min(max(soft_threshold(aim, kink, reach)[0], low), high)
        if new != delta[j]:
            move, delta[j] = new - delta[j], new
            db -= per_unit_b * total * move
            worst = max(worst, abs(move) * curvature)
            for k in range(len(column)):
                scores[at[k]] += np.float32(move) * column[k]
    return worst, db
