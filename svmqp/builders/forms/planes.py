"""Tangent planes of the Gaussian hinge, whose maximum stands in for it in a cone program.

The plane that touches along m = z·s is Φ(z)·m + φ(z)·s. Every one lies below the loss.
"""

from functools import cache
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from svmqp.data.arrays import Array, read_only
from svmqp.program.losses import Hinge, density

# These put the relative error just under 1%.
DEFAULT_PLANES = 64
# The relative error, times the square of the count of planes.
_RELATIVE_ERROR = 36.0
# Here the loss is 1.6e-10 s, which is already less than a cone solver resolves.
_DEEPEST = -6.0
# Enough for the errors to agree to three digits at any count.
_EQUALISING_SWEEPS = 20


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
    for _ in range(_EQUALISING_SWEEPS):
        edges = np.append(0, np.cumsum(steps))
        z = np.sqrt(2) * ndtri(edges / edges[-1])
        errors = _errors(z)
        steps *= np.sqrt(errors.mean() / errors)
    return read_only(z)


@cache
def with_lower_tail(count: int) -> Array:
    """`touching_points(count)`, made denser in the lower tail, to bound the relative error too.

    At a large C the optimum leaves every row several standard deviations clear of the margin, where
    the whole loss is smaller than the absolute error. In the tail the loss is at least
    φ(z) / (z² + 3), so the relative error between neighbours is about (z² + 3)·Δz²/8.
    """
    z = touching_points(count)
    if count == 1:
        return z

    def widest_step(at: Any) -> Any:
        return np.sqrt(8 * _RELATIVE_ERROR / (at**2 + 3)) / count

    too_wide = (np.diff(z) > widest_step(z[1:])) & (z[1:] <= 0)
    kept = z[np.flatnonzero(too_wide).max(initial=0) + 1 :]
    tail = [kept[0]]
    while tail[-1] > _DEEPEST:
        tail.append(tail[-1] - widest_step(tail[-1]))
    return read_only(np.concatenate([[-np.inf], tail[:0:-1], kept]))


def error_bound(count: int) -> float:
    """The most by which the planes fall short of the loss, per unit of s: < 0.63/count²."""
    return float(_errors(touching_points(count)).max())


def _errors(z: Array) -> Array:
    """At s = 1, the loss less the planes where each two neighbours cross: the worst place."""
    a, rho = slopes(z)
    m = -np.diff(rho) / np.diff(a)
    return Hinge()(m, np.ones_like(m)) - (a[1:] * m + rho[1:])
