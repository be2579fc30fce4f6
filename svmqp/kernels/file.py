"""A kernel expansion as the plain fields that a model file holds."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import as_matrix, as_positive
from svmqp.errors import InputError
from svmqp.kernels.expansion import Expansion
from svmqp.kernels.formulas import Formula
from svmqp.kernels.kernel import BUILT_IN
from svmqp.runtime.resources import require_room


def expansion_fields(step: Expansion) -> dict[str, Any]:
    kernel = step.kernel
    if kernel.function is not None:
        raise InputError(
            f"A model with your own kernel function, {kernel}, cannot be saved: a model file holds "
            "no code. Use Kernel.rbf or Kernel.polynomial, or train again where it is needed."
        )
    settings = {name: value for name, value in vars(kernel).items() if value is not None}
    return step.__getstate__() | {"kernel": kernel.name, "settings": settings}


def read_expansion(
    kernel: str, settings: Any, points: Any, weights: Any, lengths: Any = 1.0,
    columns: Any = None, starts: Any = None, width: int = 0,
) -> Expansion:  # fmt: skip
    """The last three are how a file of version 1 holds sparse points."""
    if kernel not in BUILT_IN:
        raise ValueError(f"it has the unknown kernel {kernel!r}, perhaps from a newer svmqp")
    if columns is not None:
        layout = points, columns.astype(int), starts.astype(int)
        points = sp.csr_array(layout, shape=(len(weights), width))
        points.check_format()
    points = as_matrix(points, "points")
    stated = BUILT_IN[kernel](None, **settings)
    require_room(points.shape[1:], "One of its rows", "")
    if isinstance(stated, Formula):
        as_positive(stated.gamma, "gamma")
    elif stated.gram is not None or not sp.issparse(points) or any(np.diff(points.indptr) != 1):
        raise ValueError("the points of its precomputed kernel must each name one column")
    if sp.issparse(weights) and np.shape(lengths) != weights.shape[1:]:
        raise ValueError("its kernel lacks a length for each output")
    return Expansion(stated, points, weights, lengths)
