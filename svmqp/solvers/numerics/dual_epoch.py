"""An epoch of dual coordinate descent, and the flat layouts in which its loop reads the rows."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dpotrf, dtrtrs

from svmqp.data.arrays import TINY, Array, Indices, Matrix, read_only
from svmqp.data.sparse_loops import csr_arrays
from svmqp.runtime.compiling import CACHE_LINE, helper, prefetch

# Work is counted in cells read. A visit to a term costs this many more, and a call of NumPy's this.
CELLS_A_TERM, CELLS_A_CALL = 20, 5000
# The penalty on Σαy, as a share of a term's own curvature. More would slow every step.
BALANCE_STIFFNESS = 0.01
# Going this far past a coordinate's minimum saves about a sixth of the epochs. Under 2 it descends.
_OVER_RELAXATION = 1.25
# However few of its weights are free, a term keeps this share of its curvature.
_LEAST_BEND = 1e-3
# How many rows ahead memory is asked for, and how many of their cells, for short and long rows.
_FETCH_SHORT, _FETCH_LONG, _LONG_ROW = (3, 160), (1, 1000), 200
# More weights than this overflow a core's own cache, so those of the next row are asked for too.
_CACHED_WEIGHTS = 2**17
# Rows may repeat. This share added to the diagonal lets their products be factored all the same.
_RIDGE = 1e-10


class Layout(NamedTuple):
    """Row i is values[starts[i]:starts[i + 1]]. With no `columns`, it fills the leading ones."""

    values: Array
    columns: Indices
    starts: Indices


def flat(X: Matrix) -> Layout:
    if sp.issparse(X):
        return Layout(*csr_arrays(X))
    return _dense(X.reshape(-1), np.full(len(X), X.shape[1]))


def triangular(X: Array, rows: Indices, w: Array) -> tuple[Layout, Array] | None:
    """These k rows, which are in order, and w, in a basis where the j-th has only j entries.

    With LLᵀ = XXᵀ, the rows of L have the same inner products, and L⁻¹Xw gives the same scores.
    """
    chosen = X[rows]
    products = np.dot(chosen, chosen.T)
    products.flat[:: len(rows) + 1] *= 1 + _RIDGE
    L, failed = dpotrf(products, lower=True)
    if failed:
        return None
    lengths = np.zeros(len(X), int)
    lengths[rows] = np.arange(1, len(rows) + 1)
    return _dense(L[np.tri(len(rows), dtype=bool)], lengths), dtrtrs(L, chosen @ w, lower=True)[0]


def _dense(values: Array, lengths: Indices) -> Layout:
    starts = np.append(0, lengths.cumsum()).astype(np.uint64)
    return Layout(*map(read_only, (values, np.zeros(0, np.uint32), starts)))


def shuffle(order: Indices, uniform: Array) -> None:
    """Fisher and Yates's shuffle, to be compiled. NumPy's would take a tenth of a sparse epoch."""
    for i in range(1, len(order)):
        j = int(uniform[i] * (i + 1))
        order[i], order[j] = order[j], order[i]


@helper
def soft_threshold(x: float, kink: float, l1: float) -> tuple[float, float]:
    """x moved up to l1 towards the kink, and how much further than l1 it was from there."""
    return min(max(kink, x - l1), x + l1), abs(x - kink) - l1


def epoch(
    values: Array, columns: Indices, starts: Indices, table: Array, gain: float,
    shape: Array, alpha: Array, v: Array, w: Array, b: float, excess: float, rho: float,
    active: Indices, leeway: float,
) -> tuple[int, float, float, float, float]:  # fmt: skip
    """Step past the minimum over each active α in turn: successive over-relaxation.

    `table` has each term's numbers side by side, so that one fetch brings them all. `shape` has
    each weight's kink, l1 and bounds: w is gain·v, moved up to l1 towards the kink, and clipped.
    If it is empty, w is v.
    A term at a bound, and clear of its kink by a third of `leeway`, is dropped from `active`.
    Returns the terms kept, Σαy, the gap and the largest violation seen, and the cells read.
    """
    kept, gap, worst, cells, width = 0, 0.0, 0.0, 0.0, table.shape[1]
    # The order is random, so ask memory early for the rows to come: a long one, or a few short.
    ahead, reach = _FETCH_SHORT if len(columns) or len(w) < _LONG_ROW else _FETCH_LONG
    for place, i in enumerate(active):
        if place + 2 * ahead < len(active):
            later, soon = active[place + 2 * ahead], active[place + ahead]
            prefetch(table, later * width)
            prefetch(table, later * width + width - 1)
            prefetch(alpha, later)
            prefetch(starts, later)
            for cell in range(
                starts[soon], min(starts[soon + 1], starts[soon] + reach), CACHE_LINE
            ):
                prefetch(values, cell)
                if len(columns):
                    prefetch(columns, cell)
            if len(columns) and len(w) > _CACHED_WEIGHTS:
                following = active[place + 1]
                for cell in range(starts[following], starts[following + 1]):
                    prefetch(w, columns[cell])
        y, floor, cap, curvature = table[i, 0], table[i, 1], table[i, 2], table[i, 3]
        offset, softness, one = table[i, 4], table[i, 5], table[i, 6]
        # A slice of the row would count its references, which takes a tenth of a sparse epoch.
        first, stop, score = starts[i], starts[i + 1], one * (b + rho * excess)
        if len(columns):
            for k in range(first, stop):
                score += values[k] * w[columns[k]]
        else:
            for j in range(stop - first):
                score += values[first + j] * w[j]
        cells += stop - first
        m = offset - y * score - softness * alpha[i]
        room = cap - alpha[i] if m > 0 else alpha[i] - floor
        if room <= 0 and abs(m) > leeway / 3:
            continue
        active[kept], kept = i, kept + 1
        if room <= 0:
            continue
        room = min(room, abs(m) / (2 * softness)) if softness else room
        gap, worst = gap + abs(m) * (room if room < np.inf else alpha[i]), max(worst, abs(m))
        step = _OVER_RELAXATION * abs(m) / curvature
        if len(shape):
            # Weights that are held add no curvature, until the first of them is pulled free.
            squares, nearness = 0.0, 0.0
            for k in range(first, stop):
                j = columns[k] if len(columns) else k - first
                shrunk, past_kink = soft_threshold(gain * v[j], shape[j, 0], shape[j, 1])
                held = abs(shrunk - min(max(shrunk, shape[j, 2]), shape[j, 3])) - min(past_kink, 0)
                squares += values[k] * values[k] * (held == 0)
                nearness = max(nearness, abs(values[k]) * (held > 0) / (held + TINY))
            bend = gain * squares + softness + rho * one + _LEAST_BEND * curvature
            step = max(step, abs(m) / max(bend, abs(m) * gain * nearness))
        new = min(max(alpha[i] + (step if m > 0 else -step), floor), cap)
        push = (new - alpha[i]) * y
        alpha[i], excess = new, excess + push * one
        if len(shape):
            for k in range(first, stop):
                j = columns[k] if len(columns) else k - first
                v[j] += push * values[k]
                shrunk = soft_threshold(gain * v[j], shape[j, 0], shape[j, 1])[0]
                w[j] = min(max(shrunk, shape[j, 2]), shape[j, 3])
        elif len(columns):
            for k in range(first, stop):
                w[columns[k]] += push * values[k]
        else:
            for j in range(stop - first):
                w[j] += push * values[first + j]
    return kept, excess, gap, worst, cells
