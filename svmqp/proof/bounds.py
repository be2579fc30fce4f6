"""Bracket a program's optimum: above by a candidate's objective, below by weak duality.

For any a in [0, 1]ⁿ with Σ αᵢyᵢ = 0, where αᵢ = C·weightᵢ·aᵢ, any t and any ε,

    v = Σ C·weightᵢ (aᵢyᵢxᵢ - ρ(aᵢ) Σᵢt / sqrt(tᵀΣᵢt + ε²))        D = Σ αᵢ - ½‖v‖²

is at most the optimum. Both bounds allow for their own rounding. If that allowance is what keeps
the gap above the tolerance, the sums are taken again in doubled precision.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from svmqp.builders.fused import fused_sweep
from svmqp.builders.program import Program
from svmqp.builders.smoothed import can_fuse, is_large, reciprocal
from svmqp.data.arrays import EPS, Array
from svmqp.data.doubled import Doubled, doubled_product
from svmqp.data.samples import Block
from svmqp.losses import Loss
from svmqp.proof.candidate import Candidate

# Covers the rounding of sums of non-negative terms, and of the special functions.
_RELATIVE_ALLOWANCE = 64 * EPS


@dataclass(frozen=True, eq=False)
class Bounds:
    """A certified candidate, in the program's own scale.

    A row's balanced multiplier is α = class_scale[class] · weight · a. For rows in memory, `rows`
    holds every row's (weight · a, whether it is on or inside the margin).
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


@dataclass(frozen=True)
class RowCheck:
    """How each row is examined. `slop` bounds the rounding of a score.

    `blur` is the part of it that is left, in full, in doubled precision.
    """

    loss: Loss
    hard: bool
    candidate: Candidate
    slop: float
    doubled: bool = False
    blur: float = 0.0

    def __call__(self, block: Block) -> tuple[Array, Array, Array]:
        """Each row's m, s and a."""
        point = self.candidate
        if self.doubled:
            m = (
                -block.y
                * (block.X.doubled_scores(point.w) + Doubled(point.b) - Doubled(block.y)).high
            )
        else:
            m = block.shortfall(point.w, point.b)
        s = block.noise.spread(point.w)
        if point.multipliers is None:
            return m, s, self.loss.derivatives(m, s, 0.0).by_m
        a = np.nan_to_num(point.multipliers(block), posinf=0.0)
        return m, s, np.clip(a, 0, None if self.hard else 1)

    def tight(self, block: Block, m: Array) -> Any:
        """Whether each row counts, and is on or inside the margin as far as rounding can tell."""
        return (m > -max(1e-9, 4 * self.slop)) & (block.weight > 0)


@dataclass(frozen=True)
class _Totals:
    """Sums over rows. `mass` and `pull` are per class, as in a `Sweep`; `depth` bounds how many
    roundings one of their terms has been through."""

    loss: float
    loss_at_worst: float
    worst_m: float
    largest_a: float
    mass: Doubled
    pull: Doubled
    depth: int
    rows: list[tuple[Array, Any]]

    def __add__(self, other: _Totals) -> _Totals:
        return _Totals(
            self.loss + other.loss,
            self.loss_at_worst + other.loss_at_worst,
            np.maximum(self.worst_m, other.worst_m),
            max(self.largest_a, other.largest_a),
            _add(self.mass, other.mass, self.depth > 0),
            _add(self.pull, other.pull, self.depth > 0),
            max(self.depth, other.depth) + (self.depth > 0),
            self.rows + other.rows,
        )


def _add(a: Doubled, b: Doubled, plain: bool) -> Doubled:
    return Doubled(a.high + b.high) if plain else a + b


