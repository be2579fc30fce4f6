"""The one pass over the terms from which a candidate's bounds are worked out."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np

from svmqp.data.arrays import EPS, Array, product
from svmqp.data.doubled import Doubled, doubled_product
from svmqp.data.samples import Block, Sums
from svmqp.program import Program
from svmqp.program.fused import can_fuse, fused_sweep
from svmqp.program.losses import Loss, Plane
from svmqp.program.ratios import ratio
from svmqp.proof.candidate import Candidate
from svmqp.proof.free_weights import Loose, room_of_terms
from svmqp.proof.rounding import score_error
from svmqp.records import record

# The largest multiplier, where the loss sets no cap. Sums of such do not overflow.
_HUGE = 1e300
# A term is on the margin within this share of a typical shortfall, or of the scores' spread.
_ON_MARGIN = 1e-9
# Many narrow rows are summed in runs of this many, so that each goes through few roundings. An L1
# penalty's bound would otherwise need doubled precision, which takes three times as long.
_RUN = 1024

# An array, or in doubled precision a `Doubled`. Both have + - * / and indexing.
Sum: TypeAlias = Any


def rounded(total: Sum) -> Array:
    return total.high if isinstance(total, Doubled) else total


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


@record
class TermCheck:
    """How each term is examined.

    `score_error` bounds the rounding of a score. `error` is the same, or in doubled precision
    what is left of it. Targets are measured from `centre`, which Σαy = 0 makes free.
    """

    loss: Loss
    C: float
    loose: Loose | None
    candidate: Candidate
    doubled: bool
    score_error: float
    error: float
    centre: float
    resolution: float

    @classmethod
    def of(cls, program: Program, candidate: Candidate, doubled: bool = False) -> TermCheck:
        rounding = score_rounding(program, candidate)
        error = rounding
        if doubled:
            error = EPS * rounding + program.extent.image(candidate.w, doubled).error
        return cls(
            program.loss,
            program.C,
            Loose.of(program),
            candidate,
            doubled,
            rounding,
            error,
            centre=program.samples.summary.targets.middle * (program.intercept and not doubled),
            resolution=margin_resolution(program, candidate.w),
        )

    def __call__(self, block: Block) -> tuple[Array, Array, Plane]:
        """Each term's m and s, and the plane that is put under its loss."""
        point = self.candidate
        if self.doubled:
            residual = block.X.doubled_scores(point.w) + Doubled(point.b) - Doubled(block.target)
            m = -block.y * (residual - Doubled(block.margin * block.y)).high
        else:
            m = block.shortfall(point.w, point.b)
        s = block.noise.spread(point.w)
        return m, s, self._plane(block, m, s)

    def _plane(self, block: Block, m: Array, s: Array) -> Plane:
        """Its slope is the candidate's a, forced into the range of the loss's slopes."""
        loss = self.loss.of_terms(block.index)
        shape = loss.quadratic
        a = None
        if multipliers := self.candidate.multipliers:
            cap = np.inf if np.inf == self.C or shape is None else shape.cap
            a = np.fmin(np.fmax(multipliers(block), 0), np.minimum(cap, _HUGE))
        if shape is None or not block.exact:
            return loss.plane(a, m, s)
        a = loss.slope(m) if a is None else a
        return Plane(a, 0.0, shape.softness / 2 * a * a)

    def lifted(self, value: Any) -> Sum:
        return Doubled(value) if self.doubled else value

    def by_sign(self, block: Block, weights: Array, values: Array) -> Sum:
        """Σ weight·value for each sign. NumPy sums in pairs, so with few roundings."""
        if not np.any(values):
            return self.lifted(np.zeros(2))
        if self.doubled:
            return doubled_product(block.classes * weights, values)
        return (block.classes * (weights * values)).sum(axis=1)

    def tight(self, block: Block, m: Array) -> Any:
        """Whether each term counts, and is on or inside the margin as far as rounding can tell."""
        within = max(_ON_MARGIN * self.resolution, 4 * self.score_error)
        return (m > -within) & (block.weight * self.resolution > 0)


