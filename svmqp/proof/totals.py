"""The one pass over the terms from which a candidate's bounds are worked out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from svmqp.data.arrays import EPS, Array, product
from svmqp.data.doubled import Doubled, doubled_product
from svmqp.data.samples import Block
from svmqp.program import Program
from svmqp.program.evaluation import reciprocal
from svmqp.program.fused import can_fuse, fused_sweep
from svmqp.program.losses import Loss, Plane
from svmqp.proof.candidate import Candidate
from svmqp.proof.free_weights import Loose, Room, room_of_terms
from svmqp.proof.rounding import score_error

# The largest multiplier, where the loss sets no cap. Sums of such do not overflow.
_HUGE = 1e300
# A term is on the margin within this share of a typical shortfall, or of the scores' spread.
_ON_MARGIN = 1e-9
# Many narrow rows are summed in runs of this many, so that each goes through few roundings. An L1
# penalty's bound would otherwise need doubled precision, which takes three times as long.
_RUN = 1024


def score_rounding(program: Program, point: Candidate) -> float:
    """A bound on the rounding error of any term's m = margin - y(w·x + b - target)."""
    summary = program.samples.summary
    others = summary.targets.farthest_from(point.b) + abs(program.samples.margin)
    summing = score_error(summary.extent.terms, summary.extent.reach(point.w) + others)
    return summing + summary.extent.image(point.w).error


def margin_resolution(program: Program, w: Array) -> float:
    """The size against which a distance from the margin is measured.

    A very small C leaves a whole class close to the margin. It is 0 if they are so close that their
    shortfalls have too few digits, and only the multipliers tell them apart.
    """
    unit = program.samples.target_scale[1]
    spread = min(program.extent.spread(w) or unit, unit)
    return spread if _ON_MARGIN * spread > 4 * EPS * unit else 0.0


@dataclass(frozen=True)
class TermCheck:
    """How each term is examined.

    `score_error` bounds the rounding of a score. `kernel_error` is the part of it that is left, in
    full, in doubled precision. Targets are measured from `centre`, which Σαy = 0 makes free.
    """

    loss: Loss
    C: float
    loose: Loose | None
    candidate: Candidate
    doubled: bool
    score_error: float
    kernel_error: float
    centre: float
    resolution: float

    @classmethod
    def of(cls, program: Program, candidate: Candidate, doubled: bool = False) -> TermCheck:
        summary = program.samples.summary
        return cls(
            program.loss,
            program.C,
            Loose.of(program),
            candidate,
            doubled,
            score_error=score_rounding(program, candidate),
            kernel_error=summary.extent.image(candidate.w, doubled).error,
            centre=summary.targets.middle * (program.intercept and not doubled),
            resolution=margin_resolution(program, candidate.w),
        )

    @property
    def may_fuse(self) -> bool:
        """Whether the compiled pass gives all that is needed."""
        return not self.doubled and self.loose is None

    def __call__(self, block: Block) -> tuple[Array, Array, Plane]:
        """Each term's m and s, and the plane that is put under its loss."""
        point = self.candidate
        if self.doubled:
            residual = block.X.doubled_scores(point.w) + Doubled(point.b) - Doubled(block.target)
            m = -block.y * (residual - Doubled(block.margin * block.y)).high
        else:
            m = block.shortfall(point.w, point.b)
        s = block.noise.spread(point.w)
        return m, s, self.plane(block, self.slopes(block), m, s)

    def slopes(self, block: Block) -> Array | None:
        """The candidate's a, forced into the range of the loss's slopes."""
        if self.candidate.multipliers is None:
            return None
        cap = np.inf if np.inf == self.C or self.loss.quadratic is None else self.loss.quadratic.cap
        return np.fmin(np.fmax(self.candidate.multipliers(block), 0), np.minimum(cap, _HUGE))

    def plane(self, block: Block, a: Array | None, m: Array, s: Array) -> Plane:
        if not block.exact or (shape := self.loss.quadratic) is None:
            return self.loss.plane(a, m, s)
        a = self.loss.slope(m) if a is None else a
        return Plane(a, 0.0, shape.softness / 2 * a * a if np.any(shape.softness) else 0.0)

    def tight(self, block: Block, m: Array) -> Any:
        """Whether each term counts, and is on or inside the margin as far as rounding can tell."""
        within = max(_ON_MARGIN * self.resolution, 4 * self.score_error)
        return (m > -within) & (block.weight * self.resolution > 0)


