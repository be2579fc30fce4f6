"""The terms of one variable each, which are its penalty and its bounds."""

from typing import Any

import numpy as np

from svmqp.builders.presolve.terms import SIDES, Terms, unless_cancelled
from svmqp.data.arrays import Array
from svmqp.program.evaluation import reciprocal


class OwnTerms:
    """A parabola is a ridge, a kink at 0 is an L1 penalty, and a side with no cap is a bound.

    Together they cost l1·|x| + l2·x²/2 + linear·x + constant, within a box. `taken` marks their
    sides, shape (2, terms). Only the first d variables have any. A term of none is a constant.
    """

    def __init__(self, terms: Terms, d: int) -> None:
        self._terms = terms
        A, t, softness = terms.A, terms.t, terms.softness
        counts = np.diff(A.indptr)
        first = np.append(A.indices, 0)[A.indptr[:-1]]
        is_own = (counts == 1) & (first < d)
        self._column = first * is_own
        is_uncapped = np.isinf(terms.ends)
        smooth = (counts == 0) | (is_own & (softness > 0) & is_uncapped.all(axis=0))
        kink = is_own & (softness == 0) & (t == 0) & ~is_uncapped.any(axis=0)
        bound = is_own & terms.is_hard
        self._costly = smooth | kink
        self._range = np.where(bound | kink, terms.ends, 0.0)
        self.taken = bound | self._costly

        # A kink with uneven slopes is an even one, and a linear cost.
        low, high = terms.ends[:, kink]
        at_zero = terms.multipliers(t) * smooth
        at_zero[kink] = unless_cancelled(low + high, high) / 2
        self.l1 = (high - low) / 2 @ abs(A[kink])
        self.l2 = reciprocal(softness[smooth]) @ A[smooth] ** 2
        self.linear = -at_zero @ A
        self.constant = at_zero @ (t - softness * at_zero / 2)

        side, term = np.nonzero(bound)
        a = A[term].data
        facing = np.sign(a) * SIDES[side, 0]
        ends = np.full((2, A.shape[1]), -np.inf)  # the lower bounds, and minus the upper ones
        np.maximum.at(ends, (1 * (facing < 0), first[term]), facing * t[term] / a)
        is_never_met = terms.is_hard & (counts == 0) & (SIDES * t > 0)
        self.is_contradictory = np.any(sum(ends) > 0) or is_never_met.any()
        # Bounds that cross are made to touch. No point will then pass for feasible.
        self.box = np.array([ends[0], np.maximum(ends[0], -ends[1])]) + 0.0
        self.is_bounded: Any = np.isfinite(ends).any(axis=0)

    def multipliers(self, x: Array, pull: Array, size: float) -> Array:
        """Those of all the terms, with 0 for the others. They balance the `pull` on each variable.

        What its ridge leaves goes to its kinks and bounds, nearest first. One counts as slack if
        its distance, as a share of x, is more than its force's share of the objective's `size`,
        or if the ridge alone would stop the variable short of it.
        """
        terms = self._terms
        m = terms.t - terms.A @ x
        alpha = terms.multipliers(m) * self._costly
        left = pull + self.linear + alpha @ terms.A
        a = terms.A.sum(axis=1)
        distance = abs(m) * reciprocal(abs(a))
        movable = np.flatnonzero(self._range.any(axis=0))
        movable = movable[np.argsort(distance[movable])]
        reach = np.abs(x[self._column]).max()
        while len(movable):
            column, nearest = np.unique(self._column[movable], return_index=True)
            term = movable[nearest]
            force = left[column]
            binds = distance[term] * size <= abs(force) * reach**2
            binds &= distance[term] * self.l2[column] <= abs(force)
            moved = np.clip(alpha[term] - binds * force / a[term], *self._range[:, term])
            left[column] += a[term] * (moved - alpha[term])
            alpha[term] = moved
            movable = np.delete(movable, nearest)
        return alpha
