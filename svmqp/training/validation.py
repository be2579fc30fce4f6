"""Estimate how well a way of training does on rows that it has not seen."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmqp.data.arrays import Array
from svmqp.data.examples import Examples
from svmqp.errors import InputError
from svmqp.training.folds import Fold, make_folds, most_folds
from svmqp.training.planes import Training


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Each row's prediction by the model that did not see it. Every row counts once.

    `auc` is the mean over folds and classes, each against the rest, if there is any.
    """

    y: NDArray[Any]
    predicted: NDArray[Any]
    auc: float | None = None

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.predicted == self.y))

    @property
    def accuracy_error(self) -> float:
        """The accuracy's standard error."""
        return float(np.sqrt(self.accuracy * (1 - self.accuracy) / len(self.y)))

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


def cross_validate(
    examples: Examples, count: int, fit: Callable[[Examples], Training], regression: bool = False
) -> HeldOut:
    """Call `fit` on each of `count` folds, so that every step and choice is made inside it."""
    predicted, areas = np.empty_like(examples.y), []
    for fold in exact_folds(count, examples, stratified=not regression):
        seen, held = examples[fold.seen], examples[fold.held]
        model = fit(seen).model
        predicted[fold.held] = model.predict(held.data)
        if not regression:
            areas += _areas(model.decision_function(held.data), model.classes, held.y)
    return HeldOut(examples.y, predicted, float(np.mean(areas)) if areas else None)


def exact_folds(count: int, examples: Examples, stratified: bool) -> list[Fold]:
    if count > (most := most_folds(examples, stratified)):
        needs = " of each class" * stratified
        needs += ", and that many groups" * (examples.groups is not None)
        raise InputError(f"{count} folds need that many rows{needs}; there are only {most}.")
    folds = make_folds(examples, count, stratified)
    if stratified and any(len(np.unique(examples.y[fold.seen])) < 2 for fold in folds):
        raise InputError("A class lies in too few groups to be both trained on and held out.")
    return folds


def _areas(scores: Array, classes: Any, labels: NDArray[Any]) -> list[float]:
    """The AUC of each class against the rest, where the fold holds both."""
    from sklearn.metrics import roc_auc_score

    by_class = [(classes[1], scores)] if scores.ndim == 1 else zip(classes, scores.T, strict=True)
    return [
        roc_auc_score(labels == label, score)
        for label, score in by_class
        if 0 < np.mean(labels == label) < 1
    ]
