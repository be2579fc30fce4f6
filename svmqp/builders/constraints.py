"""Check `bounds` and `constraints`, and make sure that some w meets them all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.alignment import in_feature_order
from svmqp.data.arrays import (
    Array,
    as_floats,
    as_matrix,
    read_only,
    refuse_entries,
    require_finite,
)
from svmqp.data.gaussians import Gaussians
from svmqp.display.words import MOST_NAMED, counted, joined
from svmqp.errors import InputError
from svmqp.program.constraints import Constraints, Sided, one_sided
from svmqp.program.equilibration import equilibrated
from svmqp.program.penalties import Penalty
from svmqp.proof.farkas import farkas_weights

# Redundant equalities whose limits were computed may disagree by this share, and still be meant.
_TOLERANCE = 1e-13


def as_constraints(
    bounds: Any, constraints: Any, data: Gaussians, penalty: Penalty
) -> tuple[Constraints, list[Sided]]:
    """G has the rows of each `LinearConstraint`, which are also listed, and then any for bounds."""
    d = data.shape[1]
    limits = Constraints(_as_box(bounds, data))
    if not isinstance(constraints, list | tuple):
        constraints = [] if constraints is None else [constraints]
    parts = [_checked(each, f"constraints[{k}]", d) for k, each in enumerate(constraints)]
    if any(len(part.h) for part in parts):
        _, G, h = zip(*parts, strict=True)
        limits = _satisfiable(replace(limits, G=sp.vstack(G, "csr"), h=np.hstack(h)), parts, data)
    if limits.box is not None and penalty.norms is None:
        # Clipping is no projection under a penalty that couples the weights, so bounds become rows.
        G, h = limits.as_rows(d)
        tolerance = np.pad(np.full(limits.count, limits.tolerance), (0, len(h) - limits.count))
        limits = Constraints(None, G, h, limits.restored(np.zeros(d)), tolerance)
    return limits, parts


def shared(of_rows: Array, parts: Sequence[Sided]) -> Iterator[tuple[Array, Sided]]:
    """Each part's share of a vector that has an entry for each row of G."""
    return zip(np.split(of_rows, np.cumsum([len(part.h) for part in parts])), parts, strict=False)


def _checked(constraint: Any, name: str, d: int) -> Sided:
    if not all(hasattr(constraint, field) for field in ("A", "lb", "ub")):
        raise InputError(
            f"{name} must be a scipy.optimize.LinearConstraint(A, low, high) on w, "
            f"not a {type(constraint).__name__}."
        )
    A = constraint.A
    A = sp.csr_array(as_matrix(A.reshape(1, -1) if A.ndim == 1 else A, f"{name}.A"))
    if A.shape[1] != d:
        raise InputError(
            f"{name} has {counted(A.shape[1], 'column')}, and w has {d:,}. "
            "Give it one for each feature, and none for b."
        )
    require_finite(A, f"{name}.A")
    low = _side(constraint.lb, f"{name}.lb", A.shape[0])
    high = _side(constraint.ub, f"{name}.ub", A.shape[0])
    if (empty := _empty(low, high)).any():
        row = empty.argmax()
        raise InputError(
            f"No w meets row {row} of {name}: its limits are {low[row]:g} and {high[row]:g}."
        )
    return one_sided(A, low, high)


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
def _satisfiable(limits: Constraints, parts: list[Sided], data: Gaussians) -> Constraints:
    """The constraints with a w that meets them. Failing that, an error names the conflict."""
    d = data.shape[1]
    if (anchor := limits.projected(np.zeros(d))) is not None:
        return replace(limits, anchor=anchor)
    from scipy.optimize import Bounds, milp

    # Try again, from a w that is sought in units in which the rows, columns and limits are about 1.
    G, h = limits.as_rows(d)
    rows, unit = equilibrated(sp.hstack([G, h[:, None]]))
    x = milp(
        np.zeros(d), bounds=Bounds(), constraints=(rows[:, :d], -np.inf, rows[:, d].toarray())
    ).x
    if x is not None and (limits := anchored(limits, x * unit[:d] / unit[d])).anchor is not None:
        return limits

    weights = farkas_weights(-G, -h)
    blamed = np.ones(len(h), bool) if weights is None else weights > 0
    features = data.feature_names or range(d)
    names = [
        f"row {row} of " * (part.sides.shape[1] > 1) + f"constraints[{place}]"
        for place, (share, part) in enumerate(shared(blamed, parts))
        for row in np.unique(part.sides.indices[share])
    ]
    bounded = np.unique(G[limits.count :].indices[blamed[limits.count :]])
    names += [f"the bounds on feature {features[j]!r}" for j in bounded]
    raise InputError(
        "No w meets the constraints, as far as float64 can tell. These are in conflict: "
        f"{joined(names, MOST_NAMED)}. Loosen or remove one of them, or scale them alike."
    )
