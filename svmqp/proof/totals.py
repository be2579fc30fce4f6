"""The one pass over the rows from which a candidate's bounds are worked out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from svmqp.data.arrays import EPS, Array
from svmqp.data.doubled import Doubled, doubled_product
from svmqp.data.samples import Block
from svmqp.program import Program
from svmqp.program.evaluation import can_fuse, is_large, reciprocal
from svmqp.program.fused import fused_sweep
from svmqp.program.losses import Loss
from svmqp.proof.candidate import Candidate

_HUGE = 1e300


def score_rounding(program: Program, point: Candidate) -> float:
    """A bound on the rounding error of any row's m = 1 - y(w·x + b)."""
    extent = program.samples.summary.extent
    summing = (extent.terms + 2) * EPS / 2 * (extent.reach(point.w) + abs(point.b) + 1)
    return summing + extent.image(point.w).blur


@dataclass(frozen=True)
class RowCheck:
    """How each row is examined. `slop` bounds the rounding of a score.

    `blur` is the part of it that is left, in full, in doubled precision.
    """

    loss: Loss
    hard: bool
    candidate: Candidate
    slop: float
    doubled: bool
    blur: float

    @classmethod
    def of(cls, program: Program, candidate: Candidate, doubled: bool = False) -> RowCheck:
        slop = score_rounding(program, candidate)
        blur = program.samples.summary.extent.image(candidate.w, doubled).blur
        return cls(program.loss, program.hard, candidate, slop, doubled, blur)

    def __call__(self, block: Block) -> tuple[Array, Array, Array]:
        """Each row's m, s and a."""
        point = self.candidate
        if self.doubled:
            past_margin = block.X.doubled_scores(point.w) + Doubled(point.b) - Doubled(block.y)
            m = -block.y * past_margin.high
        else:
            m = block.shortfall(point.w, point.b)
        s = block.noise.spread(point.w)
        own = point.multipliers is None
        return m, s, self.loss.derivatives(m, s, 0.0).by_m if own else self.multipliers(block)

    def multipliers(self, block: Block) -> Array:
        """The candidate's a, forced into the dual's domain."""
        assert self.candidate.multipliers is not None
        return np.fmin(np.fmax(self.candidate.multipliers(block), 0), _HUGE if self.hard else 1)

    def tight(self, block: Block, m: Array) -> Any:
        """Whether each row counts, and is on or inside the margin as far as rounding can tell."""
        return (m > -max(1e-9, 4 * self.slop)) & (block.weight > 0)


@dataclass(frozen=True)
class Totals:
    """Weighted sums over the rows.

    Per class, negative first: `mass` is Σ a, shape (2,), and `pull` is Σ (a y x - ρ Σt/s), shape
    (2, d). `depth` bounds how many roundings one of their terms has been through; it is 0 in
    doubled precision. For rows in memory, `rows` holds (weight · a, tight) block by block.
    """

    loss: float
    loss_at_worst: float
    worst_m: float
    largest_a: float
    mass: Doubled
    pull: Doubled
    depth: int
    rows: list[tuple[Array, Any]]

    def __add__(self, other: Totals) -> Totals:
        return Totals(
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


def add_up(program: Program, check: RowCheck) -> Totals:
    return program.samples.reduce(adder(program, check))


def adder(program: Program, check: RowCheck) -> Callable[[Block], Totals]:
    """The function that gives one block's totals."""
    return partial(_of_block, check, program.in_memory, is_large(program.samples))


def _of_block(check: RowCheck, keep_rows: bool, compiled: bool, block: Block) -> Totals:
    point, loss, n = check.candidate, check.loss, len(block.y)
    fusing = compiled and not check.doubled and can_fuse(loss, block)
    if fusing and point.multipliers is None and not block.exact:
        total, _, mass, pull, _, a = fused_sweep(block, np.append(point.w, point.b), 0.0)
        at_worst = total * (1 + n * EPS) + check.slop * block.weight.sum()
        rows = [(block.weight * a, np.zeros(n, bool))] if keep_rows else []
        sums = Doubled(mass), Doubled(pull)
        return Totals(total, at_worst, 0.0, a.max(initial=0), *sums, n + 1, rows)

    if fusing and point.multipliers is not None and block.exact:
        swept = fused_sweep(block, np.append(point.w, point.b), 0.0, check.multipliers(block))
        m, s, a, sums = swept.m, np.zeros(1), swept.a, (Doubled(swept.mass), Doubled(swept.pull))
    else:
        m, s, a = check(block)
        sums = _mass_and_pull(check, block, a)
    total = np.sum(block.weight * loss.value(m, s))
    slop = check.slop * EPS + check.blur if check.doubled else check.slop
    at_worst = np.sum(block.weight * loss.value(m + slop, s))
    depth = 0 if check.doubled else int(np.count_nonzero(a > 0)) + 1
    rows = [(block.weight * a, check.tight(block, m))] if keep_rows else []
    return Totals(total, at_worst, m.max(initial=-np.inf), a.max(initial=0), *sums, depth, rows)


def _mass_and_pull(check: RowCheck, block: Block, a: Array) -> tuple[Doubled, Doubled]:
    point, weighted = check.candidate, block.classes * (block.weight * a)
    if check.doubled:
        pulls = [block.X.doubled_combine(row * block.y) for row in weighted]
        pull = Doubled(np.array([p.high for p in pulls]), np.array([p.low for p in pulls]))
        mass = doubled_product(weighted, np.ones(len(a)))
    else:
        pull, mass = Doubled(block.X.combine(weighted * block.y)), Doubled(weighted.sum(axis=1))
    if block.exact:
        return mass, pull
    terms = np.atleast_2d(point.w if point.direction is None else point.direction)
    spread = _spread_pull(block, check.loss.rho(a), terms, point.smoothing)
    return mass, _add(pull, Doubled(-spread), not check.doubled)


def _spread_pull(block: Block, rho: Array, terms: Array, smoothing: float) -> Array:
    """Σ weight·ρ·Σt / sqrt(tᵀΣt + ε²) over each class, where t is the sum of the rows of `terms`.

    They are never added up, since at a kink a correction below the last digit of w still counts.
    """
    products = np.array([[block.noise.between(p, q) for q in terms] for p in terms])
    variance = products.sum(axis=(0, 1)) + 8 * EPS * np.trace(products) * (len(terms) > 1)
    r = block.weight * rho * reciprocal(np.sqrt(variance + smoothing**2))
    return np.array([sum(block.noise.sum_times(c, t) for t in terms) for c in block.classes * r])
