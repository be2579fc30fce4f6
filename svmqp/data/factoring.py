"""Covariance matrices as factors F with FFᵀ = Σ.

Kept so, wᵀΣw is a sum of squares, which stays accurate where Σ is singular.
"""

import numpy as np

from svmqp.data.arrays import EPS, Array


def factorised(cov: Array) -> Array:
    """F of shape (n, d, rank), for a stack of positive semidefinite matrices."""
    try:
        return np.linalg.cholesky(cov)
    except np.linalg.LinAlgError:
        return pivoted_cholesky(cov)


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
            return columns[:, : max(k, 1)].mT
        column = cov[each, pivot] - (columns[each, :k, pivot][:, None] @ columns[:, :k])[:, 0]
        column /= np.where(root > 0, root, np.inf)
        # Rounding in a singular matrix must not add more variance than a feature has left.
        room = np.sqrt(unexplained + noise_floor)
        columns[:, k] = np.clip(column, -room, room)
        unexplained = np.maximum(unexplained - columns[:, k] ** 2, 0)
        unexplained[each, pivot] = 0
    return columns.mT
