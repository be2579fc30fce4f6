"""Tangent planes of the Gaussian hinge, whose maximum stands in for it in a cone program.

The plane that touches along m = z·s is Φ(z)·m + φ(z)·s. Every one lies below the loss.
"""

from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

from svmqp.data.arrays import Array, Indices, read_only
from svmqp.program.losses import GaussianHinge, density

DEFAULT_PLANES = 64


def slopes(z: Array) -> tuple[Array, Array]:
    """The slopes in m and in s of the planes that touch at z."""
    return ndtr(z), density(z)


@cache
def touching_points(count: int) -> Array:
    """Increasing z for the floor 0 and `count` planes, with the same error between each two.

    The ends are ∓∞, which give the planes 0 and m: that makes the maximum exact at s = 0.
    """
    # The error between neighbours is about φ(z)·Δz²/8, so even steps in Φ(z/√2) are nearly right.
    steps = np.ones(count)
    for _ in range(20):
        edges = np.append(0, np.cumsum(steps))
        z = np.sqrt(2) * ndtri(edges / edges[-1])
        errors = _errors(z)
        steps *= np.sqrt(errors.mean() / errors)
    return read_only(z)


def planes_for_each(entries: int, count: int) -> tuple[Indices, Array]:
    """The same planes for each of several entries, as one list: (whose plane it is, its z)."""
    z = touching_points(count)
    return np.repeat(np.arange(entries), len(z)), np.tile(z, entries)


def error_bound(count: int) -> float:
    """The most by which the planes fall short of the loss, per unit of s: < 0.63/count²."""
    return float(_errors(touching_points(count)).max())


def _errors(z: Array) -> Array:
    """At s = 1, the loss less the planes where each two neighbours cross: the worst place."""
    a, rho = slopes(z)
    m = -np.diff(rho) / np.diff(a)
    return GaussianHinge().value(m, np.ones_like(m)) - (a[1:] * m + rho[1:])
