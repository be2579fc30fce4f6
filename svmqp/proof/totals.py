"""The one pass over the terms from which a candidate's bounds are worked out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from svmqp.data.arrays import EPS, Array
from svmqp.data.doubled import Doubled, doubled_product
from svmqp.data.samples import Block
from svmqp.program import Program
from svmqp.program.evaluation import is_large, reciprocal
from svmqp.program.fused import can_fuse, fused_sweep
from svmqp.program.losses import Loss, Plane
from svmqp.proof.candidate import Candidate
from svmqp.proof.rounding import score_error

# The largest multiplier, where the loss sets no cap. Sums of such do not overflow.
_HUGE = 1e300
# A term within this many typical shortfalls of its kink is on the margin.
_ON_MARGIN = 1e-9
# Many narrow rows are summed in runs of this many, so that each goes through few roundings.
_RUN = 1024


def score_rounding(program: Program, point: Candidate) -> float:
    """A bound on the rounding error of any term's m = margin - y(w·x + b - target)."""
    summary = program.samples.summary
    others = summary.targets.farthest_from(point.b) + abs(program.samples.margin)
    summing = score_error(summary.extent.terms, summary.extent.reach(point.w) + others)
    return summing + summary.extent.image(point.w).error


@dataclass(frozen=True)
class TermCheck:
    """How each term is examined.

    `score_error` bounds the rounding of a score. `kernel_error` is the part of it that is left, in
    full, in doubled precision. Targets are measured from `centre`, which Σαy = 0 makes free.
    """

    loss: Loss
    hard: bool
    candidate: Candidate
    doubled: bool
    score_error: float
    kernel_error: float
    centre: float
    unit: float

    @classmethod
    def of(cls, program: Program, candidate: Candidate, doubled: bool = False) -> TermCheck:
        summary = program.samples.summary
        return cls(
            program.loss, program.hard, candidate, doubled, score_rounding(program, candidate),
            summary.extent.image(candidate.w, doubled).error,
            summary.targets.middle * (program.intercept and not doubled),
            program.samples.target_scale[1],
        )  # fmt: skip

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
        cap = np.inf if self.hard or self.loss.quadratic is None else self.loss.quadratic.cap
        return np.fmin(np.fmax(self.candidate.multipliers(block), 0), min(cap, _HUGE))

    def plane(self, block: Block, a: Array | None, m: Array, s: Array) -> Plane:
        if not block.exact or (shape := self.loss.quadratic) is None:
            return self.loss.plane(a, m, s)
        a = self.loss.slope(m) if a is None else a
        return Plane(a, 0.0, shape.softness and shape.softness / 2 * a * a)

    def tight(self, block: Block, m: Array) -> Any:
        """Whether each term counts, and is on or inside the margin as far as rounding can tell."""
        return (m > -max(_ON_MARGIN * self.unit, 4 * self.score_error)) & (block.weight > 0)


@dataclass(frozen=True)
class Totals:
    """Weighted sums over the terms, and their planes a·m + r·s - k.

    By sign, negative first: `mass` is Σ a, `moment` is Σ a y (target - centre), `intercepts` is
    Σ k, and `pull` is Σ (a y x - r Σt/s), shape (2, d). `depth` bounds how many roundings one of
    their terms has been through; it is 0 in doubled precision. For terms in memory, `terms` holds
    (weight · a, tight) chunk by chunk.
    """

    loss: float
    loss_at_worst: float
    worst_m: float
    largest_a: float
    target_size: float
    mass: Doubled
    moment: Doubled
    intercepts: Array
    pull: Doubled
    depth: int
    terms: list[tuple[Array, Any]]

    def __add__(self, other: Totals) -> Totals:
        plain = self.depth > 0
        return Totals(
            self.loss + other.loss,
            self.loss_at_worst + other.loss_at_worst,
            np.maximum(self.worst_m, other.worst_m),
            max(self.largest_a, other.largest_a),
            max(self.target_size, other.target_size),
            _add(self.mass, other.mass, plain),
            _add(self.moment, other.moment, plain),
            self.intercepts + other.intercepts,
            _add(self.pull, other.pull, plain),
            max(self.depth, other.depth) + plain,
            self.terms + other.terms,
        )


