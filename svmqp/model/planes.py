"""Products of rows with the normals of several planes: W is (planes, d), dense or CSR."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Matrix, columns_at, dense, stored
from svmqp.data.covariance import Covariance, Diagonal
from svmqp.data.rows import SparseRows
from svmqp.kernels.products import compact, slabs
from svmqp.records import record
from svmqp.runtime.resources import threaded_map

# Rows are predicted in blocks of about this many numbers (32 MiB), whatever the size of the table.
BLOCK_CELLS = 2**22
# Planes with more than this many columns for each weight are too wide for a list of them all.
_VAST = 16


@record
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
        if self.w.ndim == 1:
            return X @ W.T
        if X.shape[1] > _VAST * stored(W).size:
            used = np.union1d(X.indices, [0]).astype(X.indices.dtype)
            return dense(columns_at(X, used) @ columns_at(W, used).T)
        weights = self._by_column
        count = max(1, X.shape[0])
        runs = slabs(count, X.nnz // count)
        found = threaded_map(lambda rows: dense(SparseRows(X).take(rows).matrix @ weights), runs)
        return np.vstack(list(found))

    @cached_property
    def _by_column(self) -> Matrix:
        """Wᵀ, so that an entry of X finds its weights together."""
        return compact(sp.csr_array(self.W.T))


def lengths(W: Matrix) -> Array:
    """‖w‖ for each plane."""
    return np.sqrt((W**2).sum(axis=1))


def spreads(noise: Covariance, W: Matrix) -> Array:
    """sqrt(wᵀΣᵢw) for each row and plane, shape (n, planes), or (1, planes) if Σ is shared."""
    if not isinstance(noise, Diagonal):
        return noise.mapped(dense(W)).deviations
    if noise.values.shape[1] == 1:
        return dense(noise.deviations) * lengths(W)
    return np.sqrt(Planes(W**2)(noise.variances))
