"""Work with a kernel matrix a tile at a time, so that it is never held whole."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import EPS, Array, Matrix, transposed
from svmqp.data.doubled import Doubled
from svmqp.data.rows import SLAB_CELLS
from svmqp.kernels.kernel import Kernel, Tile
from svmqp.kernels.precision import inner_products, lifted, product_rounding
from svmqp.runtime.resources import serial_blas, threaded_map

# A tile of values, with this many on each side, stays in a core's cache.
TILE = 256
# A narrow tile costs as much to set up as a full one, so it is up to this many times as tall.
_TALLER = 8
# Fewer values take less time than it does to wake the threads.
_THREADED_FROM_VALUES = 2**18
# From this share of non-zeros, dense products beat sparse ones at little cost in memory.
_DENSE_FROM_SHARE = 1 / 8


class KernelProduct:
    """A ↦ k(A, points) @ weights, for dense or sparse weights of shape (points, outputs).

    What depends on the points alone is worked out once. Each tile of points meets only the outputs
    in which it has weight: with a plane for each pair of classes, that is few of them.
    """

    def __init__(self, kernel: Kernel, points: Matrix, weights: Matrix) -> None:
        self.kernel = kernel
        self.weights = weights
        self.centre = kernel.centre(points)
        self.points = kernel.tile(points, self.centre)

    def __call__(self, A: Matrix) -> Array:
        left = self.kernel.tile_like(A, self.points.rows, self.centre)
        if A.shape[0] * self.weights.shape[0] <= TILE**2 and A.shape[0]:
            whole, by_output = self._whole
            return (by_output @ self.kernel.paired(left, whole).T).T
        total = np.zeros((self.weights.shape[1], A.shape[0]))
        facing, blocks = self._tiled

        def add(rows: slice, columns: slice, values: Array) -> None:
            outputs, block = blocks[columns.start // TILE]
            total[outputs, rows] += block.dot(values.T)  # `@` holds the GIL for a short result

        _each_pair(self.kernel, left, facing, add)
        return total.T

    @cached_property
    def _whole(self) -> tuple[Tile, Matrix]:
        return self.kernel.facing(self.points), transposed(self.weights)

    @cached_property
    def _tiled(self) -> tuple[list[Tile], list[tuple[Any, Matrix]]]:
        blocks = []
        for at in runs(self.weights.shape[0], TILE):
            block = self.weights[at]
            outputs = np.unique(block.indices) if sp.issparse(block) else slice(None)
            blocks.append((outputs, transposed(compact(block[:, outputs]))))
        return _facing_tiles(self.kernel, self.points), blocks


def kernel_matrix(kernel: Kernel, A: Matrix, B: Matrix, symmetric: bool = False) -> Array:
    """k(A, B), with no temporary of its size. Of a `symmetric` one, only half is computed."""
    matrix = np.empty((A.shape[0], B.shape[0]))
    left, right = kernel.tiles(A, B)

    def store(rows: slice, columns: slice, values: Array) -> None:
        matrix[rows, columns] = values
        if symmetric and columns.stop <= rows.start:
            matrix[columns, rows] = values.T

    _each_pair(kernel, left, _facing_tiles(kernel, right), store, lower_half=symmetric)
    return matrix


def doubled_times(kernel: Kernel, A: Matrix, B: Matrix, coefficients: Array) -> Doubled:
    """k(A, B) @ coefficients in doubled precision, for coefficients of shape (len(B),)."""
    # With its exponent moved to the kernel's column, no coefficient is small beside another.
    fractions, exponents = np.frexp(coefficients)

    def strip(rows: slice) -> Array:
        total = lifted(np.zeros((A[rows].shape[0], 1)))
        for at in runs(B.shape[0], TILE):
            values = kernel.doubled(A[rows], B[at])
            scale = np.ldexp(1.0, exponents[at])
            terms = Doubled(values.high * scale, values.low * scale)
            total += inner_products(terms, lifted(fractions[None, at]))
        return np.hstack([total.high, total.low])

    each = threaded_map if kernel.function is None else map
    return Doubled(*np.vstack(list(each(strip, runs(A.shape[0], TILE)))).T)


def summing_rounding(terms: int, doubled: bool) -> float:
    """A bound on the error of adding up `terms` terms in the products above, over their sizes.

    It takes a sum to be cut into tiles. That holds where there are no fewer rows than terms.
    """
    in_tile = min(terms, TILE)
    tiles = terms // TILE + 1
    if doubled:
        return 2 * (product_rounding(in_tile) + tiles * EPS**2)
    return (in_tile + tiles) * EPS / 2


def compact(X: Matrix) -> Matrix:
    """The rows, dense if that makes their products faster at little cost in memory."""
    full = sp.issparse(X) and X.nnz >= _DENSE_FROM_SHARE * X.shape[0] * X.shape[1]
    return X.toarray() if full else X


def runs(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]


def slabs(rows: int, cells_each: int, cells: int = SLAB_CELLS) -> list[slice]:
    """Runs of rows that hold about so many `cells`, and so by default stay in a core's cache."""
    return runs(rows, 1 + cells // (1 + cells_each))


def _facing_tiles(kernel: Kernel, right: Tile) -> list[Tile]:
    return [kernel.facing(right.take(at)) for at in runs(right.rows.shape[0], TILE)]


def _each_pair(
    kernel: Kernel,
    left: Tile,
    facing: list[Tile],
    use: Callable[[slice, slice, Array], None],
    lower_half: bool = False,
) -> None:
    """Call use(rows, columns, values). Each strip of rows has one thread, and one order.

    With `lower_half`, tiles above the diagonal are left out.
    """
    n = left.rows.shape[0]
    m = sum(tile.rows.shape[0] for tile in facing)
    height = TILE * np.clip(TILE // (m or 1), 1, _TALLER)

    def strip(rows: slice) -> None:
        part = left.take(rows)
        for columns, tile in zip(runs(rows.stop if lower_half else m, TILE), facing, strict=False):
            use(rows, columns, kernel.paired(part, tile))

    # A user's function need not be safe to call from two threads.
    each = threaded_map if kernel.function is None and n * m >= _THREADED_FROM_VALUES else map
    with serial_blas():
        list(each(strip, runs(n, height)[::-1]))  # the last strips may be the widest
