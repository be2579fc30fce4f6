"""The races that the command line and the estimators run: a search, and one to calibrate."""

from dataclasses import replace
from typing import Any

import scipy.sparse as sp

from svmqp.data.examples import Examples
from svmqp.data.gaussians import require_complete
from svmqp.model.steps.inputs import refuse_infinite
from svmqp.training.candidates import Grid, candidates, settled
from svmqp.training.folds import search_folds
from svmqp.training.planes import Training
from svmqp.training.race import Entry, Race
from svmqp.training.recipe import Recipe
from svmqp.training.weighing import deviation_of, quantile

# The most rows of a fold that a kernel is tried on, since its cost grows as their square.
_KERNEL_ROWS = 4_000
# A table is long past this many rows. Planes are tried on no more, and kernels take landmarks.
_LONG_ROWS = 20_000
# A regression's pilot trains on this many rows, which is enough to tell precise from noisy.
_PILOT_ROWS = 500
# The least ε or δ, in deviations of the target, which is also the pilot's. A narrower tube makes
# every row of a precise table a support vector, and costs several times as much.
_LEAST_TUBE = 0.005


def search(
    examples: Examples, recipe: Recipe, grid: Grid, cv: Any = None, **racing: Any
) -> tuple[Recipe, Race]:
    """The change to `recipe` that does best on held-out rows, and the race that it won.

    The race then calibrates a fit of that recipe to all the rows. `search_folds` explains `cv`,
    and `racing` are fields of a `Race`.
    """
    check = require_complete if sp.issparse(examples.data.mean) else refuse_infinite
    check(examples.data.mean)
    recipe = settled(recipe, examples)
    if recipe.regression:
        recipe = _for_residuals(examples, recipe, grid)
    entries = candidates(examples, recipe, grid)
    curved = any(entry.choices["kernel"] != "linear" for entry in entries)
    folds = search_folds(examples, recipe, cv, _KERNEL_ROWS if curved else _LONG_ROWS)
    race = Race(examples, recipe.rough, entries, folds, **racing).run()

    best = race.winner.params
    landmarks = len(examples) > _LONG_ROWS and best["kernel"] != "linear"
    return replace(recipe, **best, landmarks=landmarks), race


def with_probabilities(training: Training, examples: Examples, recipe: Recipe) -> Training:
    """A fit of a stated recipe, calibrated by further fits to folds."""
    alone = [Entry("stated", {}, recipe.C)]
    return Race(examples, recipe, alone, search_folds(examples, recipe)).run().calibrated(training)


def _for_residuals(examples: Examples, recipe: Recipe, grid: Grid) -> Recipe:
    """With an unstated ε or δ at the median size of the residuals in a pilot race on one fold.

    That is 0.67 deviations of normal noise, near which the ε-insensitive loss is most efficient
    (Smola, Murata, Schölkopf and Müller 1998).
    """
    pilot = recipe.for_target(examples, _LEAST_TUBE)
    if pilot is recipe:
        return recipe
    first_fold = search_folds(examples, recipe, most=_PILOT_ROWS)[:1]
    one_of_each = {entry.name: entry for entry in candidates(examples, pilot, grid)}
    race = Race(examples, pilot.rough, [*one_of_each.values()], first_fold).run()
    held, predicted, _ = race.held_out
    residual = quantile(abs(held.y - predicted), held.weights)
    return recipe.for_target(examples, max(residual / deviation_of(examples), _LEAST_TUBE))
