"""Terms as a program: each is a penalty, a bound, a constraint or a sample.

Of a term that is not one variable's own, a side with no cap is a constraint, and any other is a
sample. Where there are no samples, constraints with a positive offset may be a hard margin's.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.builders.presolve.own_terms import OwnTerms
from svmqp.builders.presolve.rows import Costs, sampled
from svmqp.builders.presolve.terms import SIDES, Terms, require_few, spelled
from svmqp.data.arrays import EPS, Array
from svmqp.data.covariance import no_errors
from svmqp.program.constraints import Constraints
from svmqp.program.evaluation import reciprocal
from svmqp.program.losses import Hinge
from svmqp.program.penalties import Elastic, GroupNorms, Penalty

# Rows with this share of non-zeros are multiplied faster as a dense array.
_DENSE_SHARE = 0.1
# Redundant equalities whose limits were computed may disagree by this share, and still be meant.
_TOLERANCE = 1e-13
# An optimum under this share of the least cost that the problem's numbers suggest is negligible.
_NEGLIGIBLE = 1e-3
# That cost is read from about this many terms.
_TERMS_READ = 2000


class Extras(NamedTuple):
    """What a cvxpy model has beyond a QP."""

    losses: Costs | None = None
    groups: GroupNorms | None = None


class Statement:
    """`scale` times the objective of `program` is that of the terms and the extras.

    That holds if it `is_whole`: the extras go with samples of only one kind.
    """

    def __init__(self, terms: Terms, defined: Array, extras: Extras) -> None:
        self._terms = terms
        self._defined = defined
        d = len(terms.p) - len(defined)
        # Under a norm, which couples the weights, bounds are constraints like any other.
        own = OwnTerms(terms, 0 if extras.groups else d)
        self._own = own
        limits = terms.is_hard & ~own.taken
        soft = np.where(limits | own.taken, 0.0, terms.caps)
        linear = spelled(sp.csr_array([terms.p + own.linear]), defined, as_array=True)[0]
        constant = terms.constant + own.constant
        bounded = np.isfinite(own.box[:, :d]).any(axis=0)

        # Beside other constraints, a few rows with a positive offset are no sign of a classifier.
        margins = limits[:, 1] & (terms.low == 0) & (terms.t > 0)
        has_other_limits = bounded.any() or limits.sum() > margins.sum()
        has_other_costs = soft.any() or extras.losses or linear.any() or constant
        if margins.sum() > d * has_other_limits and not has_other_costs:
            soft[margins, 1] = np.inf
            limits[margins, 1] = False

        self._limited, side = np.nonzero(limits)
        self._signs = SIDES[side]
        G = sp.csr_array(spelled(terms.A[self._limited], defined) * -self._signs[:, None])
        self._costly = np.flatnonzero(soft.any(axis=1))
        least = _least_cost(terms)
        costs = extras.losses or self._costs(soft, d, least or 1.0)
        penalty: Penalty = extras.groups or Elastic(own.l1[:d], own.l2[:d])
        # The intercept has no penalty, constraint, cost or errors of its own.
        plain = np.isin(np.arange(d), np.setdiff1d(penalty.free(d), G.indices))
        plain &= ~bounded & (linear == 0) & (costs.noise.sum_diagonal(np.ones(len(costs.t))) == 0)
        self._sampled = sampled(costs, plain)
        weights = np.delete(np.arange(d), self._sampled.b_column)
        self._weights = weights

        program = self._sampled.program
        self.is_whole = not ((extras.losses and soft.any()) or (extras.groups and program.mixed))
        # A plain model has solvers for any width. So has the expected hinge, under any constraint.
        is_plain = not (len(side) or linear.any() or program.mixed or program.hard)
        is_plain |= bool(extras.losses and isinstance(extras.losses.loss, Hinge))
        require_few(len(penalty.free(d)) if is_plain else d, "Without its slacks, this problem has")

        penalty = penalty.on_columns(weights)
        if norms := penalty.norms:
            penalty = Elastic(_shared(norms.l1), _shared(norms.l2))
        penalty, self.scale = penalty.rescaled(1.0, len(weights))
        box = tuple(own.box[:, weights]) if bounded.any() else None
        self.program = replace(
            program,
            C=program.C / self.scale,
            penalty=penalty,
            constraints=_anchored(box, G[:, weights], -self._signs * terms.t[self._limited]),
            linear=linear[weights] / self.scale if linear.any() else None,
            constant=constant / self.scale,
            floor=_NEGLIGIBLE * least / self.scale,
        )

    @property
    def has_anchor(self) -> bool:
        """Whether a point is known that meets the bounds and the constraints."""
        limits = self.program.constraints
        return not (self._own.is_contradictory or (limits.count and limits.anchor is None))

    def point(self, w: Array, b: float) -> Array:
        """The terms' variables."""
        x = np.full(len(self._terms.p) - len(self._defined), b / self._sampled.b_scale)
        x[self._weights] = w
        return np.append(x, self._defined @ x[: self._defined.shape[1]])

    def multipliers(self, x: Array, alpha: Array, mu: Array, pull: Array, size: float) -> Array:
        """The terms', from the program's and its `pull` on each weight, in the terms' own scale."""
        found = self._own.multipliers(x, np.bincount(self._weights, pull, len(x)), size)
        return (
            found
            + np.bincount(self._limited, self._signs * mu, len(found))
            + self.of_samples(alpha)
        )

    def of_samples(self, alpha: Array) -> Array:
        """What the samples' multipliers add to the terms'."""
        found = np.zeros(len(self._terms.t))
        if len(self._costly):
            found[self._costly] = np.bincount(self._sampled.source, self._sampled.share * alpha)
        return found

    def _costs(self, caps: Array, d: int, cost: float) -> Costs:
        """A program needs a sample, so if there is none it gets one that never costs anything."""
        if not len(self._costly):
            caps = np.array([[0, cost]])
            return Costs(np.zeros((1, d)), -np.ones(1), caps, np.zeros(1), no_errors(d))
        terms = self._terms.take(self._costly)
        X = spelled(terms.A, self._defined, terms.A.nnz > _DENSE_SHARE * len(terms.t) * d)
        return Costs(X, terms.t, caps[self._costly], terms.softness, no_errors(d))


