"""Remove each variable that is in only two terms, by merging those terms into one.

Its column of Aᵀα = p says a₁α₁ + a₂α₂ = pⱼ, which leaves one multiplier for the two:

    α₁ = anchor₁ + α        α₂ = anchor₂ - r·α        r = a₁/a₂

The merged term has the row A₁ - r·A₂, the softness s₁ + r²s₂, and the limits of both. This is the
rule for springs in series. It turns a slack with a linear cost into a hinge, one with a square
cost into a square, an epigraph variable into |m|, and it substitutes what an equality defines.

A variable in one term has a partner whose α is 0. One in three terms goes too if two of them are
inequalities that cannot both push on the third, as u ≥ m and u ≥ -m cannot: each is merged with it.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.builders.presolve.terms import CANCELLED, Terms, unless_cancelled
from svmqp.data.arrays import TINY, Array, Indices, product

# Atoms nest a few deep, and a chain of variables shortens by a third in each round.
_MAX_ROUNDS = 24


class _Entries(NamedTuple):
    """Entries of A: the column and the term of each, its coefficient, and the rest of its row.

    `rest` is that row times a random vector, which tells if it is 0, or a multiple of another.
    """

    column: Any
    term: Any
    a: Any
    rest: Any

    def take(self, places: Any) -> _Entries:
        return _Entries(*(field[places] for field in self))


class _Round:
    """Merges of the terms of `first` and `second`, each of which removes their column.

    `twins`, shape (2, triples), has the two merges that share a column. `combination` takes the
    terms `before` to those `after`, of which the merged ones come first.
    """

    @np.errstate(all="ignore")
    def __init__(self, before: Terms, first: _Entries, second: _Entries, twins: Indices) -> None:
        self.before = before
        self.first = first
        self.second = second
        self.twins = twins
        ratio = first.a / second.a
        at_zero, ends = _limits(before, first, second)

        # The anchor leaves no linear term if it can: max(m, -m) is |m|, and not m + max(0, -2m).
        balanced = at_zero * second.rest / (ratio * second.rest - first.rest)
        balanced[twins] = 0
        start = np.clip(np.where(np.isfinite(balanced + sum(ends)), balanced, 0.0), *ends)
        self.anchor = anchor = np.zeros(len(before.t))
        anchor[first.term] = start
        anchor[second.term] = unless_cancelled(at_zero - ratio * start, at_zero)

        # A one-sided term is turned to face m > 0, as an inequality does.
        sign = np.where(ends[1] > start, 1.0, -1.0)
        # Whether it is the first term that sets the merged α's lower limit, and its upper one.
        self.first_yields = _turned(ends == before.ends.take(first.term, 1), sign)

        # The term that is nothing stays the last.
        others = np.append(np.delete(np.arange(len(anchor)), [first.term, second.term]), -1)
        each = sp.eye_array(len(anchor), format="csr")
        merged = each[first.term] - product(each[second.term], ratio[:, None])
        self.combination = sp.vstack([product(merged, sign[:, None]), each[others]], "csr")
        ends = np.hstack([_turned(sign * (ends - start), sign), before.ends.take(others, 1)])
        self.after = Terms(
            _combined(self.combination, before.A, ends),
            self.shortfalls(before.t),
            ends,
            self.combination**2 @ before.softness,
            unless_cancelled(before.p - anchor @ before.A, abs(anchor) @ abs(before.A)),
            before.constant + np.vdot(anchor, before.t - before.softness * anchor / 2),
        )

    def shortfalls(self, m: Array) -> Array:
        return self.combination @ (m - self.before.softness * self.anchor)

    def multipliers(self, alpha: Array) -> Array:
        # What two opposed inequalities have in common does nothing.
        unit = np.abs(self.first.a[self.twins])
        forces = alpha[self.twins] * unit
        alpha = alpha.copy()
        alpha[self.twins] = (forces - forces.min(axis=0)) / unit
        return unless_cancelled(self.anchor + alpha @ self.combination, self.anchor)

    def values(self, m: Array) -> Array:
        """The removed variables. `m` is the shortfalls before the merges, with those at 0.

        Where the merged α is at a limit, the term that set the limit yields. The other is then at
        m = softness·α, which gives the variable.
        """
        first = self.first
        second = self.second
        merged = self.shortfalls(m)
        alpha = self.after.multipliers(merged)
        is_above = (merged > self.after.softness * alpha)[: len(first.a)]
        spare = m - self.before.softness * (self.anchor + alpha @ self.combination)
        values = np.where(
            np.choose(is_above, self.first_yields),
            spare[second.term] / second.a,
            spare[first.term] / first.a,
        )
        # A variable of twins must meet both inequalities.
        up = np.sign(first.a[self.twins])
        values[self.twins] = up * (up * values[self.twins]).max(axis=0)
        return values


class Merged:
    """`terms` is the same problem in the variables `columns`, which include all that are `kept`."""

    def __init__(self, whole: Terms, kept: Array) -> None:
        self.whole = terms = whole
        counts = np.bincount(whole.A.indices, minlength=len(kept))
        # Random weights on columns of one size: each row's `rest` is its product with them.
        sizes = abs(whole.A).sum(axis=0) / (counts + TINY)
        weights = np.random.default_rng(0).uniform(1, 2, len(kept)) / np.where(sizes, sizes, 1)
        self._rounds: list[_Round] = []
        left = np.ones(len(kept), bool)
        while len(self._rounds) < _MAX_ROUNDS and (merges := _next_round(terms, kept, weights)):
            self._rounds.append(merges)
            terms = merges.after
            left[merges.first.column] = False
        self.columns = np.flatnonzero(left)
        self.terms = replace(terms, A=terms.A[:, left], p=terms.p[left])

    def point(self, x: Array) -> Array:
        """The best u that has the values x in `columns`."""
        u = np.bincount(self.columns, x, len(self.whole.p)) + 0.0
        for merges in reversed(self._rounds):
            u[merges.first.column] = merges.values(merges.before.t - merges.before.A @ u)
        return u

    def multipliers(self, alpha: Array) -> Array:
        """Those of the whole's terms, from those of `terms`."""
        for merges in reversed(self._rounds):
            alpha = merges.multipliers(alpha)
        return np.clip(alpha, *self.whole.ends)

    def sources(self, marked: Array) -> Array:
        """A mask of the whole's terms that went into the marked ones."""
        for merges in reversed(self._rounds):
            marked = marked @ abs(merges.combination) > 0
        return marked


