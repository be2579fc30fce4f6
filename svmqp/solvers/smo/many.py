"""The rounds of many small problems on shared rows, in one compiled loop.

A problem's values of C are solved in rising order, each from the one before, with one cache of
kernel rows. Whole rows are cached, and so nothing is shrunk.
"""

from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.kernels.loops import RowCache, Source, fill_values, subtract_product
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

    `work` has an entry for each problem. The two rooms, for the cache and the working set, can each
    hold the longest problem's kernel matrix.
    """

    aim: float
    steps: int
    work: Indices
    cache_room: Array
    gram_room: Array


class Answers(NamedTuple):
    """The first axis is the value of C, and the second the term, or from `b` on the problem.

    `scores` is Kβ, computed afresh. The best plane is `stretch` times (β, b). On entry, beta[0]
    holds a start with Σβ = 0.
    """

    beta: Array
    scores: Array
    b: Array
    stretch: Array
    steps: Array

    @classmethod
    def blank(cls, values: int, terms: Terms) -> "Answers":
        by_term = values, len(terms.y)
        by_problem = values, len(terms.starts) - 1
        return cls(*map(np.zeros, (by_term, by_term, by_problem, by_problem, by_problem)))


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
            _refresh(source, cache, point, scores)
            last, steps, left = _optimise(source, cache, point, settings, limits, work)
            _refresh(source, cache, point, scores)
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
) -> tuple[Assessment, int, int]:
    """Take rounds: the last assessment, the steps taken and the work left."""
    violation = np.empty(len(point.g))
    chosen = np.empty(len(violation), np.intp)
    steps = 0
    while True:
        found = assess(point, point, settings, limits.aim, violation, chosen)
        size = found.size
        allowed = min(work // (size + _STEP_OVERHEAD) + (work > 0), limits.steps - steps)
        if not found.gap > limits.aim or found.is_rounding or allowed <= 0:
            return found, steps, work
        members = chosen[:size]
        points = cache.points[members]
        K = limits.gram_room[: size * size].reshape((size, size))
        fill_values(source, points, points, source.right[points], K)
        used, change, g = improve(point, members, K, settings, found.target, allowed)
        subtract_product(source, cache, members, change, point.g)
        for i, k in enumerate(members):  # the product leaves out their softness
            point.g[k] = g[i]
        steps += used
        products = size * size * cache.right.shape[1]
        work -= max(used, _STEP_OVERHEAD) * (size + _STEP_OVERHEAD) + products // _PRODUCTS_A_VALUE


@helper
def _empty_cache(source: Source, points: Indices, room: Array) -> RowCache:
    n = len(points)
    rows = room[: n * n].reshape((n, n))
    return RowCache(points, source.right[points], rows, np.full(n, -1), np.zeros(1, np.intp))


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
def _refresh(source: Source, cache: RowCache, point: Point, scores: Array) -> None:
    """The scores Kβ and g, from β alone."""
    beta = point.beta
    scores.fill(0.0)
    subtract_product(source, cache, np.arange(len(beta)), beta, scores)
    for k in range(len(beta)):
        scores[k] = -scores[k]
        point.g[k] = point.linear[k] - scores[k] - point.softness[k] * beta[k]
