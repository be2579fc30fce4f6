"""Score candidates fold by fold, and drop those that are plainly behind.

This is racing: after each fold, a candidate leaves if a paired test on the rows held out so far
puts it behind the leader. The field is also cut as those rows add up, which bounds the cost.
"""

from __future__ import annotations

import math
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
from svmqp.io.source import Progress, quiet
from svmqp.model.steps import values_after
from svmqp.records import record
from svmqp.training.calibration import among, calibrate
from svmqp.training.fitting import fit_path
from svmqp.training.folds import Fold
from svmqp.training.intervals import with_intervals
from svmqp.training.metrics import Metric, metric_for
from svmqp.training.planes import Training
from svmqp.training.preparation import Preparation
from svmqp.training.recipe import Recipe, is_precomputed
from svmqp.training.weighing import quantile, weights_of, with_costs

# Behind by this many standard errors, a candidate has about one chance in forty of being level.
# A preferred plane is allowed one more behind another plane, which is the best of many near ties.
_BEHIND = 2.0
# Fewer held-out rows than this give no standard error to go by, so no candidate is dropped yet.
_FEWEST_ROWS = 10
# The field is cut to this number over the rows held out so far: ranks are noisy while they are few.
_FIELD_ROWS = 8_000
# The fewest to which the field is cut, so that the last folds still decide something.
_FINALISTS = 3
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
    """A candidate and its record. One that was dropped remembers the leader of that time.

    `choices` and `C` are fields of a `Recipe`. Candidates of one kind share a `name`. One
    that is `preferred` wins unless it ends plainly behind, and leaves early only from a full field.
    """

    name: str
    choices: dict[str, Any]
    C: Any
    preferred: bool = False
    trials: list[Trial] = field(default_factory=list)
    beaten_by: Entry | None = None

    @property
    def params(self) -> dict[str, Any]:
        return self.choices | {"C": self.C}

    @property
    def scores(self) -> Array:
        return np.array([trial.score for trial in self.trials])

    @property
    def losses(self) -> Array:
        return np.concatenate([trial.losses for trial in self.trials])

    @property
    def mean(self) -> float:
        """The mean score, or if dropped, the leader's mean minus its lead on the folds both ran.

        Folds differ in difficulty, so a mean over fewer of them would not be comparable.
        """
        if not self.beaten_by:
            return _mean(self.scores)
        shortfall = _mean(self.beaten_by.scores[: len(self.trials)] - self.scores)
        return self.beaten_by.mean - shortfall


