"""Train one recipe: fit its steps, solve its problems, and join them into a model of raw rows."""

from collections.abc import Sequence
from typing import Any

from svmqp.data.examples import Examples
from svmqp.errors import warn
from svmqp.model.intervals import range_of
from svmqp.training.landmarks import fit_on_landmarks
from svmqp.training.planes import Training, fit_planes
from svmqp.training.preparation import Preparation, Steps
from svmqp.training.recipe import Recipe
from svmqp.training.relation import fit_relation
from svmqp.training.weighing import weights_of, with_costs


def train(examples: Examples, recipe: Recipe, warm_start: Training | None = None) -> Training:
    """Fit any number of classes, or a target. Nothing of the rows is copied, nor kept."""
    preparation = Preparation(with_costs(examples, recipe.class_weight), weights_of(examples))
    steps, (training,) = fit_path(preparation, recipe, [recipe.C], warm_start)
    warn(training.warnings, recipe.warning)
    if recipe.regression:
        values = examples.data.mean
        weighed = values[training.member == 0] if training.member.any() else values
        training = training.amended(training_range=range_of(weighed))
    return training.amended(steps=steps + training.model.steps)


def fit_path(
    preparation: Preparation, recipe: Recipe, Cs: Sequence[Any], warm_start: Training | None = None
) -> tuple[Steps, list[Training]]:
    """The recipe's steps, and a fit after them for each of `Cs`.

    A relation, which has no C, and a fit on landmarks come one at a time.
    """
    if recipe.problem == "relation":
        steps, training = fit_relation(preparation.examples, recipe)
        return steps, [training]
    steps, rows = preparation.finish(recipe)
    if recipe.landmarks and rows.data.noise.exact:  # rows with errors are lifted in any case
        return steps, [fit_on_landmarks(rows, recipe)]
    return steps, fit_planes(rows, recipe, Cs, warm_start)
