"""Products of rows with the normals of several planes: W is (planes, d), dense or CSR."""

from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Indices, Matrix, columns_at, dense
from svmqp.data.covariance import Covariance, Diagonal
from svmqp.runtime.resources import threaded_map

# Rows are predicted in blocks of about this many numbers (32 MiB), whatever the size of the table.
BLOCK_CELLS = 2**22
# Looking an entry up costs about as much as reading this many in order.
_FEW = 16
# Reading this many weights takes as long as the calls of NumPy that would search them.
_LONG_PLANE = 1000
# SciPy transposes all the planes to multiply by them at once. From this many columns, if each
# is used by few rows, that takes longer than a pass over the rows for each plane.
_WIDE = 100_000


def products(X: Matrix, W: Matrix) -> Array:
    """X Wᵀ, shape (n, planes)."""
    if sp.issparse(X) and W.shape[0] > 1 and _FEW * X.nnz < X.shape[1]:
        # SciPy would take time and memory for every column, though these rows use few.
        used = np.union1d(X.indices, [0]).astype(X.indices.dtype)
        X, W = columns_at(X, used), _weights_at(W, used)
    if sp.issparse(X) and not sp.issparse(W):
        if X.shape[1] >= _WIDE and X.nnz < _FEW * X.shape[1] and not W.flags.f_contiguous:
            return np.array(list(threaded_map(X.dot, list(W)))).T
        return X @ W.T
    return dense(W @ X.T).T  # each plane's scores lie together, as the vote wants them


def _weights_at(W: Matrix, columns: Indices) -> Matrix:
    """W[:, columns] for rising columns. Long sparse planes are searched, and not read through."""
    if not sp.issparse(W):
        return W[:, columns]
    if W.nnz < W.shape[0] * max(_LONG_PLANE, _FEW * len(columns)) or not W.has_canonical_format:
        return columns_at(W, columns)
    weights = np.zeros((W.shape[0], len(columns)))
    for plane, (start, stop) in enumerate(pairwise(W.indptr)):
        if stop > start:
            at = start + np.searchsorted(W.indices[start : stop - 1], columns)
            weights[plane] = np.where(W.indices[at] == columns, W.data[at], 0)
    return weights


def lengths(W: Matrix) -> Array:
    """‖w‖ for each plane."""
    return np.sqrt((W**2).sum(axis=1) if sp.issparse(W) else np.einsum("pd,pd->p", W, W))


def spreads(noise: Covariance, W: Matrix) -> Array:
    """sqrt(wᵀΣᵢw) for each row and plane, shape (n, planes), or (1, planes) if Σ is shared."""
    if W.shape[0] == 1:
        return noise.spread(dense(W)[0])[:, None]
    if isinstance(noise, Diagonal):
        if noise.values.shape[1] == 1:
            return dense(noise.deviations) * lengths(W)
        return np.sqrt(products(noise.variances, W**2))
    roots, n = noise.roots(), noise.values.shape[0]
    step = max(1, BLOCK_CELLS // roots.shape[0])
    groups = (products(roots, W[start : start + step]) for start in range(0, W.shape[0], step))
    return np.hstack([np.linalg.norm(Rw.reshape(n, -1, Rw.shape[1]), axis=1) for Rw in groups])