@record
class Totals(Sums):
    """Weighted sums over the terms, and their planes a·m + r·s - k.

    By sign, negative first: `mass` is Σ a, `moment` is Σ a y (target - centre), `intercepts` is
    Σ k, and `signed_sum` is Σ (a y x - r Σt/s), shape (2, d). `depth` bounds how many roundings one
    of their terms has been through, unless the sums are doubled. For terms in memory, `terms`
    holds (weight · a, tight) chunk by chunk. With free weights, `room` is what they need.
    """

    loss: float
    loss_at_worst: float
    worst_m: float
    largest_a: float
    mass: Sum
    moment: Sum
    intercepts: Sum
    signed_sum: Sum
    depth: int
    terms: list[tuple[Array, Any]]
    room: Any

    def __add__(self, other: Totals) -> Totals:
        return replace(
            super().__add__(other),
            worst_m=np.maximum(self.worst_m, other.worst_m),
            largest_a=max(self.largest_a, other.largest_a),
            depth=max(self.depth, other.depth) + 1,
        )


def add_up(program: Program, check: TermCheck) -> Totals:
    """The compiled pass gives only the loss's own tangents, in float64."""
    compiled = program.is_large and not (
        check.doubled or check.loose or check.candidate.multipliers
    )
    return program.samples.reduce(partial(_of_block, check, program.in_memory, compiled))


def _of_block(check: TermCheck, keep_terms: bool, compiled: bool, block: Block) -> Totals:
    point = check.candidate
    loss = check.loss.of_terms(block.index)
    n = len(block.y)
    room: Any = 0
    if compiled and can_fuse(loss, block):
        swept = fused_sweep(loss, block, np.append(point.w, point.b), 0.0)
        total, _, signed_sum, m, a, k, _ = swept
        depth = swept.depth
        at_worst = total * (1 + n * EPS) + check.error * _steepest(loss, block, a, check.error)
    else:
        m, s, plane = check(block)
        a, _, k = plane
        total = block.total(loss(m, s))
        at_worst = block.total(loss(m + check.error, s))
        signed_sum, depth = _sum_of_rows(check, block, a)
        bent = None
        if not block.exact:
            parts, slope = _direction(block, point, plane.r)
            signed_sum -= check.lifted(_sum_of_errors(block, parts, slope))
            bent = check.loose and product(sum(map(block.noise.times, parts)), slope[:, None])
        if check.loose:
            room = room_of_terms(check.loose, check.C, loss, block, plane, m, point.w, bent)
    weighted = block.weight * a
    return Totals(
        total,
        at_worst,
        worst_m=m.max(initial=-np.inf),
        largest_a=a.max(initial=0),
        mass=check.by_sign(block, weighted, np.ones(n)),
        moment=check.by_sign(block, weighted, block.y * (block.target - check.centre)),
        intercepts=check.by_sign(block, block.weight, k),
        signed_sum=signed_sum,
        depth=depth,
        terms=[(weighted, check.tight(block, m))] * keep_terms,
        room=room,
    )


def _steepest(loss: Loss, block: Block, a: Array, error: float) -> float:
    """A bound on the weighted sum of the slopes a, if each shortfall grows by `error`."""
    assert loss.quadratic is not None
    cap, softness = loss.quadratic
    return np.dot(block.weight, a + error / softness) if softness else cap * block.weight.sum()


def _sum_of_rows(check: TermCheck, block: Block, a: Array) -> tuple[Sum, int]:
    """Σ weight·a·y·x for each sign, and the most roundings that a term of it has been through."""
    n, d = block.shape
    signed = block.classes * (block.weight * a * block.y)
    if check.doubled:
        rows = [block.X.doubled_combine(row) for row in signed]
        return Doubled(np.array([p.high for p in rows]), np.array([p.low for p in rows])), 0
    run = _RUN if d <= _RUN else n + 1
    runs = (slice(start, start + run) for start in range(0, n or 1, run))
    depth = min(int(np.count_nonzero(a)), run + n // run) + 1
    return sum(block.X.take(at).combine(signed[:, at]) for at in runs), depth


def _sum_of_errors(block: Block, parts: Array, slope: Array) -> Array:
    """Σ weight·slope·Σt for each sign, where t is the sum of the `parts`."""
    shares = block.classes * (block.weight * slope)
    return np.array([sum(block.noise.sum_times(c, t) for t in parts) for c in shares])


def _direction(block: Block, point: Candidate, r: Array) -> tuple[Array, Array]:
    """Rows whose sum is t, and r / sqrt(tᵀΣt + ε²) for each term.

    They are never added up, since at a kink a correction below the last digit of w still counts.
    """
    parts = np.atleast_2d(point.w if point.direction is None else point.direction)
    squares = sum(block.noise.between(t, t) for t in parts)
    cross = sum(block.noise.between(p, q) for p, q in combinations(parts, 2))
    variance = squares * (1 + 8 * EPS * (len(parts) > 1)) + 2 * cross
    return parts, ratio(r, np.sqrt(variance + point.smoothing**2))
