"""The two halves of a round: `assess` the point and choose a working set, then `improve` that.

The dual is max Σ (linear·β - softness·β²/2) - ½βᵀKβ, over low ≤ β ≤ high, and with Σβ = 0 if there
is an intercept. β = αy is a term's coefficient, and g is the gradient. At the optimum some b has
g ≤ b wherever β can rise, and g ≥ b wherever it can fall. The gaps here prove nothing.

All this is compiled. It has loops where NumPy would have arithmetic on arrays, which Numba is slow
to compile.
"""

from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import EPS, TINY, Array, Indices
from svmqp.runtime.compiling import helper
from svmqp.solvers.smo.pairs import pair_steps

# A working set has at most this many terms, whose kernel matrix takes 288 MiB.
MAX_MEMBERS = 6144
# A β within this share of its bound is on it.
ON_BOUND = 1 - 64 * EPS
# A round ends at this share of the worst violation, since the terms outside it will move the rest.
_ROUND_ENDS_AT = 0.05
# Each side of b sends at least this many violators to a working set. Fewer would mean more rounds.
# Or it sends one for every so many support terms, since the rounds grow in number with those.
_LEAST_NEWCOMERS = 32
_SUPPORT_A_NEWCOMER = 8
# Halvings in the search for the violation that lets in the right number of newcomers.
_HALVINGS = 12
# Rounding is typically this share of its bound, and smaller violations cannot be mended.
_TYPICAL_ROUNDING = 1e-2
# A plane is not stretched if its gap is under this share of ‖w‖²: an exact answer stays as it is.
_NEGLIGIBLE_GAP = 1e-11


class Point(NamedTuple):
    """An entry for each term. `beta` and `g` are changed in place."""

    beta: Array
    g: Array
    low: Array
    high: Array
    linear: Array
    softness: Array

    def take(self, terms: Indices) -> "Point":
        return Point(*(vector[terms] for vector in self))


class Settings(NamedTuple):
    """A score's error is at most `rounding` times Σ|β|. For `stretches`, see `_duality_gap`.

    An `eager` working set takes all the violators. That saves rounds, and costs kernel values.
    """

    intercept: bool
    stretches: bool
    rounding: float
    eager: bool


class Assessment(NamedTuple):
    """The best plane is `stretch` times (β, b), and has this relative `gap`.

    `worst` is the largest violation. The next round has `size` members, and ends at `target`.
    """

    b: float
    stretch: float
    gap: float
    worst: float
    is_rounding: bool
    size: int
    target: float


@helper
def assess(
    whole: Point, active: Point, settings: Settings, aim: float, violation: Array, members: Indices
) -> Assessment:
    """Terms that are not `active` are presumed to add nothing to the gap.

    Two arrays are filled in. `members` gets the next working set. `violation` gets each active
    term's violation, or infinity if it is a member.
    """
    value = square = mass = 0.0
    for k, beta in enumerate(whole.beta):
        value += beta * (whole.linear[k] + whole.g[k]) / 2
        square += beta * (whole.linear[k] - whole.g[k] - whole.softness[k] * beta)
        mass += abs(beta)
    rounding = settings.rounding * mass
    b = _intercept(active) if settings.intercept else 0.0
    excess, stretch = _duality_gap(active, b, square, settings.stretches, rounding)
    gap = excess / (abs(value) + excess + TINY)

    worst = -np.inf
    for k, beta in enumerate(active.beta):
        lead = active.g[k] - b
        violation[k] = max(
            lead if beta < active.high[k] else -np.inf, -lead if beta > active.low[k] else -np.inf
        )
        worst = max(worst, violation[k])
    size = _choose(active, b, violation, worst, settings.eager, members)
    least = _TYPICAL_ROUNDING * rounding
    # The gap goes roughly as the worst violation. A partial working set stops sooner than that.
    target = worst * max(aim / gap / 2, _ROUND_ENDS_AT * (size < len(violation)))
    return Assessment(b, stretch, gap, worst, not worst > least, size, max(target, least / 2))


@helper
def improve(
    point: Point, members: Indices, K: Array, settings: Settings, target: float, allowed: int
) -> tuple[int, Array, Array]:
    """Optimise the members, whose kernel matrix is K: the steps, their change in β, and their g.

    The point's g is left as it was. Without an intercept Σβ is free, so the members may also
    trade with the spare term.
    """
    size = len(members)
    spare = 0.0 if settings.intercept else np.inf
    beta = np.append(point.beta[members], 0.0)
    g = np.append(point.g[members], 0.0)
    low = np.append(point.low[members], -spare)
    high = np.append(point.high[members], spare)
    for i, k in enumerate(members):
        K[i, i] += point.softness[k]
    steps = pair_steps(K, beta, g, low, high, target, allowed)
    largest = 0.0
    for i in range(size):
        largest = max(largest, abs(beta[i]))
    change = np.empty(size)
    for i, k in enumerate(members):
        # A β that rounding has left beside its bound would count as free, and so fix b.
        cap = high[i] - low[i]
        if abs(beta[i]) > ON_BOUND * cap:
            beta[i] = high[i] + low[i]
        elif abs(beta[i]) < (1 - ON_BOUND) * min(cap, largest):
            beta[i] = 0.0
        change[i] = beta[i] - point.beta[k]
        point.beta[k] = beta[i]
    return steps, change, g[:size]


