"""Weighted terms, each with a row, a sign and an offset. Algorithms reach them through sums.

A term's shortfall is m = margin - y(w·x + b - target), so its offset is margin + y·target. A row of
a class is one term, with margin 1 and target 0. A row of a regression is two: see `pairs`.

A `Block` is rows in memory. Its counterpart on Dask has the same `Samples` interface, which is
why one implementation of each algorithm serves both.
"""

from __future__ import annotations

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from svmqp.data.arrays import TINY, Array, Indices, read_only
from svmqp.data.covariance import Covariance
from svmqp.data.rows import CHUNK_CELLS, Extent, Rows
from svmqp.records import record
from svmqp.runtime.resources import threaded_map

T = TypeVar("T")

# The size of the largest subsample, which on Dask is the most that reaches the driver.
MAX_SUBSAMPLE_CELLS = 2**23
# More rows than this take the driver seconds to solve.
_MOST_GATHERED = 200_000
# This many terms tell the data's centre and size well enough to choose units by.
_PILOT_TERMS = 64
# Each sign gets at least this share of a subsample, however rare it is.
_LEAST_SHARE = 0.25
# A pass makes about this many temporary numbers for each term.
_TEMPORARIES = 16
# A chunk has this many numbers for each column, or its fresh d-vectors would cost more than it.
_CELLS_A_COLUMN = 16
_NO_TARGET = read_only(np.zeros(1))


