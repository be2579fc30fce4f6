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

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.builders.presolve.terms import Terms
from svmqp.data.arrays import EPS, TINY, Array, Indices, product

# A variable that starts in more terms than this seldom comes down to three.
_MOST_TERMS = 8
# Atoms nest a few deep, and a chain of variables shortens by a third in each round.
_MAX_ROUNDS = 24
# A sum under this share of its parts has cancelled exactly, but for rounding.
_CANCELLED = 64 * EPS


class _Entries(NamedTuple):
    """One term for each of some columns: its number, its coefficient, and the rest of its row.

    `rest` is that row times a random vector, which tells if it is 0, or a multiple of another.
    """

    term: Any
    a: Any
    rest: Any


@dataclass(frozen=True, eq=False)
class _Round:
    """Merges of terms `first` and `second` of `before`, each of which removes a `column`.

    `twins`, shape (2, triples), has the two merges that share a column. `combination` takes the
    old terms to the new, of which the merged ones come first. `first_yields`, shape (2, merges), is
    whether the first term sets the merged α's lower limit, and its upper one.
    """

    before: Terms
    after: Terms
    column: Indices
    first: _Entries
    second: _Entries
    twins: Indices
    anchor: Array
    combination: sp.csr_array
    first_yields: Array

    def shortfalls(self, m: Array) -> Array:
        return self.combination @ (m - self.before.softness * self.anchor)

    def multipliers(self, alpha: Array) -> Array:
        # What two opposed inequalities have in common does nothing.
        unit = np.abs(self.first.a[self.twins])
        forces = alpha[self.twins] * unit
        alpha = alpha.copy()
        alpha[self.twins] = (forces - forces.min(axis=0)) / unit
        return _difference(self.anchor, -alpha @ self.combination)

    def fill(self, u: Array, m: Array) -> None:
        """Set the removed variables. `m` is the shortfalls before the merges, with those at 0.

        Where the merged α is at a limit, the term that set the limit yields. The other is then at
        m = softness·α, which gives the variable.
        """
        softness = self.before.softness
        merged = self.shortfalls(m)
        alpha = self.after.multipliers(merged)
        is_above = (merged > self.after.softness * alpha)[: len(self.column)]
        spare = m - softness * (self.anchor + alpha @ self.combination)
        values = np.where(
            np.choose(is_above, self.first_yields),
            spare[self.second.term] / self.second.a,
            spare[self.first.term] / self.first.a,
        )
        # A variable of twins must meet both inequalities.
        up = np.sign(self.first.a[self.twins])
        values[self.twins] = up * (up * values[self.twins]).max(axis=0)
        u[self.column] = values


class Merged:
    """`terms` is the same problem in the variables `columns`, which include all that are `kept`."""

    def __init__(self, whole: Terms, kept: Array) -> None:
        self.whole = whole
        A = whole.A
        counts = np.bincount(A.indices, minlength=len(kept))
        self._thin = thin = np.flatnonzero((counts <= _MOST_TERMS) & ~kept)
        sizes = np.bincount(A.indices, np.abs(A.data), len(kept)) / (counts + TINY)
        # Random weights on columns of one size: each row's `rest` is its product with them.
        random = np.random.default_rng(0).uniform(1, 2, len(kept)) / np.where(sizes, sizes, 1)
        weights = np.append(random[thin], 1.0)
        random[thin] = 0

        # Only the thin columns are carried through the rounds, and one sum of all the others.
        carried = sp.hstack([A[:, thin], sp.csr_array((A @ random)[:, None])], "csr")
        terms = replace(whole, A=carried, p=np.append(whole.p[thin], 0.0))
        self._rounds: list[_Round] = []
        combination = sp.eye_array(A.shape[0], format="csr")
        left = np.ones(len(kept), bool)
        while len(self._rounds) < _MAX_ROUNDS and (merges := _merged(terms, weights)):
            self._rounds.append(merges)
            terms = merges.after
            combination = merges.combination @ combination
            left[thin[merges.column]] = False

        self._combination = combination
        self.columns = np.flatnonzero(left)
        A = A if left.all() else A[:, self.columns]
        anchor = self.multipliers(np.zeros(len(terms.t)))
        used = np.flatnonzero(anchor)
        p = whole.p[left] - anchor[used] @ A[used]
        p[np.abs(p) <= _CANCELLED * (np.abs(anchor[used]) @ abs(A[used]))] = 0
        if self._rounds:
            A = _combined(combination, A, terms.low < terms.high)
        self.terms = replace(terms, A=A, p=p)

    def point(self, x: Array) -> Array:
        """The best u that has the values x in `columns`."""
        u = np.zeros(len(self.whole.p))
        u[self.columns] = x
        removed = np.zeros(len(self._thin) + 1)
        shortfalls = [self.whole.t - self.whole.A @ u]
        for merges in self._rounds:
            shortfalls.append(merges.shortfalls(shortfalls[-1]))
        for merges, m in zip(self._rounds[::-1], shortfalls[-2::-1], strict=True):
            merges.fill(removed, m - merges.before.A @ removed)
        u[self._thin] += removed[:-1]
        return u

    def multipliers(self, alpha: Array) -> Array:
        """Those of the whole's terms, from those of `terms`."""
        for merges in reversed(self._rounds):
            alpha = merges.multipliers(alpha)
        return np.clip(alpha, self.whole.low, self.whole.high)

    def sources(self, marked: Array) -> Array:
        """A mask of the whole's terms that went into the marked ones."""
        return marked @ abs(self._combination) > 0


