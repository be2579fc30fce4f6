"""What the search goes by, unless it is given a scorer: a loss for each row, and their score."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from svmqp.builders.parts import as_regression_loss
from svmqp.data.arrays import Array
from svmqp.data.examples import Examples
from svmqp.program.losses import RegressionLoss
from svmqp.training.recipe import Recipe
from svmqp.training.weighing import deviation_of


class Metric(Protocol):
    @property
    def name(self) -> str: ...

    def losses(self, held: Examples, predicted: NDArray[Any]) -> Array:
        """Each row's loss, weighted so that the mean is what counts."""

    def score(self, held: Examples, losses: Array) -> float:
        """Higher is better."""


def metric_for(recipe: Recipe, examples: Examples) -> Metric:
    if not recipe.regression:
        return Accuracy("accuracy" if recipe.class_weight is None else "weighted accuracy")
    loss = as_regression_loss(recipe.loss)
    if loss.costs[0] != loss.costs[1]:
        return OwnLoss(loss)
    return RSquared(deviation_of(examples.y, examples.weights) ** 2)


@dataclass(frozen=True)
class Accuracy:
    name: str

    def losses(self, held: Examples, predicted: NDArray[Any]) -> Array:
        return _weighted(1.0 * (predicted != held.y), held.weights)

    def score(self, held: Examples, losses: Array) -> float:
        return 1 - float(losses.mean())


@dataclass(frozen=True)
class RSquared:
    """A fold of one row has no variance, so its error is measured against the whole table's."""

    table_variance: float
    name = "R2"

    def losses(self, held: Examples, predicted: NDArray[Any]) -> Array:
        return _weighted((held.y - predicted) ** 2, held.weights)

    def score(self, held: Examples, losses: Array) -> float:
        """As in scikit-learn, a constant target scores 1 if it is met, and otherwise 0."""
        variance = self.losses(held, np.average(held.y, weights=held.weights)).mean()
        variance = variance if len(held) > 1 else self.table_variance
        return float(1 - losses.mean() / variance if variance else not losses.any())


@dataclass(frozen=True)
class OwnLoss:
    """For a loss that aims away from the mean, as a quantile's does. R² would pull it back."""

    loss: RegressionLoss
    name = "negative mean loss"

    def losses(self, held: Examples, predicted: NDArray[Any]) -> Array:
        loss, residual = self.loss, held.y - predicted
        sides = [loss.side.value(sign * residual - loss.tube) for sign in (-1, 1)]
        return _weighted(np.dot(loss.costs, sides), held.weights)

    def score(self, held: Examples, losses: Array) -> float:
        return -float(losses.mean())


def _weighted(losses: Array, weights: Array | None) -> Array:
    return losses if weights is None else losses * weights / weights.mean()