@record
class Sums:
    """Base of records that add up field by field, as `Samples.reduce` needs."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


@dataclass(frozen=True)
class Interval:
    low: float = 0.0
    high: float = 0.0

    def __add__(self, other: Interval) -> Interval:
        return Interval(min(self.low, other.low), max(self.high, other.high))

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2

    @property
    def size(self) -> float:
        return self.farthest_from(0.0)

    def farthest_from(self, point: float) -> float:
        return max(point - self.low, self.high - point)


@record
class Summary(Sums):
    """What one pass tells of the terms. Only `extent` includes those that have no weight."""

    extent: Extent
    counts: Array  # (2,): of the negative terms, and of the positive
    weights: Array  # (2,): their total weights
    targets: Interval = Interval()


class Samples(ABC):
    margin: float = 1.0

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @property
    @abstractmethod
    def exact(self) -> bool:
        """Whether the samples have no errors."""

    @property
    @abstractmethod
    def row_cells(self) -> int:
        """How many numbers one row takes, with its covariance."""

    @abstractmethod
    def reduce(
        self, function: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add
    ) -> T:
        """One pass: `function` of each block, merged in row order."""

    @abstractmethod
    def per_row(self, function: Callable[[Block], Any], dtype: type = float) -> Any:
        """`function` of each block, joined into one array of length n. Lazy on Dask."""

    @abstractmethod
    def transformed(self, function: Callable[[Block], Block]) -> Samples:
        """The samples with `function` applied to each block."""

    @cached_property
    def summary(self) -> Summary:
        return self.reduce(summarise)

    @property
    def pilot(self) -> Block:
        return self.subsample(_PILOT_TERMS)

    @cached_property
    def target_scale(self) -> tuple[float, float]:
        """A typical target, and a power of two near a typical shortfall of the constant fit."""
        if self.margin > 0:
            return 0.0, self.margin
        targets = self.pilot.target
        centre = float(np.sort(targets)[len(targets) // 2])
        sizes = np.median(np.abs(targets - centre)), self.summary.targets.farthest_from(centre)
        size = next((size for size in (*sizes, -self.margin, abs(centre)) if size > 0), 1.0)
        return centre, power_of_two(size)

    def subsample(self, size: int) -> Block:
        """About `size` terms, evenly spread and reweighted to stand for all of them."""
        if isinstance(self, Block) and size >= len(self.y) and self.weight.all():
            return self
        whole = self.summary
        shares = np.clip(whole.counts / whole.counts.sum(), _LEAST_SHARE, 1 - _LEAST_SHARE)
        picked = self.thinned(size * shares / np.maximum(whole.counts, 1))
        classes = picked.classes
        boost = whole.weights / np.maximum(classes @ picked.weight, TINY)  # a sign may have none
        picked = replace(picked, weight=picked.weight * (boost @ classes))
        vars(picked)["summary"] = replace(whole, counts=classes.sum(axis=1))  # spares a pass
        return picked

    def thinned(self, rates: Array) -> Block:
        """One row at random from each run of 1/rate rows of a class: sorted data is no trap."""
        return join(self.reduce(lambda block: [block.thinned(rates)]))

    def highest(self, key: Callable[[Block], Array], count: int) -> Block:
        """The `count` rows with the largest positive `key`, or all such rows if there are fewer."""

        def kept(block: Block) -> Block:
            keys = key(block)
            rows = np.flatnonzero(keys > 0)
            if len(rows) > count:
                rows = np.sort(rows[np.argpartition(keys[rows], -count)[-count:]])
            return block.take(rows)

        return self.reduce(kept, lambda *blocks: kept(join(blocks)))


@record
class Block(Samples):
    """Terms in memory: their rows, signs (±1), weights, covariances and increasing numbers.

    Classes have a positive `margin`, and their `target` is one zero that all share.
    """

    X: Rows
    y: Array
    weight: Array
    noise: Covariance
    index: Indices
    target: Array = field(default_factory=lambda: _NO_TARGET)
    margin: float = 1.0

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.y), self.noise.d

    @property
    def exact(self) -> bool:
        return self.noise.exact

    @property
    def row_cells(self) -> int:
        return 1 + (self.X.cells + self.noise.cells) // len(self.y)

    @property
    def classes(self) -> Array:
        """Shape (2, n): 1 where a row is in the negative class, and where in the positive."""
        return np.array([self.y < 0, self.y > 0], dtype=float)

    def shortfall(self, w: Array, b: float) -> Array:
        """m = margin - y(w·x + b - target), shape (n,)."""
        return self.margin - self.y * (self.X.scores(w) + (b - self.target))

    def total(self, values: Array) -> float:
        """Σ weight · value. A term without weight adds nothing, even if its value overflowed."""
        return float(np.sum(self.weight * np.where(self.weight > 0, values, 0.0)))

    @property
    def offset(self) -> Array:
        """t in m = t - y(w·x + b), shape (n,)."""
        return self.margin + self.y * self.target

    def take(self, rows: Any) -> Block:
        return Block(
            self.X.take(rows),
            self.y[rows],
            self.weight[rows],
            self.noise.take(rows),
            self.index[rows],
            self.target if self.margin > 0 else self.targets[rows],
            self.margin,
        )

    @property
    def targets(self) -> Array:
        """`target`, shape (n,)."""
        return np.broadcast_to(self.target, self.y.shape)

    def written_out(self) -> Block:
        """The terms with a stored row each, for algorithms that read the storage itself."""
        return self if self.X.copies == 1 else self.take(np.arange(len(self.y)))

    @property
    def chunks(self) -> list[Block]:
        """Views that fit in cache. Each is much larger than the d-vectors that it adds up to."""
        return self._smaller_chunks or [self]  # to cache `self` would make a reference cycle

    @cached_property
    def _smaller_chunks(self) -> list[Block]:
        n, d = self.shape
        cells = self.X.cells + self.noise.cells + _TEMPORARIES * n
        count = min(n, cells // max(2 * CHUNK_CELLS, _CELLS_A_COLUMN * d))
        if count < 2:
            return []
        step = -(-n // (2 * (count // 2)))  # an even count keeps two cores busy to the end
        step += step % self.X.copies
        return [self.take(slice(start, start + step)) for start in range(0, n, step)]

    def reduce(
        self, function: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add
    ) -> T:
        return functools.reduce(merge, threaded_map(function, self.chunks))

    def per_row(self, function: Callable[[Block], Any], dtype: type = float) -> Any:
        return np.concatenate(self.reduce(lambda block: [function(block)]))

    def transformed(self, function: Callable[[Block], Block]) -> Block:
        return function(self)

    def thinned(self, rates: Array) -> Block:
        rng = np.random.default_rng(int(self.index[:1].sum()))
        picked = []
        for rate, members in zip(rates, self._members, strict=True):
            runs = int(np.ceil(min(rate, 1) * len(members)))
            edges = np.arange(runs + 1) * len(members) // max(runs, 1)
            picked.append(members[edges[:-1] + (rng.random(runs) * np.diff(edges)).astype(int)])
        return self.take(np.sort(np.concatenate(picked)))

    @cached_property
    def _members(self) -> list[Indices]:
        """The rows of each class that have weight."""
        positive = self.y > 0
        counted = self.weight > 0
        return [np.flatnonzero(side & counted) for side in (~positive, positive)]


def max_gathered_rows(d: int) -> int:
    """The most rows that a working set brings from partitions to the driver."""
    return max(min(MAX_SUBSAMPLE_CELLS // d, _MOST_GATHERED), _CELLS_A_COLUMN * d)


def power_of_two(size: float) -> float:
    """The nearest one. Scaling by it is exact."""
    return float(2.0 ** np.round(np.log2(size)))


def join(blocks: Sequence[Block]) -> Block:
    """Blocks of one table, end to end."""
    filled = [block for block in blocks if len(block.y)] or [blocks[0]]
    first, *rest = filled
    if not rest:
        return first
    return Block(
        first.X.stacked(*(block.X.matrix for block in rest)),
        np.concatenate([block.y for block in filled]),
        np.concatenate([block.weight for block in filled]),
        first.noise.stacked([block.noise for block in rest], [len(block.y) for block in filled]),
        np.concatenate([block.index for block in filled]),
        _NO_TARGET if first.margin > 0 else np.concatenate([block.targets for block in filled]),
        first.margin,
    )


def summarise(block: Block) -> Summary:
    classes = block.classes
    counted = block.weight > 0
    targets = Interval()
    if block.margin <= 0:
        used = block.targets[counted]
        targets = Interval(float(used.min(initial=np.inf)), float(used.max(initial=-np.inf)))
    return Summary(block.X.extent(), classes @ counted, classes @ block.weight, targets)
