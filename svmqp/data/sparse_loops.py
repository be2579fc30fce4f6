"""Passes over a large CSR matrix as compiled loops.

SciPy makes several passes to scale the cells, or to add those of two matrices.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from svmqp.data.arrays import Array, Indices, Matrix, read_only, with_cells
from svmqp.runtime.compiling import compiled
from svmqp.runtime.resources import thread_count, threaded_map

# So many cells repay the import of Numba. It is half a chunk, since errors may fill the other half.
WORTH_COMPILING = 2**19


def csr_arrays(X: Matrix) -> tuple[Array, Indices, Indices]:
    """(values, columns, starts). Unsigned indices spare a loop the test for a negative one."""
    columns = X.indices.view(f"u{X.indices.itemsize}")
    return read_only(X.data), read_only(columns), read_only(X.indptr.astype(np.uint64))


def scaled(X: Matrix, scale: Array) -> Matrix:
    """X diag(scale), which shares the indices of X."""
    return _filled(_scale, X, np.array(scale, dtype=float))


def share_many_cells(X: Matrix, V: Matrix) -> bool:
    """Whether `plus_scaled` applies, and is worth compiling."""
    same_rows = X.nnz >= WORTH_COMPILING and np.array_equal(X.indptr, V.indptr)
    return same_rows and np.array_equal(X.indices, V.indices)


def plus_scaled(X: Matrix, left: Array, V: Matrix, right: Array) -> Matrix:
    """X + diag(left) V diag(right), where V has the same indices as X."""
    return _filled(_add_scaled, X, np.array(left), read_only(V.data), np.array(right))


def _filled(loop: Callable[..., None], X: Matrix, *arguments: Array) -> Matrix:
    """X with the cells that `loop` writes, for some of the rows on each core."""
    cells, edges = np.empty(X.nnz), np.linspace(0, X.shape[0], thread_count() + 1, dtype=int)
    fill = partial(compiled(loop), *csr_arrays(X), *arguments, cells)
    list(threaded_map(lambda rows: fill(*rows), list(pairwise(edges))))
    return with_cells(X, cells)


def _scale(
    values: Array, columns: Indices, starts: Indices, scale: Array, cells: Array,
    first: int, stop: int,
) -> None:  # fmt: skip
    for k in range(starts[first], starts[stop]):
        cells[k] = values[k] * scale[columns[k]]


def _add_scaled(
    values: Array, columns: Indices, starts: Indices, left: Array, added: Array, right: Array,
    cells: Array, first: int, stop: int,
) -> None:  # fmt: skip
    for i in range(first, stop):
        for k in range(starts[i], starts[i + 1]):
            cells[k] = values[k] + left[i] * added[k] * right[columns[k]]
