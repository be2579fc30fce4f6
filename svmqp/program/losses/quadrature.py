"""Average any loss over a Gaussian shortfall m + s·Z, by Gauss-Legendre rules on panels.

Panels end at the loss's kinks, so the integrand is smooth on each. Second derivatives come from
the slope f' by Stein's identity, E g'(Z) = E Z g(Z), so a loss need not give its curvature:

    ∂²/∂m² = E Z f' / s        ∂²/∂m∂s = E (Z² - 1) f' / s        ∂²/∂s² = E (Z³ - 2Z) f' / s
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.polynomial.legendre import leggauss

from svmqp.data.arrays import Array
from svmqp.program.losses.gaussian import density
from svmqp.program.losses.records import Derivatives

Function: TypeAlias = Callable[[Array], Array]

# Panel ends in standard deviations. The Gaussian has under 1e-16 of its mass beyond the last.
_GAUSSIAN_ENDS = np.array([-8.5, -4.5, -2, 0, 2, 4.5, 8.5])
# Panel ends in m. A smooth loss bends near the margin and the plane, however wide the Gaussian is.
_BENDS = (-14.0, -4.0, -1.0, 1.0, 3.0, 6.0, 16.0)
# The difference between a fine and a coarse rule is taken as the fine one's error.
_FINE, _COARSE = leggauss(12), leggauss(9)
# The nodes of this many terms fit in a core's cache.
_TERMS_AT_ONCE = 256
# A central difference of this relative step balances truncation against rounding.
_DIFFERENCE_STEP = 1e-5


def averaged(
    value: Function, slope: Function, kinks: Sequence[float], m: Array, s: Array
) -> Derivatives:
    """E value(m + sZ) and its derivatives, for m of shape (n,) and s of shape (n,) or (1,)."""
    m, s = np.broadcast_arrays(m, s)
    step = _DIFFERENCE_STEP * (1 + np.abs(m))
    found = np.zeros((len(Derivatives._fields), len(m)))
    found[:2] = value(m), slope(m)
    found[3] = (slope(m + step) - slope(m - step)) / (2 * step)
    uncertain, ends = np.flatnonzero(s > 0), np.union1d(_BENDS, kinks)
    for start in range(0, len(uncertain), _TERMS_AT_ONCE):
        at = uncertain[start : start + _TERMS_AT_ONCE]
        found[:, at] = _integrated(value, slope, ends, m[at, None], s[at, None])
    return Derivatives(*found)


def _integrated(value: Function, slope: Function, ends: Array, m: Array, s: Array) -> Derivatives:
    with np.errstate(over="ignore"):
        own = np.clip((ends - m) / s, _GAUSSIAN_ENDS[0], _GAUSSIAN_ENDS[-1])
    edges = np.sort(np.hstack([own, np.tile(_GAUSSIAN_ENDS, (len(m), 1))]))
    z, weights = _nodes(edges, *_COARSE)
    coarse = np.vecdot(weights, value(m + s * z))
    z, weights = _nodes(edges, *_FINE)
    points, central = m + s * z, slope(m)
    mean = np.vecdot(weights, value(points))
    change = weights * (slope(points) - central)  # without the constant, a tiny s keeps its digits
    zeroth, first, second, third = (np.vecdot(change, p) for p in (z**0, z, z * z, z * z * z))
    tilt = (second - zeroth) / np.where(first > 0, first, np.inf)
    across = np.maximum(third - 2 * first - first * tilt**2, 0) / s[:, 0]
    by_s = np.maximum(first, 0)
    return Derivatives(
        mean, central[:, 0] + zeroth, by_s, by_s / s[:, 0], tilt, across, np.abs(mean - coarse)
    )


def _nodes(edges: Array, points: Array, weights: Array) -> tuple[Array, Array]:
    """The rule on every panel, with the Gaussian's density in its weights: (terms, nodes) each."""
    half = np.diff(edges)[:, :, None] / 2
    z = (edges[:, :-1, None] + half * (1 + points)).reshape(len(edges), -1)
    return z, (half * weights).reshape(z.shape) * density(z)
