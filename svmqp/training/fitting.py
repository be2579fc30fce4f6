"""Train one recipe: fit its steps, solve its problems, and join them into a model of raw rows."""

from dataclasses import replace
from typing import Any

from svmqp import errors
from svmqp.data.arrays import as_vector
from svmqp.data.gaussians import Gaussians, as_gaussians
from svmqp.data.labels import as_labels
from svmqp.data.tables.matching import largest_errors
from svmqp.data.weights import as_weights
from svmqp.model import Step
from svmqp.training.landmarks import fit_on_landmarks
from svmqp.training.planes import Training, checked_targets, fit_planes
from svmqp.training.preparation import Preparation
from svmqp.training.recipe import Recipe


def train(
    X: Any,
    y: Any,
    recipe: Recipe,
    sample_weight: Any = None,
    warm_start: Training | None = None,
    warn: bool = True,
) -> Training:
    """Fit any number of classes, or a target. Nothing of X is copied, nor kept."""
    raw = as_gaussians(X)
    y = as_vector(y, "y", len(raw), "row") if recipe.regression else as_labels(y, len(raw))
    weights = as_weights(sample_weight, len(raw))
    targets = checked_targets(y, weights, recipe)
    steps, data = Preparation(raw, weights, targets).finish(recipe)
    if recipe.landmarks and data.noise.exact:  # rows with errors are lifted in any case
        training = fit_on_landmarks(data.mean, targets, recipe)
    else:
        (training,) = fit_planes(data, targets, recipe, [recipe.C], warm_start)
    if warn and training.message:
        errors.warn([training.message], errors.ConvergenceWarning)
    return finished(training, steps, raw)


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
    return replace(training, model=model)
