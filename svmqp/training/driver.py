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

# The most rows of a fold that a kernel is tried on, since its cost grows as their square.
_KERNEL_ROWS = 4_000
# A table is long past this many rows. Planes are tried on no more, and kernels take landmarks.
_LONG_ROWS = 20_000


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
    entries = candidates(examples, recipe, grid)
    curved = any(entry.choices["kernel"] != "linear" for entry in entries)
    most = _KERNEL_ROWS if curved else _LONG_ROWS
    folds = [thinned(fold, examples, most, not recipe.regression) for fold in folds]
    race = Race(examples, recipe.rough, entries, folds, **racing).run()

    recipe = replace(recipe, **race.winner.params)
    recipe = replace(recipe, landmarks=len(examples) > _LONG_ROWS and recipe.kernel != "linear")
    return Fitted(race.calibrated(refit(examples, recipe)), recipe, race)
