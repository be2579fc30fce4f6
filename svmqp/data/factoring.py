"""Covariance matrices as factors F with FFᵀ = Σ.

Kept so, wᵀΣw is a sum of squares, which stays accurate where Σ is singular.
"""

import numpy as np

from svmqp.data.arrays import EPS, Array


def factorised(cov: Array) -> Array:
    """F of shape (n, d, rank), for a stack of positive semidefinite matrices."""
    F = cholesky(cov)
    return pivoted_cholesky(cov) if F is None else F


def cholesky(cov: Array) -> Array | None:
    """LAPACK's factors, or None unless the features that vary have a definite covariance.

    It reads the lower triangles. Success proves that they are semidefinite, up to rounding.
    """
    exact = np.einsum("nii->ni", cov) == 0
    if exact.any():
        if cov[exact].any():
            return None
        cov = cov.copy()
        np.einsum("nii->ni", cov)[exact] = 1
    try:
        F = np.linalg.cholesky(cov)
    except np.linalg.LinAlgError:
        return None
    if not exact.any():
        return F
    np.einsum("nii->ni", F)[exact] = 0
    used = np.argsort(exact, axis=1, kind="stable")[:, : (~exact).sum(axis=1).max()]
    return np.take_along_axis(F, used[:, None, :], axis=2)


def pivoted_cholesky(cov: Array) -> Array:
    """Cholesky's factorisation that takes the largest pivot first, and stops at the rank."""
    n, d, _ = cov.shape
    each = np.arange(n)
    unexplained = np.maximum(np.einsum("nii->ni", cov), 0)
    noise_floor = 4 * d * EPS * unexplained  # what rounding can leave after d subtractions
    columns = np.zeros((n, d, d))
    for k in range(d):
        live = np.where(unexplained > noise_floor, unexplained, 0)
        pivot = live.argmax(axis=1)
        root = np.sqrt(live[each, pivot])[:, None]
        if not root.any():
            return columns[:, :k].swapaxes(1, 2)
        column = cov[each, pivot] - (columns[each, :k, pivot][:, None] @ columns[:, :k])[:, 0]
        column /= np.where(root > 0, root, np.inf)
        # Rounding in a singular matrix must not add more variance than a feature has left.
        room = np.sqrt(unexplained + noise_floor)
        columns[:, k] = np.clip(column, -room, room)
        unexplained = np.maximum(unexplained - columns[:, k] ** 2, 0)
        unexplained[each, pivot] = 0
    return columns.swapaxes(1, 2)
