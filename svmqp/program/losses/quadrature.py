"""Average any loss over a Gaussian shortfall m + s·Z, by quadrature.

A wide Gaussian gets Gauss-Legendre rules on panels that end at the loss's kinks, so the integrand
is smooth on each. A narrow one that meets no kink gets a Gauss-Hermite rule. Second derivatives
come from the slope f' by Stein's identity, E g'(Z) = E Z g(Z), so a loss need not give them:

    ∂²/∂m² = E Z f' / s        ∂²/∂m∂s = E (Z² - 1) f' / s        ∂²/∂s² = E (Z³ - 2Z) f' / s
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.polynomial.legendre import leggauss

from svmqp.data.arrays import Array, Indices
from svmqp.program.losses.gaussian import density
from svmqp.program.losses.records import Derivatives

Function: TypeAlias = Callable[[Array], Array]

# Panel ends in standard deviations. The Gaussian has under 1e-16 of its mass beyond the last.
_GAUSSIAN_ENDS = np.array([-8.5, -3.5, 0, 3.5, 8.5])
# Panel ends in m. A smooth loss bends near the margin and the plane, however wide the Gaussian is.
_BENDS = (-14.0, -4.0, 3.0, 6.0, 16.0)
# Over a Gaussian this narrow, a loss is a polynomial of low degree between its kinks.
_NARROW = 0.1
# The nodes of this many terms fit in a core's cache.
_TERMS_AT_ONCE = 512
# A central difference of this relative step balances truncation against rounding.
_DIFFERENCE_STEP = 1e-5


class _Rules(NamedTuple):
    panel: tuple[Array, Array]
    narrow: tuple[Array, Array]


# The difference between a fine and a coarse rule is taken as the fine one's error.
_FINE, _COARSE = _Rules(leggauss(14), hermegauss(7)), _Rules(leggauss(12), hermegauss(5))


class _Nodes(NamedTuple):
    """Rows of nodes z and their weights. Row k belongs to the term `owner[k]`."""

    owner: Indices
    z: Array
    weights: Array


def averaged(
    value: Function, slope: Function, kinks: Sequence[float], m: Array, s: Array
) -> Derivatives:
    """E value(m + sZ) and its derivatives, for m of shape (n,) and s of shape (n,) or (1,)."""
    m, s = np.broadcast_arrays(m, s)
    central, sums = slope(m), np.zeros((5, len(m)))
    for owner, z, weights in _nodes(_FINE, kinks, m, s):
        points = m[owner, None] + s[owner, None] * z
        # The slope at m is taken out first. It would swamp the change over a tiny s.
        change = weights * (slope(points) - central[owner, None])
        np.add.at(sums[0], owner, (weights * value(points)).sum(axis=1))
        np.add.at(sums[1], owner, change.sum(axis=1))
        for total in sums[2:]:
            change *= z
            np.add.at(total, owner, change.sum(axis=1))
    mean, zeroth, first, second, third = sums
    by_s, inverse_s = np.maximum(first, 0), 1 / np.where(s > 0, s, np.inf)
    tilt = (second - zeroth) / np.where(first > 0, first, np.inf)
    curvature, across = by_s * inverse_s, np.maximum(third - (2 + tilt**2) * first, 0) * inverse_s
    if len(exact := np.flatnonzero(s == 0)):
        at = m[exact]
        step = _DIFFERENCE_STEP * (1 + np.abs(at))
        mean[exact] = value(at)
        curvature[exact] = (slope(at + step) - slope(at - step)) / (2 * step)
    return Derivatives(mean, central + zeroth, by_s, curvature, tilt, across)


def averaging_error(value: Function, kinks: Sequence[float], m: Array, s: Array) -> Array:
    """An estimate, on the safe side, of the error in `averaged`'s value."""
    m, s = np.broadcast_arrays(m, s)
    difference = np.zeros(len(m))
    for sign, rules in ((1, _FINE), (-1, _COARSE)):
        for owner, z, weights in _nodes(rules, kinks, m, s):
            values = value(m[owner, None] + s[owner, None] * z)
            np.add.at(difference, owner, sign * np.vecdot(weights, values))
    return np.abs(difference)


def _nodes(rules: _Rules, kinks: Sequence[float], m: Array, s: Array) -> Iterator[_Nodes]:
    """The nodes of the terms that have errors, a few terms at a time."""
    reach, uncertain = _GAUSSIAN_ENDS[-1], np.flatnonzero(s > 0)
    for start in range(0, len(uncertain), _TERMS_AT_ONCE):
        at = uncertain[start : start + _TERMS_AT_ONCE]
        with np.errstate(over="ignore"):
            ends = np.clip((np.append(_BENDS, kinks) - m[at, None]) / s[at, None], -reach, reach)
        narrow = (s[at] <= _NARROW) & (np.abs(ends[:, len(_BENDS) :]) == reach).all(axis=1)
        if narrow.any():
            z, weights = rules.narrow
            yield _Nodes(at[narrow], z, weights / weights.sum())
        if len(wide := at[~narrow]):
            edges = np.sort(np.hstack([ends[~narrow], np.tile(_GAUSSIAN_ENDS, (len(wide), 1))]))
            term, panel = np.nonzero(np.diff(edges))
            left, (points, weights) = edges[term, panel, None], rules.panel
            half = (edges[term, panel + 1, None] - left) / 2
            z = left + half * (1 + points)
            yield _Nodes(wide[term], z, half * weights * density(z))