def bracket(program: Program, candidate: Candidate, tol: float, adjust: bool = True) -> Bounds:
    """The bounds that `candidate` proves. With `adjust`, its point may move by a rounding error."""
    finite = np.isfinite(candidate.w @ candidate.w + candidate.b)
    w, b = (candidate.w, candidate.b) if finite else (np.zeros_like(candidate.w), 0.0)
    candidate = replace(candidate, w=program.clip(w), b=float(b) if program.intercept else 0.0)
    bounds = _bracket(program, candidate, doubled=False)
    if bounds.gap <= tol or bounds.allowance < 0.1 * min(bounds.gap, 1):
        return bounds
    if bounds.residuals["feasibility"] > 1.01 and is_large(program.samples):
        return bounds  # the plane does not separate, and a dear pass would not change that
    bounds = _bracket(program, candidate, doubled=True)
    if bounds.gap <= tol or program.hard or not adjust:
        return bounds
    # A large C charges dearly for rows that rounding has left a hair inside the margin.
    worst = 2 * score_rounding(program, candidate)
    for hair in (worst / (program.samples.summary.extent.terms + 2), worst):
        w, b = (1 + hair) * candidate.w, (1 + hair) * candidate.b
        clear = _bracket(program, replace(candidate, w=program.clip(w), b=b), doubled=True)
        bounds = min(bounds, clear, key=lambda found: found.gap)
        if bounds.gap <= tol:
            break
    return bounds


def score_rounding(program: Program, point: Candidate) -> float:
    """A bound on the rounding error of any row's m = 1 - y(w·x + b)."""
    extent = program.samples.summary.extent
    summing = (extent.terms + 2) * EPS / 2 * (extent.reach(point.w) + abs(point.b) + 1)
    return summing + extent.image(point.w).blur


def row_check(program: Program, candidate: Candidate, doubled: bool = False) -> RowCheck:
    slop = score_rounding(program, candidate)
    blur = program.samples.summary.extent.image(candidate.w, doubled).blur
    return RowCheck(program.loss, program.hard, candidate, slop, doubled, blur)


def _bracket(program: Program, candidate: Candidate, doubled: bool) -> Bounds:
    check = row_check(program, candidate, doubled)
    totals = program.samples.reduce(
        partial(_total, check, program.in_memory, is_large(program.samples))
    )
    class_scale, mass, v = _balance(program, totals)

    # ── below: Σα - max over the box of (v·u - ½‖u‖²), which is Σα - ½‖v‖² if there is no box
    extent = program.samples.summary.extent
    u = program.clip(v)
    rounding = mass * ((totals.depth + 4) * EPS if not doubled else 16 * EPS**2)
    w_image, (u_image, _, u_blur) = extent.image(candidate.w, doubled), extent.image(u, doubled)
    conjugate = v @ u_image - 0.5 * u @ u_image
    v_allowance = rounding * (extent.reach(u) + 1) + 0.5 * (rounding * extent.radius) ** 2
    v_allowance += 0.5 * u_blur
    if program.hard:  # any multiple of α is allowed, so take the best
        stretch = mass / (2 * (conjugate + v_allowance)) if mass > 0 else 0.0
        lower, lower_allowance = (
            0.5 * stretch * mass,
            v_allowance / (conjugate + v_allowance + 1e-300),
        )
        class_scale, u, u_image = stretch * class_scale, stretch * u, stretch * u_image
    else:
        lower = mass - conjugate - v_allowance
        lower -= _RELATIVE_ALLOWANCE * (mass + abs(v) @ abs(u_image))

    # ── above: the objective, for the hard margin after scaling the point until it is feasible
    w, b, image = candidate.w, candidate.b, w_image.vector
    penalty_at_worst = 0.5 * (w @ image + w_image.square_blur)
    if program.hard:
        closest, slop = 1 - totals.worst_m, EPS + check.blur if doubled else check.slop
        upper = penalty_at_worst / (closest - slop) ** 2 if closest > slop else np.inf
        if upper < np.inf and abs(totals.worst_m) > check.slop / (extent.terms + 2):
            w, b, image = w / closest, b / closest, image / closest
        objective = 0.5 * w @ image
        allowance = lower_allowance + 2 * slop / max(abs(closest), slop)
    else:
        objective = 0.5 * w @ image + program.C * totals.loss
        upper = penalty_at_worst + program.C * totals.loss_at_worst
        allowance = (upper - objective + v_allowance) / upper
    lower = max(0.0, np.nan_to_num(lower, posinf=0.0)) * (1 - _RELATIVE_ALLOWANCE)
    upper = np.inf if np.isnan(upper) else upper * (1 + _RELATIVE_ALLOWANCE)

    unbalanced = totals.mass.high
    mismatch = max(0.5 * (w - u) @ (image - u_image), 0.0)
    residuals = {
        "stationarity": np.sqrt(mismatch / objective) if objective > 0 else 0.0,
        "balance": abs(np.diff(unbalanced)[0]) / unbalanced.sum()
        if program.intercept and unbalanced.any()
        else 0.0,
        "feasibility": max(0.0, totals.worst_m) if program.hard and upper == np.inf else 0.0,
        "complementarity": max(0.0, objective - lower - mismatch) / objective
        if objective > 0
        else 0.0,
    }
    return Bounds(
        replace(candidate, w=w, b=b),
        float(objective),
        float(lower),
        float(upper),
        {name: float(value) for name, value in residuals.items()},
        class_scale,
        totals.rows,
        totals.largest_a,
        float(allowance),
    )


