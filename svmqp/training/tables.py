"""From what a file holds to a model of its own columns: the pipeline behind `svmqp train`."""

from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa

from svmqp.builders.problems import Problem
from svmqp.data.arrays import Indices
from svmqp.data.weights import weighed_classes
from svmqp.display.words import listed
from svmqp.errors import InputError, NotSeparableError
from svmqp.io.dataset import Dataset
from svmqp.io.formats.sparse import as_label_array
from svmqp.io.selection import Inventory, Rows
from svmqp.io.source import Progress, quiet
from svmqp.model import Model, Step
from svmqp.training import in_parts
from svmqp.training.candidates import Grid
from svmqp.training.examples import Examples
from svmqp.training.fitting import train
from svmqp.training.planes import ConflictError, Training
from svmqp.training.preparation import prepare
from svmqp.training.recipe import Recipe
from svmqp.training.search import Search, search
from svmqp.training.validation import HeldOut, cross_validate


@dataclass(frozen=True, eq=False)
class Outcome:
    """`model` has the file's own labels and names. `accuracy` is on the training rows."""

    model: Model
    inventory: Inventory
    recipe: Recipe
    training: Training
    accuracy: float
    search: Search | None = None
    held_out: HeldOut | None = None


def recipe_for(dataset: Dataset, **settings: Any) -> Recipe:
    """A `Recipe` with the defaults that suit a file.

    A table is standardised, unless a hard margin is to be measured in its units, and its gaps are
    filled. A sparse file is taken as it is.
    """
    is_table = dataset.inventory.response is not None
    if settings.get("deconvolve") and not is_table:
        raise InputError("Leave out --deconvolve: this file is sparse, not a table.")
    flat_and_hard = settings.get("problem") == "hard" and settings.get("kernel") in (None, "linear")
    return Recipe(**{"scale": is_table and not flat_and_hard, "fill": is_table, **settings})


def train_dataset(
    dataset: Dataset,
    *,
    tune: bool = False,
    cv: int | None = None,
    on_progress: Progress = quiet,
    **settings: Any,
) -> Outcome:
    """Fit the model that `settings`, the fields of a `Recipe`, state.

    `tune` chooses C and the like by cross-validation. `cv` folds estimate the accuracy of all this.
    """
    stated = recipe_for(dataset, **settings)
    if dataset.parts and (cv or tune or stated.stated_kernel):
        raise InputError(
            "--cv, --tune and --kernel need the rows in memory; give them fewer files."
        )
    examples, found = _examples(dataset.rows), None
    try:
        if dataset.parts:
            measures = in_parts.measure(dataset.parts)
            training = in_parts.train_in_parts(dataset.parts, measures, stated)
            confusion = in_parts.predictions_in_parts(dataset.parts, training.model)
            accuracy = np.trace(confusion) / confusion.sum()
        else:
            training, found = _fit(examples, stated, tune, on_progress)
            accuracy = np.mean(training.model.predict(examples.data) == examples.y)
    except ConflictError as conflict:
        raise not_separable(dataset, conflict.classes, conflict.rows) from None
    held_out, numbers = None, count(1)

    def fit_a_fold(seen: Examples) -> Training:
        on_progress(f"fold {next(numbers)} of {cv}")
        return _fit(seen, replace(stated, progress=False), tune, quiet)[0]

    if cv:
        held_out = cross_validate(examples, cv, fit_a_fold)
    model, recipe = _named(training, dataset.inventory), found.recipe if found else stated
    return Outcome(model, dataset.inventory, recipe, training, float(accuracy), found, held_out)


def state_problem(dataset: Dataset, recipe: Recipe) -> tuple[Problem, tuple[Step, ...]]:
    """The one problem that `train_dataset` would solve, and the steps before it."""
    classes, rows = dataset.inventory.classes, dataset.rows
    if dataset.parts:
        raise InputError("This command takes a table that fits in memory.")
    assert classes
    if len(classes.names) > 2:
        raise InputError(f"The classes are {listed(classes.names)}; pick two with --classes A,B.")
    recipe = replace(recipe, fill=bool(dataset.inventory.tally.missing_values))
    steps, data = prepare(rows.data, recipe, rows.weights)
    costs = weighed_classes(rows.response, rows.weights, recipe.class_weight)[2]
    labels = as_label_array(pa.array(classes.names))[rows.response]
    return recipe.state(data, labels, costs), steps


def not_separable(dataset: Dataset, pair: Any, rows: Indices) -> NotSeparableError:
    """The error for two classes, by their codes, with their `rows` as the file numbers them."""
    assert dataset.inventory.classes
    sides = []
    for code in pair:
        sides.append(repr(dataset.inventory.classes.names[code]))
        if len(rows) and dataset.rows.names is not None:
            own = dataset.rows.names[rows[dataset.rows.response[rows] == code]].tolist()
            sides[-1] += f" (row{'s' * (len(own) > 1)} {listed(own)})"
    return NotSeparableError(
        f"The classes are not separable: no plane parts {' from '.join(sides)}. "
        "Use --problem soft, which allows rows on the wrong side."
    )


def _examples(rows: Rows) -> Examples:
    return Examples(rows.data, rows.response, rows.weights, rows.groups)


def _fit(
    examples: Examples, recipe: Recipe, tune: bool, on_progress: Progress
) -> tuple[Training, Search | None]:
    if not tune:
        return train(examples.data, examples.y, recipe, examples.weights), None
    if recipe.C or recipe.lam or recipe.problem == "hard":
        raise InputError("--tune chooses C, so it goes without -C, --lam and --problem hard.")
    grid = Grid(
        deconvolve=recipe.deconvolve or ("auto" if recipe.fill else False),
        gammas=None if isinstance(recipe.gamma, str) else [recipe.gamma],
    )
    on_progress("tuning")
    found = search(examples, recipe, grid)
    return found.train(), found


def _named(training: Training, inventory: Inventory) -> Model:
    # A sparse file's features need names only to record how they are numbered, if not from 1.
    named = inventory.response or inventory.schema or inventory.features[0] == "0"
    return replace(
        training.model,
        classes=inventory.classes and inventory.classes.labels[training.classes],
        feature_names=tuple(inventory.features) if named else None,
        label_name=inventory.response,
        uncertain=tuple(inventory.largest_errors),
        largest_errors=tuple(inventory.largest_errors.values()),
        schema=inventory.schema,
    )