def _add(a: Doubled, b: Doubled, plain: bool) -> Doubled:
    return Doubled(a.high + b.high) if plain else a + b


def add_up(program: Program, check: TermCheck) -> Totals:
    return program.samples.reduce(adder(program, check))


def adder(program: Program, check: TermCheck) -> Callable[[Block], Totals]:
    """The function that gives one block's totals."""
    return partial(_of_block, check, program.in_memory, is_large(program.samples))


def _of_block(check: TermCheck, keep_terms: bool, compiled: bool, block: Block) -> Totals:
    point, loss, n = check.candidate, check.loss, len(block.y)
    error = check.score_error * EPS + check.kernel_error if check.doubled else check.score_error
    fusing = compiled and not check.doubled and can_fuse(loss, block)
    fusing = fusing and (block.exact or point.multipliers is None)
    if fusing:
        swept = fused_sweep(loss, block, np.append(point.w, point.b), 0.0, check.slopes(block))
        m, s, depth = swept.m, np.zeros(1), swept.depth
        plane = check.plane(block, swept.a, m, s) if block.exact else Plane(swept.a, None, swept.k)
        mass, pull = Doubled(swept.mass), Doubled(swept.pull)
    else:
        block = block if block.exact else replace(block, noise=block.noise.prepared())
        m, s, plane = check(block)
        run = _RUN if compiled and block.shape[1] <= _RUN else max(n, 1)
        mass, pull = _mass_and_pull(check, block, plane, run)
        depth = 0 if check.doubled else min(int(np.count_nonzero(plane.a > 0)), run + n // run) + 1
    if fusing and not block.exact:
        total, tight = swept.loss, np.zeros(n, bool)
        at_worst = total * (1 + n * EPS) + error * _steepest(loss, block, swept.mass.sum(), error)
    else:
        total, at_worst = (np.sum(block.weight * loss(m + more, s)) for more in (0.0, error))
        tight = check.tight(block, m)
    weighted = block.weight * plane.a
    moment, target_size = _moment(check, block, weighted)
    intercepts = _by_sign(block, block.weight * plane.k) if np.any(plane.k) else np.zeros(2)
    return Totals(
        total, at_worst, m.max(initial=-np.inf), plane.a.max(initial=0), target_size,
        mass, moment, intercepts, pull, depth, [(weighted, tight)] if keep_terms else [],
    )  # fmt: skip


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


def _mass_and_pull(
    check: TermCheck, block: Block, plane: Plane, run: int
) -> tuple[Doubled, Doubled]:
    point, weighted = check.candidate, block.classes * (block.weight * plane.a)
    if check.doubled:
        pulls = [block.X.doubled_combine(row * block.y) for row in weighted]
        pull = Doubled(np.array([p.high for p in pulls]), np.array([p.low for p in pulls]))
        mass = doubled_product(weighted, np.ones(len(block.y)))
    else:
        signed, n = weighted * block.y, len(block.y)
        if run < n:
            runs = (slice(start, start + run) for start in range(0, n, run))
            summed = np.sum([block.X.take(at).combine(signed[:, at]) for at in runs], axis=0)
        else:
            summed = block.X.combine(signed)
        pull, mass = Doubled(summed), Doubled(weighted.sum(axis=1))
    if block.exact:
        return mass, pull
    parts = np.atleast_2d(point.w if point.direction is None else point.direction)
    spread = _spread_pull(block, plane.r, parts, point.smoothing)
    return mass, _add(pull, Doubled(-spread), not check.doubled)


def _spread_pull(block: Block, r: Array, parts: Array, smoothing: float) -> Array:
    """Σ weight·r·Σt / sqrt(tᵀΣt + ε²) for each sign, where t is the sum of the rows of `parts`.

    They are never added up, since at a kink a correction below the last digit of w still counts.
    """
    squares = sum(block.noise.between(t, t) for t in parts)
    cross = sum(block.noise.between(p, q) for p, q in combinations(parts, 2))
    variance = squares * (1 + 8 * EPS * (len(parts) > 1)) + 2 * cross
    share = block.weight * r * reciprocal(np.sqrt(variance + smoothing**2))
    return np.array(
        [sum(block.noise.sum_times(c, t) for t in parts) for c in block.classes * share]
    )
