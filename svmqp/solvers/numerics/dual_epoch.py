"""Epochs of coordinate ascent on a dual, for `coordinate_descent` and for Newton's wide steps.

    maximise  Σ (offset·α - k(α)) - R*(Σαyx) - b·e - ρe²/2        with e = Σ α·y·ones

over floor ≤ α ≤ cap. k is softness·α²/2, or for a logistic term the function whose slope is
1 + logit(α/cap). A step moves one α past the maximum along it, as in successive over-relaxation,
and costs that row's non-zeros. One α cannot move alone and keep e at 0. So e is penalised, and b,
its multiplier, moves by ρe after each epoch: an augmented Lagrangian. A weight without a ridge is
treated alike. It is lent one, whose centre follows it after each epoch.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import EPS, TINY, Array, Indices, csr_arrays, read_only
from svmqp.data.rows import Rows
from svmqp.program import Program
from svmqp.runtime.compiling import CACHE_LINE, compiled, helper, prefetch

# Work is counted in cells read. A visit to a term costs this many more, and a call of NumPy's this.
CELLS_A_TERM = 20
CELLS_A_CALL = 5000
# Going this far past a coordinate's optimum saves a sixth to a third of the epochs. Any factor
# under 2 still improves the dual.
OVER_RELAXATION = 1.25
# ρ, as a share of a term's own curvature. More would slow every step.
_BALANCE_STIFFNESS = 0.01
# A rare column without a ridge adds the curvature of this many rows. With 1 it is slow to settle.
_RARE_STIFFNESS = 4
# The order is random, so memory is asked early for the row that is this many places on.
_AHEAD = 2


class DualTerms(NamedTuple):
    """An entry for each term, or one for them all."""

    y: Array | float
    floor: Array | float
    cap: Array | float
    offset: Array
    softness: Array
    ones: Array
    logistic: Array | float = 0.0


class _Dual(NamedTuple):
    """Row i is values[starts[i]:starts[i + 1]], in `columns` unless it is dense.

    The tables have a term's or a weight's numbers side by side, so that one fetch brings them all.
    A weight's are its kink, its two bounds and its l1. Under a plain ridge there are none.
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
    """α, which changes in place; w and b; and the `active` terms, which are visited.

    R is Σ ridge·w²/2, with the program's L1 penalty and bounds on w + `origin`. v is Σαyx. The
    `loose` weights have little or no ridge. Inside, the columns are scaled to a ridge of 1.
    `violation` is the most that a term broke its KKT condition by.
    """

    def __init__(
        self,
        program: Program,
        X: Rows,
        terms: DualTerms,
        ridge: Array,
        alpha: Array,
        v: Array,
        origin: Array | float = 0.0,
    ) -> None:
        self.alpha = alpha
        self.loose = loose = np.flatnonzero(program.l2 == 0)
        # The terms' own curvature, as a harmonic mean. A logistic term has least at half its cap.
        softness = 1 / np.mean(1 / np.where(terms.logistic, 4 / terms.cap, terms.softness))
        stiffened = with_lent_ridge(X, ridge, loose, softness)
        self._lent = 1 - ridge[loose] / stiffened[loose]
        self._centre = self.drift = np.zeros(len(loose))
        self._root = root = np.sqrt(stiffened)
        X = X if (root == 1).all() else X.scaled(1 / root)
        squares = X.squared_norms()
        w = v = v / root
        self._stops = [stop - origin for stop in (0.0, *(program.box or (-np.inf, np.inf)))]
        table = np.zeros((0, 4))
        if program.box or program.l1.any():
            table = np.column_stack([*(stop * root for stop in self._stops), program.l1 / root])
            w = _shrunk(v, table)
        self.rho = _BALANCE_STIFFNESS * (np.mean(squares * terms.ones) + softness or 1.0)
        self.b = 0.0
        self.imbalance = float(alpha @ (terms.y * terms.ones))
        self.active = np.arange(len(alpha))
        self.violation = np.inf
        self.cells_read = 0.0
        self._rng = np.random.default_rng(0)
        of_terms = read_only(np.column_stack(np.broadcast_arrays(*terms, squares)))
        self._dual = _Dual(*_flat(X), of_terms, read_only(table), self.rho, alpha, v, w)

    @property
    def w(self) -> Array:
        scaled = self._dual.w
        if not len(self._dual.shrinkage):
            return scaled / self._root
        # Scaling back must not move a weight off its kink or bound.
        at_stops = list(scaled == self._dual.shrinkage.T[:-1])
        return np.select(at_stops, self._stops, scaled / self._root)

    @property
    def ridge_cost(self) -> float:
        return float(self._dual.w @ self._dual.w / 2)

    @property
    def pull(self) -> Array:
        """How much of each loose weight's v only its lent ridge has answered."""
        return self._lent * self.drift * self._root[self.loose]

    def recentre(self, centre: Array) -> None:
        """Move the lent ridges to these loose weights. `drift` is how far, in scaled weights."""
        dual = self._dual
        loose = self.loose
        centre = centre * self._root[loose]
        self.drift = centre - self._centre
        self._centre = centre
        dual.v[loose] += self._lent * self.drift
        if len(dual.shrinkage):
            dual.w[loose] = _shrunk(dual.v[loose], dual.shrinkage[loose])

    def take_one(self, shrink: bool) -> float:
        """Visit the active terms in a random order: the sum of the gaps that they were found at.

        With `shrink`, a term at a bound leaves them if it is well clear of its kink.
        """
        self._rng.shuffle(self.active)
        clear = self.violation / 3 if shrink else np.inf
        kept, self.imbalance, gap, self.violation, cells = compiled(_epoch)(
            self._dual, self.active, self.b, self.imbalance, clear
        )
        self.active = self.active[:kept]
        self.b += self.rho * self.imbalance
        self.recentre(self._dual.w[self.loose] / self._root[self.loose])
        self.cells_read += cells + CELLS_A_TERM * kept + CELLS_A_CALL
        return gap


