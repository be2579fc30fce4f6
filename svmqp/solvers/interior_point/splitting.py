"""Split the terms of a hinge into those near their kinks and those safely on one side."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.samples import MAX_SUBSAMPLE_CELLS, Block, Sums, join
from svmqp.program import Program
from svmqp.program.evaluation import is_large
from svmqp.program.fused import can_fuse, fused_sweep
from svmqp.program.losses import Hinge
from svmqp.proof.candidate import Candidate, Listed, PerTerm

# Where w = 0 is best, a whole class lies on the margin, and only rounding gives its rows a side.
_ON_MARGIN = 1e-8
# More rows than this take the driver seconds to solve.
_MOST_GATHERED = 200_000
# Fewer rows per feature than this may not hold the support vectors.
_LEAST_A_FEATURE = 16


def max_gathered_rows(d: int) -> int:
    """The most rows that a working set brings from partitions to the driver."""
    return max(min(MAX_SUBSAMPLE_CELLS // d, _MOST_GATHERED), _LEAST_A_FEATURE * d)


@dataclass(frozen=True, eq=False)
class Shortfall:
    """Each row's m + lead, which is positive within `lead` of the margin."""

    w: Array
    b: float
    lead: float = 0.0

    def __call__(self, block: Block) -> Array:
        return block.shortfall(self.w, self.b) + self.lead


@dataclass(frozen=True, eq=False)
class Crossing:
    """Whether `plane` puts each row clearly on the other side of the margin from `reference`.

    Their shortfalls differ by at most `reach`, so most rows need not be read.
    """

    reference: PerTerm
    plane: Shortfall
    reach: float

    def __call__(self, block: Block) -> Array:
        before, crossed = self.reference(block), np.zeros(len(block.y), bool)
        near = np.flatnonzero(np.abs(before) <= self.reach)
        few = 4 * len(near) < len(before)  # picking rows out costs a few times as much as reading
        after = self.plane(block.take(near)) if few else self.plane(block)[near]
        crossed[near] = np.where(before[near] > 0, -after, after) > _ON_MARGIN
        return crossed


@dataclass(frozen=True)
class Split:
    """The rows kept; and per class, the weighted sums of 1, x and the target over those inside.

    `reference` gives the shortfalls by which they were split.
    """

    rows: Block
    weights: Array
    sums: Array
    targets: Array
    reference: PerTerm

    @property
    def with_means(self) -> Block:
        """The kept rows, then each class's aggregated rows as one heavy row at their mean.

        By convexity, the hinge of the mean is at most the mean of the hinges.
        """
        rows, some = self.rows, self.weights > 0
        X = rows.X.stacked(self.sums[some] / self.weights[some, None])
        y = np.append(rows.y, np.array([-1.0, 1.0])[some])
        weight = np.append(rows.weight, self.weights[some])
        target = np.append(rows.targets, self.targets[some] / self.weights[some])
        return Block(X, y, weight, rows.noise, np.arange(len(y)), target, rows.margin)

    def multipliers(self, found: Candidate) -> Listed:
        """Those of the small problem. An aggregated row gets that of its class's mean."""
        assert isinstance(found.multipliers, Listed)
        kept, of_means = np.split(found.multipliers.a, [len(self.rows.y)])
        by_class = np.zeros(2)
        by_class[self.weights > 0] = of_means
        return Listed(self.rows.index, kept, rest=partial(_aggregated, by_class, self.reference))

    def count(self, program: Program, crossing: Crossing) -> int:
        """How many aggregated rows have crossed."""
        index = self.rows.index
        aggregated = Listed(index, np.zeros(len(index), bool), rest=crossing)
        return program.samples.reduce(partial(_count, aggregated))


@dataclass(frozen=True)
class _Part(Sums):
    """One block's share of a `Split`. The shortfalls `m` are kept only in memory."""

    rows: list[Block]
    weights: Array
    sums: Array
    targets: Array
    m: list[Array]


def split(program: Program, plane: Shortfall, band: float, tried: list[Crossing]) -> Split | None:
    """Keep the rows within `band` of the margin, and those that have crossed it before.

    None if they are too many to gather from partitions.
    """
    samples, in_memory = program.samples, program.in_memory
    limit = np.inf if in_memory else max_gathered_rows(samples.shape[1])
    of_block = partial(_split, plane, band, tried, is_large(samples), in_memory)
    whole = samples.reduce(of_block, partial(_merge, limit))
    if whole is None:
        return None
    reference = Listed(program.block.index, np.concatenate(whole.m)) if in_memory else plane
    return Split(join(whole.rows), whole.weights, whole.sums, whole.targets, reference)


def _split(
    plane: Shortfall, band: float, tried: list[Crossing], compiled: bool, keep_m: bool, block: Block
) -> _Part | None:
    if compiled and can_fuse(Hinge(), block):
        swept = fused_sweep(Hinge(), block, np.append(plane.w, plane.b), 0.0)
        m, inside = swept.m, swept.pull * [[-1], [1]]
    else:
        m = plane(block)
        inside = block.X.combine(block.classes * (block.weight * (m > 0)))
    kept = np.abs(m) <= band
    for crossing in tried:
        kept |= crossing(block)
    rows = block.take(np.flatnonzero(kept))
    sums = inside - rows.X.combine(rows.classes * (rows.weight * (m[kept] > 0)))
    weights = block.classes * (block.weight * (~kept & (m > 0)))
    return _Part([rows], weights.sum(axis=1), sums, weights @ block.targets, [m] * keep_m)


def _merge(limit: float, first: _Part | None, second: _Part | None) -> _Part | None:
    if first is None or second is None:
        return None
    both = first + second
    return both if sum(len(block.y) for block in both.rows) <= limit else None


def _aggregated(by_class: Array, reference: PerTerm, block: Block) -> Array:
    return by_class.take((block.y > 0).view(np.int8)) * (reference(block) > 0)


def _count(marks: PerTerm, block: Block) -> int:
    return int(np.count_nonzero(marks(block)))
