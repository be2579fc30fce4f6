"""The weights that are allowed: a box, and linear inequalities G w ≤ h."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import EPS, TINY, Array, Indices, Matrix, product
from svmqp.program.equilibration import power_of_two
from svmqp.records import record
from svmqp.runtime.resources import require_room

# G w - h is trusted to this share of the size of its terms.
_ROUNDING = 8 * EPS
# A projection leaves only its own rounding, or what clipping to the box then undid.
_MAX_PROJECTIONS = 8
# A row with this many times the worst violation to spare cannot bind a projection.
_FAR = 1e6
# A projection takes in this many rows at a time, and one for each weight.
_ROWS_AT_ONCE = 200
# A weight that a projection leaves this share of was meant to be 0.
_CANCELLED = 1e-7
# In a projection, breaking a row by this much costs the same as a move of unit length.
_SOFTNESS = 1e-5
# A projection that leaves more than this share of the violation has found no feasible point.
_ENOUGH_LEFT = 0.5
# An active set that has changed this often for each row and column is cycling.
_CHANGES_EACH = 10


class Sided(NamedTuple):
    """Limits on some rows A as G w ≤ h, where G is `sides` @ A."""

    sides: sp.csr_array
    G: sp.csr_array
    h: Array


def one_sided(A: Matrix, low: Array, high: Array) -> Sided:
    """Each finite side of low ≤ A w ≤ high, row by row, with the lower before the upper."""
    limits = np.column_stack([-low, high])
    row, side = np.nonzero(limits < np.inf)
    sides = product(sp.eye_array(len(low), format="csr")[row], 2.0 * side[:, None] - 1)
    return Sided(sides, (sides @ A).sorted_indices(), limits[row, side] + 0.0)


@record
class Constraints:
    """low ≤ w ≤ high for `box` = (low, high), and G w ≤ h for a CSR matrix G of shape (k, d).

    An equality is two rows. `anchor` is a w that meets them all, if clipping 0 does not give one.
    `tolerance` is how far the rounding of the user's own h has made the rows contradict each other.
    """

    box: tuple[Array, Array] | None = None
    G: Matrix = None
    h: Any = None
    anchor: Array | None = None
    tolerance: Any = 0.0

    def __bool__(self) -> bool:
        return self.box is not None or self.count > 0

    @property
    def count(self) -> int:
        """The number of rows of G."""
        return 0 if self.G is None else len(self.h)

    def clip(self, w: Array) -> Array:
        """The nearest w in the box."""
        return w if self.box is None else np.clip(w, *self.box)

    def excess(self, w: Array) -> Array:
        """G w - h, which is positive in the rows that w breaks."""
        return self.G @ w - self.h

    def rounding(self, w: Array) -> Array:
        """How much of each row's excess rounding may account for."""
        return _ROUNDING * (self.sizes @ np.abs(w) + np.abs(self.h)) + self.tolerance

    def as_rows(self, d: int) -> tuple[Matrix, Array]:
        """(G, h), with a further row for each finite bound on the d weights."""
        low, high = self.box or np.outer([-np.inf, np.inf], np.ones(d))
        _, G, h = one_sided(sp.eye_array(d), low, high)
        return (sp.vstack([self.G, G], "csr"), np.append(self.h, h)) if self.count else (G, h)

    def met_by(self, w: Array) -> bool:
        """Whether G w ≤ h holds as well as `projected` can make it.

        Where the constraints meet at 0, no projection is accurate relative to its own result.
        """
        noise = _ROUNDING * self.row_sizes * np.abs(w).max() + TINY
        return bool((self.excess(w) <= self.rounding(w) + noise).all())

    def binding(self, w: Array, mu: Array, objective: float, typical: Array) -> Array:
        """μ, with 0 for each row that is slack.

        At the exact optimum either a row's μ or its slack is 0. Short of that, the row counts as
        slack if slack / size > μ·size / objective. Its size is |G|·(|w| + typical) + |h|. Without
        the `typical` size of each weight, a row whose weights are all near 0 would have none.
        """
        size = self.sizes @ (np.abs(w) + typical) + np.abs(self.h)
        return np.where(mu * size**2 < -self.excess(w) * objective, 0.0, mu)

    def on_columns(self, columns: Indices, w: Array) -> Constraints:
        """Those on these weights, while the others are 0, as they are in the feasible w."""
        box = self.box and (self.box[0][columns], self.box[1][columns])
        return replace(
            self, box=box, G=self.G[:, columns] if self.count else None, anchor=w[columns]
        )

    def violation(self, w: Array) -> float:
        """The largest distance of w outside the box, or excess of a row over its Σ|Gⱼ|."""
        outside = float(np.abs(w - self.clip(w)).max())
        return max(outside, (self.excess(w) / self.row_sizes).max()) if self.count else outside

    def restored(self, w: Array) -> Array:
        """A w nearby that meets the constraints, to within rounding; failing that, the anchor."""
        if (found := self.projected(w)) is not None:
            return found
        return self.clip(np.zeros_like(w)) if self.anchor is None else self.anchor

    def projected(self, w: Array) -> Array | None:
        """A w nearby that meets the constraints, or None.

        Weights at 0 or on the box stay there, if moving the others is enough.
        """
        w = self.clip(w)
        if not self.count or not np.isfinite(w).all():
            return w
        for _ in range(_MAX_PROJECTIONS):
            excess = self.excess(w)
            rounding = self.rounding(w)
            if (excess <= rounding).all():
                return w
            room = rounding / 2 - excess
            pinned = w == 0
            for side in self.box or ():
                pinned |= w == side
            move = self._shortest_move(w, room, self._used[~pinned[self._used]], False)
            if move is None:
                move = self._shortest_move(w, room, self._used, True)
            if move is None:
                break
            cancelled = np.abs(w + move) <= _CANCELLED * np.abs(w)
            w = self.clip(np.where(cancelled, 0.0, w + move))
        return w if self.met_by(w) else None

    def rescaled(self, factor: float) -> Constraints:
        """The constraints on factor·w, with each row of G divided by its `row_sizes`."""
        box = self.box and (self.box[0] * factor, self.box[1] * factor)
        if not self.count:
            return Constraints(box)
        G = sp.csr_array(self.G / self.row_sizes[:, None])
        anchor = None if self.anchor is None else self.anchor * factor
        per_row = factor / self.row_sizes
        return Constraints(box, G, self.h * per_row, anchor, self.tolerance * per_row)

    @cached_property
    def sizes(self) -> Matrix:
        """|G|."""
        return abs(self.G)

    @cached_property
    def squares(self) -> Matrix:
        return self.G**2

    @cached_property
    def row_sizes(self) -> Array:
        """About each row's Σ|Gⱼ|. Dividing by it is exact."""
        return power_of_two(self.sizes.sum(axis=1))

    @cached_property
    def _used(self) -> Indices:
        return np.flatnonzero(np.bincount(self.G.indices))

    def _shortest_move(self, w: Array, room: Array, columns: Indices, freely: bool) -> Array | None:
        """The shortest Δ on these columns with G Δ ≤ room.

        Each weight moves in proportion to its own size; or `freely`, but within the box.
        """
        unit = np.bincount(columns, None if freely else np.abs(w[columns]), len(w))
        lengths = np.sqrt(self.squares @ unit**2)
        room = np.where(lengths > 0, room / (lengths + TINY), np.copysign(np.inf, room))
        if not 0 < (worst := -room.min()) < np.inf:
            return None
        room /= worst
        lengths += TINY
        move = np.zeros_like(w)
        # Of many rows, few bind: start with the worst, and add those that the move then breaks.
        near = np.zeros(0, np.intp)
        spare = np.where(room < _FAR, room, np.inf)
        while len(
            more := np.argsort(spare)[: _ROWS_AT_ONCE + len(columns)][: (spare < np.inf).sum()]
        ):
            near = np.append(near, more)
            require_room(
                (len(near), len(columns)), "The constraints in use", "State fewer of them."
            )
            A = self.G[near][:, columns].toarray() * unit[columns] / lengths[near, None]
            found = None if freely and self.box else _least_distance(A, room[near])
            if found is None and freely:  # a linear program also minds bad scaling less
                down, up = np.abs((self.box or np.full((2, 1), np.inf)) - w)[:, columns] / worst
                found = _least_in_a_box(A, room[near], down, up)
            if found is None:
                return None
            move[columns] = unit[columns] * found
            spare = room - self.G @ move / lengths
            spare[near] = spare[spare >= 0] = np.inf
        return worst * move


