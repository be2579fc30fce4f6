"""Weigh features by how much a first RBF fit depends on each.

An RBF kernel treats all its features alike, so each idle one blurs the rest; trees simply ignore
it. The weight here is the root mean square of the fit's slope along the feature. That is the
diagonal of the average gradient outer product. Only the diagonal is used, since the whole matrix
did no better on tables of a few thousand rows.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.data.arrays import Array, dense
from svmqp.data.examples import Examples
from svmqp.data.gaussians import exact_rows
from svmqp.training.folds import sample
from svmqp.training.planes import fit_planes
from svmqp.training.recipe import Recipe

# The first fit needs only the broad shape: this many rows, and a moderate C.
_FITTED_ROWS = 3_000
_C = 2.0
# Slopes at this many rows give each mean square to about a tenth.
_SLOPED_ROWS = 500
# No feature's weight falls below this share of the largest, so that none is divided by zero.
_LEAST_WEIGHT = 1e-3


def relevance(values: Array, factors: Array, examples: Examples, recipe: Recipe) -> Array:
    """A weight in (0, 1] for each column of values x factors, whose variances add up to 1."""
    rows = sample(replace(examples, data=exact_rows(values)), _FITTED_ROWS, not recipe.regression)
    X = rows.data.mean * factors
    first = replace(recipe.rough, kernel="rbf", gamma=1.0)
    C = _C * recipe.unit_of_C(rows)
    (fit,) = fit_planes(replace(rows, data=exact_rows(X)), first, [C])
    model = fit.model
    expansion: Any = fit.batch.expansion
    X = X[:_SLOPED_ROWS]
    normals = model.w
    if normals.ndim == 2:  # each row speaks for the plane of its class that it is nearest to losing
        sides = model.vote.sides(fit.member[:_SLOPED_ROWS])
        normals = normals[np.where(sides != 0, sides * model.scores(X), np.inf).argmin(axis=1)]
    coefficients = dense((normals / expansion.lengths) @ expansion.weights.T)
    # The slope of k(x, z) in x is 2γ k(x, z) (z - x).
    pulls = expansion.kernel(X, expansion.points) * coefficients
    slopes = pulls @ expansion.points - pulls.sum(axis=1, keepdims=True) * X
    sizes = np.linalg.norm(slopes, axis=0)
    return np.maximum(sizes / sizes.max(), _LEAST_WEIGHT) if sizes.any() else np.ones(len(sizes))
