"""The rounds of many small problems on shared rows, in one compiled loop.

A problem's values of C are solved in rising order, each from the one before, with one cache of
kernel rows. Whole rows are cached, and so nothing is shrunk.
"""

from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.kernels.loops import LOOKED_UP, RowCache, Source, fill_values, subtract_product, taken
from svmqp.runtime.compiling import helper
from svmqp.solvers.smo.rounds import ON_BOUND, Assessment, Point, Settings, assess, improve

# Work is counted in kernel values read. A pair step costs this many beyond those that it reads, and
# this many multiplications, in computing a kernel value, cost as much as one.
_STEP_OVERHEAD = 64
_PRODUCTS_A_VALUE = 12


class Terms(NamedTuple):
    """Problem t has the terms from starts[t] to starts[t + 1].

    A term is the row `point`, with the shortfall offset - y·(score + b). At C = 1, its α has this
    `cap` and `softness`.
    """

    starts: Indices
    point: Indices
    y: Array
    offset: Array
    cap: Array
    softness: Array


class Limits(NamedTuple):
    """A problem ends at the gap `aim`, or after `steps`, or once it has done its share of `work`.

    `work` has an entry for each problem. The two rooms are memory for the cache and the working
    set.
    """

    aim: float
    steps: int
    work: Indices
    cache_room: Array
    gram_room: Array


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
        by_term = values, len(terms.y)
        by_problem = values, len(terms.starts) - 1
        floats = map(np.zeros, (by_term, by_term, by_problem, by_problem))
        return cls._make([*floats, np.zeros(by_problem, np.intp), np.zeros((*by_problem, width))])


def solve_many(
    source: Source, terms: Terms, Cs: Array, settings: Settings, limits: Limits, found: Answers
) -> None:
    """`Cs` has shape (values, problems)."""
    for task in range(len(terms.starts) - 1):
        own = slice(terms.starts[task], terms.starts[task + 1])
        cache = _empty_cache(source, terms.point[own], limits.cache_room)
        work = limits.work[task]
        for value in range(len(Cs)):
            start = found.beta[max(value - 1, 0), own]
            point = _point(terms, own, Cs[value, task], start, found.beta[value, own])
            scores = found.scores[value, own]
            w = found.w[value, task]
            _refresh(source, cache, point, scores, w)
            last, steps, left = _optimise(source, cache, point, settings, limits, work, w)
            _refresh(source, cache, point, scores, w)
            found.b[value, task] = last.b
            found.stretch[value, task] = last.stretch
            found.steps[value, task] = steps
            work *= left > 0  # a larger C is harder still


@helper
def _optimise(
    source: Source,
    cache: RowCache,
    point: Point,
    settings: Settings,
    limits: Limits,
    work: int,
    w: Array,
) -> tuple[Assessment, int, int]:
    """Take rounds: the last assessment, the steps taken and the work left."""
    violation = np.empty(len(point.g))
    chosen = np.empty(min(len(violation), int(np.sqrt(len(limits.gram_room)))), np.intp)
    looked_up = source.kind == LOOKED_UP
    steps = 0
    while True:
        found = assess(point, point, settings, limits.aim, violation, chosen)
        size = found.size
        allowed = min(work // (size + _STEP_OVERHEAD) + (work > 0), limits.steps - steps)
        if not found.gap > limits.aim or found.is_rounding or allowed <= 0:
            return found, steps, work
        members = chosen[:size]
        points = np.empty(size, np.intp)
        for i in range(size):
            points[i] = cache.points[members[i]]
        K = limits.gram_room[: size * size].reshape((size, size))
        fill_values(
            source, points, points, taken(source.right, points[: size * (not looked_up)]), K
        )
        used, change = improve(point, members, K, settings, found.target, allowed)

        own = np.empty(size)
        for i, k in enumerate(members):  # the product reaches them too, so their g is put back
            own[i] = point.g[k]
        _subtract_moves(source, cache, members, change, point.g, w)
        for i, k in enumerate(members):
            point.g[k] = own[i]
        steps += used
        products = size * size * cache.right.shape[1] * (not looked_up)
        work -= max(used, _STEP_OVERHEAD) * (size + _STEP_OVERHEAD) + products // _PRODUCTS_A_VALUE


@helper
def _empty_cache(source: Source, points: Indices, room: Array) -> RowCache:
    n = len(points)
    held = min(n, len(room) // n)
    slots = np.empty(n + 1, np.intp)
    slots.fill(-1)
    slots[n] = 0
    right = taken(source.right, points[: 0 if source.kind == LOOKED_UP else n])
    return RowCache(points, right, room[: held * n].reshape((held, n)), slots[:n], slots[n:])


@helper
def _point(terms: Terms, own: slice, C: float, start: Array, beta: Array) -> Point:
    """`beta` becomes the `start`, within its bounds. If a smaller C held most, they follow C."""
    cap = terms.cap[own]
    most = np.inf
    used = held = 0
    for k in range(len(cap)):
        most = min(most, C * cap[k] / abs(start[k]))
        used += start[k] != 0
    for k in range(len(cap)):
        held += most * abs(start[k]) > ON_BOUND * C * cap[k]
    factor = most if most < 1 or 2 * held > used else 1.0
    table = np.empty((5, len(cap)))
    point = Point(beta, table[0], table[1], table[2], table[3], table[4])
    for k, y in enumerate(terms.y[own]):
        bound = y * C * cap[k]
        beta[k] = bound if factor * abs(start[k]) > ON_BOUND * abs(bound) else factor * start[k]
        point.low[k] = min(bound, 0.0)
        point.high[k] = max(bound, 0.0)
        point.linear[k] = y * terms.offset[own.start + k]
        point.softness[k] = terms.softness[own.start + k] / C
    return point


@helper
def _refresh(source: Source, cache: RowCache, point: Point, scores: Array, w: Array) -> None:
    """The scores Kβ, w and g, from β alone."""
    beta = point.beta
    scores.fill(0.0)
    _subtract_moves(source, cache, np.arange(len(beta)), beta, scores, w)
    for k in range(len(beta)):
        scores[k] = -scores[k]
        point.g[k] = point.linear[k] - scores[k] - point.softness[k] * beta[k]


@helper
def _subtract_moves(
    source: Source, cache: RowCache, terms: Indices, moves: Array, total: Array, w: Array
) -> None:
    """`subtract_product`, without the terms that have not moved."""
    moved = np.empty(len(terms), np.intp)
    coefficients = np.empty(len(terms))
    count = 0
    for i, k in enumerate(terms):
        moved[count] = k
        coefficients[count] = moves[i]
        count += moves[i] != 0
    subtract_product(source, cache, moved[:count], coefficients, total, w)
