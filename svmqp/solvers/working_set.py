"""Split the rows of a soft margin into those near the margin and those safely on one side."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from svmqp.builders.program import Program
from svmqp.data.arrays import Array
from svmqp.data.samples import Block, Samples, join
from svmqp.proof.candidate import Candidate, Listed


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


class Inside(Shortfall):
    """The multipliers of a plane on which no row lies: 1 inside its margin, and 0 outside."""

    def __call__(self, block: Block) -> Array:
        return (super().__call__(block) > 0).astype(float)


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
        y, weight = (
            np.append(rows.y, np.array([-1.0, 1.0])[some]),
            np.append(rows.weight, self.weights[some]),
        )
        return Block(X, y, weight, rows.noise, np.arange(len(y)))

    def multipliers(self, found: Candidate, reference: Inside) -> Listed:
        assert isinstance(found.multipliers, Listed)
        return Listed(self.rows.index, found.multipliers.a[: len(self.rows.y)], rest=reference)

    def crossed(self, program: Program, reference: Inside, found: Candidate) -> int:
        """How many folded rows `found` puts on the other side of the margin."""
        count = partial(_count_crossed, reference, Inside(found.w, found.b))
        return program.samples.reduce(count) - count(self.rows)


def nearest_band(sample: Block, reference: Inside, share: float) -> float:
    """The distance in m from the margin within which about `share` of the rows lie."""
    distance = np.abs(sample.shortfall(reference.w, reference.b))
    return max(float(np.quantile(distance, min(max(share, 20 / len(distance)), 1))), 1e-6)


def split(
    samples: Samples, reference: Inside, band: float, tried: list[Inside], limit: int
) -> Split | None:
    """Keep the rows within `band` of the margin, and those on which a `tried` plane disagreed.

    None if they are more than `limit`.
    """
    parts = samples.reduce(partial(_split, reference, band, tried), partial(_merge, limit))
    return parts if parts is not None and len(parts.rows.y) <= limit else None


def _split(reference: Inside, band: float, tried: list[Inside], block: Block) -> Split | None:
    m = block.shortfall(reference.w, reference.b)
    kept = np.abs(m) <= band
    for plane in tried:
        kept |= plane(block) != (m > 0)
    folded = block.classes * (block.weight * (~kept & (m > 0)))
    return Split(block.take(np.flatnonzero(kept)), folded.sum(axis=1), block.X.combine(folded))


def _merge(limit: int, first: Split | None, second: Split | None) -> Split | None:
    if first is None or second is None or len(first.rows.y) + len(second.rows.y) > limit:
        return None
    return Split(
        join([first.rows, second.rows]), first.weights + second.weights, first.sums + second.sums
    )


def _count_crossed(reference: Inside, plane: Inside, block: Block) -> int:
    return int(np.count_nonzero(reference(block) != plane(block)))