def _least_distance(A: Array, room: Array) -> Array | None:
    """The shortest x with A x ≤ room, for rows of unit length and a least room of -1; or None.

    Each row may be broken a little, since redundant ones contradict each other by their rounding.
    The dual is a non-negative least-squares problem, whose residual points along (x, -1).
    """
    _, residual = nearest_in_cone(-np.vstack([A.T, _SOFTNESS * np.eye(len(A)), room]))
    x = residual[: A.shape[1]] / max(-residual[-1], TINY)
    return x if (A @ x - room).max() < _ENOUGH_LEFT else None


def _least_in_a_box(A: Array, room: Array, down: Array, up: Array) -> Array | None:
    """The x of least Σ|xⱼ| with A x ≤ room and -down ≤ x ≤ up; or None.

    As rows of `_least_distance`, the bounds of d weights would cost d³. A linear program takes them
    for nothing.
    """
    from scipy.optimize import milp

    most = np.append(up, down)
    rows = np.hstack([A, -A])
    parts = milp(np.ones(len(most)), bounds=(0, most), constraints=(rows, -np.inf, room)).x
    return None if parts is None else np.subtract(*np.split(parts, 2))


def nearest_in_cone(A: Array) -> tuple[Array, Array]:
    """The x ≥ 0 that takes A x nearest to (0, …, 0, 1), and the residual. If it cycles, x = 0."""
    from scipy.optimize import nnls

    target = np.append(np.zeros(len(A) - 1), 1.0)
    try:
        x, _ = nnls(A, target, maxiter=_CHANGES_EACH * sum(A.shape))
    except RuntimeError:
        x = np.zeros(A.shape[1])
    return x, A @ x - target
