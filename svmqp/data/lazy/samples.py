"""Samples on Dask. Only sums and bounded subsamples ever reach the driver."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from svmqp.data.arrays import Indices
from svmqp.data.lazy.parts import Parts
from svmqp.data.samples import MAX_SUBSAMPLE_CELLS, Block, Samples

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Partitioned(Samples):
    """`parts` holds one Block a partition. `origin` is (samples, function) if transformed.

    Shuffled rows are sorted in each block. `orders` then holds the place that each came from.
    """

    parts: Parts
    d: int
    cells_per_row: int
    has_errors: bool
    orders: Parts | None = None
    origin: tuple[Partitioned, Callable[[Block], Block]] | None = None

    @cached_property
    def shape(self) -> tuple[int, int]:
        return sum(self.parts.lengths), self.d

    @property
    def exact(self) -> bool:
        return not self.has_errors

    @property
    def row_cells(self) -> int:
        return self.cells_per_row

    def reduce(
        self, function: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add
    ) -> T:
        return self.parts.reduce(partial(_over_chunks, function, merge), merge)

    def per_row(self, function: Callable[[Block], Any], dtype: type = float) -> Any:
        example: Any = np.empty(0, dtype)
        if self.orders is None:
            return self.parts.joined(function, example)
        return self.parts.map(partial(_unsorted, function), self.orders).joined(np.asarray, example)

    def transformed(self, function: Callable[[Block], Block]) -> Partitioned:
        return replace(self, parts=self.parts.map(function), origin=(self, function))

    def subsample(self, size: int) -> Block:
        return self._pilot.subsample(size)

    @cached_property
    def _pilot(self) -> Block:
        """The one subsample that costs a pass. All others are drawn from it."""
        if self.origin is not None:
            samples, function = self.origin
            return function(samples._pilot)
        return super().subsample(
            min(max(self.shape[0] // 8, 1000), MAX_SUBSAMPLE_CELLS // self.row_cells)
        )


def _over_chunks(function: Callable[[Block], T], merge: Callable[[T, T], T], block: Block) -> T:
    """Dask already runs one partition a thread."""
    with np.errstate(all="ignore"):
        return functools.reduce(merge, map(function, block.chunks))


def _unsorted(function: Callable[[Block], Any], block: Block, order: Indices) -> Any:
    return function(block)[np.argsort(order)]
