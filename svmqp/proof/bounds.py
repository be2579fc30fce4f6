"""Bracket a program's optimum: above by a candidate's objective, below by weak duality.

For any a in [0, 1]ⁿ with Σ αᵢyᵢ = 0, where αᵢ = C·weightᵢ·aᵢ, any t and any ε,

    v = Σ C·weightᵢ (aᵢyᵢxᵢ - ρ(aᵢ) Σᵢt / sqrt(tᵀΣᵢt + ε²))        D = Σ αᵢ - ½‖v‖²

is at most the optimum. Both bounds allow for their own rounding. If that allowance is what keeps
the gap above the tolerance, the sums are taken again in doubled precision.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from svmqp.data.arrays import EPS, Array
from svmqp.data.doubled import Doubled
from svmqp.program import Program
from svmqp.program.evaluation import is_large
from svmqp.proof.candidate import Candidate
from svmqp.proof.repair import add_up_repaired
from svmqp.proof.totals import RowCheck, Totals, add_up, score_rounding

# Covers the rounding of sums of non-negative terms, and of the special functions.
_RELATIVE_ALLOWANCE = 64 * EPS


@dataclass(frozen=True, eq=False)
class Bounds:
    """A certified candidate, in the program's own scale.

    A row's balanced multiplier is α = class_scale[class] · weight · a. For rows in memory, `rows`
    holds every row's (weight · a, whether it is on or inside the margin). `allowance` is the part
    of the gap that is due to rounding.
    """

    candidate: Candidate
    objective: float
    lower: float
    upper: float
    residuals: dict[str, float]
    class_scale: Array
    rows: list[tuple[Array, Any]]
    largest_a: float
    allowance: float

    @property
    def gap(self) -> float:
        return relative_gap(self.lower, self.upper)


def relative_gap(lower: float, upper: float) -> float:
    """(upper - lower) / upper, and infinite while no feasible point is known."""
    return (upper - lower) / upper if 0 < upper < np.inf else np.inf


def bracket(program: Program, candidate: Candidate, tol: float, adjust: bool = True) -> Bounds:
    """The bounds that `candidate` proves. With `adjust`, its point may move by a rounding error."""
    finite = np.isfinite(candidate.w @ candidate.w + candidate.b)
    w, b = (candidate.w, candidate.b) if finite else (np.zeros_like(candidate.w), 0.0)
    candidate = replace(candidate, w=program.clip(w), b=float(b) if program.intercept else 0.0)
    check = RowCheck.of(program, candidate)
    if candidate.repair_stride:
        candidate, totals = add_up_repaired(program, check)
        bounds = _bounds(program, replace(check, candidate=candidate), totals)
    else:
        bounds = _bounds(program, check, add_up(program, check))
    if bounds.gap <= tol or bounds.allowance < 0.1 * min(bounds.gap, 1):
        return bounds
    if bounds.residuals["feasibility"] > 1.01 and is_large(program.samples):
        return bounds  # the plane does not separate, and a dear pass would not change that
    bounds = _doubled_bounds(program, candidate)
    if bounds.gap <= tol or program.hard or not adjust:
        return bounds
    # A large C charges dearly for rows that rounding has left a hair inside the margin.
    worst = 2 * score_rounding(program, candidate)
    for hair in (worst / (program.samples.summary.extent.terms + 2), worst):
        w, b = (1 + hair) * candidate.w, (1 + hair) * candidate.b
        clear = _doubled_bounds(program, replace(candidate, w=program.clip(w), b=b))
        bounds = min(bounds, clear, key=lambda found: found.gap)
        if bounds.gap <= tol:
            break
    return bounds


class _Below(NamedTuple):
    """The dual bound. `w` is the plane that the multipliers give, and `image` is its image."""

    bound: float
    allowance: float
    class_scale: Array
    w: Array
    image: Array


class _Above(NamedTuple):
    """The objective, and its bound, at a feasible point. `image` is that of its w."""

    bound: float
    objective: float
    point: Candidate
    image: Array


def _doubled_bounds(program: Program, candidate: Candidate) -> Bounds:
    check = RowCheck.of(program, candidate, doubled=True)
    return _bounds(program, check, add_up(program, check))


def _bounds(program: Program, check: RowCheck, totals: Totals) -> Bounds:
    below = _below(program, totals, check.doubled)
    if program.hard:
        above, allowance = _above_hard_margin(program, totals, check)
        allowance += below.allowance
    else:
        above = _above_soft_margin(program, totals, check)
        allowance = (above.bound - above.objective + below.allowance) / above.bound
    lower = max(0.0, np.nan_to_num(below.bound, posinf=0.0)) * (1 - _RELATIVE_ALLOWANCE)
    upper = np.inf if np.isnan(above.bound) else above.bound * (1 + _RELATIVE_ALLOWANCE)
    return Bounds(
        above.point, float(above.objective), float(lower), float(upper),
        _residuals(program, totals, below._replace(bound=lower), above),
        below.class_scale, totals.rows, totals.largest_a, float(allowance),
    )  # fmt: skip


def _below(program: Program, totals: Totals, doubled: bool) -> _Below:
    """Σα - max over the box of (v·u - ½‖u‖²), which is Σα - ½‖v‖² if there is no box.

    The allowance is absolute, or for the hard margin relative.
    """
    extent = program.samples.summary.extent
    class_scale, mass, v = _balance(program, totals)
    u = program.clip(v)
    image, _, blur = extent.image(u, doubled)
    conjugate = v @ image - 0.5 * u @ image
    rounding = mass * (16 * EPS**2 if doubled else (totals.depth + 4) * EPS)
    allowance = rounding * (extent.reach(u) + 1) + 0.5 * ((rounding * extent.radius) ** 2 + blur)
    if not program.hard:
        bound = mass - conjugate - allowance - _RELATIVE_ALLOWANCE * (mass + abs(v) @ abs(image))
        return _Below(bound, allowance, class_scale, u, image)
    k = mass / (2 * (conjugate + allowance)) if mass > 0 else 0.0  # the best multiple of α
    share = allowance / (conjugate + allowance + 1e-300)
    return _Below(0.5 * k * mass, share, k * class_scale, k * u, k * image)


def _above_soft_margin(program: Program, totals: Totals, check: RowCheck) -> _Above:
    point = check.candidate
    image, _, blur = program.samples.summary.extent.image(point.w, check.doubled)
    penalty = 0.5 * np.dot(point.w, image)
    bound = penalty + 0.5 * blur + program.C * totals.loss_at_worst
    return _Above(bound, penalty + program.C * totals.loss, point, image)


def _above_hard_margin(program: Program, totals: Totals, check: RowCheck) -> tuple[_Above, float]:
    """Scale the point until its closest row is on the margin. Also gives the relative allowance."""
    point, extent = check.candidate, program.samples.summary.extent
    image, _, blur = extent.image(point.w, check.doubled)
    closest, slop = 1 - totals.worst_m, EPS + check.blur if check.doubled else check.slop
    bound = 0.5 * (point.w @ image + blur) / (closest - slop) ** 2 if closest > slop else np.inf
    if bound < np.inf and abs(totals.worst_m) > check.slop / (extent.terms + 2):
        point, image = replace(point, w=point.w / closest, b=point.b / closest), image / closest
    return _Above(bound, 0.5 * np.dot(point.w, image), point, image), 2 * slop / max(
        abs(closest), slop
    )


def _residuals(program: Program, totals: Totals, below: _Below, above: _Above) -> dict[str, float]:
    """The relative error in each KKT condition."""

    def share(part: float, whole: float) -> float:
        return float(max(part, 0.0) / whole) if whole > 0 else 0.0

    mismatch = max(0.5 * (above.point.w - below.w) @ (above.image - below.image), 0.0)
    negative, positive = totals.mass.high
    separates = not program.hard or above.bound < np.inf
    return {
        "stationarity": share(mismatch, above.objective) ** 0.5,
        "balance": share(abs(positive - negative) * program.intercept, positive + negative),
        "feasibility": 0.0 if separates else share(totals.worst_m, 1.0),
        "complementarity": share(above.objective - below.bound - mismatch, above.objective),
    }


def _balance(program: Program, totals: Totals) -> tuple[Array, float, Array]:
    """Scale down the heavier class's multipliers until Σαy = 0: (each class's scale, Σα, v).

    ρ is concave with ρ(0) = 0, so scaling a row's (a, ρ(a)) keeps it in the dual's domain.
    """
    mass, pull, shares = totals.mass, totals.pull, [Doubled(1.0), Doubled(1.0)]
    heavy = int((mass[1] - mass[0]).high > 0)
    if program.intercept and mass[heavy].high > 0:
        shares[heavy] = mass[1 - heavy] / mass[heavy]
    class_scale = program.alpha_scale * np.array([share.high for share in shares])
    if totals.depth:
        v = class_scale @ pull.high
    else:
        v = program.alpha_scale * (shares[0] * pull[0] + shares[1] * pull[1]).high
    return class_scale, class_scale @ mass.high, v