@helper
def _intercept(point: Point) -> float:
    """A weighted mean of the free terms' g; without any, the middle of what the others allow."""
    beta, g, low, high, _, _ = point
    top = -np.inf
    bottom = np.inf
    total = free = 0.0
    for k in range(len(g)):
        top = max(top, g[k] if beta[k] < high[k] else -np.inf)
        bottom = min(bottom, g[k] if beta[k] > low[k] else np.inf)
        # The further a β is from its bounds, the surer its g is to be b.
        room = min(beta[k] - low[k], high[k] - beta[k])
        total += g[k] * room
        free += room
    if free:
        return total / free
    return top if bottom == np.inf else bottom if top == -np.inf else (top + bottom) / 2


@helper
def _duality_gap(
    point: Point, b: float, square: float, stretches: bool, clearance: float
) -> tuple[float, float]:
    """The gap at the plane (β, b), once stretched by the factor that is returned with it.

    `square` is βᵀKβ. If α is far below its cap, a term on the margin costs less just outside it
    than just inside. So a plane that `stretches` may do so, up to double, until such terms clear
    the margin by `clearance`, which is the error that the proof will allow for.
    """
    beta, g, low, high, linear, softness = point
    inside = 0.0
    for k in range(len(g)):
        shortfall = g[k] - b if high[k] > 0 else b - g[k]
        inside = max(inside, shortfall if abs(beta[k]) < high[k] - low[k] else 0.0)
    least = np.inf
    best = 1.0
    for stretched in range(1 + stretches):
        stretch = 1 / (1 - stretched * min(inside + clearance, 1 / 2))
        gap = (stretch - 1) ** 2 * square / 2
        for k in range(len(g)):
            # `signed` is y times the shortfall, and `ideal` the β that answers it best.
            signed = linear[k] + stretch * (g[k] + softness[k] * beta[k] - b - linear[k])
            signed += clearance * linear[k] * (stretches - stretched)
            ideal = min(max(signed / (softness[k] + TINY), low[k]), high[k])
            gap += (ideal - beta[k]) * (signed - softness[k] * (ideal + beta[k]) / 2)
        if gap < least and least > _NEGLIGIBLE_GAP * square:
            least = gap
            best = stretch
    return least, best


@helper
def _choose(
    point: Point, b: float, violation: Array, worst: float, eager: bool, members: Indices
) -> int:
    """List the working set in `members`: its size."""
    beta, g, low, high, _, _ = point
    n = len(violation)
    room = n if n <= len(members) else 3 * len(members) // 4  # the rest is for newcomers
    size = support = violators = 0
    for k in range(n):
        support += beta[k] != 0
        stays = low[k] < beta[k] < high[k] or n <= 4 * _LEAST_NEWCOMERS
        if stays and size < room:
            members[size] = k
            violation[k] = np.inf
            size += 1
        violators += 0 < violation[k] < np.inf
    share = max(_LEAST_NEWCOMERS, size // 2, support // _SUPPORT_A_NEWCOMER)
    if eager:
        share = 2 * _LEAST_NEWCOMERS + size // _SUPPORT_A_NEWCOMER + violators // 2
    if n > len(members):
        share = min(share, (len(members) - size) // 2)
    # What one term gains another must give up, so those that want to rise and those that want to
    # fall each get a share. If too few of them violate, the rest of it goes to those that nearly
    # do.
    side = np.empty(n)
    for sign in (1.0, -1.0):
        for k in range(n):
            fits = violation[k] == sign * (g[k] - b)
            side[k] = violation[k] if fits else -np.inf
        # Bisect for a threshold: at most `share` exceed `surely`, and more exceed `perhaps`.
        surely = worst
        perhaps = -max(worst, _ROUND_ENDS_AT)
        for _ in range(_HALVINGS):
            middle = (surely + perhaps) / 2
            count = 0
            for k in range(n):
                count += side[k] > middle
            if count > share:
                perhaps = middle
            else:
                surely = middle
        full = size + share
        for least in (surely, perhaps):
            for k in range(n):
                if side[k] > least and violation[k] < np.inf and size < full:
                    members[size] = k
                    violation[k] = np.inf
                    size += 1
    return size