def _balance(program: Program, totals: _Totals) -> tuple[Array, float, Array]:
    """Scale down the heavier class's multipliers until Σαy = 0: (each class's scale, Σα, v).

    ρ is concave with ρ(0) = 0, so scaling a row's (a, ρ(a)) keeps it in the dual's domain.
    """
    masses, pulls = (
        [
            Doubled(sums.high[side], np.broadcast_to(sums.low, sums.high.shape)[side])
            for side in (0, 1)
        ]
        for sums in (totals.mass, totals.pull)
    )
    shares = [Doubled(1.0), Doubled(1.0)]
    if program.intercept:
        heavy = int((masses[1] - masses[0]).high > 0)
        if masses[heavy].high > 0:
            shares[heavy] = masses[1 - heavy] / masses[heavy]
    class_scale = program.alpha_scale * np.array([share.high for share in shares])
    if totals.depth:
        v = class_scale @ totals.pull.high
    else:
        v = program.alpha_scale * (shares[0] * pulls[0] + shares[1] * pulls[1]).high
    return class_scale, class_scale @ totals.mass.high, v


def _total(check: RowCheck, keep_rows: bool, compiled: bool, block: Block) -> _Totals:
    point, loss, n = check.candidate, check.loss, len(block.y)
    own_slopes = point.multipliers is None and not block.exact
    if compiled and own_slopes and not check.doubled and can_fuse(loss, block):
        total, _, mass, pull, a = fused_sweep(block, np.append(point.w, point.b), 0.0)
        at_worst = total * (1 + n * EPS) + check.slop * block.weight.sum()
        rows = [(block.weight * a, np.zeros(n, bool))] if keep_rows else []
        return _Totals(
            total, at_worst, 0.0, a.max(initial=0), Doubled(mass), Doubled(pull), n + 1, rows
        )

    m, s, a = check(block)
    weighted = block.classes * (block.weight * a)
    if check.doubled:
        pulls = [block.X.doubled_combine(row * block.y) for row in weighted]
        pull = Doubled(np.array([p.high for p in pulls]), np.array([p.low for p in pulls]))
        mass, depth = doubled_product(weighted, np.ones(n)), 0
    else:
        pull, mass = Doubled(block.X.combine(weighted * block.y)), Doubled(weighted.sum(axis=1))
        depth = np.count_nonzero(a) + 1
    if not block.exact:
        terms = np.atleast_2d(point.w if point.direction is None else point.direction)
        spread = _spread_pull(block, loss.rho(a), terms, point.smoothing)
        pull = _add(pull, Doubled(-spread), not check.doubled)
    total = np.sum(block.weight * loss.value(m, s))
    slop = check.slop * EPS + check.blur if check.doubled else check.slop
    at_worst = np.sum(block.weight * loss.value(m + slop, s))
    rows = [(block.weight * a, check.tight(block, m))] if keep_rows else []
    return _Totals(
        total, at_worst, m.max(initial=-np.inf), a.max(initial=0), mass, pull, depth, rows
    )


def _spread_pull(block: Block, rho: Array, terms: Array, smoothing: float) -> Array:
    """Σ weight·ρ·Σt / sqrt(tᵀΣt + ε²) over each class, where t is the sum of the rows of `terms`.

    They are never added up, since at a kink a correction below the last digit of w still counts.
    """
    products = np.array([[block.noise.between(p, q) for q in terms] for p in terms])
    variance = products.sum(axis=(0, 1)) + 8 * EPS * np.trace(products) * (len(terms) > 1)
    r = block.weight * rho * reciprocal(np.sqrt(variance + smoothing**2))
    return np.array([sum(block.noise.sum_times(c, t) for t in terms) for c in block.classes * r])