def _difference(a: Array, b: Array) -> Array:
    """a - b, without the rounding that would leave a free variable a cost, and so no minimum."""
    return np.where(np.abs(a - b) > _CANCELLED * np.abs(b), a - b, 0.0)


def _combined(combination: sp.csr_array, A: sp.csr_array, is_busy: Array) -> sp.csr_array:
    """The product, without what rounding leaves of rows that cancel: it would pass for a row.

    A term whose α can only be 0 is not busy. Its row is empty, so that it holds on to no variable.
    """
    combination = product(combination, is_busy[:, None])
    rows = combination @ A
    most = np.abs(combination.data).max(initial=0) * np.abs(A.data).max(initial=0)
    if np.abs(rows.data).min(initial=np.inf) > _CANCELLED * most:
        return rows
    return rows * (abs(rows) > _CANCELLED * (abs(combination) @ abs(A)))


@np.errstate(divide="ignore", invalid="ignore")
def _merged(terms: Terms, weights: Array) -> _Round | None:
    """One round, of merges that share no term. The last column stands for all the thick ones."""
    counts = np.bincount(terms.A.indices, minlength=len(weights))[:-1]
    if not ((counts > 0) & (counts <= 3)).any():
        return None
    column, first, second, twins = _independent(terms, weights)
    if not len(column):
        return None
    ratio = first.a / second.a
    at_zero, (low, high), yields = _limits(terms, column, first, second)

    # The anchor leaves no linear term if it can. That makes |m| of max(m, -m), not m + max(0, -2m).
    balanced = at_zero * second.rest / (ratio * second.rest - first.rest)
    balanced[twins] = 0
    start = np.clip(np.where(np.isfinite(balanced + low + high), balanced, 0.0), low, high)
    anchor = np.zeros(len(terms.t))
    anchor[first.term] = start
    anchor[second.term] = _difference(at_zero, ratio * start)

    # A one-sided term is turned to face m > 0, as an inequality does.
    sign = np.where(high > start, 1.0, -1.0)
    ends = np.array([low, high]) - start
    ends = np.where(sign > 0, ends, -ends[::-1])
    yields = np.where(sign > 0, yields, yields[::-1])

    # The merged terms come first, and then the others. The term that is nothing stays the last.
    is_other = np.ones(len(terms.t), bool)
    is_other[first.term] = is_other[second.term] = False
    is_other[-1] = True
    others = np.flatnonzero(is_other)
    new = np.append(np.arange(len(column)), np.arange(len(column) + len(others)))
    old = np.concatenate([first.term, second.term, others])
    shares = np.concatenate([sign, -sign * ratio, np.ones(len(others))])
    combination = sp.csr_array((shares, (new, old)))
    low, high = np.hstack([ends, [terms.low[others], terms.high[others]]])

    is_left = np.bincount(column, minlength=len(terms.p)) == 0
    pulled = terms.softness * anchor
    after = Terms(
        _combined(combination, product(terms.A, is_left[None, :]), low < high),
        combination @ (terms.t - pulled),
        low,
        high,
        combination**2 @ terms.softness,
        _difference(terms.p, anchor @ terms.A),
        terms.constant + np.vdot(anchor, terms.t - pulled / 2),
    )
    return _Round(terms, after, column, first, second, twins, anchor, combination, yields)


def _limits(
    terms: Terms, column: Indices, first: _Entries, second: _Entries
) -> tuple[Array, Array, Array]:
    """α₂ at α₁ = 0; the (low, high) that both terms leave α₁; and which the first one sets."""
    at_zero = terms.p[column] / second.a
    ends = [(at_zero - end[second.term]) * (second.a / first.a) for end in (terms.low, terms.high)]
    own = np.array([terms.low[first.term], terms.high[first.term]])
    both = np.array([np.maximum(own[0], np.minimum(*ends)), np.minimum(own[1], np.maximum(*ends))])
    return at_zero, both, both == own


