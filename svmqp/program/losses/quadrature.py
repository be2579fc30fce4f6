"""Average any loss f over a Gaussian shortfall m + s·Z, by adaptive quadrature.

What is integrated is the excess of f over its tangent at m, so that nothing swamps the change over
a tiny s. A narrow Gaussian tries a Gauss-Hermite rule. Any other gets Gauss-Legendre panels, which
reach as far as the tail counts, and are halved until they pass this test: the values and slopes at
the nodes must predict the value at each end. A kink that the nodes miss still moves an end.

Second derivatives come from the slope by Stein's identity, E g'(Z) = E Z g(Z):

    ∂²/∂m² = E Z f' / s        ∂²/∂m∂s = E (Z² - 1) f' / s        ∂²/∂s² = E (Z³ - 2Z) f' / s
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.polynomial.hermite_e import hermegauss, hermeval
from numpy.polynomial.legendre import leggauss
from scipy.special import log_ndtr

from svmqp.data.arrays import EPS, Array
from svmqp.program.losses.gaussian import density
from svmqp.program.losses.records import Derivatives

Function: TypeAlias = Callable[[Array], Array]

# Panel ends in standard deviations. The Gaussian has under 1e-17 of its mass beyond the last.
_GAUSSIAN_ENDS = np.array([-8.5, -3.5, 0, 3.5, 8.5])
# Further ends, for a loss that grows fast. Past the last, the largest float64 counts for nothing.
_RUNGS = np.arange(_GAUSSIAN_ENDS[-1], 55)
_LOG_BEYOND = log_ndtr(-_RUNGS)
# The density underflows past this rung, so no panel goes there.
_LAST_RUNG = 28
# An error this small is not worth following into that underflow.
_NOTHING = 1e-200
# Panel ends in m, which spare most smooth losses any halving: they curve near the margin.
_BREAKPOINTS = (-14.0, -4.0, 3.0, 6.0, 16.0)
# Over a Gaussian this narrow, most losses are polynomials of low degree between their kinks.
_NARROW = 0.1
# The relative accuracy sought in a slope, and in a narrow Gaussian's value.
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


def _panel_rule(count: int) -> tuple[Array, Array, Array, Array]:
    """Points t in [-1, 1], the ends last; the nodes' weights; and the misfit's two matrices.

    At the end e = ±1, the misfit of g is g(e) - ½ ∫ (g + (t + e) g') dt, which should be 0.
    """
    t, weights = leggauss(count)
    ends = np.array([-1.0, 1.0])
    halves = weights[:, None] / 2
    by_value = np.vstack([-halves * np.ones(2), np.eye(2)])
    return np.append(t, ends), weights, by_value, -halves * (t[:, None] + ends)


def _narrow_rule(count: int) -> tuple[Array, Array, Array, Array]:
    """The same for a Gaussian, whose ends are predicted by Hermite's interpolation.

    The misfit is weighted by the most that a kink beyond the nodes can cost for each unit of it.
    """
    z, weights = hermegauss(count)
    ends = _GAUSSIAN_ENDS[[0, -1]]
    offset = ends - z[:, None]
    degree = np.eye(count + 1)
    lagrange = hermeval(ends, degree[-1]) / (offset * count * hermeval(z, degree[-2])[:, None])
    by_value = np.vstack([(z[:, None] * offset - 1) * lagrange**2, np.eye(2)])
    cost = density(z[-1]) / z[-1] ** 2 / (ends[-1] - z[-1])
    return (
        np.append(z, ends),
        weights / weights.sum(),
        cost * by_value,
        -cost * offset * lagrange**2,
    )


# With these many nodes, the logistic loss seldom needs a second try.
_PANEL = _panel_rule(14)
_HERMITE = _narrow_rule(7)


class _Terms(NamedTuple):
    """Each has shape (n,). `floor` is an error too small to matter beside the other terms."""

    m: Array
    s: Array
    value: Array
    slope: Array
    floor: Array

    def take(self, at: Any) -> "_Terms":
        return _Terms(*(each[at] for each in self))

    def excess(self, value: Function, slope: Function, z: Array) -> tuple[Array, Array]:
        """f less its tangent at m, at the k points z; and its slope in m, without the two ends."""
        step = self.s[:, None] * z
        central = self.slope[:, None]
        points = self.m[:, None] + step
        above = value(points) - self.value[:, None] - central * step
        return above, slope(points[:, :-2]) - central

    def size(self, sums: Array) -> Array:
        """E (f + |m + sZ| f'), to which the rounding of f and of its argument is proportional."""
        return self.value + sums[0] + np.abs(self.m) * (self.slope + sums[1]) + self.s * sums[2]


@np.errstate(all="ignore")  # an overflow ends as an infinite error
def averaged(
    value: Function, slope: Function, kinks: Sequence[float], m: Array, s: Array
) -> Derivatives:
    """E value(m + sZ) and its derivatives, for m of shape (n,) and s of shape (n,) or (1,)."""
    m, s = np.broadcast_arrays(m, s)
    centre = value(m)
    floor = np.clip(_ROUNDING * centre.max(initial=0), _NOTHING, _ROUNDING)
    terms = _Terms(m, s, centre, slope(m), np.full(len(m), floor))
    # The mean excess, the four moments E Zᵏ of its slope, and the error.
    sums = np.zeros((6, len(m)))
    waiting = s > 0
    clear = np.abs(np.subtract.outer(kinks, m)) > _GAUSSIAN_ENDS[-1] * s
    if len(at := np.flatnonzero(waiting & (s <= _NARROW) & clear.all(axis=0))):
        sums[:, at], waiting[at] = _narrow(value, slope, terms.take(at))
    wide = np.flatnonzero(waiting)
    for start in range(0, len(wide), _TERMS_AT_ONCE):
        at = wide[start : start + _TERMS_AT_ONCE]
        sums[:, at] = _wide(value, slope, kinks, terms.take(at))
    excess, zeroth, first, second, third, error = sums
    by_s = np.maximum(first, 0)
    inverse_s = 1 / np.where(s > 0, s, np.inf)
    coupling = (second - zeroth) / np.where(first > 0, first, np.inf)
    curvature = by_s * inverse_s
    across = np.maximum(third - (2 + coupling**2) * first, 0) * inverse_s
    if len(exact := np.flatnonzero(s == 0)):
        point = m[exact]
        step = _DIFFERENCE_STEP * (1 + np.abs(point))
        curvature[exact] = (slope(point + step) - slope(point - step)) / (2 * step)
    error += np.where(s > 0, _ROUNDING * terms.size(sums), 0)
    found = np.array(
        [centre + excess, terms.slope + zeroth, by_s, curvature, coupling, across, error]
    )
    if (lost := ~np.isfinite(found).all(axis=0)).any():
        found[:, lost] = _UNKNOWN[:, None]
    return Derivatives(*found)


def _narrow(value: Function, slope: Function, terms: _Terms) -> tuple[Array, Any]:
    """The sums by one Gauss-Hermite rule, shape (6, n), and for which terms they will not do."""
    z, weights, by_value, by_slope = _HERMITE
    above, change = terms.excess(value, slope, z)
    moments = weights * z[:-2] ** np.arange(4)[:, None] @ change.T
    misfit = np.abs(by_value.T @ above.T + terms.s * (by_slope.T @ change.T)).sum(axis=0)
    sums = np.vstack([above[:, :-2] @ weights, moments, misfit + _whole_tail(value, terms)])
    return sums, ~(sums[-1] <= _ACCURACY * (terms.size(sums) + terms.floor / _ROUNDING))


def _wide(value: Function, slope: Function, kinks: Sequence[float], terms: _Terms) -> Array:
    """The sums by panels, shape (6, n)."""
    n = len(terms.m)
    sums = np.zeros((6, n))
    reach, sums[-1] = _reach(value, terms)
    fixed = np.append(_GAUSSIAN_ENDS, _RUNGS[1 : reach.max() + 1])
    breakpoints = (np.append(_BREAKPOINTS, kinks) - terms.m[:, None]) / terms.s[:, None]
    edges = np.sort(np.hstack([breakpoints, np.tile(fixed, (n, 1))]))
    edges = np.clip(edges, fixed[0], _RUNGS[reach, None])
    owner, panel = np.nonzero(np.diff(edges))
    left, right = edges[owner, panel], edges[owner, panel + 1]
    for halvings in range(_MAX_HALVINGS + 1):
        parts = _panels(value, slope, terms.take(owner), left, right)
        whole = sums + [np.bincount(owner, part, n) for part in parts]
        noise = _SAFETY * (_ROUNDING * terms.size(whole) + terms.floor)
        again = parts[-1] > (_ACCURACY * terms.s * (terms.slope + whole[1]) + noise)[owner]
        again &= np.bincount(owner, again, n)[owner] <= _MAX_MISFITS
        if halvings == _MAX_HALVINGS or not again.any():
            break
        sums += [np.bincount(owner, part, n) for part in parts * ~again]
        owner = np.tile(owner[again], 2)
        middle = (left + right)[again] / 2
        left, right = np.append(left[again], middle), np.append(middle, right[again])
    return whole


def _panels(value: Function, slope: Function, terms: _Terms, left: Array, right: Array) -> Array:
    """The sums over z from `left` to `right`, shape (6, panels). `terms` has each panel's own."""
    t, weights, by_value, by_slope = _PANEL
    half = (right - left) / 2
    z = left[:, None] + half[:, None] * (1 + t)
    above, change = terms.excess(value, slope, z)
    phi = density(z)
    above *= phi
    change *= phi[:, :-2]
    z = z[:, :-2]
    inner = above[:, :-2]
    rise = (terms.s[:, None] * change - z * inner) @ by_slope
    misfit = np.abs(above @ by_value + half[:, None] * rise).sum(axis=1)
    parts = [inner @ weights, change @ weights]
    for _ in range(3):
        change *= z
        parts.append(change @ weights)
    return np.vstack([half * parts, _SAFETY * misfit])


def _whole_tail(value: Function, terms: _Terms) -> Array:
    """A bound on what lies beyond the first rung, since the loss never falls."""
    return value(terms.m + terms.s * _RUNGS[-1]) * np.exp(_LOG_BEYOND[0])


def _reach(value: Function, terms: _Terms) -> tuple[Any, Array]:
    """The rung at which each term's panels may stop, and a bound on what lies beyond it.

    Between two rungs the loss is at most its value at the second. Where that overflows, the largest
    float64 stands in for it, and the bound is infinite unless even that is negligible.
    """
    reach = np.zeros(len(terms.m), int)
    tail = _whole_tail(value, terms)
    if len(at := np.flatnonzero(~(tail <= _ROUNDING * terms.value + terms.floor))):
        logs = np.log(np.abs(value(terms.m[at, None] + terms.s[at, None] * _RUNGS)))
        finite = logs < np.inf
        least = np.exp(np.where(finite, logs + _LOG_BEYOND, -np.inf).max(axis=1))
        most = np.exp(np.fmin(logs[:, 1:], np.log(np.finfo(float).max)) + _LOG_BEYOND[:-1])
        beyond = np.cumsum(most[:, ::-1], axis=1)[:, ::-1]
        counts = beyond > (_ROUNDING * (least + terms.value[at]) + terms.floor[at])[:, None]
        reach[at] = (counts & finite[:, 1:])[:, :_LAST_RUNG].sum(axis=1)
        tail[at] = np.where(counts, np.inf, beyond)[np.arange(len(at)), reach[at]]
    return reach, tail
