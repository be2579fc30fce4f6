"""What the search goes by, unless it is given a scorer: a loss for each row, and their score."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.examples import Examples
from svmqp.model import Model
from svmqp.program.losses import RegressionLoss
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
    if not recipe.regression:
        if has_rare_class(table, recipe.class_weight):
            return Metric("negative log loss", 0, _log_losses)
        return Metric("accuracy" if recipe.class_weight is None else "weighted accuracy", 1, _wrong)
    loss = recipe.regression_loss
    # R² would pull back a loss that aims away from the mean.
    if loss.costs[0] != loss.costs[1] or recipe.quantile_level:
        return Metric("negative mean loss", 0, partial(_own_losses, loss))
    return Metric("R2", 1, partial(_squared_misses, deviation_of(table)))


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


def _own_losses(loss: RegressionLoss, model: Model, scores: Array, held: Examples) -> Array:
    return loss.costs @ loss.side.value(np.outer([-1, 1], held.y - scores[:, 0]) - loss.tube)
