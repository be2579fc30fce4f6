"""What the search goes by, unless it is given a scorer: a loss for each row, and their score."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.examples import Examples
from svmqp.model import Model
from svmqp.training.calibration import calibrate
from svmqp.training.recipe import Recipe
from svmqp.training.weighing import deviation_of, has_rare_class

# No row's class is taken to be less likely than this, not even one that the fold has not seen.
_LEAST_CHANCE = 1e-6
# No miss counts as more deviations of the target, so an outlier costs every candidate the same.
_WORST_MISS = 8


class Metric(NamedTuple):
    """Its score is `perfect` less the mean `losses` of (a model, its scores, held-out rows)."""

    name: str
    perfect: float
    losses: Callable[[Model, Array, Examples], Array]


def metric_for(recipe: Recipe, table: Examples) -> Metric:
    if level := recipe.quantile_level:  # R² would pull it back towards the mean
        return Metric("negative mean loss", 0, partial(_pinball_losses, level))
    if recipe.regression:
        return Metric("R2", 1, partial(_squared_misses, deviation_of(table)))
    if has_rare_class(table, recipe.class_weight):
        return Metric("negative log loss", 0, _log_losses)
    return Metric("accuracy" if recipe.class_weight is None else "weighted accuracy", 1, _wrong)


def _wrong(model: Model, scores: Array, held: Examples) -> Array:
    return model.predictions(scores) != held.y


def _log_losses(model: Model, scores: Array, held: Examples) -> Array:
    """Of the calibrated probabilities. Where a class is rare, a constant would win by accuracy.

    They follow the vote, so a fit that ranks well but predicts the wrong class pays for that.
    """
    chances = calibrate(model, scores, held, follows_vote=True).probabilities(scores, model.vote)
    own = np.vecdot(chances, held.y[:, None] == model.classes)
    return -np.log(np.maximum(own, _LEAST_CHANCE))


def _squared_misses(deviation: float, model: Model, scores: Array, held: Examples) -> Array:
    """Against the whole table's `deviation`, since a small fold has none to speak of."""
    return np.minimum(abs(held.y - scores[:, 0]) / deviation, _WORST_MISS) ** 2


def _pinball_losses(level: float, model: Model, scores: Array, held: Examples) -> Array:
    residuals = held.y - scores[:, 0]
    return residuals * (level - (residuals < 0))