@dataclass(frozen=True)
class Totals:
    """Weighted sums over the terms, and their planes a·m + r·s - k.

    By sign, negative first: `mass` is Σ a, `moment` is Σ a y (target - centre), `intercepts` is
    Σ k, and `signed_sum` is Σ (a y x - r Σt/s), shape (2, d). `depth` bounds how many roundings one
    of their terms has been through, unless the sums are `doubled`. For terms in memory, `terms`
    holds (weight · a, tight) chunk by chunk. With free weights, `room` is what they need.
    """

    loss: float
    loss_at_worst: float
    worst_m: float
    largest_a: float
    target_size: float
    mass: Doubled
    moment: Doubled
    intercepts: Array
    signed_sum: Doubled
    depth: int
    doubled: bool
    terms: list[tuple[Array, Any]]
    room: Any

    def __add__(self, other: Totals) -> Totals:
        return Totals(
            self.loss + other.loss,
            self.loss_at_worst + other.loss_at_worst,
            np.maximum(self.worst_m, other.worst_m),
            max(self.largest_a, other.largest_a),
            max(self.target_size, other.target_size),
            _add(self.mass, other.mass, self.doubled),
            _add(self.moment, other.moment, self.doubled),
            self.intercepts + other.intercepts,
            _add(self.signed_sum, other.signed_sum, self.doubled),
            max(self.depth, other.depth) + 1,
            self.doubled,
            self.terms + other.terms,
            self.room and self.room + other.room,
        )


def _add(a: Doubled, b: Doubled, doubled: bool) -> Doubled:
    return a + b if doubled else Doubled(a.high + b.high)


def add_up(program: Program, check: TermCheck) -> Totals:
    return program.samples.reduce(partial(_of_block, check, program.in_memory, program.is_large))