@np.errstate(all="ignore")
def _least_cost(terms: Terms) -> float:
    """The least that any variable costs at its own size; or 0, if nothing gives one a size.

    That size is the least at which it matches a term's offset, or its square its linear cost. So
    no scaling of rows or columns changes the answer, and no huge bound or cost inflates it.
    """
    few = terms.take(slice(None, None, len(terms.t) // _TERMS_READ + 1))
    curvature = reciprocal(few.softness) @ few.A**2
    inverse = curvature * reciprocal(np.abs(terms.p))
    per_offset = np.repeat(reciprocal(np.abs(few.t)), np.diff(few.A.indptr))
    np.maximum.at(inverse, few.A.indices, np.abs(few.A.data) * per_offset)
    size = reciprocal(np.where(inverse, inverse, inverse.max()))
    costs = size * (np.abs(terms.p) + size * curvature)
    return float(min(costs[costs > 0], default=0))


def _shared(values: Array) -> Array | float:
    return float(values[0]) if np.ptp(values) <= 8 * EPS * values[0] else values


@np.errstate(all="ignore")
def _anchored(box: tuple[Array, ...] | None, G: sp.csr_array, h: Array) -> Constraints:
    """The constraints, with a w that meets them if one is found."""
    if not len(h):
        return Constraints(box)  # type: ignore[arg-type]
    limits = Constraints(box, G, h)  # type: ignore[arg-type]
    size = (-h / limits.row_sizes).max(initial=0)  # a limit that 0 meets may be huge, and mean none
    limits = replace(limits, tolerance=_TOLERANCE * size * limits.row_sizes)
    anchor = limits.projected(np.zeros(G.shape[1]))
    if anchor is None:
        return limits
    # Now that the weights have sizes, each row can have a tolerance of its own size.
    return replace(limits, anchor=anchor, tolerance=_TOLERANCE * (limits.sizes @ np.abs(anchor)))