def _turned(sides: Array, sign: Array) -> Array:
    return np.where(sign > 0, sides, sides[::-1])


def _combined(combination: sp.csr_array, A: sp.csr_array, ends: Any) -> sp.csr_array:
    """The product. A term whose α can only be 0 gets an empty row, to hold on to no variable."""
    combination = product(combination, ends.any(axis=0)[:, None])
    rows = combination @ A
    if abs(rows.data).min(initial=np.inf) > CANCELLED * abs(combination).max() * abs(A.data).max():
        return rows  # which spares a second product
    return unless_cancelled(rows, abs(combination) @ abs(A))


def _limits(terms: Terms, first: _Entries, second: _Entries) -> tuple[Array, Array]:
    """α₂ at α₁ = 0, and the (low, high) that both terms leave α₁."""
    at_zero = terms.p[first.column] / second.a
    ratio = second.a / first.a
    low, high = _turned((at_zero - terms.ends.take(second.term, 1)) * ratio, -ratio)
    own = terms.ends.take(first.term, 1)
    return at_zero, np.array([np.maximum(own[0], low), np.minimum(own[1], high)])


def _next_round(terms: Terms, kept: Array, weights: Array) -> _Round | None:
    """Merges that share no term, and so can all be made at once.

    Where two want one term, a random priority decides, as in Luby's algorithm (1986).
    """
    counts = np.bincount(terms.A.indices, minlength=len(kept)) * ~kept
    counts[counts > 3] = 0
    if not counts.any():
        return None
    entries = _entries(terms, counts > 0, weights)

    def in_order(columns: Array, width: int, key: Array) -> Indices:
        """The places of those columns' entries, shape (width, columns). Place -1 fills a gap."""
        slots = np.arange(width)
        starts = np.cumsum(counts) - counts
        places = np.where(slots < counts[columns, None], starts[columns, None] + slots, -1)
        return np.take_along_axis(places, key[places].argsort(kind="stable"), 1).T

    # A merged term has the first one's scale. Like rows must choose alike, or their losses differ.
    is_equality = terms.is_hard.all(axis=0).take(entries.term)
    pairs = in_order((counts == 1) | (counts == 2), 2, is_equality + 2 * (entries.rest == 0))
    _, (low, high) = _limits(terms, *map(entries.take, pairs))
    # Two equalities might cancel to rounding.
    pairs = pairs[:, (low <= high) & ~is_equality[pairs].all(axis=0)]

    # Of three terms, the shared one is that which is no inequality, or has the least in its row.
    key = np.where(terms.is_inequality[entries.term], -np.abs(entries.rest / entries.a), 1)
    triples = in_order(counts == 3, 3, key)
    triples = triples[:, _exclusive(terms, entries.take(triples))]

    wanted = entries.term[np.hstack([pairs[[0, 1, 1]], triples])]
    if not wanted.size:
        return None
    priority = np.random.default_rng(wanted.size).random(wanted.shape[1])
    best = np.zeros(len(terms.t))
    np.maximum.at(best, wanted.ravel(), np.tile(priority, 3))
    best[-1] = 0
    paired, tripled = np.split(priority >= best[wanted].max(axis=0), [pairs.shape[1]])
    one, two, shared = triples[:, tripled]
    first, second = np.hstack([pairs[:, paired], [one, shared], [two, shared]])
    twins = np.arange(paired.sum(), len(first)).reshape(2, -1)
    return _Round(terms, entries.take(first), entries.take(second), twins)


