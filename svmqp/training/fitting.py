"""Train one recipe: fit its steps, solve its problems, and join them into a model of raw rows."""

from dataclasses import replace

from svmqp import errors
from svmqp.data.examples import Examples
from svmqp.data.gaussians import Gaussians
from svmqp.data.tables.matching import largest_errors
from svmqp.model import Step
from svmqp.model.intervals import range_of
from svmqp.training.landmarks import fit_on_landmarks
from svmqp.training.planes import Training, fit_planes
from svmqp.training.preparation import Preparation
from svmqp.training.recipe import Recipe
from svmqp.training.weighing import with_costs


def train(
    examples: Examples, recipe: Recipe, warm_start: Training | None = None, warn: bool = True
) -> Training:
    """Fit any number of classes, or a target. Nothing of the rows is copied, nor kept."""
    costed = with_costs(examples, recipe.class_weight)
    steps, prepared = Preparation(costed, examples.weights).finish(recipe)
    if recipe.landmarks and prepared.data.noise.exact:  # rows with errors are lifted in any case
        training = fit_on_landmarks(prepared, recipe)
    else:
        (training,) = fit_planes(prepared, recipe, [recipe.C], warm_start)
    if warn and training.message:
        errors.warn([training.message], errors.ConvergenceWarning)
    return finished(training, steps, examples.data)


def finished(training: Training, steps: tuple[Step, ...], raw: Gaussians) -> Training:
    """A fit to prepared rows, as a model of the `raw` rows that `steps` prepared."""
    largest = largest_errors(raw)
    model = replace(
        training.model,
        feature_names=raw.feature_names,
        steps=steps + training.model.steps,
        uncertain=tuple(largest),
        largest_errors=tuple(largest.values()),
    )
    if model.classes is None:
        weighed = raw.mean[training.member == 0] if training.member.any() else raw.mean
        model = replace(model, training_range=range_of(weighed))
    return replace(training, model=model)
