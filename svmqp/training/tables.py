"""From what a file holds to a model of its own columns: the pipeline behind `svmqp train`."""

from dataclasses import replace
from typing import Any

import pyarrow as pa
import scipy.sparse as sp

from svmqp.builders.problems import Problem
from svmqp.data.arrays import Indices
from svmqp.data.examples import Examples
from svmqp.data.weights import as_weights
from svmqp.display.words import listed
from svmqp.errors import InputError, NotSeparableError, warn
from svmqp.io.dataset import Dataset
from svmqp.io.formats.sparse import as_label_array
from svmqp.io.source import Progress, quiet
from svmqp.model import Step
from svmqp.model.steps.population import MAX_FEATURES_WITH_ERRORS
from svmqp.model.voting import vote_among
from svmqp.training.candidates import Grid
from svmqp.training.driver import search
from svmqp.training.fitting import train
from svmqp.training.folds import FOLDS, exact_folds
from svmqp.training.in_parts import InParts
from svmqp.training.intervals import with_intervals
from svmqp.training.outcome import Outcome
from svmqp.training.planes import ConflictError
from svmqp.training.preparation import Preparation
from svmqp.training.recipe import Recipe
from svmqp.training.relation import MAX_FEATURES
from svmqp.training.validation import cross_validate
from svmqp.training.weighing import weights_of, with_costs

# These say what counts and how closely to solve, and leave the choice of a model to the search.
_OPEN_SETTINGS = {"class_weight", "multi_class", "tol", "time_limit", "progress"}
# Each of these states a regression's problem, in place of the relation.
NOT_OF_A_RELATION = {"problem", "loss", "epsilon", "C", "lam", "nu", "penalty"}
# The loop that solves problems together takes half a second to load. So few are done sooner singly.
_FEW_PROBLEMS = 100


def train_dataset(
    dataset: Dataset,
    *,
    tune: bool = False,
    cv: int | None = None,
    error_sizes: bool = True,
    on_progress: Progress = quiet,
    **settings: Any,
) -> Outcome:
    """Fit the model that `settings`, the fields of a `Recipe`, state.

    If they state none, a table with enough rows gets the best of a search among whole recipes.
    `tune` searches within what is stated, and `error_sizes` lets a search try those as features.
    `cv` folds estimate how well all this does on new rows.
    """
    stated, tune = _plan(dataset, settings, tune, cv)
    in_parts = InParts(dataset) if dataset.parts else None
    examples = in_parts.drawn if in_parts else dataset.rows
    as_weights(examples.weights, len(examples))  # refuses a column of zeros
    folds = exact_folds(examples, cv, stated.regression) if cv else None  # fail before the fit

    def fit(rows: Examples, recipe: Recipe, show: Progress = quiet) -> Outcome:
        race = None
        if tune:
            recipe, race = search(rows, recipe, _grid(recipe, error_sizes), on_progress=show)
        else:
            recipe = _with_defaults(recipe, examples)
        show(f"fitting {dataset.inventory.rows:,} rows")
        training = in_parts.train(recipe) if in_parts else train(rows, recipe)
        training = race.calibrated(training) if race else training
        return Outcome(dataset.inventory, rows, training, recipe, race)

    try:
        outcome = fit(examples, stated, on_progress)
    except ConflictError as conflict:
        raise not_separable(dataset, conflict.classes, conflict.rows) from None
    if not folds:
        return outcome
    silent = replace(stated, progress=False)
    held_out = cross_validate(examples, folds, lambda seen: fit(seen, silent).training, on_progress)
    training = outcome.training
    if stated.regression and not training.model.intervals:
        weighed = training.member == 0
        residuals = held_out.y - held_out.predicted
        training = with_intervals(training, examples[weighed], residuals[weighed])
    return replace(outcome, training=training, held_out=held_out)


def recipe_for(dataset: Dataset, **settings: Any) -> Recipe:
    """A `Recipe` with the defaults that suit a file.

    A table is standardised, unless a hard margin is to be measured in its units, and its gaps are
    filled. A sparse file is taken as it is, with each class against the rest.
    """
    is_table = dataset.inventory.response is not None
    hard = settings.get("problem") == "hard"
    if settings.get("deconvolve") and not is_table:
        raise InputError("Leave out --deconvolve: this file is sparse, not a table.")
    sparse = not is_table and sp.issparse(dataset.data.mean)
    defaults: dict[str, Any] = {
        "scale": is_table and not (hard and settings.get("kernel") in (None, "linear")),
        "fill": is_table,
        "regression": dataset.inventory.classes is None,
        "multi_class": "ovr" if sparse and not hard else "ovo",
    }
    return Recipe(**defaults | settings)


def asks_for_relation(dataset: Dataset, settings: dict[str, Any]) -> bool:
    """Whether they state a plane through a table's targets, and no more of the problem."""
    has_target = dataset.inventory.response and not dataset.inventory.classes
    is_plane = settings.get("kernel") == "linear" and NOT_OF_A_RELATION.isdisjoint(settings)
    return bool(has_target and is_plane)


