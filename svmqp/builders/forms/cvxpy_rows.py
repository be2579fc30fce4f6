"""The rows' shortfalls m and spreads s as cvxpy expressions."""

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Matrix
from svmqp.data.covariance import Covariance, Diagonal
from svmqp.runtime.resources import require_room


def shortfall(X: Matrix, y: Array, w: Any, b: Any, offset: Any = 1) -> Any:
    """m = offset - y(w·x + b), shape (n,)."""
    # With y outside the product, cvxpy 1.9 and 1.10 infer false bounds on m, and HiGHS and PIQP
    # then return a wrong answer.
    return offset - cp.Constant(sp.csr_array(sp.csr_array(X) * y[:, None])) @ w - y * b


def spread(noise: Covariance, w: Any) -> Any:
    """s = sqrt(wᵀΣw), shape (n,), or one for all rows. Shared structure costs one cone."""
    if noise.exact:
        return cp.Constant(0.0)
    if isinstance(noise, Diagonal) and noise.values.shape[1] == 1 and not sp.issparse(noise.values):
        return cp.multiply(noise.deviations.squeeze(), cp.norm(w))
    roots = _packed_roots(noise) if isinstance(noise, Diagonal) else noise.roots()
    n = noise.values.shape[0]
    return cp.norm(cp.reshape(roots @ w, (n, -1), order="C"), 2, axis=1)


def _packed_roots(noise: Diagonal) -> sp.csr_array:
    """`roots()` without empty rows, so that a cone is as long as the most errors in one sample."""
    cells = sp.csr_array(noise.deviations)
    n = cells.shape[0]
    counts = np.diff(cells.indptr)
    length = max(1, int(counts.max()))
    require_room((n, length), "The samples' cones", "Use the 'newton' backend, or fewer rows.")
    rows = np.arange(cells.nnz) + np.repeat(length * np.arange(n) - cells.indptr[:-1], counts)
    return sp.csr_array((cells.data, (rows, cells.indices)), shape=(n * length, noise.d))
