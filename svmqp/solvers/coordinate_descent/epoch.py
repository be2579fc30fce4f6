"""One visit to each active row, and the flat layouts in which the compiled loop reads them."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dpotrf, dtrtrs

from svmqp.data.arrays import Array, Indices, Matrix, read_only
from svmqp.runtime.compiling import prefetch


class Layout(NamedTuple):
    """Row i is values[starts[i]:starts[i + 1]]. With no `columns`, it fills the leading ones."""

    values: Array
    columns: Indices
    starts: Indices


def flat(X: Matrix) -> Layout:
    if sp.issparse(X):
        columns = X.indices.view(f"u{X.indices.itemsize}")
        return Layout(*map(read_only, (X.data, columns, X.indptr.astype(np.uint64))))
    return _dense(X.reshape(-1), np.full(len(X), X.shape[1]))


def triangular(X: Array, rows: Indices, w: Array) -> tuple[Layout, Array] | None:
    """These k rows, which are in order, and w, in a basis where the j-th has only j entries.

    With LLᵀ = XXᵀ, the rows of L have the same inner products, and L⁻¹Xw gives the same scores.
    """
    chosen = X[rows]
    products = np.dot(chosen, chosen.T)
    products.flat[:: len(rows) + 1] *= 1 + 1e-10  # rows may repeat
    L, failed = dpotrf(products, lower=True)
    if failed:
        return None
    lengths = np.zeros(len(X), int)
    lengths[rows] = np.arange(1, len(rows) + 1)
    return _dense(L[np.tri(len(rows), dtype=bool)], lengths), dtrtrs(L, chosen @ w, lower=True)[0]


def _dense(values: Array, lengths: Indices) -> Layout:
    starts = np.append(0, lengths.cumsum()).astype(np.uint64)
    return Layout(*map(read_only, (values, np.zeros(0, np.uint32), starts)))


def epoch(
    values: Array, columns: Indices, starts: Indices, y: Array, cost: Array, curvature: Array,
    alpha: Array, w: Array, b: float, excess: float, rho: float, active: Indices, leeway: float,
) -> tuple[int, float, float, float, float]:  # fmt: skip
    """Minimise over each active α in turn.

    A row at a bound, and clear of the margin by a third of `leeway`, is dropped from `active`.
    Returns the rows kept, Σαy, the gap and the largest violation seen, and the cells read.
    """
    kept, gap, worst, cells = 0, 0.0, 0.0, 0.0
    # The order is random, so ask memory early for the rows to come: a long one, or a few short.
    ahead, reach = (3, 160) if len(columns) or len(w) < 200 else (1, 1000)
    for place, i in enumerate(active):
        if place + 2 * ahead < len(active):
            later, soon = active[place + 2 * ahead], active[place + ahead]
            for per_row in (y, cost, curvature):
                prefetch(per_row, later)
            prefetch(alpha, later)
            prefetch(starts, later)
            for cell in range(starts[soon], min(starts[soon + 1], starts[soon] + reach), 8):
                prefetch(values, cell)
                if len(columns):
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
