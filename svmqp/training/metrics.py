"""What the search goes by, unless it is given a scorer: a loss for each row, and their score."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.examples import Examples
from svmqp.model import Model
from svmqp.program.losses import RegressionLoss
from svmqp.training.calibration import with_calibration
from svmqp.training.planes import Training
from svmqp.training.recipe import Recipe
from svmqp.training.weighing import deviation_of, has_rare_class

# No row's class is taken to be less likely than this, not even one that the fold has not seen.
_LEAST_CHANCE = 1e-6
# No miss counts as more deviations of the target, so an outlier costs every candidate the same.
_WORST_MISS = 8

# A score, of which more is better, and each row's loss, weighted so that the mean is what counts.
Verdict = tuple[float, Array]
# It takes the held-out rows, the fit, and its planes' scores of those rows.
Judge = Callable[[Examples, Training, Array], Verdict]


def metric_for(recipe: Recipe, table: Examples) -> tuple[str, Judge]:
    """The metric's name, and the function that judges a fit on held-out rows."""
    if not recipe.regression:
        if has_rare_class(table, recipe.class_weight):
            return "negative log loss", _log_loss
        return "accuracy" if recipe.class_weight is None else "weighted accuracy", _accuracy
    loss = recipe.regression_loss
    if loss.costs[0] != loss.costs[1] or recipe.quantile_level:
        return "negative mean loss", partial(_own_loss, loss)
    return "R2", partial(_r_squared, deviation_of(table))


def predictions(model: Model, scores: Array) -> Any:
    return scores[:, 0] if model.classes is None else model.classes[model.winners(scores)]


def _accuracy(held: Examples, fit: Training, scores: Array) -> Verdict:
    losses = _weighted(1.0 * (predictions(fit.model, scores) != held.y), held)
    return 1 - losses.mean(), losses


def _log_loss(held: Examples, fit: Training, scores: Array) -> Verdict:
    """Of the calibrated probabilities. Where a class is rare, a constant would win by accuracy.

    They follow the vote, so a fit that ranks well but predicts the wrong class pays for that.
    """
    multi_class = fit.model.multi_class
    held = replace(held, weights=_weighted(np.ones(len(held)), held))
    found = with_calibration(fit, scores, held, Recipe(multi_class=multi_class)).model.calibration
    chances = found.probabilities(scores, len(fit.classes), multi_class) if found else 0
    own = np.sum(chances * (held.y[:, None] == fit.classes), axis=1)
    losses = _weighted(-np.log(np.maximum(own, _LEAST_CHANCE)), held)
    return -losses.mean(), losses


def _r_squared(deviation: float, held: Examples, fit: Training, scores: Array) -> Verdict:
    """R² against the whole table's `deviation`, since a small fold has none to speak of."""
    misses = np.minimum(abs(held.y - scores[:, 0]) / deviation, _WORST_MISS)
    losses = _weighted(misses**2, held)
    return 1 - losses.mean(), losses


def _own_loss(loss: RegressionLoss, held: Examples, fit: Training, scores: Array) -> Verdict:
    """For a loss that aims away from the mean, as a quantile's does. R² would pull it back."""
    sides = [loss.side.value(sign * (held.y - scores[:, 0]) - loss.tube) for sign in (-1, 1)]
    losses = _weighted(np.dot(loss.costs, sides), held)
    return -losses.mean(), losses


def _weighted(losses: Array, held: Examples) -> Array:
    return losses if held.weights is None else losses * held.weights / held.weights.mean()
