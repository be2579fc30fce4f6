"""Split the rows of a soft margin into those near the margin and those safely on one side."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from svmqp.builders.program import Program
from svmqp.data.arrays import Array
from svmqp.data.samples import Block, Samples, join
from svmqp.proof.candidate import Candidate, Listed, PerRow

# Where w = 0 is best, a whole class lies on the margin, and only rounding gives its rows a side.
_ON_MARGIN = 1e-8


def max_gathered_rows(d: int) -> int:
    """The most rows that a working set brings from partitions to the driver."""
    return max(min(2**23 // d, 200_000), 16 * d)


@dataclass(frozen=True, eq=False)
class Shortfall:
    """Each row's m + lead, which is positive within `lead` of the margin."""

    w: Array
    b: float
    lead: float = 0.0

    def __call__(self, block: Block) -> Array:
        return block.shortfall(self.w, self.b) + self.lead


@dataclass(frozen=True, eq=False)
class Sides:
    """Numbers with the signs of `plane`'s shortfalls, which are within `reach` of `reference`'s.

    Only the rows that may have changed sides are read.
    """

    plane: Shortfall
    reference: PerRow
    reach: float

    def __call__(self, block: Block) -> Array:
        m = self.reference(block).copy()
        doubtful = np.flatnonzero(np.abs(m) <= self.reach)
        if len(doubtful) > len(m) / 4:
            return self.plane(block)
        m[doubtful] = self.plane(block.take(doubtful))
        return m


def remembered(program: Program, values: PerRow) -> PerRow:
    """The same function. In memory it is tabulated, so that later passes need not read X for it."""
    if not program.in_memory:
        return values
    return Listed(program.block.index, program.block.per_row(values))


@dataclass(frozen=True)
class Split:
    """The rows kept; and per class, the total weight and weighted sum of those folded inside."""

    rows: Block
    weights: Array
    sums: Array

    @property
    def with_means(self) -> Block:
        """The kept rows, then each class's folded rows as one heavy row at their mean.

        By convexity, the hinge of the mean is at most the mean of the hinges.
        """
        rows, some = self.rows, self.weights > 0
        X = rows.X.stacked(self.sums[some] / self.weights[some, None])
        y = np.append(rows.y, np.array([-1.0, 1.0])[some])
        weight = np.append(rows.weight, self.weights[some])
        return Block(X, y, weight, rows.noise, np.arange(len(y)))

    def multipliers(self, found: Candidate, reference: PerRow) -> Listed:
        """Those of the small problem. A folded row gets that of its class's mean."""
        assert isinstance(found.multipliers, Listed)
        kept, of_means = np.split(found.multipliers.a, [len(self.rows.y)])
        by_class = np.zeros(2)
        by_class[self.weights > 0] = of_means
        return Listed(self.rows.index, kept, rest=partial(_folded, by_class, reference))

    def crossed(self, samples: Samples, reference: PerRow, plane: PerRow) -> int:
        """How many folded rows `plane` puts clearly on the other side of the margin."""
        index = self.rows.index
        changed = Listed(index, np.zeros(len(index)), rest=partial(_changed, reference, plane))
        return int(samples.reduce(partial(_total, changed)))


def nearest_band(distances: Array, share: float) -> float:
    """The distance in m from the margin within which about `share` of these rows lie."""
    rank = min(max(int(share * len(distances)), 20), len(distances) - 1)
    return max(float(np.partition(np.abs(distances), rank)[rank]), 1e-6)


def split(
    samples: Samples, reference: PerRow, band: float, tried: list[PerRow], limit: int
) -> Split | None:
    """Keep the rows within `band` of the margin, and those on which a `tried` plane disagreed.

    `reference` and `tried` give shortfalls. None if more than `limit` rows would be kept.
    """
    parts = samples.reduce(partial(_split, reference, band, tried), partial(_merge, limit))
    return parts if parts is not None and len(parts.rows.y) <= limit else None


def _split(reference: PerRow, band: float, tried: list[PerRow], block: Block) -> Split | None:
    m = reference(block)
    kept = np.abs(m) <= band
    for plane in tried:
        kept |= (plane(block) > 0) != (m > 0)
    folded = block.classes * (block.weight * (~kept & (m > 0)))
    return Split(block.take(np.flatnonzero(kept)), folded.sum(axis=1), block.X.combine(folded))


def _merge(limit: int, first: Split | None, second: Split | None) -> Split | None:
    if first is None or second is None or len(first.rows.y) + len(second.rows.y) > limit:
        return None
    return Split(
        join([first.rows, second.rows]), first.weights + second.weights, first.sums + second.sums
    )


def _folded(by_class: Array, reference: PerRow, block: Block) -> Array:
    return np.where(block.y > 0, by_class[1], by_class[0]) * (reference(block) > 0)


def _changed(reference: PerRow, plane: PerRow, block: Block) -> Array:
    m = plane(block)
    return 1.0 * (np.where(reference(block) > 0, -m, m) > _ON_MARGIN)


def _total(values: PerRow, block: Block) -> float:
    return values(block).sum()