def state_problem(dataset: Dataset, recipe: Recipe) -> tuple[Problem, tuple[Step, ...]]:
    """The one problem that the recipe states, and the steps before it."""
    classes = dataset.inventory.classes
    rows = dataset.rows
    if dataset.parts:
        raise InputError("This command takes a table that fits in memory.")
    if classes and len(classes.names) > 2:
        raise InputError(f"The classes are {listed(classes.names)}; pick two with --classes A,B.")
    recipe = replace(recipe, fill=bool(dataset.inventory.tally.missing_values))
    steps, rows = Preparation(with_costs(rows, recipe.class_weight), weights_of(rows)).finish(
        recipe
    )
    if classes:
        rows = replace(rows, y=as_label_array(pa.array(classes.names))[rows.y])
    return _with_defaults(recipe, rows).state(rows), steps


def not_separable(dataset: Dataset, codes: Any, rows: Indices) -> NotSeparableError:
    """The error for one or two classes, with their `rows` as the file numbers them."""
    assert dataset.inventory.classes
    sides = []
    for code in codes:
        sides.append(repr(dataset.inventory.classes.names[code]))
        if len(rows) and dataset.rows.names is not None:
            own = dataset.rows.names[rows[dataset.rows.y[rows] == code]].tolist()
            sides[-1] += f" (row{'s' * (len(own) > 1)} {listed(own)})"
    first, second, *_ = *sides, "the other classes"
    return NotSeparableError(
        f"The classes are not separable: no hyperplane divides {first} from {second}. "
        "Use --problem soft, which allows rows on the wrong side."
    )


def _plan(
    dataset: Dataset, settings: dict[str, Any], tune: bool, cv: int | None
) -> tuple[Recipe, bool]:
    """The recipe, and whether a search starts from it."""
    recipe = recipe_for(dataset, **settings)
    classes = dataset.inventory.classes
    if dataset.parts and (cv or recipe.stated_kernel or recipe.multi_class == "ovr"):
        raise InputError(
            "--cv, --kernel and --multi-class ovr need the rows in memory; give fewer files."
        )
    # Each fold needs a row of two classes, or two targets.
    most_folds = sorted(classes.counts)[-2] if classes else dataset.inventory.rows // 2
    if tune and most_folds < 2:
        raise InputError("--tune needs rows to hold out; add some, or state -C.")
    is_open = dataset.inventory.response and settings.keys() <= _OPEN_SETTINGS
    if is_open and (tune or most_folds >= FOLDS):
        tune = True
        recipe = replace(recipe, kernel="linear" if dataset.parts else "auto")
    if dataset.parts and tune and recipe.regression:  # a relation needs the rows in memory
        recipe = replace(recipe, loss=recipe.loss or recipe.loss_name)
    if not tune and asks_for_relation(dataset, settings):
        recipe = _relation(dataset, recipe)
    planes = vote_among(len(classes.names), recipe.multi_class).planes if classes else 1
    many = tune or planes * (1 + (cv or 0)) > _FEW_PROBLEMS
    return replace(recipe, together=many), tune


def _relation(dataset: Dataset, recipe: Recipe) -> Recipe:
    """The relation, or for a table that it cannot take, a plane with a penalty."""
    inventory = dataset.inventory
    d = len(inventory.features)
    if d <= min(MAX_FEATURES, inventory.rows - 2) and not dataset.parts:
        return replace(recipe, problem="relation")
    warn(
        [
            f"A relation takes a table in memory, of at most {MAX_FEATURES} features and two more "
            "rows than features. So this is a support vector regression, with no standard errors "
            "and no use for the target's errors."
        ]
    )
    unflattened = bool(inventory.uncertain) and d <= MAX_FEATURES_WITH_ERRORS
    return replace(recipe, deconvolve=recipe.deconvolve or unflattened, noise_scale=0.0)


def _with_defaults(recipe: Recipe, examples: Examples) -> Recipe:
    """With standardised features and no stated strength, they are those of a standardised target.

    Otherwise a target in large or small units would get a constant model.
    """
    if recipe.regression and recipe.scale and not recipe.strength:
        recipe = recipe.for_target(examples)
        return replace(recipe, C=recipe.unit_of_C(examples))
    return recipe


def _grid(recipe: Recipe, error_sizes: bool) -> Grid:
    if recipe.strength or recipe.problem == "hard":
        raise InputError("--tune chooses C, so it goes without -C, --lam, --nu and --problem hard.")
    return Grid(
        deconvolve=recipe.deconvolve or ("auto" if recipe.fill else False),
        error_features="auto" if error_sizes else False,
        gammas=None if isinstance(recipe.gamma, str) else [recipe.gamma],
    )
