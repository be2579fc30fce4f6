"""Sequential minimal optimisation of many small problems on shared rows, in one compiled loop.

A problem's values of C are solved in rising order, each from the one before, with one cache of
kernel rows.
"""

from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.kernels.loops import LOOKED_UP, RowCache, Source, subtract_product, taken
from svmqp.runtime.compiling import helper
from svmqp.solvers.smo.compiled_rounds import ON_BOUND, Settings, optimise
from svmqp.solvers.smo.optimality import Point


class Terms(NamedTuple):
    """Problem t has the terms from starts[t] to starts[t + 1].

    A term is the row `point`, with the shortfall offset - y·(score + b) and the cost C·weight.
    """

    starts: Indices
    point: Indices
    y: Array
    offset: Array
    weight: Array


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
        filled[0] = 0
        for k in range(n):
            slots[k] = -1
        y, weight, offset = terms.y[first:last], terms.weight[first:last], terms.offset[first:last]
        patience = settings.patience + settings.patience_a_term * n
        for value in range(len(Cs)):
            beta, start = found.beta[value, first:last], found.beta[max(value - 1, 0), first:last]
            point = Point(beta, np.empty(n), np.empty(n), np.empty(n), np.empty(n), np.empty(n))
            for k in range(n):
                cost = Cs[value, task] * weight[k]
                beta[k], point.linear[k] = start[k], y[k] * offset[k]
                point.low[k] = min(y[k] * cost * settings.cap, 0.0)
                point.high[k] = max(y[k] * cost * settings.cap, 0.0)
                point.softness[k] = settings.softness / cost
            scores, w = found.scores[value, first:last], found.w[value, task]
            _rescale(point)
            _refresh(source, cache, point, scores, w)
            b, stretch, steps, left = optimise(
                source, cache, point, settings, patience, gram_room, w
            )
            _refresh(source, cache, point, scores, w)
            found.b[value, task], found.stretch[value, task] = b, stretch
            found.steps[value, task] = steps
            patience *= left > 0  # a larger C is harder still


@helper
def _rescale(point: Point) -> None:
    """Fit a start into its bounds. If most of its β were held by a smaller C, they follow C."""
    beta, low, high = point.beta, point.low, point.high
    most, used, held = np.inf, 0, 0
    for k in range(len(beta)):
        most, used = min(most, (high[k] - low[k]) / abs(beta[k])), used + (beta[k] != 0)
    for k in range(len(beta)):
        held += most * abs(beta[k]) > ON_BOUND * (high[k] - low[k])
    factor = most if most < 1 or 2 * held > used else 1.0
    for k in range(len(beta)):
        beta[k] *= factor
        if abs(beta[k]) > ON_BOUND * (high[k] - low[k]):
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
