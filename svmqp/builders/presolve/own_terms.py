"""The terms of one variable each, which are its penalty and its bounds."""

from typing import Any

import numpy as np

from svmqp.builders.presolve.terms import SIDES, Terms
from svmqp.data.arrays import EPS, Array, Indices


class OwnTerms:
    """A parabola is a ridge, a kink at 0 is an L1 penalty, and a side with no cap is a bound.

    Together they cost l1·|x| + l2·x²/2 + linear·x + constant, within a box. `taken` marks their
    sides, shape (terms, 2). Only the first d variables have any. A term of none is a constant.
    """

    def __init__(self, terms: Terms, d: int) -> None:
        A = terms.A
        counts = np.diff(A.indptr)
        first = np.append(A.indices, 0)[A.indptr[:-1]]
        self._index = index = np.flatnonzero((counts == 0) | ((counts == 1) & (first < d)))
        self._terms = own = terms.take(index)
        self._column = first[index] * counts[index]
        self._a = a = own.A.sum(axis=1)
        self._size = len(terms.p)

        caps = own.caps
        ridge = (own.softness > 0) & (caps == np.inf).all(axis=1) & (a != 0)
        kink = (own.softness == 0) & (own.t == 0) & (caps < np.inf).all(axis=1)
        bound = own.is_hard & (a != 0)[:, None]
        self._whole = ridge | kink | (a == 0)
        self._range = (np.where(bound | kink[:, None], caps, 0.0) * SIDES).T
        self.taken = np.zeros((len(counts), 2), bool)
        self.taken[index] = bound | self._whole[:, None]

        self._add_up_costs(ridge, kink)
        self._join_bounds(bound)

    def _add_up_costs(self, ridge: Array, kink: Array) -> None:
        """A kink with uneven slopes is an even one, and a linear cost."""
        own, a = self._terms, self._a
        curvature = ridge / np.where(ridge, own.softness, 1)
        below, above = np.where(kink, own.caps.T, 0)
        tilt = np.where(np.abs(above - below) > 8 * EPS * above, (above - below) / 2, 0)
        self.l1 = self._by_column(np.abs(a) * (below + above) / 2)
        self.l2 = self._by_column(curvature * a**2)
        self.linear = -self._by_column(a * (curvature * own.t + tilt))
        alpha = own.multipliers(own.t) * (ridge | (a == 0))
        self.constant = alpha @ (own.t - own.softness * alpha / 2)

    def _join_bounds(self, bound: Array) -> None:
        """Bounds that cross are made to touch. No point will then pass for feasible."""
        own, a = self._terms, self._a
        term, side = np.nonzero(bound)
        facing = np.sign(a[term]) * SIDES[side]
        ends = np.full((2, self._size), -np.inf)  # the lower bounds, and minus the upper ones
        places = (facing < 0).astype(int), self._column[term]
        np.maximum.at(ends, places, facing * own.t[term] / a[term])
        is_never_met = own.is_hard & (np.outer(own.t * (a == 0), SIDES) > 0)
        self.is_contradictory = (ends.sum(axis=0) > 0).any() or is_never_met.any()
        self._box = np.array([ends[0], np.maximum(ends[0], -ends[1])]) + 0.0
        self.is_bounded = np.isfinite(ends).any(axis=0)

    def box_of(self, variables: Indices) -> Any:
        """Their (low, high), or None if no variable has a bound."""
        return tuple(self._box[:, variables]) if self.is_bounded.any() else None

    def multipliers(self, x: Array, pull: Array, size: float) -> Array:
        """Those of all the terms, with 0 for the others. They balance the `pull` on each variable.

        What its ridge leaves goes to its kinks and bounds, nearest first. One counts as slack if
        its distance, as a share of x, is more than its force's share of the objective's `size`,
        or if the ridge alone would stop the variable short of it.
        """
        own, a = self._terms, self._a
        m = own.t - own.A @ x
        alpha = own.multipliers(m) * self._whole
        left = pull + self.linear + self._by_column(a * alpha)
        low, high = self._range
        movable = np.flatnonzero((high > low) & (a != 0))
        distance = np.abs(m / np.where(a, a, 1))
        movable = movable[np.argsort(distance[movable])]
        reach = np.abs(x[self._column]).max(initial=0)
        while len(movable):
            column, nearest = np.unique(self._column[movable], return_index=True)
            term = movable[nearest]
            binds = distance[term] * size <= np.abs(left[column]) * reach**2
            binds &= distance[term] * self.l2[column] <= np.abs(left[column])
            moved = np.clip(alpha[term] - binds * left[column] / a[term], low[term], high[term])
            left[column] += a[term] * (moved - alpha[term])
            alpha[term] = moved
            movable = np.delete(movable, nearest)
        return np.bincount(self._index, alpha, len(self.taken))

    def _by_column(self, values: Array) -> Array:
        return np.bincount(self._column, values, self._size).astype(float)
