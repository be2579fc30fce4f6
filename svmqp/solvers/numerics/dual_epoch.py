"""Epochs of coordinate ascent on a dual, for `coordinate_descent` and for Newton's wide steps.

    maximise  Σ (offset·α - softness·α²/2) - R*(Σαyx) - b·e - ρe²/2        with e = Σ α·y·ones

over floor ≤ α ≤ cap. A step moves one α past the maximum along it, as in successive
over-relaxation, and costs that row's non-zeros. One α cannot move alone and keep e at 0. So e is
penalised, and b, its multiplier, moves by ρe after each epoch: an augmented Lagrangian.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import TINY, Array, Indices, read_only
from svmqp.data.rows import Rows
from svmqp.data.sparse_loops import csr_arrays
from svmqp.runtime.compiling import CACHE_LINE, compiled, helper, prefetch

# Work is counted in cells read. A visit to a term costs this many more, and a call of NumPy's this.
CELLS_A_TERM = 20
CELLS_A_CALL = 5000
# Going this far past a coordinate's optimum saves a sixth to a third of the epochs. Any factor
# under 2 still improves the dual.
OVER_RELAXATION = 1.25
# ρ, as a share of a term's own curvature. More would slow every step.
_BALANCE_STIFFNESS = 0.01
# However few of its weights are free, a term keeps this share of its curvature.
_LEAST_CURVATURE = 1e-3
# The order is random, so memory is asked early for the row that is this many places on.
_AHEAD = 2


class DualTerms(NamedTuple):
    """An entry for each term. `squares` is its curvature in R*: ‖x‖², if R is ½‖w‖²."""

    y: Array
    floor: Array
    cap: Array
    offset: Array
    softness: Array
    ones: Array
    squares: Array


class Shrinkage(NamedTuple):
    """An entry for each weight: w is gain·v, moved up to l1 towards the kink, and then clipped."""

    gain: Array | float
    kink: Array | float
    l1: Array
    low: Array | float
    high: Array | float


class _Dual(NamedTuple):
    """Row i is values[starts[i]:starts[i + 1]], in `columns` unless it is dense.

    The tables have a term's or a weight's numbers side by side, so that one fetch brings them all.
    """

    values: Array
    columns: Indices
    starts: Indices
    terms: Array
    shrinkage: Array
    rho: float
    alpha: Array
    v: Array
    w: Array


class Epochs:
    """α, v = Σαyx and w, which change in place; b; and the `active` terms, which are visited.

    Without `shrinkage`, w is v. `violation` is the most that a term broke its KKT condition by.
    """

    def __init__(
        self, X: Rows, terms: DualTerms, shrinkage: Shrinkage | None, alpha: Array, v: Array
    ) -> None:
        self.alpha = alpha
        self.v = self.w = v
        table = np.zeros((0, len(Shrinkage._fields)))
        if shrinkage is not None:
            table = np.column_stack(np.broadcast_arrays(*shrinkage))
            gain, kink, l1, low, high = table.T
            self.w = kink.clip(gain * v - l1, gain * v + l1).clip(low, high)
        self.rho = _BALANCE_STIFFNESS * (np.mean(terms.squares * terms.ones) or 1.0)
        self.b = 0.0
        self.imbalance = float(alpha @ (terms.y * terms.ones))
        self.active = np.arange(len(alpha))
        self.violation = np.inf
        self.cells_read = 0.0
        self._rng = np.random.default_rng(0)
        tables = read_only(np.column_stack(terms)), read_only(table)
        self._dual = _Dual(*_flat(X), *tables, self.rho, alpha, v, self.w)

    def take_one(self, shrink: bool) -> float:
        """Visit the active terms in a random order: the sum of the gaps that they were found at.

        With `shrink`, a term at a bound leaves them if it is well clear of its kink.
        """
        compiled(_shuffle)(self.active, self._rng.random(len(self.active)))
        clear = self.violation / 3 if shrink else np.inf
        kept, self.imbalance, gap, self.violation, cells = compiled(_epoch)(
            self._dual, self.active, self.b, self.imbalance, clear
        )
        self.active = self.active[:kept]
        self.b += self.rho * self.imbalance
        self.cells_read += cells + CELLS_A_TERM * kept + CELLS_A_CALL
        return gap


def _flat(X: Rows) -> tuple[Array, Indices, Indices]:
    if sp.issparse(X.matrix):
        return csr_arrays(X.matrix)
    n, d = X.shape
    starts = np.arange(n + 1, dtype=np.uint64) * np.uint64(d)
    return read_only(X.matrix.reshape(-1)), read_only(np.zeros(0, np.uint32)), read_only(starts)


@helper
def soft_threshold(x: float, kink: float, l1: float) -> float:
    """x moved up to l1 towards the kink."""
    return min(max(kink, x - l1), x + l1)


def _shuffle(order: Indices, uniform: Array) -> None:
    """Fisher and Yates's. NumPy's would take a quarter of an epoch of short rows."""
    for i in range(1, len(order)):
        j = int(uniform[i] * (i + 1))
        order[i], order[j] = order[j], order[i]


def _epoch(
    dual: _Dual, active: Indices, b: float, imbalance: float, clear: float
) -> tuple[int, float, float, float, float]:
    """Returns the terms kept, Σαy, the gap and the largest violation seen, and the cells read."""
    values, columns, starts, terms, shrinkage, rho, alpha, v, w = dual
    kept = 0
    gap = violation = cells = 0.0
    for place, i in enumerate(active):
        if place + 2 * _AHEAD < len(active):
            later = active[place + 2 * _AHEAD]
            prefetch(terms, later * terms.shape[1])
            prefetch(terms, (later + 1) * terms.shape[1] - 1)
            prefetch(alpha, later)
            prefetch(starts, later)
            soon = active[place + _AHEAD]
            for cell in range(starts[soon], starts[soon + 1], CACHE_LINE):
                prefetch(values, cell)
                if len(columns):
                    prefetch(columns, cell)

        # ── the term's shortfall, which is the dual's slope along its α
        y, floor, cap, offset, softness, one, squares = terms[i]
        first, stop = starts[i], starts[i + 1]
        score = one * (b + rho * imbalance)
        if len(columns):
            for k in range(first, stop):
                score += values[k] * w[columns[k]]
        else:
            for j in range(stop - first):
                score += values[first + j] * w[j]
        cells += stop - first
        m = offset - y * score - softness * alpha[i]

        # ── shrinking, and the term's share of the gap
        room = cap - alpha[i] if m > 0 else alpha[i] - floor
        if room > 0 or abs(m) <= clear:
            active[kept] = i
            kept += 1
        if room <= 0:
            continue
        room = min(room, abs(m) / (2 * softness)) if softness else room
        gap += abs(m) * (room if room < np.inf else alpha[i])
        violation = max(violation, abs(m))

        # ── the step
        curvature = squares + softness + rho * one + TINY**0.5
        step = OVER_RELAXATION * abs(m) / curvature
        if len(shrinkage):
            # Weights that are held add no curvature, until the first of them is pulled free.
            of_free = softness + rho * one + _LEAST_CURVATURE * curvature
            nearness = 0.0
            for k in range(first, stop):
                j = columns[k] if len(columns) else k - first
                gain = shrinkage[j, 0]
                free = soft_threshold(gain * v[j], shrinkage[j, 1], shrinkage[j, 2])
                in_kink = shrinkage[j, 2] - abs(gain * v[j] - shrinkage[j, 1])
                held = abs(free - w[j]) + max(in_kink, 0)
                of_free += gain * values[k] ** 2 * (held == 0)
                nearness = max(nearness, gain * abs(values[k]) * (held > 0) / (held + TINY))
            step = max(step, abs(m) / max(of_free, abs(m) * nearness))
        new = min(max(alpha[i] + (step if m > 0 else -step), floor), cap)
        push = (new - alpha[i]) * y
        alpha[i] = new
        imbalance += push * one

        # ── v and w
        if len(shrinkage):
            for k in range(first, stop):
                j = columns[k] if len(columns) else k - first
                v[j] += push * values[k]
                free = soft_threshold(shrinkage[j, 0] * v[j], shrinkage[j, 1], shrinkage[j, 2])
                w[j] = min(max(free, shrinkage[j, 3]), shrinkage[j, 4])
        elif len(columns):
            for k in range(first, stop):
                w[columns[k]] += push * values[k]
        else:
            for j in range(stop - first):
                w[j] += push * values[first + j]
    return kept, imbalance, gap, violation, cells
