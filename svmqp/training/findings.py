"""Which features a fitted model leans on."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array
from svmqp.data.covariance import Covariance
from svmqp.data.gaussians import Gaussians
from svmqp.model import Model
from svmqp.model.planes import Planes, lengths
from svmqp.model.steps.scaling import column_moments
from svmqp.training.folds import drawn

# Rows that are scored to weigh all the features, shared out among them, but no fewer than the
# second number each. That ranks the leading features, in well under a second.
_SCORED_ROWS = 10_000
_FEWEST_ROWS = 10


def movements(model: Model, data: Gaussians) -> Array | None:
    """How far the scores move when each raw feature is shuffled, (d,), as a deviation.

    A value and its error are shuffled together. For a plane it is the coefficient times the
    column's deviation, which serves for sparse or very wide rows. If those pass through a kernel
    the answer is None.
    """
    d = data.shape[1]
    if sp.issparse(data.mean) or d * _FEWEST_ROWS > _SCORED_ROWS:
        plane = model.coefficients
        return plane and column_moments(data.mean)[1] * lengths(Planes(plane.coef).W.T)
    rows = data[drawn(len(data), _SCORED_ROWS // d)]
    scores = model.scores(rows)
    moved = [np.linalg.norm(model.scores(_shuffled(rows, j)) - scores) for j in range(d)]
    return moved / np.sqrt(2 * len(rows))  # a difference of two draws has twice their variance


def _shuffled(rows: Gaussians, column: int) -> Gaussians:
    """The rows are in random order already, so each takes its neighbour's value and error."""

    def swapped(values: Array) -> Array:
        values = values.copy()
        values[:, column] = np.roll(values[:, column], 1, axis=0)
        return values

    noise: Covariance = rows.noise
    if noise.values.shape[1] == noise.d and not sp.issparse(noise.values):
        noise = replace(noise, values=swapped(noise.values))
    return Gaussians.assemble(swapped(rows.mean), noise, rows.feature_names)
