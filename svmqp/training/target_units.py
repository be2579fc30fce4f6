"""A regression's default settings, in the unit of its target."""

from dataclasses import replace

from svmqp.data.examples import Examples
from svmqp.program.losses import EpsilonInsensitive, Huber, Quantile
from svmqp.training.recipe import Recipe
from svmqp.training.weighing import deviation_of

# Each loss by name, with the name of its one number, and that number's default.
REGRESSION_LOSSES = {
    "epsilon_insensitive": (EpsilonInsensitive, "epsilon", EpsilonInsensitive().epsilon),
    "quantile": (Quantile, "quantile", 1 / 2),
    "huber": (Huber, "delta", 1.0),
}
_LENGTHS = ("epsilon", "delta")  # a quantile has no unit


def suited_to_target(recipe: Recipe, examples: Examples, tune: bool = False) -> Recipe:
    """The recipe with a loss in place of a loss's name, and with a C unless `tune` is to find it.

    Where the features are standardised and no strength is stated, the defaults are those for a
    standardised target. Otherwise a target in large or small units would get a constant model.
    """
    if not recipe.regression:
        return recipe
    relative = recipe.scale and not (recipe.C or recipe.lam)
    name = recipe.loss if recipe.loss or tune else "epsilon_insensitive"
    if isinstance(name, str) and name in REGRESSION_LOSSES:
        loss, setting, value = REGRESSION_LOSSES[name]
        if relative and setting in _LENGTHS:
            value *= deviation_of(examples) or 1.0
        recipe = replace(recipe, loss=loss(value))
    return replace(recipe, C=recipe.unit_of_C(examples)) if relative and not tune else recipe