def _of_block(check: TermCheck, keep_terms: bool, compiled: bool, block: Block) -> Totals:
    point = check.candidate
    loss = check.loss.of_terms(block.index)
    check = replace(check, loss=loss)
    n = len(block.y)
    error = check.score_error * EPS + check.kernel_error if check.doubled else check.score_error
    slopes_fit = block.exact or point.multipliers is None
    fusing = compiled and slopes_fit and check.may_fuse and can_fuse(loss, block)
    if fusing:
        swept = fused_sweep(loss, block, np.append(point.w, point.b), 0.0, check.slopes(block))
        m = swept.m
        depth = swept.depth
        s = np.zeros(1)
        plane = check.plane(block, swept.a, m, s) if block.exact else Plane(swept.a, None, swept.k)
        mass = Doubled(swept.mass)
        signed_sum = Doubled(swept.signed_sum)
    else:
        block = block if block.exact else replace(block, noise=block.noise.prepared())
        m, s, plane = check(block)
        run = _RUN if block.shape[1] <= _RUN else max(n, 1)
        mass, signed_sum = _mass_and_signed_sum(check, block, plane, run)
        depth = min(int(np.count_nonzero(plane.a > 0)), run + n // run) + 1
    if fusing and not block.exact:
        total = swept.loss
        tight = np.zeros(n, bool)
        at_worst = total * (1 + n * EPS) + error * _steepest(loss, block, swept.mass.sum(), error)
    else:
        total = block.total(loss(m, s))
        at_worst = block.total(loss(m + error, s))
        tight = check.tight(block, m)
    weighted = block.weight * plane.a
    moment, target_size = _moment(check, block, weighted)
    intercepts = _by_sign(block, block.weight * plane.k) if np.any(plane.k) else np.zeros(2)
    return Totals(
        loss=total,
        loss_at_worst=at_worst,
        worst_m=m.max(initial=-np.inf),
        largest_a=plane.a.max(initial=0),
        target_size=target_size,
        mass=mass,
        moment=moment,
        intercepts=intercepts,
        signed_sum=signed_sum,
        depth=depth,
        doubled=check.doubled,
        terms=[(weighted, tight)] if keep_terms else [],
        room=check.loose and _room(check, check.loose, block, plane, m),
    )


def _steepest(loss: Loss, block: Block, mass: float, error: float) -> float:
    """A bound on the weighted sum of the slopes, if each shortfall grows by `error`."""
    assert loss.quadratic is not None
    cap, softness = loss.quadratic
    return mass + block.weight.sum() * (error / softness if softness else cap)


def _by_sign(block: Block, values: Array) -> Array:
    """Pairwise sums, whose rounding grows only as the logarithm of their length."""
    return np.array([np.sum(values * (block.y == sign)) for sign in (-1, 1)])


def _moment(check: TermCheck, block: Block, weighted: Array) -> tuple[Doubled, float]:
    """Σ weight·a·y·(target - centre) for each sign, and the largest such target."""
    if block.margin > 0:
        return Doubled(np.zeros(2)), 0.0
    target = np.where(weighted > 0, block.target - check.centre, 0.0)
    size = float(np.abs(target).max(initial=0))
    if check.doubled:
        return doubled_product(block.classes * weighted, block.y * target), size
    return Doubled(_by_sign(block, weighted * target) * [-1, 1]), size


def _mass_and_signed_sum(
    check: TermCheck, block: Block, plane: Plane, run: int
) -> tuple[Doubled, Doubled]:
    weighted = block.classes * (block.weight * plane.a)
    if check.doubled:
        by_sign = [block.X.doubled_combine(row * block.y) for row in weighted]
        signed_sum = Doubled(
            np.array([p.high for p in by_sign]), np.array([p.low for p in by_sign])
        )
        mass = doubled_product(weighted, np.ones(len(block.y)))
    else:
        signed = weighted * block.y
        runs = (slice(start, start + run) for start in range(0, len(block.y) or 1, run))
        signed_sum = Doubled(sum(block.X.take(at).combine(signed[:, at]) for at in runs))
        mass = Doubled(weighted.sum(axis=1))
    if block.exact:
        return mass, signed_sum
    spread = _sum_over_errors(block, plane.r, check.candidate)
    return mass, _add(signed_sum, Doubled(-spread), check.doubled)


def _sum_over_errors(block: Block, r: Array, point: Candidate) -> Array:
    """Σ weight·r·Σt / sqrt(tᵀΣt + ε²) for each sign."""
    parts, inverse_s = _direction(block, point)
    share = block.weight * r * inverse_s
    return np.array(
        [sum(block.noise.sum_times(c, t) for t in parts) for c in block.classes * share]
    )


def _direction(block: Block, point: Candidate) -> tuple[Array, Array]:
    """Rows whose sum is t, and 1 / sqrt(tᵀΣt + ε²) for each term.

    They are never added up, since at a kink a correction below the last digit of w still counts.
    """
    parts = np.atleast_2d(point.w if point.direction is None else point.direction)
    squares = sum(block.noise.between(t, t) for t in parts)
    cross = sum(block.noise.between(p, q) for p, q in combinations(parts, 2))
    variance = squares * (1 + 8 * EPS * (len(parts) > 1)) + 2 * cross
    return parts, reciprocal(np.sqrt(variance + point.smoothing**2))


def _room(check: TermCheck, loose: Loose, block: Block, plane: Plane, m: Array) -> Room:
    bent = None
    if not block.exact:
        parts, inverse_s = _direction(block, check.candidate)
        slope = np.broadcast_to(plane.r * inverse_s, len(m))
        bent = product(sum(map(block.noise.times, parts)), slope[:, None])
    return room_of_terms(loose, check.C, check.loss, block, plane, m, check.candidate.w, bent)
