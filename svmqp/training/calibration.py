"""Fit a `Calibration` to scores of held-out rows."""

from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit

from svmqp.data.arrays import TINY, Array, Indices
from svmqp.data.examples import Examples
from svmqp.model import Model
from svmqp.model.calibration import Calibration
from svmqp.training.weighing import unit_weight, weights_of

# The prior deviation of a typical row's log-odds. It matters only where scores barely vary, as a
# constant model's do, and there keeps the slope from fitting their rounding.
_PRIOR_LOG_ODDS = 10.0
# A plane with fewer held-out rows than this takes the slope that fits all the planes together.
_FEWEST_ROWS = 20
# Newton's method from zero gains about one unit of log-odds a step, and then converges at once.
_NEWTON_STEPS = 25
# How far the joint fit may soften or sharpen the planes' own log-odds.
_SHARPENING = 0.5, 4.0


def calibrate(model: Model, scores: Array, held: Examples, follows_vote: bool) -> Calibration:
    """`scores` of the `held` rows are (n, planes), with NaN where a row's fold lacked the plane.

    Each plane gets Platt's sigmoid, fitted to the rows of its own classes. With more than two
    classes one common factor is then fitted to the likelihood of the rows' true classes.
    """
    vote = model.vote
    own = held.y[:, None] == model.classes
    # Weights count as repeats, unless they are shares that add up to fewer than the rows.
    weights = own.any(axis=1) * weights_of(held) / min(unit_weight(held), 1)
    sides = vote.sides(own.argmax(axis=1))
    row, plane = np.nonzero((sides != 0) & ~np.isnan(scores))
    entries = scores[row, plane], sides[row, plane] > 0, weights[row]
    slope, offset = _sigmoids(plane, *entries, vote.planes)
    if vote.count == 2:
        return Calibration(slope, offset, follows_vote)
    thin = np.bincount(plane, weights[row], vote.planes) < _FEWEST_ROWS
    if thin.any():
        slope[thin] = _sigmoids(0 * plane, *entries, 1)[0]
        offset[thin] = 0
    scores = np.nan_to_num(scores)
    # As in Platt's targets, each label is doubted a little, so that none comes out certain.
    targets = own + 1 / vote.count / (weights.sum() + vote.count)

    def log_loss(factor: float) -> float:
        chances = Calibration(factor * slope, factor * offset, False).probabilities(scores, vote)
        return -weights @ np.vecdot(targets, np.log(chances + TINY))

    factor = minimize_scalar(log_loss, bounds=_SHARPENING).x
    return Calibration(factor * slope, factor * offset, follows_vote)


def among(model: Model, scores: Array, classes: Any) -> Array:
    """Scores from a fold of these `classes`, in the model's columns. A plane it lacks has NaN."""
    lacking = abs(model.vote.table).T @ ~np.isin(model.classes, classes)
    widened = np.full((len(scores), len(lacking)), np.nan)
    # Against the rest, the one plane of two classes speaks for both.
    both = len(classes) == 2 == np.sum(lacking == 0)
    widened[:, lacking == 0] = scores * [-1, 1] if both else scores
    return widened


def _sigmoids(
    plane: Indices, score: Array, positive: Array, weight: Array, planes: int
) -> tuple[Array, Array]:
    """The slope and offset of each plane's logistic regression on its own scores, all at once.

    The targets are Platt's, (n₊ + 1) / (n₊ + 2) and 1 / (n₋ + 2), in place of 1 and 0.
    """

    def sums(values: Array) -> Array:
        return np.bincount(plane, weight * values, planes)

    above = sums(positive)
    below = sums(~positive)
    target = np.where(positive, ((above + 1) / (above + 2))[plane], (1 / (below + 2))[plane])
    size = np.sqrt(sums(score**2) / np.maximum(above + below, 1))
    size[size == 0] = 1
    x = score / size[plane]
    prior = _PRIOR_LOG_ODDS**-2
    slope, offset = np.zeros((2, planes))
    for _ in range(_NEWTON_STEPS):
        p = expit(slope[plane] * x + offset[plane])
        miss = p - target
        bend = p * (1 - p)
        by_slope = sums(miss * x) + prior * slope
        by_offset = sums(miss) + prior * offset
        xx = sums(bend * x * x) + prior
        x1 = sums(bend * x)
        ones = sums(bend) + prior
        determinant = xx * ones - x1 * x1
        slope -= (ones * by_slope - x1 * by_offset) / determinant
        offset -= (xx * by_offset - x1 * by_slope) / determinant
    # Scores that point the wrong way are noise, which leaves the classes' shares.
    shares = np.log((above + 1) / (below + 1))
    return np.where(slope > 0, slope / size, 0.0), np.where(slope > 0, offset, shares)
