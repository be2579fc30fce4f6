"""Average any loss f over a Gaussian shortfall m + s·Z, by adaptive quadrature.

What is integrated is the excess of f over its tangent at m, so that nothing swamps the change over
a tiny s. Gauss-Legendre panels reach as far as the tail counts, and are halved until they pass this
test: the values and slopes at the nodes must predict the value at each end. A kink that the nodes
miss still moves an end.

Second derivatives come from the slope by Stein's identity, E g'(Z) = E Z g(Z):

    ∂²/∂m² = E Z f' / s        ∂²/∂m∂s = E (Z² - 1) f' / s        ∂²/∂s² = E (Z³ - 2Z) f' / s
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.polynomial.legendre import leggauss
from scipy.special import log_ndtr

from svmqp.data.arrays import EPS, Array
from svmqp.program.losses.gaussian import density
from svmqp.program.losses.records import Derivatives
from svmqp.program.ratios import ratio

if TYPE_CHECKING:
    from svmqp.program.losses.loss import Loss

# Panel ends in standard deviations. The Gaussian has under 1e-17 of its mass beyond the last.
_GAUSSIAN_ENDS = np.array([-8.5, -3.5, 0, 3.5, 8.5])
# Further ends, for a loss that grows fast. Past the last, the largest float64 counts for nothing.
_RUNGS = np.arange(_GAUSSIAN_ENDS[-1], 55)
_LOG_BEYOND = log_ndtr(-_RUNGS)
# The density underflows past this rung, so no panel goes there.
_LAST_RUNG = 28
# An error this small is not worth following into that underflow.
_NOTHING = 1e-200
# The relative accuracy sought in a slope.
_ACCURACY = 1e-12
# The relative rounding of a loss's own arithmetic, which no halving removes.
_ROUNDING = 16 * EPS
# Wherever a kink lies in a panel, the error that it causes is under this many times the misfit.
_SAFETY = 16
# This many halvings reach float64's last digit.
_MAX_HALVINGS = 50
# A term with more misfitting panels than this is taken to be noisy, and keeps its error.
_MAX_MISFITS = 128
# The nodes of this many terms fit in a core's cache.
_TERMS_AT_ONCE = 512
# A central difference of this relative step balances truncation against rounding.
_DIFFERENCE_STEP = 1e-5
# The `Derivatives` of an average that overflows. A line search steps back from it.
_UNKNOWN = np.array([np.inf, 0, 0, 0, 0, 0, np.inf])

# A panel's points t in [-1, 1]. With 14 nodes the logistic loss seldom needs a second try. The two
# ends come last, and have no weight.
_ENDS = np.array([-1.0, 1.0])
_POINTS, _WEIGHTS = np.hstack([leggauss(14), [_ENDS, np.zeros(2)]])
# At the end e, g(e) = ½ ∫ (g + (t + e) g') dt. These are the weights of g'.
_TO_ENDS = (_WEIGHTS * np.add.outer(_ENDS, _POINTS)).T / 2
_HERMITE_NODES, _HERMITE_WEIGHTS = hermegauss(12)


class _Terms(NamedTuple):
    """Each has shape (n,). `floor` is an error too small to matter beside the other terms."""

    m: Array
    s: Array
    value: Array
    slope: Array
    floor: Array

    def take(self, at: Any) -> _Terms:
        return _Terms(*(each[at] for each in self))

    def excess(self, loss: Loss, z: Array) -> tuple[Array, Array]:
        """f less its tangent at m, and the slope of that, at the k points z."""
        step = self.s[:, None] * z
        central = self.slope[:, None]
        points = self.m[:, None] + step
        above = loss.value(points) - self.value[:, None] - central * step
        return above, loss.slope(points) - central

    def size(self, sums: Array) -> Array:
        """E (f + |m + sZ| f'), to which the rounding of f and of its argument is proportional."""
        return self.value + sums[0] + np.abs(self.m) * (self.slope + sums[1]) + self.s * sums[2]


@np.errstate(all="ignore")  # an overflow ends as an infinite error
def averaged(loss: Loss, m: Array, s: Array, narrow: float = 0.0) -> Derivatives:
    """E f(m + sZ) and its derivatives, for m of shape (n,) and s of shape (n,) or (1,).

    Up to s = `narrow`, the caller knows Gauss-Hermite's rule of 12 nodes to be exact to rounding.
    """
    m, s = np.broadcast_arrays(m, s)
    centre = loss.value(m)
    floor = np.clip(_ROUNDING * centre.max(initial=0), _NOTHING, _ROUNDING)
    terms = _Terms(m, s, centre, loss.slope(m), np.full(len(m), floor))
    # The mean excess, the four moments E Zᵏ of its slope, and the error.
    sums = np.zeros((6, len(m)))
    if len(at := np.flatnonzero((s > 0) & (s <= narrow))):
        moments = _moments(
            *terms.take(at).excess(loss, _HERMITE_NODES), _HERMITE_NODES, _HERMITE_WEIGHTS
        )
        sums[:-1, at] = moments / _HERMITE_WEIGHTS.sum()
    wide = np.flatnonzero(s > narrow)
    for start in range(0, len(wide), _TERMS_AT_ONCE):
        at = wide[start : start + _TERMS_AT_ONCE]
        sums[:, at] = _by_panels(loss, terms.take(at))
    excess, zeroth, first, second, third, error = sums
    by_s = np.maximum(first, 0)
    coupling = ratio(second - zeroth, first)
    curvature = ratio(by_s, s)
    across = ratio(np.maximum(third - (2 + coupling**2) * first, 0), s)
    if len(exact := np.flatnonzero(s == 0)):
        point = m[exact]
        step = _DIFFERENCE_STEP * (1 + np.abs(point))
        curvature[exact] = (loss.slope(point + step) - loss.slope(point - step)) / (2 * step)
    error += np.where(s > 0, _ROUNDING * terms.size(sums), 0)
    found = np.array(
        [centre + excess, terms.slope + zeroth, by_s, curvature, coupling, across, error]
    )
    if (lost := ~np.isfinite(found).all(axis=0)).any():
        found[:, lost] = _UNKNOWN[:, None]
    return Derivatives(*found)


def _moments(above: Array, change: Array, z: Array, weights: Array) -> Array:
    """One rule's sums of the excess, and of its slope times 1, z, z² and z³."""
    sums = [above @ weights]
    for _ in range(4):
        sums.append(change @ weights)
        change = change * z
    return np.array(sums)


def _by_panels(loss: Loss, terms: _Terms) -> Array:
    """The sums, shape (6, n)."""
    n = len(terms.m)
    sums = np.zeros((6, n))
    reach, sums[-1] = _reach(loss, terms)
    fixed = np.append(_GAUSSIAN_ENDS, _RUNGS[1 : reach.max() + 1])
    kinks = (np.array(loss.kinks) - terms.m[:, None]) / terms.s[:, None]
    edges = np.sort(np.hstack([kinks, np.tile(fixed, (n, 1))]))
    edges = np.clip(edges, fixed[0], _RUNGS[reach, None])
    owner, panel = np.nonzero(np.diff(edges))
    left = edges[owner, panel]
    right = edges[owner, panel + 1]
    for halvings in range(_MAX_HALVINGS + 1):
        parts = _panels(loss, terms.take(owner), left, right)
        whole = sums + [np.bincount(owner, part, n) for part in parts]
        noise = _SAFETY * (_ROUNDING * terms.size(whole) + terms.floor)
        again = parts[-1] > (_ACCURACY * terms.s * (terms.slope + whole[1]) + noise)[owner]
        again &= np.bincount(owner, again, n)[owner] <= _MAX_MISFITS
        if halvings == _MAX_HALVINGS or not again.any():
            break
        sums += [np.bincount(owner, part, n) for part in parts * ~again]
        owner = np.tile(owner[again], 2)
        middle = (left + right)[again] / 2
        left = np.append(left[again], middle)
        right = np.append(middle, right[again])
    return whole


def _panels(loss: Loss, terms: _Terms, left: Array, right: Array) -> Array:
    """The sums over z from `left` to `right`, shape (6, panels). `terms` has each panel's own."""
    half = (right - left)[:, None] / 2
    z = left[:, None] + half * (1 + _POINTS)
    above, change = density(z) * terms.excess(loss, z)
    sums = _moments(above, change, z, _WEIGHTS).T
    rise = (terms.s[:, None] * change - z * above) @ _TO_ENDS
    misfit = np.abs(above[:, -2:] - sums[:, :1] / 2 - half * rise).sum(axis=1)
    return np.vstack([(half * sums).T, _SAFETY * misfit])


def _reach(loss: Loss, terms: _Terms) -> tuple[Any, Array]:
    """The rung at which each term's panels may stop, and a bound on what lies beyond it.

    Between two rungs the loss is at most its value at the second. Where that overflows, the largest
    float64 stands in for it, and the bound is infinite unless even that is negligible.
    """
    logs = np.log(np.abs(loss.value(terms.m[:, None] + terms.s[:, None] * _RUNGS)))
    finite = logs < np.inf
    least = np.exp(np.where(finite, logs + _LOG_BEYOND, -np.inf).max(axis=1))
    most = np.exp(np.fmin(logs[:, 1:], np.log(np.finfo(float).max)) + _LOG_BEYOND[:-1])
    beyond = np.cumsum(most[:, ::-1], axis=1)[:, ::-1]
    counts = beyond > (_ROUNDING * (least + terms.value) + terms.floor)[:, None]
    reach = (counts & finite[:, 1:])[:, :_LAST_RUNG].sum(axis=1)
    return reach, np.where(counts, np.inf, beyond)[np.arange(len(reach)), reach]
