"""Estimate how well a way of training does on rows that it has not seen."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmqp.data.arrays import Array
from svmqp.data.examples import Examples
from svmqp.io.source import Progress, quiet
from svmqp.records import record
from svmqp.training.folds import Fold
from svmqp.training.planes import Training


@record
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

    def errors(self, quantile: float | None) -> dict[str, float]:
        """A regression's scores. R² is NaN if the target has no variance."""
        residuals = self.y - self.predicted
        if quantile:
            pinball = residuals * (quantile - (residuals < 0))
            return {"coverage": np.mean(residuals <= 0), "pinball_loss": pinball.mean()}
        mse = np.mean(residuals**2)
        r2 = 1 - mse / (self.y.var() or np.nan)
        return {"rmse": np.sqrt(mse), "mae": abs(residuals).mean(), "r2": r2}


def cross_validate(
    examples: Examples,
    folds: list[Fold],
    fit: Callable[[Examples], Training],
    on_progress: Progress = quiet,
) -> HeldOut:
    """Call `fit` on each fold, so that every step and choice is made inside it."""
    predicted = np.empty_like(examples.y)
    areas = []
    for number, fold in enumerate(folds, 1):
        on_progress(f"fold {number} of {len(folds)}")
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
