"""Products of rows with the normals of several planes: W is (planes, d), dense or CSR."""

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Matrix, dense
from svmqp.data.covariance import Covariance, Diagonal
from svmqp.data.tables.matching import columns_at

# Rows are predicted in blocks of about this many numbers (32 MiB), whatever the size of the table.
BLOCK_CELLS = 2**22


def products(X: Matrix, W: Matrix) -> Array:
    """X Wᵀ, shape (n, planes)."""
    if sp.issparse(X) and W.shape[0] > 1 and X.nnz + (W.nnz if sp.issparse(W) else 0) < X.shape[1]:
        # SciPy would take time and memory for every column, though these rows use few.
        used = np.union1d(X.indices, [0])
        X, W = columns_at(X, used), columns_at(W, used) if sp.issparse(W) else W[:, used]
    if sp.issparse(X) and not sp.issparse(W):
        return X @ W.T
    return dense(W @ X.T).T  # each plane's scores lie together, as the vote wants them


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
