"""Bracket a program's optimum: above by a candidate's objective, and below by weak duality.

Both bounds allow for their own rounding. If that allowance is what keeps the gap above the
tolerance, the sums are taken again in doubled precision.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from svmqp.data.arrays import EPS, TINY, Array
from svmqp.data.samples import Block
from svmqp.program import Program
from svmqp.program.losses import Logistic
from svmqp.program.ratios import ratio
from svmqp.proof.candidate import Candidate, PerTerm
from svmqp.proof.lower import Conjugate, lower_bound
from svmqp.proof.rounding import RELATIVE_ALLOWANCE, outward, relative_gap, uncrossed
from svmqp.proof.totals import TermCheck, Totals, add_up, rounded
from svmqp.records import record

# Doubled precision is worth its cost once rounding is this share of the gap.
_ROUNDING_MATTERS = 0.1
# A term is clear of its kink by this share of a typical shortfall.
_CLEAR = 1e-4
# Weights that have grown until rounding is this share of a hard margin meet it in name only.
_MOST_ROUNDING = 1e-5


@record
class Bounds:
    """A certified candidate, in the program's own scale.

    A term's balanced multiplier is α = class_scale[sign] · weight · a, and `mu` goes with those.
    `pull` is the v that they give, which the penalty and the bounds must balance.
    For terms in memory, `terms` holds each chunk's (weight · a, whether it is on or inside the
    margin). `allowance` is the part of the gap that is due to rounding.
    """

    candidate: Candidate
    objective: float
    lower: float
    upper: float
    floor: float
    residuals: dict[str, float]
    class_scale: Array
    mu: Array | None
    pull: Array
    terms: list[tuple[Array, Any]]
    largest_a: float
    allowance: float

    @property
    def gap(self) -> float:
        return relative_gap(self.lower, self.upper, self.floor)


class Extremes:
    """Of some bounds, those with the lowest `primal` objective and with the highest `dual` one."""

    primal: Bounds
    dual: Bounds

    def add(self, found: Bounds) -> None:
        self.primal = min(getattr(self, "primal", found), found, key=lambda each: each.upper)
        self.dual = max(getattr(self, "dual", found), found, key=lambda each: each.lower)
        self.gap = relative_gap(
            float(uncrossed(self.dual.lower, self.primal.upper, self.primal.floor)),
            self.primal.upper,
            self.primal.floor,
        )

    def paired(self, program: Program) -> Candidate:
        """The best point with the best multipliers."""
        point = self.primal.candidate
        return self.dual.candidate.moved_to(point.w, point.b, program.loss)


class _Upper(NamedTuple):
    """The objective, and its bound, at a feasible point. `image` is w, or with a kernel, K w."""

    bound: float
    objective: float
    point: Candidate
    image: Array
    allowance: float


def bracket(program: Program, candidate: Candidate, tol: float) -> Bounds:
    """The bounds that `candidate` proves, once its w is made feasible."""
    candidate = _sanitised(program, candidate)
    bounds = _bounds(program, candidate, doubled=False)
    if not bounds.gap <= tol and len(program.free) and program.quadratic and candidate.multipliers:
        sparser = _complementary(program, bounds)
        if (other := _bounds(program, sparser, doubled=False)).lower > bounds.lower:
            candidate = sparser
            bounds = other
    if bounds.gap <= tol or bounds.allowance < _ROUNDING_MATTERS * min(bounds.gap, 1):
        return bounds
    return _bounds(program, candidate, doubled=True)


def binding_multipliers(program: Program, bounds: Bounds, mu: Array) -> Array:
    """μ, with 0 for each row of G w ≤ h that is slack."""
    w = bounds.candidate.w
    # A typical weight moves the scores by a typical shortfall.
    ranges = program.extent.high - program.extent.low
    typical = ratio(program.samples.target_scale[1], ranges)
    typical += np.abs(w).max() * (ranges == 0)
    if program.linear is not None:  # so that weights which are all nearly 0 still have a size
        typical += program.floor / (np.abs(program.linear).max() + TINY)
    return program.constraints.binding(w, mu, max(abs(bounds.objective), bounds.floor), typical)


def _complementary(program: Program, bounds: Bounds) -> Candidate:
    """The candidate, with no multiplier on any term or constraint that is slack.

    If a free weight could grow for ever at no cost, as a category's can whose rows are all in one
    class, only multipliers that are exactly 0 on those rows give a bound.
    """
    point = bounds.candidate
    assert point.multipliers is not None
    clear = _CLEAR * program.samples.target_scale[1]
    multipliers = partial(_unless_clear, point.multipliers, point.w, point.b, clear)
    mu = None if point.mu is None else binding_multipliers(program, bounds, point.mu)
    return replace(point, multipliers=multipliers, mu=mu)


def _unless_clear(multipliers: PerTerm, w: Array, b: float, clear: float, block: Block) -> Array:
    return multipliers(block) * (block.shortfall(w, b) > -clear)


def _sanitised(program: Program, candidate: Candidate) -> Candidate:
    """Nothing that a backend hands in is trusted."""
    finite = np.isfinite(candidate.w @ candidate.w + candidate.b)
    w, b = (candidate.w, candidate.b) if finite else (np.zeros_like(candidate.w), 0.0)
    constraints = program.constraints
    mu = None
    if constraints.count:
        given = np.zeros(constraints.count) if candidate.mu is None else candidate.mu
        mu = np.nan_to_num(given, posinf=0).clip(0)
    return replace(
        candidate,
        w=constraints.restored(w),
        b=float(b) if program.intercept else 0.0,
        mu=mu,
    )


def _bounds(program: Program, candidate: Candidate, doubled: bool) -> Bounds:
    check = TermCheck.of(program, candidate, doubled)
    totals = add_up(program, check)
    floor = program.gap_floor(candidate.w, candidate.b)
    if program.hard:
        above = _hard_upper(program, totals, check)
    else:
        above = _soft_upper(program, totals, check, floor)
    below = lower_bound(program, totals, check, above.bound)
    lower, upper = map(float, outward(below.bound, above.bound, program.least))
    lower = float(uncrossed(lower, upper, floor))
    allowance = above.allowance + below.allowance
    return Bounds(
        candidate=above.point,
        objective=float(above.objective),
        lower=lower,
        upper=upper,
        floor=floor,
        residuals=_residuals(program, totals, below.conjugate, above, lower),
        class_scale=below.class_scale,
        mu=None if candidate.mu is None else below.multiple * candidate.mu,
        pull=below.conjugate.v,
        terms=totals.terms,
        largest_a=totals.largest_a,
        allowance=allowance if program.hard else np.divide(allowance, max(abs(upper), floor)),
    )


def _soft_upper(program: Program, totals: Totals, check: TermCheck, floor: float) -> _Upper:
    point = check.candidate
    constraints = program.constraints
    image, _, square_error = program.extent.image(point.w, check.doubled)
    penalty = program.penalty_at(point.w, image)
    affine = program.affine_part(point.w)
    objective = penalty + affine + program.C * totals.loss
    bound = penalty + square_error / 2 + program.C * totals.loss_at_worst
    bound += TINY * isinstance(program.loss, Logistic)  # it underflows, but is never 0
    if size := program.affine_size(point.w):
        bound += affine + RELATIVE_ALLOWANCE * (bound + size)
    if point.mu is not None and not constraints.met_by(point.w):
        bound = np.inf
    elif point.mu is not None and objective > program.least + floor:
        # What rounding leaves of a constraint is charged at its multiplier. At no cost that is 0.
        excess = constraints.excess(point.w) + constraints.rounding(point.w)
        bound += point.mu @ np.maximum(excess, 0)
    return _Upper(bound, objective, point, image, bound - objective)


def _hard_upper(program: Program, totals: Totals, check: TermCheck) -> _Upper:
    """Scale the point until its closest row is on the margin. The allowance is relative."""
    point = check.candidate
    extent = program.extent
    image, _, square_error = extent.image(point.w, check.doubled)

    def penalty(stretch: float) -> float:
        return program.penalty_at(stretch * point.w, stretch * image)

    if program.constraints:  # scaling could break them, so rounding is allowed here as it is there
        separates = totals.worst_m <= 2 * check.score_error < _MOST_ROUNDING
        bound = penalty(1.0) if separates else np.inf
        return _Upper(bound, penalty(1.0), point, image, 0.0)
    closest = 1 - totals.worst_m
    error = EPS + check.error  # the shortfalls are rounded to float64
    bound = np.inf
    stretch = 1.0
    if closest > error:
        bound = penalty(1 / (closest - error)) + square_error / 2 / (closest - error) ** 2
        drift = check.score_error / (extent.terms + 2)  # what rounding w could do to a score
        if abs(totals.worst_m) > drift:
            stretch = 1 / closest
        if not program.explicit:  # its coefficients may cancel, so answer for the point returned
            bound *= 1 + 2 * min(abs(totals.worst_m), drift)
    scaled = replace(point, w=point.w / closest, b=point.b / closest) if stretch != 1 else point
    allowance = 2 * error / max(abs(closest), error)
    return _Upper(bound, penalty(stretch), scaled, stretch * image, allowance)


def _residuals(
    program: Program, totals: Totals, dual: Conjugate, above: _Upper, lower: float
) -> dict[str, float]:
    """The relative error in each KKT condition. The first and the last make up the gap."""

    def share(part: float, whole: float) -> float:
        return float(max(part, 0.0) / abs(whole)) if whole else 0.0

    w = above.point.w
    # The Fenchel-Young inequality is tight where v ∈ ∂R(w).
    mismatch = max(program.penalty_at(w, above.image) + dual.value - dual.v @ above.image, 0.0)
    if program.hard:
        infeasibility = 0.0 if above.bound < np.inf else float(max(totals.worst_m, 0.0))
    else:
        infeasibility = share(program.constraints.violation(w), np.abs(w).max() or 1.0)
    negative, positive = rounded(totals.mass)
    return {
        "stationarity": share(mismatch, above.objective),
        "balance": share(abs(positive - negative) * program.intercept, positive + negative),
        "feasibility": infeasibility,
        "complementarity": share(above.objective - lower - mismatch, above.objective),
    }
