"""Fit a kernel model to a long table, at a cost that grows only as its rows do.

The plane is confined to a few directions of the kernel's feature space, and is fitted and certified
there on all the rows. The directions are the planes of an exact fit to a sample, and the leading
principal components of Nyström features whose landmarks are among that fit's support. So the
landmarks lie along the boundary, and the sample's own model is among those that can be chosen.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.data.arrays import Array, dense
from svmqp.data.examples import Examples
from svmqp.data.gaussians import exact_rows
from svmqp.kernels.expansion import Expansion
from svmqp.kernels.nystrom import nystrom
from svmqp.model.steps import values_in_blocks
from svmqp.model.steps.projection import Projection
from svmqp.model.steps.side_by_side import SideBySide
from svmqp.runtime.resources import serial_blas
from svmqp.training.folds import sample
from svmqp.training.planes import Training, fit_planes
from svmqp.training.recipe import Recipe

# Every row is paired with the sample's support. This many kernel values take a few seconds, which
# sets the sample's size, within the range below.
_SAMPLE_WORK = 6 * 10**9
_FEWEST_SAMPLED = 4_000
_MOST_SAMPLED = 12_000
# The lifted table holds at most this many numbers (1 GiB), in at most this many components, past
# which a second-order solver no longer pays. There are this many landmarks for each component.
_LIFTED_CELLS, _MOST_COMPONENTS, _LANDMARKS_EACH = 2**27, 256, 3
# A combination of unit directions that is shorter than the root of this is mostly rounding.
_INDEPENDENT = 1e-8


def fit_on_landmarks(examples: Examples, recipe: Recipe) -> Training:
    """The recipe's kernel model, of exact rows."""
    n = len(examples)
    kernel: Any = recipe.stated_kernel
    recipe = replace(recipe, kernel=kernel.fitted(examples.data.mean))
    size = int(np.clip(_SAMPLE_WORK // n, _FEWEST_SAMPLED, _MOST_SAMPLED))
    some = sample(examples, size, not recipe.regression)
    (first,) = fit_planes(some, recipe.rough, [recipe.C])
    planes = _class_directions(first)
    components = _components(planes, max(1, min(_MOST_COMPONENTS, _LIFTED_CELLS // n)))

    both = Expansion.side_by_side([planes, components])
    basis = _orthonormal(both)

    # The two are evaluated apart: the planes have many points, and the components many outputs.
    steps = SideBySide(((planes,), (components,))), Projection(np.zeros(len(basis)), basis.T)
    lifted = values_in_blocks(steps, examples.data)
    examples = replace(examples, data=exact_rows(lifted))
    (linear,) = fit_planes(examples, replace(recipe, kernel=None), [recipe.C])

    # A weighted sum of the directions is one expansion, with an output for each plane.
    batch = linear.batch
    lengths = np.where(batch.lengths > 0, batch.lengths, 1.0)
    weights = both.weights @ (batch.w @ basis.T / both.lengths).T
    batch = replace(batch, w=None, expansion=Expansion(both.kernel, both.points, weights, lengths))
    return Training.of(batch, linear.classes, recipe, linear.problem, linear.member)


def _class_directions(first: Training) -> Expansion:
    """The fit's planes. Pairs of many classes are summed into one direction for each class."""
    model = first.model
    step: Any = first.batch.expansion
    if model.classes is None or step.n_outputs <= len(model.classes):
        return step
    sides = model.vote.table
    return replace(
        step, weights=dense(step.weights @ sides.T), lengths=np.sqrt(sides**2 @ step.lengths**2)
    )


def _orthonormal(directions: Expansion) -> Array:
    """Combinations of the directions, one in each column, that are orthonormal in feature space."""
    products = (directions.weights.T @ directions.at(directions.points)).T / directions.lengths
    squares, combinations = np.linalg.eigh(products)
    kept = squares >= _INDEPENDENT * squares[-1]
    return combinations[:, kept] / np.sqrt(np.fmax(squares[kept], _INDEPENDENT))


def _components(planes: Expansion, count: int) -> Expansion:
    """The `count` directions along which the Nyström features of the support vary most."""
    kernel = planes.kernel
    support = planes.points
    with serial_blas():  # its products are too small to share
        lift = nystrom(replace(kernel, landmarks=_LANDMARKS_EACH * count), support)
    features: Array = lift.at(support)
    directions = np.linalg.eigh(features.T @ features)[1][:, -count:]
    return Expansion(kernel, lift.points, lift.weights @ directions)
