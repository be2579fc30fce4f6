"""The mean and covariance of f(x) for Gaussian x, from f's values at a few points of each row.

With x = mean + F u and u standard normal, the points are antithetic pairs ±u whose own covariance
is exactly I. So the mean is exact for a cubic f, and the covariance for a linear one.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy.special import gammaincinv

from svmqp.data.arrays import Array

# One pair for each direction of the errors gives the linear part. The others let the pairs' radii
# differ, as a Gaussian's do; six come about as close to sampling as more do.
SPARE_PAIRS = 6
# Each round sets the radii and then restores the covariance. They settle within this many.
_FRAME_ROUNDS = 30

# f, from rows of shape (n, d) to (n, outputs).
RowMap = Callable[[Array], Array]


def matched_moments(f: RowMap, X: Array, noise: Any, u: Array) -> tuple[Array, Array]:
    """Each row's mean of f, (n, outputs), and a factor of its covariance, (n, outputs, 2·pairs).

    `noise` is a Diagonal or a Factor, and `u` has shape (1 or n, pairs, rank).
    """
    offsets = noise.from_roots(u)
    points = X[:, None, :] + np.concatenate([offsets, -offsets], axis=1)
    values = f(points.reshape(-1, X.shape[1])).T.reshape(-1, *points.shape[:2]).swapaxes(0, 1)
    mean = values.mean(axis=2)
    values -= mean[:, :, None]
    values /= np.sqrt(values.shape[2])
    return mean, values


@cache
def shared_directions(pairs: int, rank: int) -> Array:
    """u for all rows, shape (1, pairs, rank). Its covariance is I if there are enough pairs.

    The radii are close to evenly spaced quantiles of a Gaussian's, which follow the χ distribution.
    """
    u = np.random.default_rng(0).standard_normal((pairs, rank))
    radii = np.sqrt(gammaincinv(rank / 2, (np.arange(pairs) + 0.5) / pairs))
    for _ in range(_FRAME_ROUNDS):
        u *= (radii / np.linalg.norm(u, axis=1))[:, None]
        left, _, right = np.linalg.svd(u, full_matrices=False)
        u = left @ right * np.sqrt(max(pairs, rank))
    return u[None]
