"""Rows laid out by columns, from which each Newton step gathers the part that it works on."""

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Indices, Matrix, with_cells
from svmqp.data.rows import CHUNK_CELLS
from svmqp.data.sparse_loops import csr_arrays
from svmqp.runtime.compiling import compiled
from svmqp.runtime.resources import threaded_map


class Columns:
    """Single precision is enough for an inexact step, and keeps a score for each row in cache.

    After `gather`, the k-th used column is values[starts[k]:ends[k]], in the same part of `rows`.
    """

    def __init__(self, X: Matrix) -> None:
        X = sp.csr_array(X)
        X = with_cells(X, X.data.astype(np.float32))
        if max(X.nnz, *X.shape) <= np.iinfo(np.int32).max:
            X.indices, X.indptr = sp.safely_cast_index_arrays(X)
        self._all = csr_arrays(X.tocsc().T)
        # New memory is slow to touch, so every step writes to these.
        self.values, self.rows = np.empty(X.nnz, np.float32), np.empty(X.nnz, np.uint32)

    def gather(self, used: Indices, h: Array) -> tuple[Array, Array]:
        """Take these columns, of the rows with h > 0 and times sqrt(h): their Σ h x and Σ h x²."""
        (values, rows, starts), count = self._all, len(used)
        lengths = np.diff(starts)[used]
        sources, self.starts = starts[used], lengths.cumsum() - lengths
        self.ends, sums, squares = self.starts + lengths, np.empty(count), np.empty(count)
        roots, places = np.sqrt(h).astype(np.float32), (np.cumsum(h > 0) - 1).astype(np.uint32)
        fixed = values, rows, roots, places
        each = sources, self.starts, self.ends, sums, squares

        def of_part(part: slice) -> None:
            compiled(_gather)(*fixed, self.values, self.rows, *(array[part] for array in each))

        cuts = np.searchsorted(self.starts, np.arange(0, int(lengths.sum()) + 1, CHUNK_CELLS))
        list(threaded_map(of_part, list(map(slice, cuts, [*cuts[1:], count]))))
        return sums, squares


def _gather(
    values: Array, rows: Indices, roots: Array, places: Indices, into_values: Array,
    into_rows: Indices, sources: Indices, starts: Indices, ends: Indices, sums: Array,
    squares: Array,
) -> None:  # fmt: skip
    """`places` renumbers the rows. A flat row's cell is overwritten, which needs no branch."""
    for j in range(len(starts)):
        total, square, end = 0.0, 0.0, starts[j]
        for k in range(sources[j], sources[j] + ends[j] - starts[j]):
            root = roots[rows[k]]
            cell = values[k] * root
            into_values[end], into_rows[end] = cell, places[rows[k]]
            total, square = total + np.float64(cell) * root, square + np.float64(cell) ** 2
            end += np.uint64(root > 0)
        sums[j], squares[j], ends[j] = total, square, end
