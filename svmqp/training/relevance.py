"""Weigh features by how much a first RBF fit depends on each.

An RBF kernel treats all its features alike, so each idle one blurs the rest; trees simply ignore
it. The weight here is the root mean square of the fit's slope along the feature. That is the
diagonal of the average gradient outer product. Only the diagonal is used, since the whole matrix
did no better on tables of a few thousand rows.
"""

from dataclasses import replace

import numpy as np

from svmqp.data.arrays import Array, dense
from svmqp.data.gaussians import exact_rows
from svmqp.model import voting
from svmqp.training.folds import drawn
from svmqp.training.planes import Targets, fit_planes
from svmqp.training.recipe import Recipe
from svmqp.training.weighing import unit_weight

# The first fit needs only the broad shape: this many rows, a moderate C, and a loose gap.
_FITTED_ROWS, _C, _TOL = 3_000, 2.0, 1e-2
# Slopes at this many rows give each mean square to about a tenth.
_SLOPED_ROWS = 500
# No feature's weight falls below this share of the largest, so that none is divided by zero.
_LEAST_WEIGHT = 1e-3


def relevance(values: Array, factors: Array, targets: Targets, recipe: Recipe) -> Array:
    """A weight in (0, 1] for each column of values x factors, whose variances add up to 1."""
    rows = drawn(targets.rows, _FITTED_ROWS, None if recipe.regression else targets.y)
    X, targets = values[rows] * factors, targets.take(rows)
    first = replace(recipe, kernel="rbf", gamma=1.0, tol=_TOL, progress=False)
    C = _C * recipe.unit_of_C(targets.y, targets.costs) / unit_weight(targets.costs)
    (fit,) = fit_planes(exact_rows(X), targets, first, [C])
    model, expansion = fit.model, fit.batch.expansion
    assert expansion is not None
    X, y = X[:_SLOPED_ROWS], targets.y[:_SLOPED_ROWS]
    plane = np.zeros(len(X), np.intp)
    if model.w.ndim == 2:  # each row speaks for the plane of its class that it is nearest to losing
        sides = voting.sides(y, len(model.classes), model.multi_class)
        plane = np.where(sides != 0, sides * model.scores(X), np.inf).argmin(axis=1)
    normals = model.w[plane] if model.w.ndim == 2 else model.w[None, :]
    coefficients = dense((normals / expansion.lengths) @ expansion.weights.T)
    # The slope of k(x, z) in x is 2γ k(x, z) (z - x).
    pulls = expansion.kernel(X, expansion.points) * coefficients
    slopes = pulls @ expansion.points - pulls.sum(axis=1, keepdims=True) * X
    sizes = np.linalg.norm(slopes, axis=0)
    return np.maximum(sizes / sizes.max(), _LEAST_WEIGHT) if sizes.any() else np.ones(len(sizes))
