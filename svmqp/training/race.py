"""Score candidates fold by fold, and drop those that are plainly behind.

This is racing: after each fold, a candidate leaves if a paired test on the rows held out so far
puts it behind the leader. The field is also cut as those rows add up, which bounds the cost.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.examples import Examples
from svmqp.data.gaussians import exact_rows
from svmqp.errors import InputError
from svmqp.model.steps import values_after
from svmqp.training.calibration import with_calibration
from svmqp.training.candidates import Candidate
from svmqp.training.fitting import finished
from svmqp.training.folds import Fold
from svmqp.training.metrics import Metric
from svmqp.training.planes import Training, checked_targets, fit_planes
from svmqp.training.preparation import Preparation
from svmqp.training.recipe import Recipe, is_precomputed

Scorer = Callable[[Training, Examples], float]

# Behind by this many standard errors, a candidate has about one chance in forty of being level.
_BEHIND = 2.0
# Fewer held-out rows than this give no standard error to go by, so no candidate is dropped yet.
_FEWEST_ROWS = 10
# The field is cut to this number over the rows held out so far: ranks are noisy while they are few.
_FIELD_ROWS = 8_000
# The fewest to which the field is cut, so that the last folds still decide something.
_FINALISTS = 3
# Means this close, relative to their size, differ only by the order in which they were summed.
_TIE = 1e-12
# Held-out scores kept for calibration, per candidate and fold: 4 MB.
_KEPT_SCORES = 2**19


class Trial(NamedTuple):
    """One candidate on one fold.

    `losses` and `predicted` have an entry for each held-out row. `plane_scores` has a row for each
    of the first few, and a column for each plane among the fold's `classes`.
    """

    score: float
    losses: Array
    predicted: Any
    plane_scores: Array
    classes: Any


@dataclass(eq=False)
class Entry:
    """A candidate's record. One that was dropped remembers the leader of that time."""

    candidate: Candidate
    trials: list[Trial] = field(default_factory=list)
    beaten_by: Entry | None = None

    @property
    def scores(self) -> Array:
        return np.array([trial.score for trial in self.trials])

    @property
    def mean(self) -> float:
        """The mean score, or if dropped, the leader's less the shortfall on the folds they shared.

        Folds differ in difficulty, so a mean over fewer of them would not be comparable.
        """
        if self.beaten_by is None:
            return _mean(self.scores)
        shortfall = _mean(self.beaten_by.scores[: len(self.trials)] - self.scores)
        return self.beaten_by.mean - shortfall


@dataclass(frozen=True)
class Race:
    """A `scorer` replaces the metric's score. `run_all` may be a `map` that works in parallel."""

    examples: Examples
    recipe: Recipe
    metric: Metric
    scorer: Scorer | None = None
    run_all: Callable[..., Iterable[Any]] = map
    on_progress: Callable[[str], Any] | None = None

    def run(self, candidates: list[Candidate], folds: list[Fold]) -> list[Entry]:
        entries = running = [Entry(candidate) for candidate in candidates]
        held = 0
        for number, fold in enumerate(folds, 1):
            if self.on_progress:
                self.on_progress(f"fold {number} of {len(folds)}, {len(running)} candidates")
            self._run_fold(running, fold)
            held += len(fold.held)
            if number < len(folds) and held >= _FEWEST_ROWS and not np.isnan(running[0].mean):
                running = _survivors(running)
        if all(np.isnan(entry.mean) for entry in running):
            raise InputError("The score is undefined on every fold; use another cv or scoring.")
        return entries

    @cached_property
    def _costs(self) -> Array | None:
        """Class weights count in the metric too, or the race would favour whatever undoes them."""
        return checked_targets(self.examples.y, self.examples.weights, self.recipe).costs

    def _run_fold(self, entries: list[Entry], fold: Fold) -> None:
        seen, held = self.examples[fold.seen], self.examples[fold.held]
        if is_precomputed(self.recipe.kernel):
            seen, held = (replace(part, data=part.data[:, fold.seen]) for part in (seen, held))
        seen_costs, held_costs = (
            None if self._costs is None else self._costs[rows] for rows in fold
        )
        targets = checked_targets(seen.y, seen_costs, replace(self.recipe, class_weight=None))
        preparation = Preparation(seen.data, seen.weights, targets)
        job = partial(self._trials, preparation, held, replace(held, weights=held_costs))
        # Neighbours that differ only in C are solved together.
        paths = [list(path) for _, path in groupby(entries, lambda entry: entry.candidate.choices)]
        for path, trials in zip(paths, self.run_all(job, paths), strict=True):
            for entry, trial in zip(path, trials, strict=True):
                entry.trials.append(trial)

    def _trials(
        self, preparation: Preparation, held: Examples, costed: Examples, path: list[Entry]
    ) -> list[Trial]:
        recipe = replace(self.recipe, **path[0].candidate.choices, progress=False)
        steps, rows = preparation.finish(recipe)
        assert preparation.targets is not None
        fits = fit_planes(rows, preparation.targets, recipe, [entry.candidate.C for entry in path])
        prepared = exact_rows(values_after(steps, held.data))
        trials = []
        for training in fits:
            model = training.model
            scores = model.scores(prepared)
            predicted = scores[:, 0] if recipe.regression else model.classes[model.winners(scores)]
            losses = self.metric.losses(costed, predicted)
            score = self.metric.score(costed, losses)
            if self.scorer is not None:
                whole = finished(training, steps, preparation.data)
                score = self.scorer(_with_probabilities(whole, scores, held, recipe), held)
            kept = scores[: 1 + _KEPT_SCORES // scores.shape[1]].copy()
            trials.append(Trial(score, losses, predicted, kept, training.classes))
        return trials


def leader(entries: list[Entry]) -> int:
    """The place of the best. Candidates come simplest first, and the first wins a tie."""
    means = np.fmax([-np.inf if entry.beaten_by else entry.mean for entry in entries], -np.inf)
    return int(np.isclose(means, means.max(), rtol=_TIE, atol=0).argmax())


def _survivors(running: list[Entry]) -> list[Entry]:
    best = running[leader(running)]
    losses = np.array([np.concatenate([t.losses for t in entry.trials]) for entry in running])
    excess, rows = losses - losses[leader(running)], losses.shape[1]
    behind = excess.mean(axis=1) > _BEHIND * excess.std(axis=1) / np.sqrt(rows)
    place = np.argsort(np.argsort([-entry.mean for entry in running], kind="stable"))
    outranked = place >= max(_FINALISTS, _FIELD_ROWS // rows)
    for entry, out in zip(running, behind | outranked, strict=True):
        if out and entry is not best:
            entry.beaten_by = best
    return [entry for entry in running if entry.beaten_by is None]


def _with_probabilities(
    training: Training, scores: Array, held: Examples, recipe: Recipe
) -> Training:
    """The fit with probabilities, in case the scorer wants them.

    They are calibrated on the very rows that are scored. That is only two numbers for each plane,
    and it flatters every candidate alike.
    """
    if training.classes is None:
        return training
    known = np.flatnonzero(np.isin(held.y, training.classes))
    if not len(known):
        return training
    return with_calibration(training, scores[known], held[known], recipe)


def _mean(scores: Array) -> float:
    """Of the folds on which the score is defined."""
    defined = scores[~np.isnan(scores)]
    return float(defined.mean()) if len(defined) else np.nan
