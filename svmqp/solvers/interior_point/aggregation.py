"""A hinge on many rows: solve on the terms near their kinks, with all the others aggregated.

    1. At a point near the optimum, keep the terms within a band of their kinks. Leave out those
       that are clear of the margin, and merge those well inside it into one term for each sign.
    2. Solve that small problem. It never overstates the loss, so its multipliers bound the whole.
    3. If no other term has changed sides, its solution is the whole problem's: stop. Otherwise keep
       those terms too, unless that would double the problem. If they are many, widen the band. Go
       back to 1.

This is Portnoy and Koenker's preprocessing for quantile regression (1997).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.samples import Block, Sums, join, max_gathered_rows
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed, PerTerm
from svmqp.records import record
from svmqp.solvers.interior_point.central_path import follow_path
from svmqp.solvers.numerics.polish import exact_first
from svmqp.solvers.run import Run

# The band doubles in any round that goes badly, so this many can take in every term.
_MAX_ROUNDS = 60
# The band is too narrow if more than this share of a working set's worth of terms have crossed.
_FEW_CROSSINGS = 0.05
# A band is placed by a subsample that has about this many terms within it.
_PILOT_TERMS = 100
# Where w = 0 is best, a whole class lies on the margin, and only rounding gives its rows a side.
_ON_MARGIN = 1e-8
# A band is never so narrow that rounding decides what it holds.
_NARROWEST_BAND = 1e-6


def working_size(program: Program) -> int:
    """How many terms may still change sides, at a start from subsamples.

    A plane with a sampling error of sqrt(d/n) leaves about sqrt(n·d) of them. The factors were
    fitted to the benchmarks, so that one round nearly always does. A pass on Dask is dearer.
    """
    n, d = program.shape
    size = int(8 * d + 0.4 * np.sqrt(n * d)) + 600
    return size if program.in_memory else min(4 * size, max_gathered_rows(d) // 4)


def is_near(program: Program, start: Candidate | None) -> bool:
    """Whether the band that a warm start leaves in doubt holds few enough terms to solve on."""
    if start is None or not start.band < 1:
        return False
    distances = np.abs(program.block.shortfall(start.w, start.b))
    return bool(np.count_nonzero(distances < start.band) <= 3 * working_size(program))


def aggregate(program: Program, run: Run, start: Candidate) -> Iterator[Candidate]:
    size = working_size(program)
    band = start.band if is_near(program, start) else _band_holding(program, start, size)
    band = max(band, _NARROWEST_BAND)
    reference = partial(Block.shortfall, w=start.w, b=start.b)
    merge = partial(_merge, np.inf if program.in_memory else max_gathered_rows(len(start.w)))
    tried: list[PerTerm] = []
    for _ in range(_MAX_ROUNDS):
        if run.exhausted:
            yield start
            return
        if not (split := program.samples.reduce(partial(_split, reference, band, tried), merge)):
            return
        small = replace(program, samples=split.with_means)
        interior = follow_path(small, run, replace(start, band=min(band, 1.0)))
        crossing = partial(_crossed, reference, interior)
        count = partial(_count, Listed(split.rows.index, 0 * split.rows.index, rest=crossing))
        # On Dask the count would cost a pass, as the certificate does, so that comes first.
        crossed = program.samples.reduce(count) if program.in_memory else 0
        if not crossed or run.exhausted:
            for found in exact_first(small, run, interior):
                yield replace(found, multipliers=split.multipliers(found, reference))
                if crossed := program.samples.reduce(count):
                    break
            else:  # nothing has crossed, and the polish has no more to offer
                return
        if crossed <= len(split.rows.y) + size:
            tried.append(crossing)
        if crossed > _FEW_CROSSINGS * size:
            band *= 2


def _band_holding(program: Program, point: Candidate, count: int) -> float:
    """The distance from the kink within which about `count` terms lie."""
    n = program.shape[0]
    pilot = program.samples.subsample(_PILOT_TERMS * (n // count + 1))
    distances = np.abs(pilot.shortfall(point.w, point.b))
    return float(np.quantile(distances, min(count / n, 1)))


@record
class _Split(Sums):
    """The rows kept; and by sign, the weighted sums of 1, x and the target over those inside."""

    kept: list[Block]
    weights: Array
    sums: Array
    targets: Array

    @cached_property
    def rows(self) -> Block:
        return join(self.kept)

    @property
    def with_means(self) -> Block:
        """The kept rows, then each sign's aggregated rows as one heavy row at their mean.

        By convexity, the hinge of the mean is at most the mean of the hinges.
        """
        rows = self.rows
        some = self.weights > 0
        X = rows.X.stacked(self.sums[some] / self.weights[some, None])
        y = np.append(rows.y, np.array([-1.0, 1.0])[some])
        weight = np.append(rows.weight, self.weights[some])
        target = np.append(rows.targets, self.targets[some] / self.weights[some])
        return Block(X, y, weight, rows.noise, np.arange(len(y)), target, rows.margin)

    def multipliers(self, found: Candidate, reference: PerTerm) -> Listed:
        """Those of the small problem. An aggregated row gets that of its sign's mean."""
        assert isinstance(found.multipliers, Listed)
        kept, of_means = np.split(found.multipliers.a, [len(self.rows.y)])
        by_sign = np.zeros(2)
        by_sign[self.weights > 0] = of_means
        return Listed(self.rows.index, kept, rest=partial(_aggregated, by_sign, reference))


def _split(reference: PerTerm, band: float, tried: list[PerTerm], block: Block) -> _Split | None:
    """Keep the rows whose `reference` m is within `band` of 0, and those that crossed before."""
    m = reference(block)
    kept = np.abs(m) <= band
    for crossing in tried:
        kept |= crossing(block)
    inside = block.classes * (block.weight * (~kept & (m > 0)))
    rows = block.take(np.flatnonzero(kept))
    return _Split([rows], inside.sum(axis=1), block.X.combine(inside), inside @ block.targets)


def _merge(limit: float, first: _Split | None, second: _Split | None) -> _Split | None:
    """None once too many rows are kept to gather from partitions."""
    both = first and second and first + second
    return both if both and sum(len(block.y) for block in both.kept) <= limit else None


def _crossed(reference: PerTerm, point: Candidate, block: Block) -> Array:
    """Whether `point` puts each row clearly on the other side of the margin from `reference`."""
    m = block.shortfall(point.w, point.b)
    return np.where(reference(block) > 0, -m, m) > _ON_MARGIN


def _aggregated(by_sign: Array, reference: PerTerm, block: Block) -> Array:
    return by_sign.take((block.y > 0).view(np.int8)) * (reference(block) > 0)


def _count(marks: PerTerm, block: Block) -> int:
    return int(np.count_nonzero(marks(block)))
