"""Search, refit and calibrate: how the command line and the estimators all get their model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import scipy.sparse as sp

from svmqp.data.examples import Examples
from svmqp.data.gaussians import require_complete
from svmqp.model.steps.inputs import refuse_infinite
from svmqp.training.candidates import Grid, candidates, settled
from svmqp.training.fitting import train
from svmqp.training.folds import search_folds, thinned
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


class Fitted(NamedTuple):
    """`training` is a fit of `recipe`, which won the `search` if there was one."""

    training: Training
    recipe: Recipe
    search: Race | None = None


def fit(
    examples: Examples,
    recipe: Recipe,
    grid: Grid | None = None,
    *,
    probability: bool = False,
    refit: Callable[[Examples, Recipe], Training] = train,
    cv: Any = None,
    **racing: Any,
) -> Fitted:
    """Fit `recipe`, or with a `grid` the change to it that does best on held-out rows.

    A search calibrates its classifier. Without one, `probability` does so by further fits to folds.
    `refit` makes the final fit, `search_folds` explains `cv`, and `racing` are fields of a `Race`.
    """
    if grid is None:
        training = refit(examples, recipe)
        if probability:
            alone = [Entry("stated", {}, recipe.C)]
            race = Race(examples, recipe, alone, search_folds(examples, recipe, cv)).run()
            training = race.calibrated(training)
        return Fitted(training, recipe)

    values = examples.data.mean
    (require_complete if sp.issparse(values) else refuse_infinite)(values)
    recipe = settled(recipe, examples)
    folds = search_folds(examples, recipe, cv)
    if recipe.regression:
        recipe = _for_residuals(examples, recipe, grid)
    entries = candidates(examples, recipe, grid)
    curved = any(entry.choices["kernel"] != "linear" for entry in entries)
    most = _KERNEL_ROWS if curved else _LONG_ROWS
    folds = [thinned(fold, examples, most, not recipe.regression) for fold in folds]
    race = Race(examples, recipe.rough, entries, folds, **racing).run()

    recipe = replace(recipe, **race.winner.params)
    recipe = replace(recipe, landmarks=len(examples) > _LONG_ROWS and recipe.kernel != "linear")
    return Fitted(race.calibrated(refit(examples, recipe)), recipe, race)


def _for_residuals(examples: Examples, recipe: Recipe, grid: Grid) -> Recipe:
    """With an unstated ε or δ at the median size of the residuals in a pilot race on one fold.

    That is 0.67 deviations of normal noise, near which the ε-insensitive loss is most efficient
    (Smola, Murata, Schölkopf and Müller 1998).
    """
    pilot = recipe.for_target(examples, _LEAST_TUBE)
    if pilot is recipe:
        return recipe
    fold = thinned(search_folds(examples, recipe, None)[0], examples, _PILOT_ROWS, False)
    one_of_each = {entry.name: entry for entry in candidates(examples, pilot, grid)}
    (trial,) = Race(examples, pilot.rough, [*one_of_each.values()], [fold]).run().winner.trials
    held = examples[fold.held]
    residual = quantile(abs(held.y - trial.predicted), held.weights)
    return recipe.for_target(examples, max(residual / deviation_of(examples), _LEAST_TUBE))
