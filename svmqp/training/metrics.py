"""What the search goes by, unless it is given a scorer: a loss for each row, and their score."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.examples import Examples
from svmqp.program.losses import RegressionLoss
from svmqp.training.recipe import Recipe
from svmqp.training.weighing import deviation_of

# A score, of which more is better, and each row's loss, weighted so that the mean is what counts.
Verdict = tuple[float, Array]


def metric_for(recipe: Recipe, table: Examples) -> tuple[str, Callable[[Examples, Any], Verdict]]:
    """The metric's name, and the function that judges the predictions for held-out rows."""
    if not recipe.regression:
        return "accuracy" if recipe.class_weight is None else "weighted accuracy", _accuracy
    loss = recipe.regression_loss
    if loss.costs[0] != loss.costs[1] or recipe.loss_name == "quantile":
        return "negative mean loss", partial(_own_loss, loss)
    return "R2", partial(_r_squared, deviation_of(table) ** 2 or 1.0)


def _accuracy(held: Examples, predicted: Any) -> Verdict:
    losses = _weighted(1.0 * (predicted != held.y), held)
    return 1 - losses.mean(), losses


def _r_squared(table_variance: float, held: Examples, predicted: Array) -> Verdict:
    """A fold of one row has no variance, so its error is measured against the whole table's."""
    from sklearn.metrics import r2_score  # see `make_folds`

    losses = _weighted((held.y - predicted) ** 2, held)
    if len(held) == 1:
        return 1 - losses[0] / table_variance, losses
    return r2_score(held.y, predicted, sample_weight=held.weights), losses


def _own_loss(loss: RegressionLoss, held: Examples, predicted: Array) -> Verdict:
    """For a loss that aims away from the mean, as a quantile's does. R² would pull it back."""
    sides = [loss.side.value(sign * (held.y - predicted) - loss.tube) for sign in (-1, 1)]
    losses = _weighted(np.dot(loss.costs, sides), held)
    return -losses.mean(), losses


def _weighted(losses: Array, held: Examples) -> Array:
    return losses if held.weights is None else losses * held.weights / held.weights.mean()
