"""--tune and --cv. Every step, the tuning included, is fitted inside each fold."""

from dataclasses import replace
from typing import Any

from svmqp import training
from svmqp.cli import console
from svmqp.errors import InputError
from svmqp.training import Examples, Grid, Recipe, Training


def tuned(examples: Examples, recipe: Recipe) -> tuple[Recipe, dict[str, Any]]:
    """The recipe with what the search chooses, and those choices."""
    if recipe.C or recipe.lam or recipe.problem == "hard":
        raise InputError("--tune chooses C, so it goes without -C, --lam and --problem hard.")
    grid = Grid(
        deconvolve=recipe.deconvolve or ("auto" if recipe.fill else False),
        gammas=None if isinstance(recipe.gamma, str) else [recipe.gamma],
    )
    found = training.search(examples, recipe, grid)
    return found.recipe, found.params


def cross_validate(examples: Examples, recipe: Recipe, count: int, tune: bool) -> dict[str, Any]:
    """The share of held-out rows that are right, and the mean AUC of the folds."""
    recipe, numbers = replace(recipe, progress=False), iter(range(1, count + 1))

    def fit(seen: Examples) -> Training:
        with console.stage(f"fold {next(numbers)} of {count}"):
            chosen = tuned(seen, recipe)[0] if tune else recipe
            return training.train(seen.data, seen.y, chosen, seen.weights)

    held_out = training.cross_validate(examples, count, fit)
    return {
        "cv_folds": count,
        "cv_accuracy": held_out.accuracy,
        "cv_accuracy_error": held_out.accuracy_error,
        "cv_auc": held_out.auc,
    }
