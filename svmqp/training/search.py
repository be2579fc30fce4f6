"""Choose a recipe by cross-validation. Each fold fits its own steps."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import groupby
from numbers import Integral
from operator import itemgetter
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array
from svmqp.data.gaussians import require_complete
from svmqp.data.weights import weighed_classes
from svmqp.errors import InputError
from svmqp.model.steps.inputs import refuse_infinite
from svmqp.training.candidates import Grid, candidates
from svmqp.training.examples import Examples
from svmqp.training.folds import Fold, make_folds, most_folds, usable_folds
from svmqp.training.planes import Training, require_few, train
from svmqp.training.preparation import Preparation
from svmqp.training.recipe import Recipe

Scorer = Callable[[Training, Examples], float]

# Each model then sees four fifths of the rows, and so behaves much as the final one will.
FOLDS = 5


@dataclass(frozen=True, eq=False)
class Search:
    """`scores` is (folds, candidates). `recipe` is the winner's, and `params` what it changed."""

    examples: Examples
    recipe: Recipe
    candidates: list[dict[str, Any]]
    scores: Array
    means: Array
    best: int

    @property
    def params(self) -> dict[str, Any]:
        return self.candidates[self.best]

    @property
    def score(self) -> float:
        return float(self.means[self.best])

    def train(self) -> Training:
        """The winner, fitted to all the rows."""
        return train(self.examples.data, self.examples.y, self.recipe, self.examples.weights)


def accuracy(training: Training, held: Examples) -> float:
    return float(np.average(training.model.predict(held.data) == held.y, weights=held.weights))


def search(
    examples: Examples,
    recipe: Recipe,
    grid: Grid,
    folds: Any = None,
    scorer: Scorer = accuracy,
    run_all: Callable[..., Iterable[Any]] = map,
) -> Search:
    """Score each candidate, and pick the first of the best. `run_all` may be a parallel `map`."""
    values = examples.data.mean
    (require_complete if sp.issparse(values) else refuse_infinite)(values)
    classes, member, _ = weighed_classes(examples.y, examples.weights, recipe.class_weight)
    require_few(classes)
    tried = candidates(examples, recipe, grid)
    if folds is None or isinstance(
        folds, Integral
    ):  # a small table gets as many folds as it can fill
        count = min(folds or FOLDS, max(2, most_folds(examples, True)))
        folds = make_folds(examples, count, True, shuffle=folds is None)
    folds = usable_folds(folds, replace(examples, weights=1.0 * (member >= 0)), True)
    scores = np.array(list(run_all(partial(_fold_scores, examples, recipe, tried, scorer), folds)))
    defined = scores[~np.isnan(scores).any(axis=1)]
    if not len(defined):
        raise InputError("The score is undefined on every fold; use another cv or scoring.")
    means = defined.mean(axis=0)
    best = int(np.isclose(means, means.max(), rtol=1e-12, atol=0).argmax())
    return Search(examples, replace(recipe, **tried[best]), tried, scores, means, best)


def _fold_scores(
    examples: Examples, recipe: Recipe, tried: list[dict[str, Any]], scorer: Scorer, fold: Fold
) -> list[float]:
    seen, held = examples.split(*fold)
    preparation = Preparation(seen.data, seen.weights, recipe.scale)
    scores, training = [], None
    for deconvolve, group in groupby(tried, itemgetter("deconvolve")):
        steps, rows = preparation.finish(recipe.fill, deconvolve)
        prepared = replace(held, data=reduce(lambda rows, step: step(rows), steps, held.data))
        for params in group:
            done = {"scale": False, "fill": False, "deconvolve": False, "progress": False}
            training = train(rows, seen.y, replace(recipe, **params | done), seen.weights, training)
            scores.append(scorer(training, prepared))
    return scores
