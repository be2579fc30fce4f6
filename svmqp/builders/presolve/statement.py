"""Terms as a program: each is a penalty, a bound, a constraint or a sample.

Of a term that is not one variable's own, a side with no cap is a constraint, and any other is a
sample. Where there are no samples, constraints with a positive offset may be a hard margin's.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.builders.constraints import anchored
from svmqp.builders.presolve.own_terms import OwnTerms
from svmqp.builders.presolve.rows import Costs, alike, sampled
from svmqp.builders.presolve.terms import SIDES, Terms, require_few, spelled
from svmqp.data.arrays import Array, product
from svmqp.data.covariance import no_errors
from svmqp.program.constraints import Constraints, one_sided
from svmqp.program.evaluation import reciprocal
from svmqp.program.losses import Hinge
from svmqp.program.penalties import Elastic, GroupNorms, Penalty

# Rows with this share of non-zeros are multiplied faster as a dense array.
_DENSE_SHARE = 0.1
# An optimum under this share of the least cost that the problem's numbers suggest is negligible.
_NEGLIGIBLE = 1e-3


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
        self._own = own = OwnTerms(terms, 0 if extras.groups else d)
        linear = spelled(sp.csr_array([terms.p + own.linear]), defined, as_array=True)[0]
        constant = terms.constant + own.constant
        is_limit, caps = self._sides(d, bool(extras.losses or linear.any() or constant))
        self._limits = one_sided(terms.A, *np.where(is_limit[::-1], terms.t, np.inf * SIDES))
        G = sp.csr_array(spelled(self._limits.G, defined))
        h = self._limits.h
        self._costly = np.flatnonzero(caps.any(axis=0))
        least = _least_cost(terms)
        costs = extras.losses or self._costs(caps, d, least or 1.0)
        penalty: Penalty = extras.groups or Elastic(own.l1[:d], own.l2[:d])

        # The intercept has no penalty, constraint, cost or errors of its own.
        free = penalty.free(d)
        plain = np.isin(np.arange(d), np.setdiff1d(free, G.indices)) & ~own.is_bounded[:d]
        plain &= (linear == 0) & (costs.noise.sum_diagonal(np.ones(len(costs.t))) == 0)
        self._sampled = sampled(costs, plain)
        program = self._sampled.program
        weights = self._sampled.weights
        self.is_whole = not ((extras.losses and caps.any()) or (extras.groups and program.mixed))

        # A plain model has solvers for any width. So has the expected hinge, under any constraint.
        is_plain = not (len(h) or linear.any() or program.mixed or program.hard)
        takes_any_width = is_plain or isinstance(costs.loss, Hinge)
        require_few(len(free) if takes_any_width else d, "Without its slacks, this problem has")

        penalty, self.scale = _simplest(penalty.on_columns(weights)).rescaled(1.0, len(weights))
        limits = Constraints(tuple(own.box[:, weights]) if own.is_bounded.any() else None)
        if len(h):
            limits = anchored(replace(limits, G=G[:, weights], h=h), np.zeros(len(weights)))
        self.program = replace(
            program,
            C=program.C / self.scale,
            penalty=penalty,
            constraints=limits,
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
        x[self._sampled.weights] = w
        return np.append(x, self._defined @ x[: self._defined.shape[1]])

    def multipliers(self, x: Array, alpha: Array, mu: Array, pull: Array, size: float) -> Array:
        """The terms', from the program's and its `pull` on each weight, in the terms' own scale."""
        found = self._own.multipliers(x, np.bincount(self._sampled.weights, pull, len(x)), size)
        return found - mu @ self._limits.sides + self.of_samples(alpha)

    def of_samples(self, alpha: Array) -> Array:
        """What the samples' multipliers add to the terms'."""
        found = np.zeros(len(self._terms.t))
        if len(self._costly):
            found[self._costly] = np.bincount(self._sampled.source, self._sampled.share * alpha)
        return found

    def _sides(self, d: int, has_other_costs: bool) -> tuple[Array, Array]:
        """Which sides are constraints, and the caps of those that are samples. Both (2, terms)."""
        terms = self._terms
        own = self._own
        is_limit = terms.is_hard & ~own.taken
        caps = np.where(is_limit | own.taken, 0.0, abs(terms.ends))
        # Beside other constraints, a few rows with a positive offset are no sign of a classifier.
        margins = is_limit[1] & terms.is_inequality & (terms.t > 0)
        has_other_limits = own.is_bounded.any() or is_limit.sum() > margins.sum()
        if margins.sum() > d * has_other_limits and not (has_other_costs or caps.any()):
            caps[1, margins] = np.inf
            is_limit[1, margins] = False
        return is_limit, caps

    def _costs(self, caps: Array, d: int, cost: float) -> Costs:
        """A program needs a sample, so if there is none it gets one that never costs anything."""
        if not len(self._costly):
            caps = np.array([[0, cost]])
            return Costs(np.zeros((1, d)), -np.ones(1), caps, np.zeros(1), no_errors(d))
        terms = self._terms
        rows = self._costly
        A = terms.A[rows]
        X = spelled(A, self._defined, A.nnz > _DENSE_SHARE * len(rows) * d)
        return Costs(X, terms.t[rows], caps.T[rows], terms.softness[rows], no_errors(d))


@np.errstate(all="ignore")
def _least_cost(terms: Terms) -> float:
    """The least that any variable costs at its own size; or 0, if nothing gives one a size.

    That size is the least at which it matches a term's offset, or its square its linear cost. So
    no scaling of rows or columns changes the answer, and no huge bound or cost inflates it.
    """
    A = terms.A
    curvature = reciprocal(terms.softness) @ A**2
    inverse = curvature * reciprocal(abs(terms.p))
    np.maximum.at(inverse, A.indices, product(abs(A), reciprocal(abs(terms.t[:, None]))).data)
    size = reciprocal(np.where(inverse, inverse, inverse.max()))
    costs = size * (np.abs(terms.p) + size * curvature)
    return float(min(costs[costs > 0], default=0))


def _simplest(penalty: Penalty) -> Penalty:
    """With one number for each norm whose weights are all alike, as the usual penalties have."""
    if not penalty.norms:
        return penalty
    l1, l2 = (float(part[0]) if alike(part) else part for part in penalty.norms)
    return Elastic(l1, l2)
