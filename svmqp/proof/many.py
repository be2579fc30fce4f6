"""The bounds of `bounds` and `lower` for many problems at once, each from its own terms.

They are for ½‖w‖² and a loss that makes a quadratic program. The sums are taken for all problems
in one pass, and the allowances are those of `rounding`. There is no second try in doubled
precision: a problem that is not proved here is solved on its own.
"""

from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.program.losses.mixed import Mixed
from svmqp.proof import rounding

RESIDUALS = ("stationarity", "balance", "feasibility", "complementarity")


class Segments(NamedTuple):
    """The last axis of an array of terms holds problem t's from starts[t] to starts[t + 1]."""

    starts: Indices

    def sum(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts[:-1], axis=-1, dtype=float)

    def max(self, values: Array) -> Array:
        return np.maximum.reduceat(values, self.starts[:-1], axis=-1)

    def spread(self, values: Array) -> Array:
        """Each problem's value, repeated for each of its terms."""
        return np.repeat(values, self.starts[1:] - self.starts[:-1], axis=-1)


class Scored(NamedTuple):
    """For each term: its multiplier β = αy, its score Kβ, and the length of its row.

    A score's error is at most `rounding` ‖x‖ Σ|β|‖x‖, beside that of its sum, and K + ridge·I is
    positive semidefinite.
    """

    beta: Array
    scores: Array
    lengths: Array
    rounding: float
    ridge: float


class Costs(NamedTuple):
    """A term's shortfall is offset - y·(score + b), and its loss is `Mixed`."""

    y: Array
    offset: Array
    cap: Array
    softness: Array


class ManyBounds(NamedTuple):
    """For each problem. `length` is ‖w‖, and the last axis of `residuals` is `RESIDUALS`."""

    objective: Array
    lower: Array
    upper: Array
    length: Array
    residuals: Array


def bracket_many(
    each: Segments, costs: Costs, intercept: bool, dual: Scored, stretch: Array, b: Array
) -> ManyBounds:
    """Above by the objective at stretch·(β, b), and below by the multipliers β."""
    y, offset, cap, softness = costs
    loss = Mixed(cap, softness)
    beta = dual.beta
    scores = dual.scores
    alpha = y * beta
    summing = rounding.summing_error(each.sum(beta != 0) + 1)
    mass = each.sum(alpha)
    radius = each.max(dual.lengths)
    reach = each.max(np.abs(scores))
    largest_offset = each.max(np.abs(offset))
    by_length = (dual.rounding + summing) * each.sum(alpha * dual.lengths)
    by_any = dual.ridge * mass + rounding.score_error(1, reach + np.abs(b) + largest_offset)
    error = each.spread(stretch * by_length) * dual.lengths + each.spread(stretch * by_any)
    square = each.sum(beta * scores)
    square_error = each.sum(alpha * error) + summing * mass * reach

    m = offset - y * each.spread(stretch) * (scores + each.spread(b))
    objective = stretch**2 * square / 2 + each.sum(loss.value(m))
    upper = stretch**2 * (square + square_error) / 2 + each.sum(loss.value(m + error))
    upper *= 1 + rounding.summing_error(np.diff(each.starts))

    # Scaling one sign's multipliers down until Σβ = 0 would change them by this much in all.
    imbalance = np.abs(each.sum(beta)) * intercept
    alpha_error = imbalance + summing * mass
    lower = each.sum(alpha * (offset - softness / 2 * alpha)) - (square + square_error) / 2
    lower -= alpha_error * (largest_offset + each.max(softness * alpha))
    lower -= rounding.ridge_allowance(alpha_error, reach + by_length * radius + by_any, radius)
    lower[each.max((alpha < 0) | (alpha > cap))] = 0
    lower, upper = rounding.outward(lower, upper)

    mismatch = (stretch - 1) ** 2 * square / 2
    stationarity = mismatch / objective
    complementarity = (objective - lower - mismatch) / objective
    errors = stationarity, imbalance / mass, np.zeros_like(mass), complementarity
    residuals = np.fmax(np.dstack(errors), 0)
    length = stretch * np.sqrt(np.fmax(square, 0))
    return ManyBounds(objective, rounding.uncrossed(lower, upper), upper, length, residuals)