def mostly_ridged(program: Program) -> bool:
    """Whether so few weights lack a ridge that a dual method can lend them one."""
    return int(np.count_nonzero(program.l2 == 0)) ** 2 < len(program.l2)


def with_lent_ridge(X: Rows, ridge: Array, loose: Indices, softness: float = 0.0) -> Array:
    """The ridge, raised so that no `loose` column adds much to the curvature of its rows.

    A full column then adds as much as b does.
    """
    if not len(loose):
        return ridge
    lent = np.zeros(len(ridge))
    lent[loose] = np.inf
    squares = X.column_squares(np.ones(X.shape[0]))
    typical = squares @ (1 / (ridge + lent)) / X.shape[0] + softness or 1.0
    cells = (X.matrix[:, loose] != 0).sum(axis=0)
    lent[loose] = (
        squares[loose] / (typical * (_BALANCE_STIFFNESS * cells + _RARE_STIFFNESS)) + TINY**0.5
    )
    return np.maximum(ridge, lent)


def _shrunk(v: Array, table: Array) -> Array:
    kink, low, high, l1 = table.T
    return kink.clip(v - l1, v + l1).clip(low, high)


def _flat(X: Rows) -> tuple[Array, Indices, Indices]:
    if sp.issparse(X.matrix):
        return csr_arrays(X.matrix)
    n, d = X.shape
    starts = np.arange(n + 1, dtype=np.uint64) * np.uint64(d)
    return read_only(X.matrix.ravel()), read_only(np.zeros(0, np.uint32)), read_only(starts)


@helper
def soft_threshold(x: float, kink: float, l1: float) -> float:
    """x moved up to l1 towards the kink."""
    return min(max(kink, x - l1), x + l1)


@helper
def _logistic_step(alpha: float, cap: float, m: float, curvature: float) -> tuple[float, float]:
    """The α' at which m - curvature·(α' - α) = 1 + logit(α'/cap), and about the gap that α had.

    Newton's method on the logit converges from anywhere, if it stops at the inflection on its way.
    """
    new = alpha
    logit = first = np.log((alpha + TINY**0.5) / (cap - alpha + cap * EPS))
    change = np.inf
    while abs(change) > 1:  # a shorter step lands near enough, since the next epoch takes another
        residual = m - 1 - logit - curvature * (new - alpha)
        change = residual / (1 + curvature * new * (1 - new / cap))
        if logit * (logit + change) < 0:
            logit = 0.0
            change = np.inf
        else:
            logit += change
        new = cap / (1 + np.exp(-logit))
    return new, (m - 1 - first) ** 2 * new * (1 - new / cap) / 2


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
        y, floor, cap, offset, softness, one, logistic, squares = terms[i]
        first = starts[i]
        stop = starts[i + 1]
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
        if logistic or room > 0 or abs(m) <= clear:
            active[kept] = i
            kept += 1
        if room <= 0 and not logistic:
            continue
        room = min(room, abs(m) / (2 * softness)) if softness else room
        share = abs(m) * (room if room < np.inf else alpha[i])
        violation = max(violation, abs(m))

        # ── the step
        curvature = (squares + softness + rho * one + TINY**0.5) / OVER_RELAXATION
        new = min(max(alpha[i] + m / curvature, floor), cap)
        if logistic:
            new, share = _logistic_step(alpha[i], cap, m, curvature)
        gap += share
        push = (new - alpha[i]) * y
        alpha[i] = new
        imbalance += push * one

        # ── v and w
        if len(shrinkage):
            for k in range(first, stop):
                j = columns[k] if len(columns) else k - first
                v[j] += push * values[k]
                kink, low, high, l1 = shrinkage[j]
                w[j] = min(max(soft_threshold(v[j], kink, l1), low), high)
        elif len(columns):
            for k in range(first, stop):
                w[columns[k]] += push * values[k]
        else:
            for j in range(stop - first):
                w[j] += push * values[first + j]
    return kept, imbalance, gap, violation, cells
