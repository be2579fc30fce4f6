"""Refuse a kernel that is not positive semidefinite on the rows: weak duality would not hold."""

from typing import NoReturn

import numpy as np
from scipy.linalg import eigvalsh
from scipy.linalg.lapack import dpotrf

from svmqp.data.arrays import EPS, TINY, Array, Matrix
from svmqp.errors import InputError
from svmqp.kernels.kernel import Kernel
from svmqp.kernels.products import TILE, kernel_matrix, runs
from svmqp.runtime.resources import serial_blas

# More rows than this are factored in random groups of at most this many.
MAX_CHECKED_TOGETHER = 4000
# The shares of the largest k(x, x) by which rounding may leave a kernel matrix indefinite.
_RIDGES = (16 * EPS, 1e-13, 1e-11, 1e-9)
# The eigenvalue in a message is of the rows up to the one that failed, and this many more. All of
# K would take seconds.
_ROWS_PAST_FAILURE = 100


def definite_to_within(kernel: Kernel, X: Matrix) -> float:
    """The ridge that makes the kernel matrix positive semidefinite, if rounding explains it."""
    n = X.shape[0]
    groups = np.array_split(np.random.default_rng(0).permutation(n), -(-n // MAX_CHECKED_TOGETHER))
    parts = (X[np.sort(rows)] for rows in groups)
    with serial_blas():
        return max(_ridge(kernel, kernel_matrix(kernel, part, part)) for part in parts)


def require_bounded_pairs(kernel: Kernel, X: Matrix, own: Array) -> None:
    """Check |k(x, z)| ≤ sqrt(k(x, x) k(z, z)), also for rows that no group holds together."""
    if len(own) <= MAX_CHECKED_TOGETHER:
        return
    lengths = np.sqrt(np.abs(own) + _RIDGES[-1] * np.abs(own).max())
    for strip in runs(len(own), TILE):
        start = strip.start
        values = kernel_matrix(kernel, X[strip], X[start:])
        excess = np.abs(values, out=values) > np.outer(lengths[strip], lengths[start:])
        if excess.any():
            pair = X[start + np.argwhere(excess)[0]]
            _refuse(kernel, kernel(pair, pair))


def _ridge(kernel: Kernel, K: Array) -> float:
    size = max(K.max(), -K.min()) or TINY
    if (K - K.T).max() > _RIDGES[-1] * size:
        raise InputError(f"{kernel} is not symmetric on these rows: k(x, z) must equal k(z, x).")
    for share in _RIDGES:
        raised = K.copy()
        raised.flat[:: len(K) + 1] += share * size
        failed_at = dpotrf(raised.T, clean=False, overwrite_a=True)[1]
        if not failed_at:
            return share * size
    _refuse(kernel, K[: failed_at + _ROWS_PAST_FAILURE, : failed_at + _ROWS_PAST_FAILURE])


def _refuse(kernel: Kernel, K: Array) -> NoReturn:
    least = eigvalsh(K, subset_by_index=[0, 0])[0]
    raise InputError(
        f"{kernel} is not positive semidefinite on these rows: their kernel matrix has an "
        f"eigenvalue of {least:.3g} or less, so no certificate would hold. "
        "Use Kernel.rbf, a polynomial with coef0 >= 0, or a true inner product computed in float64."
    )
