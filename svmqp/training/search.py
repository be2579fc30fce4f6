"""Choose a recipe by cross-validation, with every step fitted inside each fold."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array
from svmqp.data.examples import Examples
from svmqp.data.gaussians import require_complete
from svmqp.model import voting
from svmqp.model.steps.inputs import refuse_infinite
from svmqp.training.calibration import with_calibration
from svmqp.training.candidates import Candidate, Grid, candidates, settled
from svmqp.training.fitting import train
from svmqp.training.folds import Fold, make_folds, most_folds, thinned, usable_folds
from svmqp.training.metrics import metric_for
from svmqp.training.planes import Training, checked_targets
from svmqp.training.race import Entry, Race, Scorer, Trial, leader
from svmqp.training.recipe import Recipe
from svmqp.training.validation import HeldOut

# Each model then sees four fifths of the rows, and so behaves much as the final one will.
FOLDS = 5
# The most rows of a fold that are trained on. A kernel's cost grows as their square.
_KERNEL_ROWS, _LINEAR_ROWS = 4_000, 20_000
# A gap this small moves too few predictions to reorder candidates. On fewer rows it saves nothing.
_TRIAL_TOL, _ROUGH_FROM_ROWS = 1e-3, 200
# An exact kernel model of this many rows takes a few seconds, and of twice as many four times that.
_EXACT_KERNEL_ROWS = 20_000


class Standing(NamedTuple):
    """The best setting of one kind of candidate, its score, and how many folds it lasted."""

    name: str
    params: dict[str, Any]
    score: float
    folds: int
    chosen: bool


@dataclass(frozen=True, eq=False)
class Search:
    """Every candidate's record, and `recipe`, which is the winner's. `metric` names the score."""

    examples: Examples
    recipe: Recipe
    entries: list[Entry]
    best: int
    folds: list[Fold]
    metric: str

    @property
    def winner(self) -> Entry:
        return self.entries[self.best]

    @property
    def params(self) -> dict[str, Any]:
        """The fields of the recipe that were chosen."""
        return self.winner.candidate.params

    @property
    def score(self) -> float:
        return self.winner.mean

    @property
    def table(self) -> list[Standing]:
        """One row for each kind of candidate, from the simplest."""
        kinds: dict[str, list[Entry]] = {}
        for entry in self.entries:
            kinds.setdefault(entry.candidate.name, []).append(entry)
        best = [max(kind, key=lambda e: (e is self.winner, e.mean)) for kind in kinds.values()]
        return [
            Standing(e.candidate.name, e.candidate.params, e.mean, len(e.trials), e is self.winner)
            for e in best
        ]

    @property
    def held_out(self) -> HeldOut:
        """The winner's predictions in the folds. As the best of many, they flatter it a little."""
        rows = np.concatenate([fold.held for fold in self.folds])
        predicted = np.concatenate([trial.predicted for trial in self.winner.trials])
        return HeldOut(self.examples.y[rows], predicted)

    def train(self, warn: bool = True) -> Training:
        """The winner, fitted to all the rows, and calibrated if it is a classifier."""
        examples = self.examples
        return self.calibrate(
            train(examples.data, examples.y, self.recipe, examples.weights, warn=warn)
        )

    def calibrate(self, training: Training) -> Training:
        """`training`, a fit of the winning recipe, with probabilities from the held-out scores."""
        return _calibrated(training, self.examples, self.recipe, self.folds, self.winner.trials)


def search(
    examples: Examples,
    recipe: Recipe,
    grid: Grid,
    folds: Any = None,
    scorer: Scorer | None = None,
    run_all: Callable[..., Iterable[Any]] = map,
    on_progress: Callable[[str], Any] | None = None,
) -> Search:
    """Race the candidates that `grid` allows. They are changes to `recipe`.

    `folds` lists (seen, held) rows, or is a number of folds taken in row order, as scikit-learn
    takes them. By default there are five, shuffled.
    """
    values = examples.data.mean
    (require_complete if sp.issparse(values) else refuse_infinite)(values)
    recipe = settled(recipe, examples)
    folds = _folds(folds, examples, recipe)
    tried = candidates(examples, recipe, grid)
    curved = any(candidate.choices["kernel"] != "linear" for candidate in tried)
    most = _KERNEL_ROWS if curved else _LINEAR_ROWS
    folds = [thinned(fold, examples, most, not recipe.regression) for fold in folds]
    metric, rough = metric_for(recipe, examples), recipe
    if len(examples) > _ROUGH_FROM_ROWS:
        rough = replace(recipe, tol=max(recipe.tol, _TRIAL_TOL))
    entries = Race(examples, rough, metric, scorer, run_all, on_progress).run(tried, folds)
    best = leader(entries)
    recipe = replace(recipe, **tried[best].params)
    long = len(examples) > _EXACT_KERNEL_ROWS
    recipe = replace(recipe, landmarks=long and recipe.kernel != "linear")
    return Search(examples, recipe, entries, best, folds, metric.name)


def calibrated(training: Training, examples: Examples, recipe: Recipe) -> Training:
    """`training`, a fit of `recipe`, with probabilities from five further fits."""
    folds, stated = _folds(None, examples, recipe), Candidate("stated", {}, recipe.C)
    (entry,) = Race(examples, recipe, metric_for(recipe, examples)).run([stated], folds)
    return _calibrated(training, examples, recipe, folds, entry.trials)


def _folds(folds: Any, examples: Examples, recipe: Recipe) -> list[Fold]:
    targets = checked_targets(examples.y, examples.weights, recipe)
    stratified = not recipe.regression
    if folds is None or isinstance(folds, Integral):
        # A small table gets as many folds as it can fill.
        count = min(int(folds or FOLDS), max(2, most_folds(examples, stratified)))
        folds = make_folds(examples, count, stratified, shuffle=folds is None)
    return usable_folds(folds, replace(examples, weights=targets.costs), stratified)


def _calibrated(
    training: Training, examples: Examples, recipe: Recipe, folds: list[Fold], trials: list[Trial]
) -> Training:
    if (classes := training.classes) is None:
        return training
    scores = np.vstack([_among(classes, trial, recipe.multi_class) for trial in trials])
    rows = np.concatenate(
        [f.held[: len(t.plane_scores)] for f, t in zip(folds, trials, strict=True)]
    )
    return with_calibration(training, scores, examples[rows], recipe)


def _among(classes: Any, trial: Trial, multi_class: str) -> Array:
    """A fold's scores in the columns of all the classes' planes, with NaN for those it lacks."""
    present, scores = np.isin(classes, trial.classes), trial.plane_scores
    if present.all():
        return scores
    if multi_class == "ovo":
        present = np.logical_and(*(present[side] for side in voting.pairs(len(classes))))
    elif present.sum() == 2:  # their one plane speaks for both
        scores = np.hstack([-scores, scores])
    widened = np.full((len(scores), len(present)), np.nan)
    widened[:, present] = scores
    return widened
