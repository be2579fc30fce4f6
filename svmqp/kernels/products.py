"""Work with a kernel matrix a tile at a time, so that it is never held whole."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Matrix
from svmqp.kernels.kernel import Kernel, Tile
from svmqp.runtime.resources import serial_blas, threaded_map

# A tile of values stays in a core's cache.
_TILE_ROWS, _TILE_COLUMNS = 256, 256
_THREADED_FROM_VALUES = 2**20


def kernel_times(kernel: Kernel, A: Matrix, B: Matrix, coefficients: Array) -> Array:
    """k(A, B) @ coefficients, for coefficients of shape (len(B),) or (len(B), k)."""
    return tiled_times(kernel, *kernel.tiles(A, B), coefficients)


def kernel_matrix(kernel: Kernel, A: Matrix, B: Matrix) -> Array:
    """k(A, B), with no temporary of its size."""
    return tiled_matrix(kernel, *kernel.tiles(A, B))


def tiled_times(kernel: Kernel, left: Tile, right: Tile, coefficients: Array) -> Array:
    total = np.zeros((left.rows.shape[0], *coefficients.shape[1:]))

    def add(rows: slice, columns: slice, values: Array) -> None:
        total[rows] += values @ coefficients[columns]

    _each_pair(kernel, left, right, add)
    return total


def tiled_matrix(kernel: Kernel, left: Tile, right: Tile) -> Array:
    matrix = np.empty((left.rows.shape[0], right.rows.shape[0]))

    def store(rows: slice, columns: slice, values: Array) -> None:
        matrix[rows, columns] = values

    _each_pair(kernel, left, right, store)
    return matrix


def extended_times(kernel: Kernel, A: Matrix, B: Matrix, coefficients: Array) -> Any:
    """`kernel_times` in `np.longdouble`."""

    def strip(rows: slice) -> Any:
        total = np.zeros(A[rows].shape[0], np.longdouble)
        for columns in _runs(B.shape[0], _TILE_COLUMNS):
            total += kernel.extended(A[rows], B[columns]) @ coefficients[columns]
        return total

    return np.concatenate(list(threaded_map(strip, _runs(A.shape[0], _TILE_ROWS))))


def summing_depth(terms: int) -> int:
    """The most additions that one of `terms` terms goes through in the products above."""
    return min(terms, _TILE_COLUMNS) + terms // _TILE_COLUMNS + 1


def compact(X: Matrix) -> Matrix:
    """The rows, dense if that makes their products faster at little cost in memory."""
    return X.toarray() if sp.issparse(X) and 8 * X.nnz >= X.shape[0] * X.shape[1] else X


def _each_pair(
    kernel: Kernel, left: Tile, right: Tile, use: Callable[[slice, slice, Array], None]
) -> None:
    """Call use(rows, columns, values). Each strip of rows has one thread, and one order."""
    n, m = left.rows.shape[0], right.rows.shape[0]
    if not n or not m:
        return
    # A sparse product costs much to set up, whatever its size.
    height = _TILE_ROWS * (8 if sp.issparse(right.rows) else 1) * max(1, min(8, _TILE_COLUMNS // m))
    facing = [(at, kernel.facing(right.take(at))) for at in _runs(m, _TILE_COLUMNS)]

    def strip(rows: slice) -> None:
        part = left.take(rows)
        for columns, tile in facing:
            use(rows, columns, kernel.paired(part, tile))

    # A user's function need not be safe to call from two threads.
    threaded = n * m >= _THREADED_FROM_VALUES and kernel.function is None
    with serial_blas():
        list((threaded_map if threaded else map)(strip, _runs(n, height)))


def _runs(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]
