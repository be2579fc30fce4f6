"""The rows of several `expected_hinge` terms as one weighted table."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from svmqp.builders.forms.expected_hinge import LabelledRows
from svmqp.data.arrays import Array, dense
from svmqp.data.covariance import Covariance, Diagonal, Factor, no_errors
from svmqp.data.gaussians import Gaussians
from svmqp.errors import InputError


class WeightedRows(NamedTuple):
    data: Gaussians
    labels: NDArray[Any]
    signs: Array
    weights: Array


def stacked(terms: list[tuple[LabelledRows, Array]]) -> WeightedRows:
    """Terms of the same rows add their weights. If the terms' classes differ, they become ±1."""
    weights: dict[Any, Array] = {}
    for rows, costs in terms:
        weights[rows] = weights.get(rows, 0) + costs
    first, *others = parts = list(weights)
    same = all(part.classes.tolist() == first.classes.tolist() for part in others)
    lone_ones = any(part.classes.tolist() == [-1, 1] and (part.y > 0).all() for part in parts)
    if lone_ones and any(part.classes[0] == 1 for part in parts):
        raise InputError(
            "One expected_hinge has only the label 1, and takes it for +1. In another, 1 is the "
            "smaller of two labels, and so the negative class. Pass the same classes= to both."
        )
    classes = first.classes if same else np.array([-1, 1])
    signs = np.concatenate([part.y for part in parts])
    labels = classes[(signs > 0).astype(np.intp)]
    data = _joined([part.data for part in parts]) if others else first.data
    return WeightedRows(data, labels, signs, np.concatenate(list(weights.values())))


def _joined(tables: list[Gaussians]) -> Gaussians:
    means, names = [table.mean for table in tables], {table.feature_names for table in tables}
    sparse = any(map(sp.issparse, means))
    mean = sp.vstack(list(map(sp.csr_array, means)), format="csr") if sparse else np.vstack(means)
    noises = _in_one_structure(tables, sparse)
    noise = noises[0].stacked(noises[1:], list(map(len, tables)))
    return Gaussians.assemble(mean, noise, names.pop() if len(names) == 1 else None)


def _in_one_structure(tables: list[Gaussians], sparse: bool) -> list[Covariance]:
    """The tables' covariances, in the most compact structure that holds them all."""
    noises, d = [table.noise for table in tables], tables[0].shape[1]
    if all(noise.exact for noise in noises):
        return [no_errors(d)] * len(noises)
    diagonals = [noise for noise in noises if isinstance(noise, Diagonal)]
    if len(diagonals) < len(noises):
        return [_as_factor(noise) for noise in noises]
    variances = [noise.variances for noise in diagonals]
    if sparse and any(map(sp.issparse, variances)):
        pairs = zip(variances, tables, strict=True)
        return [Diagonal(_sparse(values, table.shape), d) for values, table in pairs]
    width = max(values.shape[1] for values in variances)
    return [Diagonal(np.broadcast_to(values, (len(values), width)), d) for values in variances]


def _as_factor(noise: Covariance) -> Covariance:
    if noise.exact:
        return Factor(np.zeros((1, noise.d, 1)), noise.d)
    return noise.mapped(np.eye(noise.d)) if isinstance(noise, Diagonal) else noise


def _sparse(values: Any, shape: tuple[int, int]) -> sp.csr_array:
    if sp.issparse(values) or not values.any():
        return sp.csr_array(values if sp.issparse(values) else shape)
    return sp.csr_array(np.broadcast_to(dense(values), shape))
