"""Sequential minimal optimisation of many small problems on shared rows, in one compiled loop.

A problem is solved in rounds. Each takes the terms that are off their bounds and the worst
violators as its working set, takes pair steps on their kernel matrix, and then updates every g.
Its values of C are solved in rising order, each from the one before, with one cache of kernel rows.
"""

from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import EPS, Array, Indices
from svmqp.kernels.loops import (
    LOOKED_UP,
    RowCache,
    Source,
    fill_values,
    subtract_product,
    taken,
)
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
# Halvings in the search for the violation that lets in the right number of newcomers.
_HALVINGS = 12
# Each round gains about a digit, so a problem that takes this many has stalled.
_MAX_ROUNDS = 100
# Rounding is typically this share of its bound, and smaller violations cannot be mended.
_TYPICAL_ROUNDING = 1e-2
# Beside its values, a step costs as much as reading this many. Reading one costs as much as this
# many of the products that kernel values are made of.
_STEP_OVERHEAD, _PRODUCTS_A_VALUE = 64, 12
# A β within this share of its bound is on it.
_ON_BOUND = 1 - 64 * EPS


class Terms(NamedTuple):
    """Problem t has the terms from starts[t] to starts[t + 1].

    A term is the row `point`, with the shortfall offset - y·(score + b) and the cost C·weight.
    """

    starts: Indices
    point: Indices
    y: Array
    offset: Array
    weight: Array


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


class Answers(NamedTuple):
    """The first axis is the value of C, and the second the term, or from `b` on the problem.

    `scores` is Kβ, computed afresh. `w` is Σβx if the source is linear. The best plane is `stretch`
    times (β, b). On entry, beta[0] holds a start with Σβ = 0.
    """

    beta: Array
    scores: Array
    b: Array
    stretch: Array
    steps: Indices
    w: Array

    @classmethod
    def blank(cls, values: int, terms: Terms, width: int) -> "Answers":
        by_term, by_problem = (values, len(terms.y)), (values, len(terms.starts) - 1)
        floats = map(np.zeros, (by_term, by_term, by_problem, by_problem))
        return cls._make([*floats, np.zeros(by_problem, np.intp), np.zeros((*by_problem, width))])


def solve_many(
    source: Source, terms: Terms, Cs: Array, settings: Settings, found: Answers,
    cache_room: Array, gram_room: Array,
) -> None:  # fmt: skip
    """`Cs` is (values, problems). The two rooms are memory for the cache and the working set."""
    for task in range(len(terms.starts) - 1):
        first, last = terms.starts[task], terms.starts[task + 1]
        n, points = last - first, terms.point[first:last]
        held = min(n, len(cache_room) // n)
        right = taken(source.right, points[: 0 if source.kind == LOOKED_UP else n])
        slots, filled = np.empty(n, np.intp), np.empty(1, np.intp)
        cache = RowCache(points, right, cache_room[: held * n].reshape((held, n)), slots, filled)
        g, low, high, linear, softness = (
            np.empty(n),
            np.empty(n),
            np.empty(n),
            np.empty(n),
            np.empty(n),
        )
        filled[0] = 0
        for k in range(n):
            slots[k], linear[k] = -1, terms.y[first + k] * terms.offset[first + k]
        patience = settings.patience + settings.patience_a_term * n
        for value in range(len(Cs)):
            beta, scores = found.beta[value, first:last], found.scores[value, first:last]
            for k in range(n):
                cost, y = Cs[value, task] * terms.weight[first + k], terms.y[first + k]
                low[k], high[k] = (
                    min(y * cost * settings.cap, 0.0),
                    max(y * cost * settings.cap, 0.0),
                )
                softness[k], beta[k] = (
                    settings.softness / cost,
                    found.beta[max(value - 1, 0), first + k],
                )
            point, w = Point(beta, g, low, high, linear, softness), found.w[value, task]
            _rescale(point)
            _refresh(source, cache, point, scores, w)
            b, stretch, steps, left = _optimise(
                source, cache, point, settings, patience, gram_room, w
            )
            patience *= left > 0  # a larger C is harder still
            _refresh(source, cache, point, scores, w)
            found.b[value, task], found.stretch[value, task], found.steps[value, task] = (
                b,
                stretch,
                steps,
            )


@helper
def _rescale(point: Point) -> None:
    """Fit a start into its bounds. If most of its β were held by a smaller C, they follow C."""
    beta, low, high = point.beta, point.low, point.high
    most, used, held = np.inf, 0, 0
    for k in range(len(beta)):
        most, used = min(most, (high[k] - low[k]) / abs(beta[k])), used + (beta[k] != 0)
    for k in range(len(beta)):
        held += most * abs(beta[k]) > _ON_BOUND * (high[k] - low[k])
    factor = most if most < 1 or 2 * held > used else 1.0
    for k in range(len(beta)):
        beta[k] *= factor
        if abs(beta[k]) > _ON_BOUND * (high[k] - low[k]):
            beta[k] = high[k] + low[k]


@helper
def _refresh(source: Source, cache: RowCache, point: Point, scores: Array, w: Array) -> None:
    """The scores Kβ, w and g, from β alone."""
    beta = point.beta
    used, coefficients, count = np.empty(len(beta), np.intp), np.empty(len(beta)), 0
    for k in range(len(beta)):
        used[count], coefficients[count], scores[k] = k, beta[k], 0.0
        count += beta[k] != 0
    subtract_product(source, cache, used[:count], coefficients, scores, w)
    for k in range(len(beta)):
        scores[k] = -scores[k]
        point.g[k] = point.linear[k] - scores[k] - point.softness[k] * beta[k]


@helper
def _optimise(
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
        if point.low[k] < point.beta[k] < point.high[k] or n <= 4 * _LEAST_NEWCOMERS:
            members[size], wrong[k] = k, -np.inf
            size += 1
    share = max(_LEAST_NEWCOMERS, size // 2, support // 8)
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
        if abs(beta[i]) > _ON_BOUND * cap:
            beta[i] = high[i] + low[i]
        elif abs(beta[i]) < (1 - _ON_BOUND) * min(cap, largest):
            beta[i] = 0.0
        change[moved], members[moved], point.beta[k] = beta[i] - point.beta[k], k, beta[i]
        point.g[k] -= point.softness[k] * change[moved]
        moved += change[moved] != 0
    subtract_product(source, cache, members[:moved], change, point.g, w)
    return steps