def _entries(terms: Terms, chosen: Array, weights: Array) -> _Entries:
    """Those of the chosen columns, column by column, and last one of the term that is nothing."""
    cells = terms.A[:, chosen].tocsc().tocoo()
    column = np.flatnonzero(chosen)[cells.col]
    own = cells.data * weights[column]
    # Summed apart, an entry leaves no rounding in its own rest, so opposed rows are exactly so.
    beside = np.bincount(cells.row, own)[cells.row] - own
    rest = beside + (terms.A @ (weights * ~chosen))[cells.row]
    return _Entries(*map(np.append, (column, cells.row, cells.data, rest), (0, -1, 1, 0)))


def _exclusive(terms: Terms, three: _Entries) -> Array:
    """Whether two inequalities cannot both move a variable from where its third term wants it.

    How far each would move it is an affine function. Either their sum is a constant that is not
    positive, or the second one is. The entries have shape (3, columns).
    """
    _, term, a, rest = three.take(slice(2))
    shared = three.take(2)
    alpha = terms.p[shared.column] / shared.a
    wanted = (terms.t[shared.term] - terms.softness[shared.term] * alpha) / shared.a
    at = (terms.t[term] / a - wanted) * np.sign(a)
    slope = rest / a - shared.rest / shared.a
    opposed = unless_cancelled(sum(slope), sum(abs(slope))) == 0
    return (
        terms.is_inequality[term].all(axis=0)
        & (a.prod(axis=0) > 0)
        & (alpha == alpha.clip(*terms.ends[:, shared.term]))
        & ((opposed & (sum(at) <= 0)) | ((slope[1] == 0) & (at[1] <= 0)))
    )