@record
class Race:
    """`entries` are changes to `recipe`, whose steps are all fitted inside each fold.

    A `scorer` replaces the metric's score. `run_all` may be a `map` that works in parallel.
    """

    examples: Examples
    recipe: Recipe
    entries: list[Entry]
    folds: list[Fold]
    scorer: Callable[[Training, Examples], float] | None = None
    run_all: Callable[..., Iterable[Any]] = map
    on_progress: Progress = quiet

    def run(self) -> Race:
        """Fill in the entries' records."""
        # Class weights count in the metric too, or the race would favour whatever undoes them.
        costed = with_costs(self.examples, self.recipe.class_weight)
        running = self.entries
        held = 0
        for number, fold in enumerate(self.folds, 1):
            if held >= _FEWEST_ROWS and not np.isnan(running[0].mean):
                running = _survivors(running)
            self.on_progress(f"fold {number} of {len(self.folds)}, {len(running)} candidates")
            self._run_fold(running, fold, costed)
            held += len(fold.held)
        if np.isnan(self.winner.mean):
            raise InputError("The score is undefined on every fold; use another cv or scoring.")
        return self

    @cached_property
    def metric(self) -> Metric:
        return metric_for(self.recipe, self.examples)

    @cached_property
    def winner(self) -> Entry:
        running = [entry for entry in self.entries if not entry.beaten_by]
        best = _leader(running)
        favourite = _leader([entry for entry in running if entry.preferred] or running)
        excess = best.scores - favourite.scores if self.scorer else favourite.losses - best.losses
        errors = _BEHIND + (best.choices.get("kernel") == "linear")
        return best if _behind(excess, errors) else favourite

    @cached_property
    def held_out(self) -> tuple[Examples, Any, float]:
        """The held-out rows, the winner's predictions for them, and a shift that those include.

        A quantile covers its share of the rows that it was fitted to, but not of new ones. The
        shift makes it cover the held-out rows (Romano, Patterson and Candès 2019). Others have 0.
        """
        held = self.examples[np.concatenate([fold.held for fold in self.folds])]
        predicted = np.concatenate([trial.predicted for trial in self.winner.trials])
        level = self.recipe.fit_intercept and self.recipe.quantile_level
        shift = quantile(held.y - predicted, held.weights, level) if level else 0
        return held, predicted + shift, shift

    def calibrated(self, training: Training) -> Training:
        """`training`, a fit of the winner, with probabilities or intervals from its folds."""
        if training.classes is None:
            held, predicted, shift = self.held_out
            shifted = training.amended(b=training.model.b + shift)
            return with_intervals(shifted, held, held.y - predicted)
        scores = []
        rows = []
        for fold, trial in zip(self.folds, self.winner.trials, strict=True):
            scores.append(among(training.model, trial.plane_scores, trial.classes))
            rows.append(fold.held[: len(trial.plane_scores)])
        return self._with_odds(training, np.vstack(scores), self.examples[np.concatenate(rows)])

    def _with_odds(self, training: Training, scores: Array, held: Examples) -> Training:
        follows_vote = self.recipe.class_weight is None
        return training.amended(calibration=calibrate(training.model, scores, held, follows_vote))

    def _run_fold(self, entries: list[Entry], fold: Fold, costed: Examples) -> None:
        seen = costed[fold.seen]
        held = self.examples[fold.held]
        if is_precomputed(self.recipe.kernel):
            seen, held = (replace(part, data=part.data[:, fold.seen]) for part in (seen, held))
        preparation = Preparation(seen, weights_of(self.examples)[fold.seen])
        costs = weights_of(costed)[fold.held]
        job = partial(self._try, preparation, held, costs / costs.mean())
        # Neighbours that differ only in C are solved together.
        paths = [list(path) for _, path in groupby(entries, lambda entry: entry.choices)]
        list(self.run_all(job, paths))

    def _try(
        self, preparation: Preparation, held: Examples, costs: Array, path: list[Entry]
    ) -> None:
        recipe = replace(self.recipe, **path[0].choices, progress=False)
        steps, fits = fit_path(preparation, recipe, [entry.C for entry in path])
        prepared = exact_rows(values_after(steps, held.data))
        for entry, training in zip(path, fits, strict=True):
            model = training.model
            scores = model.scores(prepared)
            losses = costs * self.metric.losses(model, scores, replace(held, weights=costs))
            score = self.metric.perfect - losses.mean()
            if self.scorer:
                # It may want probabilities. They are calibrated on the very rows that are scored,
                # which is only two numbers for each plane, and flatters every candidate alike.
                whole = training if recipe.regression else self._with_odds(training, scores, held)
                score = self.scorer(whole.amended(steps=steps + model.steps), held)
            kept = scores[: 1 + _KEPT_SCORES // scores.shape[1]].copy()
            entry.trials.append(
                Trial(score, losses, model.predictions(scores), kept, model.classes)
            )


def _leader(running: list[Entry]) -> Entry:
    """Candidates come simplest first, and the first wins a tie, to within rounding."""
    best = np.fmax.reduce([entry.mean for entry in running])
    return next((entry for entry in running if math.isclose(entry.mean, best)), running[0])


def _survivors(running: list[Entry]) -> list[Entry]:
    best = _leader(running)
    ranked = np.argsort([-entry.mean for entry in running], kind="stable")
    outranked = ranked[max(_FINALISTS, _FIELD_ROWS // len(best.losses)) :]
    for k, entry in enumerate(running):
        reasons = k in outranked, _behind(entry.losses - best.losses)
        if entry is not best and (all if entry.preferred else any)(reasons):
            entry.beaten_by = best
    return [entry for entry in running if not entry.beaten_by]


def _behind(excess: Array, errors: float = _BEHIND) -> bool:
    """A paired test of one candidate's `excess` losses. An undefined one counts as a tie."""
    excess = np.nan_to_num(excess)
    return excess.mean() > errors * excess.std() / np.sqrt(len(excess))


def _mean(scores: Array) -> float:
    """Of the folds on which the score is defined."""
    defined = scores[~np.isnan(scores)]
    return float(defined.mean()) if len(defined) else np.nan
