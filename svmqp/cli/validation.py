"""--tune and --cv. Every step, the tuning included, is fitted inside each fold."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from svmqp.cli import console
from svmqp.cli.dataset import Dataset
from svmqp.cli.fitting import require_separable
from svmqp.data.arrays import Array, Indices
from svmqp.errors import InputError
from svmqp.estimators import SVMClassifierCV
from svmqp.training import Recipe, train

_TUNING_FOLDS = 5


def tuned(dataset: Dataset, recipe: Recipe) -> tuple[Recipe, dict[str, Any]]:
    """The recipe with what `SVMClassifierCV` chooses, and those choices."""
    if recipe.C or recipe.lam or recipe.problem == "hard":
        raise InputError("--tune chooses C, so it goes without -C, --lam and --problem hard.")
    shared = vars(recipe).keys() & SVMClassifierCV().get_params().keys() - {"deconvolve"}
    most = _most_folds(dataset)
    search = SVMClassifierCV(
        cv=_folds(dataset, max(2, min(_TUNING_FOLDS, most))),
        deconvolve=recipe.deconvolve or ("auto" if recipe.fill else False),
        gammas=None if isinstance(recipe.gamma, str) else [recipe.gamma],
        **{name: getattr(recipe, name) for name in shared},
    )
    choices = search.fit(dataset.data, dataset.codes, dataset.weights).best_params_
    return replace(recipe, **choices), choices


def cross_validate(dataset: Dataset, recipe: Recipe, count: int, tune: bool) -> dict[str, Any]:
    """The share of held-out rows that are right, and the mean AUC of the folds."""
    recipe = replace(recipe, progress=False)
    right, areas = np.zeros(len(dataset.codes), bool), []
    for number, (seen, held) in enumerate(_folds(dataset, count), 1):
        with console.stage(f"fold {number} of {count}"):
            part, test = dataset.split(seen, held)
            fold_recipe = tuned(part, recipe)[0] if tune else recipe
            training = train(part.data, part.codes, fold_recipe, part.weights)
        require_separable(training, part)
        model = training.model
        right[held] = model.predict(test.data) == test.codes
        areas += _areas(model.decision_function(test.data), model.classes, test.codes)
    return {
        "cv_folds": count,
        "cv_accuracy": right.mean(),
        "cv_accuracy_error": right.std() / np.sqrt(len(right)),
        "cv_auc": np.mean(areas) if areas else None,
    }


def _areas(scores: Array, classes: Indices, codes: Indices) -> list[float]:
    """The AUC of each class against the rest, where the fold holds both."""
    by_class = [(classes[1], scores)] if scores.ndim == 1 else zip(classes, scores.T, strict=True)
    return [
        roc_auc_score(codes == code, score)
        for code, score in by_class
        if 0 < np.mean(codes == code) < 1
    ]


def _most_folds(dataset: Dataset) -> int:
    """Two classes must reach every fold, and a group cannot be split."""
    most = np.sort(np.bincount(dataset.codes))[-2]
    return int(most if dataset.groups is None else min(most, len(np.unique(dataset.groups))))


def _folds(dataset: Dataset, count: int) -> list[tuple[Indices, Indices]]:
    if count > (most := _most_folds(dataset)):
        raise InputError(
            f"{count} folds need that many rows of each class"
            f"{'' if dataset.groups is None else ', and that many groups'}; there are only {most}."
        )
    kind = StratifiedKFold if dataset.groups is None else StratifiedGroupKFold
    splitter = kind(count, shuffle=True, random_state=0)
    with warnings.catch_warnings(action="ignore"):  # that a rare third class misses some folds
        folds = list(splitter.split(dataset.codes, dataset.codes, dataset.groups))
    if any(len(np.unique(dataset.codes[seen])) < 2 for seen, _ in folds):
        raise InputError("A class lies in too few --groups to be both trained on and held out.")
    return [(seen, held) for seen, held in folds if len(held)]
