"""Samples on Dask. Only sums and bounded subsamples ever reach the driver."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from svmqp.data.arrays import Indices
from svmqp.data.samples import MAX_SUBSAMPLE_CELLS, Block, Samples
from svmqp.records import record

if TYPE_CHECKING:  # importing it imports Dask
    from svmqp.data.lazy.parts import Parts

T = TypeVar("T")

# The subsample that reaches the driver has one term in this many, or this many terms if that is
# more. Its optimum is then near enough for Newton's method to finish in a few passes.
_THINNING = 8
_LEAST_TERMS = 1000


@record
class Partitioned(Samples):
    """`parts` holds one Block a partition, and `example` is the Block of one made-up row.

    Shuffled rows are sorted in each block; `orders` then holds the place that each came from.
    """

    parts: Parts
    example: Block
    orders: Parts | None = None

    def __post_init__(self) -> None:
        vars(self)["margin"] = self.example.margin

    @cached_property
    def shape(self) -> tuple[int, int]:
        terms_per_row, d = self.example.shape
        return terms_per_row * sum(self.parts.lengths), d

    @property
    def exact(self) -> bool:
        return self.example.exact

    @property
    def row_cells(self) -> int:
        return self.example.written_out().row_cells

    def reduce(
        self, function: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add
    ) -> T:
        return self.parts.reduce(partial(_over_chunks, function, merge), merge)

    def per_row(self, function: Callable[[Block], Any], dtype: type = float) -> Any:
        """`function` gives an entry for each row of a block, however many terms a row has."""
        example: Any = np.empty(0, dtype)
        if self.orders is None:
            return self.parts.joined(function, example)
        return self.parts.map(partial(_unsorted, function), self.orders).joined(np.asarray, example)

    def transformed(self, function: Callable[[Block], Block]) -> Partitioned:
        return Partitioned(self.parts.map(function), function(self.example), self.orders)

    def subsample(self, size: int) -> Block:
        return self._pilot.subsample(size)

    @cached_property
    def _pilot(self) -> Block:
        """The one subsample that costs a pass. All others are drawn from it."""
        size = max(self.shape[0] // _THINNING, _LEAST_TERMS)
        return super().subsample(min(size, MAX_SUBSAMPLE_CELLS // self.row_cells))


def _over_chunks(function: Callable[[Block], T], merge: Callable[[T, T], T], block: Block) -> T:
    """Dask already runs one partition a thread."""
    with np.errstate(all="ignore"):
        return functools.reduce(merge, map(function, block.chunks))


def _unsorted(function: Callable[[Block], Any], block: Block, order: Indices) -> Any:
    return function(block)[np.argsort(order)]
