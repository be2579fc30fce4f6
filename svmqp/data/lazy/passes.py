"""See to it that every pass over a partition reads the same rows, in the same order.

A solve carries row numbers and sums from one pass to the next, so nothing less is sound. Both tools
here allow for the last digits, which change with a row's place in a product and with the machine.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from svmqp.data.arrays import Array, Indices, Matrix, dense
from svmqp.records import record

# Relative to a column's length: far more than rounding adds to a sum, and far less than any change
# that could move an objective by a certificate's tolerance.
_ROUNDING = 1e-11


@record
class Fingerprint:
    """Each column's sum under fixed random weights, and how far rounding could move it."""

    rows: int
    sums: Array
    allowance: Array

    @classmethod
    def of(cls, tables: Sequence[Any]) -> Fingerprint:
        """`tables` are arrays, dense or sparse, with an entry for each row."""
        rows = tables[0].shape[0]
        with np.errstate(over="ignore"):
            squares = _column_sums(np.ones(rows), [_numbers(table) ** 2 for table in tables])
        return cls(rows, _column_sums(_random_weights(rows), tables), _ROUNDING * np.sqrt(squares))

    def matches(self, tables: Sequence[Any]) -> bool:
        if tables[0].shape[0] != self.rows:
            return False
        sums = _column_sums(_random_weights(self.rows), tables)
        return sums.shape == self.sums.shape and bool(
            (np.abs(sums - self.sums) <= self.allowance).all()
        )


def canonical_order(tables: Sequence[Any]) -> Indices:
    """An order of the rows that depends on their contents alone: that of a random projection."""
    n = tables[0].shape[0]
    if not n:
        return np.zeros(0, np.intp)
    cells = np.hstack([dense(_numbers(table)).reshape(n, -1) for table in tables], dtype=float)
    cells -= cells.min(axis=0)
    span = cells.max(axis=0)
    return np.argsort(cells @ (_random_weights(len(span)) / np.where(span > 0, span, 1)))


@lru_cache(maxsize=1)  # partitions are mostly of one length
def _random_weights(count: int) -> Array:
    return np.random.default_rng(0).uniform(-1, 1, count)


@np.errstate(all="ignore")
def _column_sums(weights: Array, tables: Sequence[Any]) -> Array:
    return np.hstack([_weighted_sum(weights, _numbers(table)) for table in tables])


def _weighted_sum(weights: Array, table: Matrix) -> Any:
    if table.ndim == 3:
        return np.tensordot(weights, table, 1).sum(axis=1)  # a factor's columns count together
    return table.T.dot(weights)


def _numbers(table: Any) -> Matrix:
    """Labels that are not numbers stand as their hashes."""
    if table.dtype.kind in "biuf":
        return table.astype(float, copy=False)
    from pandas.util import hash_array

    return hash_array(table.astype(object)).astype(float)
