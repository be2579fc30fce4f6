"""Estimate how well a way of training does on rows that it has not seen."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmqp.data.arrays import Array
from svmqp.data.examples import Examples
from svmqp.training.folds import Fold
from svmqp.training.planes import Training


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Each row's prediction by the model that did not see it. Every row counts once.

    `auc` is the mean over folds and classes, each against the rest, if there is any. The other
    scores are not scikit-learn's, whose import would double the time of a small stated fit.
    """

    y: NDArray[Any]
    predicted: NDArray[Any]
    auc: float | None = None

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.predicted == self.y))

    @property
    def rmse(self) -> float:
        return float(np.sqrt(np.mean((self.predicted - self.y) ** 2)))

    @property
    def mae(self) -> float:
        return float(np.mean(np.abs(self.predicted - self.y)))

    @property
    def r2(self) -> float:
        """The share of the target's variance that is explained. NaN if it has none."""
        return 1 - self.rmse**2 / (float(np.var(self.y)) or np.nan)

    @property
    def coverage(self) -> float:
        """The share of the targets that are at or below their predictions."""
        return float(np.mean(self.y <= self.predicted))

    def pinball_loss(self, quantile: float) -> float:
        residuals = self.y - self.predicted
        return float(np.mean(residuals * (quantile - (residuals < 0))))


def cross_validate(
    examples: Examples, folds: list[Fold], fit: Callable[[Examples], Training]
) -> HeldOut:
    """Call `fit` on each fold, so that every step and choice is made inside it."""
    predicted = np.empty_like(examples.y)
    areas = []
    for fold in folds:
        model = fit(examples[fold.seen]).model
        held = examples[fold.held]
        predicted[fold.held] = model.predict(held.data)
        if model.classes is not None:
            areas += _areas(model.decision_function(held.data), model.classes, held.y)
    return HeldOut(examples.y, predicted, float(np.mean(areas)) if areas else None)


def _areas(scores: Array, classes: Any, labels: NDArray[Any]) -> list[float]:
    """The AUC of each class against the rest, where the fold holds both."""
    from sklearn.metrics import roc_auc_score

    by_class = [(classes[1], scores)] if scores.ndim == 1 else zip(classes, scores.T, strict=True)
    return [
        roc_auc_score(labels == label, score)
        for label, score in by_class
        if 0 < np.mean(labels == label) < 1
    ]
