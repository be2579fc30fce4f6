"""The rounds of one small problem, inside a compiled loop. See `optimality` for the dual.

Each takes the terms that are off their bounds and the worst violators as its working set, takes
pair steps on their kernel matrix, and then updates every g. Unlike in `rounds`, whole rows of the
kernel matrix are cached, and so nothing is shrunk.
"""

from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import EPS, Array, Indices
from svmqp.kernels.loops import LOOKED_UP, RowCache, Source, fill_values, subtract_product, taken
from svmqp.runtime.compiling import helper
from svmqp.solvers.smo.optimality import (
    ROUND_ENDS_AT,
    Point,
    dual_objective,
    duality_gap,
    violations,
)
from svmqp.solvers.smo.pairs import pair_steps, single_steps

# Each side of b sends at least this many violators to a working set. Fewer would mean more rounds.
_LEAST_NEWCOMERS = 32
# Or one for every so many free terms, since a round costs in proportion to those; or for every so
# many support terms, since the rounds grow in number with those.
_FREE_A_NEWCOMER, _SUPPORT_A_NEWCOMER = 2, 8
# So few terms are all in the working set, and need one round.
_FEW_TERMS = 128
# Halvings in the search for the violation that lets in the right number of newcomers.
_HALVINGS = 12
# Each round gains about a digit, so a problem that takes this many has stalled.
_MAX_ROUNDS = 100
# Rounding is typically this share of its bound, and smaller violations cannot be mended.
_TYPICAL_ROUNDING = 1e-2
# Work is counted in kernel values read. A pair step costs this many beyond those that it reads, and
# this many multiplications, in computing a kernel value, cost as much as one.
_STEP_OVERHEAD, _PRODUCTS_A_VALUE = 64, 12
# A β within this share of its bound is on it.
ON_BOUND = 1 - 64 * EPS


class Settings(NamedTuple):
    """`cap` and `softness` are the loss's. A score's error is at most `rounding` times Σ|β|.

    A problem is given up after `max_steps`, or once it has done `patience` work, and
    `patience_a_term` more for each term. Work is counted in the values that pair steps read.
    """

    cap: float
    softness: float
    intercept: bool
    stretches: bool
    rounding: float
    aim: float
    max_steps: int
    patience: int
    patience_a_term: int


@helper
def optimise(
    source: Source,
    cache: RowCache,
    point: Point,
    settings: Settings,
    work: int,
    gram_room: Array,
    w: Array,
) -> tuple[float, float, int, int]:
    """Take rounds until the gap is within the aim, or the `work` is spent.

    Returns b, the stretch, the steps taken and the work left.
    """
    wrong, members = np.empty(len(point.g)), np.empty(len(point.g), np.intp)
    b, stretch, steps, columns = 0.0, 1.0, 0, cache.right.shape[1] * (source.kind != LOOKED_UP)
    for _ in range(_MAX_ROUNDS):
        b, worst = violations(point, settings.intercept, wrong)
        value, square = dual_objective(point)
        mass = 0.0
        for beta in point.beta:
            mass += abs(beta)
        rounding = settings.rounding * mass
        excess, stretch = duality_gap(point, b, square, settings.stretches, rounding)
        gap = excess / (value + excess)
        size = _choose(point, b, wrong, worst, members)
        allowed = min(work // (size + _STEP_OVERHEAD) + (work > 0), settings.max_steps - steps)
        if not (gap > settings.aim and worst > _TYPICAL_ROUNDING * rounding):
            break
        if allowed <= 0 or size**2 > len(gram_room):
            break
        target = worst * max(settings.aim / gap / 2, ROUND_ENDS_AT * (size < len(wrong)))
        target = max(target, _TYPICAL_ROUNDING * rounding / 2)
        K = gram_room[: size * size].reshape((size, size))
        used = _round(
            source, cache, point, members[:size], K, settings.intercept, target, allowed, w
        )
        steps += used
        work -= used * (size + _STEP_OVERHEAD) + size * size * columns // _PRODUCTS_A_VALUE
    return b, stretch, steps, work


@helper
def _choose(point: Point, b: float, wrong: Array, worst: float, members: Indices) -> int:
    """List the working set in `members`: its size. `wrong` is overwritten."""
    n, size, support = len(wrong), 0, 0
    for k in range(n):
        support += point.beta[k] != 0
        if point.low[k] < point.beta[k] < point.high[k] or n <= _FEW_TERMS:
            members[size], wrong[k] = k, -np.inf
            size += 1
    share = max(_LEAST_NEWCOMERS, size // _FREE_A_NEWCOMER, support // _SUPPORT_A_NEWCOMER)
    # What one term gains another must give up, so those that can rise and those that can fall each
    # get a share. If too few of them violate, the rest of it goes to those that nearly do.
    for rising in (True, False):
        surely, perhaps = worst, -max(worst, ROUND_ENDS_AT)
        for _ in range(_HALVINGS):
            middle, count = (surely + perhaps) / 2, 0
            for k in range(n):
                count += (wrong[k] > middle) & ((point.beta[k] < point.high[k]) == rising)
            surely, perhaps = (surely, middle) if count > share else (middle, perhaps)
        full = size + share
        for least in (surely, perhaps):
            for k in range(n):
                if wrong[k] > least and (point.beta[k] < point.high[k]) == rising and size < full:
                    members[size], wrong[k] = k, -np.inf
                    size += 1
    return size


@helper
def _round(
    source: Source, cache: RowCache, point: Point, members: Indices, K: Array, intercept: bool,
    target: float, allowed: int, w: Array,
) -> int:  # fmt: skip
    """Optimise the members' β, and update every g: the steps taken. `members` is overwritten."""
    size = len(members)
    points, part = np.empty(size, np.intp), np.empty((4, size))
    beta, g, low, high = part[0], part[1], part[2], part[3]
    for i in range(size):
        k = members[i]
        points[i], beta[i], g[i] = cache.points[k], point.beta[k], point.g[k]
        low[i], high[i] = point.low[k], point.high[k]
    right = taken(source.right, points[: 0 if source.kind == LOOKED_UP else size])
    fill_values(source, points, points, right, K)
    for i in range(size):
        K[i, i] += point.softness[members[i]]
    if intercept:
        steps = pair_steps(K, beta, g, low, high, target, allowed)[0]
    else:
        steps = single_steps(K, beta, g, low, high, target, allowed)[0]
    change, moved, largest = np.empty(size), 0, 0.0
    for i in range(size):
        largest = max(largest, abs(beta[i]))
    for i in range(size):
        k, cap = members[i], high[i] - low[i]
        # A β that rounding has left beside its bound would count as free, and so fix b.
        if abs(beta[i]) > ON_BOUND * cap:
            beta[i] = high[i] + low[i]
        elif abs(beta[i]) < (1 - ON_BOUND) * min(cap, largest):
            beta[i] = 0.0
        change[moved], members[moved], point.beta[k] = beta[i] - point.beta[k], k, beta[i]
        point.g[k] -= point.softness[k] * change[moved]
        moved += change[moved] != 0
    subtract_product(source, cache, members[:moved], change, point.g, w)
    return steps
