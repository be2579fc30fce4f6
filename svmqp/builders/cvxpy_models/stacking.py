"""The rows of several `expected_hinge` terms as one table."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.builders.forms.expected_hinge import LabelledRows
from svmqp.data.arrays import concatenated, product
from svmqp.data.covariance import Covariance, Diagonal, Factor
from svmqp.data.gaussians import Gaussians
from svmqp.errors import InputError


def stacked(parts: list[LabelledRows]) -> LabelledRows:
    """If the terms' classes differ, they become ±1."""
    if len(parts) == 1:
        return parts[0]
    lone_ones = any(part.classes.tolist() == [-1, 1] and (part.y > 0).all() for part in parts)
    if lone_ones and any(part.classes[0] == 1 for part in parts):
        raise InputError(
            "One expected_hinge has only the label 1, and takes it for +1. In another, 1 is the "
            "smaller of two labels, and so the negative class. Pass the same classes= to both."
        )
    same = all(part.classes.tolist() == parts[0].classes.tolist() for part in parts)
    classes = parts[0].classes if same else np.array([-1, 1])
    tables = [part.data for part in parts]
    first, *others = _in_one_structure(tables)
    names = {table.feature_names for table in tables}
    data = Gaussians.assemble(
        concatenated([table.mean for table in tables]),
        first.stacked(others, list(map(len, tables))),
        names.pop() if len(names) == 1 else None,
    )
    return LabelledRows(data, np.concatenate([part.y for part in parts]), classes)


def _in_one_structure(tables: list[Gaussians]) -> list[Covariance]:
    """The tables' covariances, in the most compact structure that holds them all."""
    noises: list[Any] = [table.noise for table in tables]
    if not all(isinstance(noise, Diagonal) for noise in noises):
        return list(map(_as_factor, noises))
    ones = np.ones((1, max(noise.values.shape[1] for noise in noises)))
    variances = [product(noise.variances, ones) for noise in noises]
    if any(map(sp.issparse, variances)):  # which are never shared
        variances = [
            sp.csr_array(values)[np.arange(len(table)) % values.shape[0]]
            for values, table in zip(variances, tables, strict=True)
        ]
    return [Diagonal(values, noises[0].d) for values in variances]


def _as_factor(noise: Covariance) -> Covariance:
    if noise.exact:
        return Factor(np.zeros((1, noise.d, 1)), noise.d)
    return noise.mapped(np.eye(noise.d)) if isinstance(noise, Diagonal) else noise
