"""Check `bounds` and `constraints`, and make sure that some w meets them all."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
import scipy.sparse as sp

from svmqp.data.alignment import in_feature_order
from svmqp.data.arrays import (
    Array,
    Matrix,
    as_floats,
    as_matrix,
    read_only,
    refuse_entries,
    require_finite,
)
from svmqp.data.gaussians import Gaussians
from svmqp.display.words import MOST_NAMED, counted, joined
from svmqp.errors import InputError
from svmqp.program.constraints import Constraints
from svmqp.program.penalties import Penalty

# A multiplier of the feasibility program under this is its solver's rounding.
_NEGLIGIBLE = 1e-9
# Redundant equalities whose limits were computed may disagree by this share, and still be meant.
_TOLERANCE = 1e-13


@dataclass(frozen=True, eq=False)
class StatedConstraints:
    """`on_w` as the program has it, and the way back to the user's `LinearConstraint`s.

    Those have `lengths` rows each. Row k of G is `sign[k]` times their row `origin[k]`, counted
    through them all. Any further rows of G are bounds.
    """

    on_w: Constraints
    lengths: tuple[int, ...] = ()
    origin: Any = ()
    sign: Any = ()

    def multipliers(self, mu: Array) -> list[Array]:
        """One array for each constraint: positive at an upper limit, negative at a lower one."""
        signed = np.bincount(self.origin, self.sign * mu[: len(self.sign)], sum(self.lengths))
        parts = np.split(signed.astype(float), np.cumsum(self.lengths))[:-1]
        return [read_only(part) for part in parts]

    def name(self, row: Any) -> str:
        """What the user called this row of G."""
        which = int(np.searchsorted(np.cumsum(self.lengths), self.origin[row], "right"))
        within = self.origin[row] - sum(self.lengths[:which])
        return f"row {within} of " * (self.lengths[which] > 1) + f"constraints[{which}]"


def as_constraints(
    bounds: Any, constraints: Any, data: Gaussians, penalty: Penalty
) -> StatedConstraints:
    box = _as_box(bounds, data)
    d = data.shape[1]
    given = constraints if isinstance(constraints, list | tuple) else [constraints]
    stated = StatedConstraints(Constraints(box))
    if constraints is not None and given:
        stated = _one_sided(box, [_limits(each, k, d) for k, each in enumerate(given)])
    if stated.on_w.count:
        stated = replace(stated, on_w=_satisfiable(stated, data))
    if box is None or penalty.norms is not None:
        return stated
    # Clipping is no projection under a penalty that couples the weights, so bounds become rows.
    own = stated.on_w
    G, h = own.as_rows(d)
    tolerance = np.pad(np.broadcast_to(own.tolerance, own.count), (0, len(h) - own.count))
    return replace(stated, on_w=Constraints(None, G, h, own.restored(np.zeros(d)), tolerance))


def _one_sided(box: Any, parts: list[tuple[Matrix, Array, Array]]) -> StatedConstraints:
    """Each finite side of low ≤ A w ≤ high, as a row of G w ≤ h."""
    matrices, lows, highs = zip(*parts, strict=True)
    limits = np.column_stack([-np.hstack(lows), np.hstack(highs)])
    origin, side = np.nonzero(limits < np.inf)
    sign = 2.0 * side - 1
    G = sp.csr_array(sp.vstack(matrices, "csr")[origin] * sign[:, None])
    on_w = Constraints(box, G, limits[origin, side] + 0.0) if len(origin) else Constraints(box)
    return StatedConstraints(on_w, tuple(map(len, lows)), origin, sign)


def _limits(constraint: Any, place: int, d: int) -> tuple[Matrix, Array, Array]:
    name = f"constraints[{place}]"
    if not all(hasattr(constraint, field) for field in ("A", "lb", "ub")):
        raise InputError(
            f"{name} must be a scipy.optimize.LinearConstraint(A, low, high) on w, "
            f"not a {type(constraint).__name__}."
        )
    A = constraint.A
    A = sp.csr_array(as_matrix(A.reshape(1, -1) if A.ndim == 1 else A, f"{name}.A"), copy=True)
    if A.shape[1] != d:
        raise InputError(
            f"{name} has {counted(A.shape[1], 'column')}, and w has {d:,}. "
            "Give it one for each feature, and none for b."
        )
    require_finite(A, f"{name}.A")
    A.eliminate_zeros()
    low, high = (
        _side(limit, f"{name}.{side}", A.shape[0])
        for side, limit in (("lb", constraint.lb), ("ub", constraint.ub))
    )
    if (empty := _empty(low, high)).any():
        row = empty.argmax()
        raise InputError(
            f"No w meets row {row} of {name}: its limits are {low[row]:g} and {high[row]:g}."
        )
    return A, low, high


def _as_box(bounds: Any, data: Gaussians) -> tuple[Array, Array] | None:
    """`bounds=(low, high)` as two arrays of shape (d,). None or infinity leaves a side open."""
    if bounds is None:
        return None
    try:
        low, high = bounds
    except (TypeError, ValueError):
        raise InputError("bounds must be a pair (low, high), such as (0, None).") from None
    sides = []
    for name, side, open_end in (("bounds: low", low, -np.inf), ("bounds: high", high, np.inf)):
        cells = np.asarray(in_feature_order(side, data.feature_names, name, open_end), object)
        sides.append(_side(np.where(cells == None, open_end, cells), name, data.shape[1]))  # noqa: E711
    low, high = sides
    if (empty := _empty(low, high)).any():
        j = empty.argmax()
        raise InputError(
            f"bounds leave no value for feature {j}: low is {low[j]:g} and high is {high[j]:g}."
        )
    return (low, high) if np.isfinite(sides).any() else None


def _side(limit: Any, name: str, length: int) -> Array:
    values = as_floats(limit, name)
    if values.shape not in ((), (length,)):
        raise InputError(f"{name} must be a scalar or have shape ({length},), not {values.shape}.")
    refuse_entries(values, np.isnan, name, "Use infinity for no limit.")
    return read_only(np.broadcast_to(values, length).copy())


def _empty(low: Array, high: Array) -> Array:
    return (low > high) | (low == np.inf) | (high == -np.inf)


@np.errstate(all="ignore")
def anchored(limits: Constraints, start: Array) -> Constraints:
    """With a w near `start` that meets them but for the rounding of h, if one is found."""
    size = (-limits.h / limits.row_sizes).max()  # a limit that 0 meets may be huge, and mean none
    limits = replace(limits, tolerance=_TOLERANCE * max(size, 0) * limits.row_sizes)
    if (anchor := limits.projected(start)) is None:
        return limits
    # Now that the weights have sizes, each row can have a tolerance of its own size.
    return replace(limits, anchor=anchor, tolerance=_TOLERANCE * (limits.sizes @ np.abs(anchor)))


@np.errstate(all="ignore")
def _satisfiable(stated: StatedConstraints, data: Gaussians) -> Constraints:
    """The constraints with a w that meets them. Failing that, an error names the conflict."""
    limits = stated.on_w
    d = data.shape[1]
    if (anchor := limits.projected(np.zeros(d))) is not None:
        return replace(limits, anchor=anchor)
    from scipy.optimize import linprog

    # min t subject to G w - t ≤ h, in units in which the rows and the limits are about 1.
    size = np.abs(limits.h / limits.row_sizes).max() or 1.0
    scaled = limits.rescaled(1 / size)
    low, high = scaled.box or np.outer([-np.inf, np.inf], np.ones(d))
    found = linprog(
        np.append(np.zeros(d), 1.0),
        sp.hstack([scaled.G, -np.ones((scaled.count, 1))]),
        scaled.h,
        bounds=np.column_stack([np.append(low, -1), np.append(high, np.inf)]),
    )
    if found.x is None:
        _refuse(stated, np.ones(scaled.count), np.zeros(d), data)
    if (limits := anchored(limits, size * found.x[:-1])).anchor is not None:
        return limits
    rows = np.abs(found.ineqlin.marginals)
    if found.fun <= 0:  # the conflict is finer than the program resolves
        rows = 1.0 * (np.abs(scaled.excess(found.x[:-1])) < _NEGLIGIBLE**0.5)
    _refuse(stated, rows, np.abs(found.lower.marginals + found.upper.marginals)[:-1], data)


def _refuse(stated: StatedConstraints, rows: Array, columns: Array, data: Gaussians) -> NoReturn:
    features = data.feature_names or range(len(columns))
    names = list(dict.fromkeys(map(stated.name, np.flatnonzero(rows > _NEGLIGIBLE))))
    names += [
        f"the bounds on feature {features[j]!r}" for j in np.flatnonzero(columns > _NEGLIGIBLE)
    ]
    raise InputError(
        "No w meets the constraints, as far as float64 can tell. These are in conflict: "
        f"{joined(names, MOST_NAMED)}. Loosen or remove one of them, or scale them alike."
    )
