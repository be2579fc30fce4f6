"""Products of rows with the normals of several planes: W is (planes, d), dense or CSR."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Matrix, columns_at, dense, stored
from svmqp.data.covariance import Covariance, Diagonal
from svmqp.data.rows import SparseRows
from svmqp.kernels.products import compact, runs
from svmqp.runtime.resources import threaded_map

# Rows are predicted in blocks of about this many numbers (32 MiB), whatever the size of the table.
BLOCK_CELLS = 2**22
# Planes with more than this many columns for each weight are too wide for a list of them all.
_VAST = 16
# A thread takes sparse rows of about this many entries at a time, which is a millisecond's work.
_RUN_ENTRIES = 50_000


@dataclass(frozen=True, eq=False)
class Planes:
    """X ↦ X Wᵀ, shape (n, planes). `w` is W, or the vector of a single plane."""

    w: Matrix

    def __reduce__(self) -> Any:
        return Planes, (self.w,)  # without the cache

    @property
    def W(self) -> Matrix:
        return self.w if self.w.ndim == 2 else self.w.reshape(1, -1)

    def __call__(self, X: Matrix) -> Array:
        W = self.W
        if not sp.issparse(X):
            return dense(W @ X.T).T  # each plane's scores lie together, as the vote wants them
        if W.shape[0] == 1 and not sp.issparse(W):
            return X @ W.T
        if X.shape[1] > _VAST * stored(W).size:
            used = np.union1d(X.indices, [0]).astype(X.indices.dtype)
            return dense(columns_at(X, used) @ columns_at(W, used).T)
        place, weights = self._by_column

        def of_run(rows: slice) -> Array:
            part = SparseRows(X).take(rows).matrix
            cells = part.data, place[part.indices], part.indptr
            return dense(sp.csr_array(cells, (part.shape[0], weights.shape[0])) @ weights)

        step = 1 + _RUN_ENTRIES * X.shape[0] // (X.nnz + 1)
        return np.vstack(list(threaded_map(of_run, runs(max(X.shape[0], 1), step))))

    @cached_property
    def _by_column(self) -> tuple[Any, Matrix]:
        """Wᵀ, so that an entry of X finds its weights together, and each column's place in it.

        The columns that have no weight share its first row.
        """
        columns = sp.csr_array(self.W.T)
        used = np.diff(columns.indptr) > 0
        place = np.cumsum(used, dtype=columns.indices.dtype) * used
        nothing = sp.csr_array((1, self.W.shape[0]))
        return place, compact(sp.vstack([nothing, columns[used]], format="csr"))


def lengths(W: Matrix) -> Array:
    """‖w‖ for each plane."""
    return np.sqrt((W**2).sum(axis=1))


def spreads(noise: Covariance, W: Matrix) -> Array:
    """sqrt(wᵀΣᵢw) for each row and plane, shape (n, planes), or (1, planes) if Σ is shared."""
    if isinstance(noise, Diagonal):
        if noise.values.shape[1] == 1:
            return dense(noise.deviations) * lengths(W)
        return np.sqrt(Planes(W**2)(noise.variances))
    roots = noise.roots()
    n = noise.values.shape[0]
    step = max(1, BLOCK_CELLS // roots.shape[0])
    groups = (Planes(W[start : start + step])(roots) for start in range(0, W.shape[0], step))
    return np.hstack([np.linalg.norm(Rw.reshape(n, -1, Rw.shape[1]), axis=1) for Rw in groups])
