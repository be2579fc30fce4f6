"""Fit a `Calibration` to scores of held-out rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit

from svmqp.data.arrays import Array, Indices
from svmqp.data.examples import Examples
from svmqp.model import voting
from svmqp.model.calibration import Calibration
from svmqp.training.planes import Training
from svmqp.training.recipe import Recipe
from svmqp.training.weighing import unit_weight

# The prior deviation of a typical row's log-odds. It matters only where scores barely vary, as a
# constant model's do, and there keeps the slope from fitting their rounding.
_PRIOR_LOG_ODDS = 10.0
# A plane with fewer held-out rows than this takes the slope that fits all the planes together.
_FEWEST_ROWS = 20
# Newton's method from zero gains about one unit of log-odds a step, and then converges at once.
_NEWTON_STEPS = 25
# How far the joint fit may soften or sharpen the planes' own log-odds.
_SHARPENING = 0.5, 4.0


def with_calibration(training: Training, scores: Array, held: Examples, recipe: Recipe) -> Training:
    """`training`, with probabilities fitted to these held-out rows and their planes' scores."""
    classes, follows_vote = training.classes, recipe.class_weight is None
    if classes is None or not (known := np.isin(held.y, classes)).any():
        return training
    held, scores = held[known], scores[known]
    member = np.searchsorted(classes, held.y)
    found = calibrate(scores, member, held.weights, len(classes), recipe.multi_class, follows_vote)
    return replace(training, model=replace(training.model, calibration=found))


def among(classes: Any, scores: Array, own_classes: Any, multi_class: str) -> Array:
    """A fold's scores in the columns of all the classes' planes, with NaN for those it lacks."""
    present = np.isin(classes, own_classes)
    if present.all():
        return scores
    if multi_class == "ovo":
        present = np.logical_and(*(present[side] for side in voting.pairs(len(classes))))
    elif present.sum() == 2:  # their one plane speaks for both
        scores = np.hstack([-scores, scores])
    widened = np.full((len(scores), len(present)), np.nan)
    widened[:, present] = scores
    return widened


def calibrate(
    scores: Array,
    member: Indices,
    weights: Array | None,
    count: int,
    multi_class: str,
    follows_vote: bool,
) -> Calibration:
    """`scores` is (n, planes), with NaN where a row's fold lacked the plane.

    Each plane gets Platt's sigmoid, fitted to the rows of its own classes. With more than two
    classes one common factor is then fitted to the likelihood of the rows' true classes.
    """
    # Weights count as repeats, unless they are shares that add up to fewer than the rows.
    weights = np.ones(len(member)) if weights is None else weights / min(unit_weight(weights), 1)
    sides = voting.sides(member, count, multi_class)
    row, plane = np.nonzero((sides != 0) & ~np.isnan(scores))
    entries = scores[row, plane], sides[row, plane] > 0, weights[row]
    slope, offset = _sigmoids(plane, *entries, scores.shape[1])
    if count == 2:
        return Calibration(slope, offset, follows_vote)
    thin = np.bincount(plane, weights[row], len(slope)) < _FEWEST_ROWS
    if thin.any():
        slope[thin], offset[thin] = _sigmoids(0 * plane, *entries, 1)[0], 0
    scores, doubt = np.nan_to_num(scores), 1 / (weights.sum() + count)

    def log_loss(factor: float) -> float:
        sharpened = Calibration(factor * slope, factor * offset, follows_vote=False)
        logs = np.log(sharpened.probabilities(scores, count, multi_class) + np.finfo(float).tiny)
        # As in Platt's targets, each label is doubted a little, so that none comes out certain.
        return -weights @ (logs[np.arange(len(member)), member] + doubt * logs.mean(axis=1))

    factor = minimize_scalar(log_loss, bounds=_SHARPENING).x
    return Calibration(factor * slope, factor * offset, follows_vote)


def _sigmoids(
    plane: Indices, score: Array, positive: Array, weight: Array, planes: int
) -> tuple[Array, Array]:
    """The slope and offset of each plane's logistic regression on its own scores, all at once.

    The targets are Platt's, (n₊ + 1) / (n₊ + 2) and 1 / (n₋ + 2), in place of 1 and 0.
    """

    def sums(values: Array) -> Array:
        return np.bincount(plane, weight * values, planes)

    above, below = sums(positive), sums(~positive)
    target = np.where(positive, ((above + 1) / (above + 2))[plane], (1 / (below + 2))[plane])
    size = np.sqrt(sums(score**2) / np.maximum(above + below, 1))
    size[size == 0] = 1
    x, prior = score / size[plane], _PRIOR_LOG_ODDS**-2
    slope, offset = np.zeros((2, planes))
    for _ in range(_NEWTON_STEPS):
        p = expit(slope[plane] * x + offset[plane])
        miss, bend = p - target, p * (1 - p)
        by_slope, by_offset = sums(miss * x) + prior * slope, sums(miss) + prior * offset
        xx, x1, ones = sums(bend * x * x) + prior, sums(bend * x), sums(bend) + prior
        determinant = xx * ones - x1 * x1
        slope -= (ones * by_slope - x1 * by_offset) / determinant
        offset -= (xx * by_offset - x1 * by_slope) / determinant
    # Scores that point the wrong way are noise, which leaves the classes' shares.
    shares = np.log((above + 1) / (below + 1))
    return np.where(slope > 0, slope / size, 0.0), np.where(slope > 0, offset, shares)