def _independent(terms: Terms, weights: Array) -> tuple[Indices, _Entries, _Entries, Indices]:
    """(columns, first terms, second terms, twins) of merges that can all be made at once.

    Where two want one term, a random priority decides, as in Luby's algorithm (1986).
    """
    by_column = terms.A.tocsc()
    counts = np.diff(by_column.indptr)[:-1]
    whole = terms.A @ weights
    rounding = _CANCELLED * (abs(terms.A) @ weights)
    nothing = len(terms.t) - 1

    def entries(column: Indices, k: int) -> _Entries:
        present = counts[column] > k
        place = by_column.indptr[column] + k * present
        term = np.where(present, by_column.indices[place], nothing)
        a = np.where(present, by_column.data[place], 1.0)
        rest = (whole[term] - a * weights[column]) * present
        return _Entries(term, a, rest * (np.abs(rest) > rounding[term]))

    # A merged term has the first one's scale. Like rows must choose alike, or their losses differ.
    pairs = np.flatnonzero((counts == 1) | (counts == 2))
    is_equality = terms.is_equality
    one, two = _in_order(
        lambda each: is_equality[each.term] + 2 * (each.rest == 0) + 4 * (each.term == nothing),
        [entries(pairs, k) for k in range(2)],
    )
    _, (low, high), _ = _limits(terms, pairs, one, two)
    allowed = low <= high
    allowed &= ~(is_equality[one.term] & is_equality[two.term])  # they might cancel to rounding

    # Of three terms, the shared one is that which is no inequality, or has the least in its row.
    triples = np.flatnonzero(counts == 3)
    three = _in_order(
        lambda each: np.where(terms.is_inequality[each.term], -np.abs(each.rest / each.a), 1),
        [entries(triples, k) for k in range(3)],
    )
    allowed = np.append(allowed, _exclusive(terms, triples, *three))

    wanted = np.hstack([[one.term, two.term, two.term], [each.term for each in three]])
    priority = allowed * np.random.default_rng(len(allowed)).uniform(1, 2, len(allowed))
    best = np.zeros(len(terms.t))
    np.maximum.at(best, wanted.ravel(), np.tile(priority, 3))
    best[nothing] = 0
    paired, tripled = np.split(allowed & (priority >= best[wanted].max(axis=0)), [len(pairs)])

    def chosen(of_pairs: Array, *of_triples: Array) -> Array:
        return np.concatenate([of_pairs[paired], *(each[tripled] for each in of_triples)])

    first = _Entries(*map(chosen, one, three[0], three[1]))
    second = _Entries(*map(chosen, two, three[2], three[2]))
    twins = np.arange(paired.sum(), len(first.term)).reshape(2, -1)
    return chosen(pairs, triples, triples), first, second, twins


def _in_order(key: Callable[[_Entries], Array], entries: list[_Entries]) -> list[_Entries]:
    """Each column's two or three entries, sorted by exchanges."""
    for k in (0, 1, 0)[: 2 * len(entries) - 3]:
        pair = entries[k : k + 2]
        swap = key(pair[1]) < key(pair[0])
        entries[k : k + 2] = (
            _Entries(*map(partial(np.where, swap), *each)) for each in (pair[::-1], pair)
        )
    return entries


def _exclusive(
    terms: Terms, column: Indices, one: _Entries, two: _Entries, shared: _Entries
) -> Array:
    """Whether two inequalities cannot both move a variable from where its third term wants it.

    How far each would move it is an affine function. Either their sum is a constant that is not
    positive, or the second one is.
    """
    alpha = terms.p[column] / shared.a
    wanted = (terms.t[shared.term] - terms.softness[shared.term] * alpha) / shared.a
    at = np.array([terms.t[each.term] / each.a - wanted for each in (one, two)]) * np.sign(one.a)
    slope = np.array([each.rest / each.a - shared.rest / shared.a for each in (one, two)])
    opposed = np.abs(slope.sum(axis=0)) <= _CANCELLED * np.abs(slope).sum(axis=0)
    return (
        terms.is_inequality[one.term]
        & terms.is_inequality[two.term]
        & (one.a * two.a > 0)
        & (terms.low[shared.term] <= alpha)
        & (alpha <= terms.high[shared.term])
        & ((opposed & (at.sum(axis=0) <= 0)) | ((slope[1] == 0) & (at[1] <= 0)))
    )
