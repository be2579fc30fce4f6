"""New columns from old ones, with their errors. Each function gives (means, covariances)."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import (
    Array,
    Indices,
    Matrix,
    as_floats,
    as_matrix,
    dense,
    product,
    refuse_entries,
    require_finite,
    stored,
)
from svmqp.data.covariance import Covariance
from svmqp.errors import InputError


def affine(mean: Matrix, noise: Covariance, A: Any, shift: Any) -> tuple[Matrix, Covariance]:
    """A x + shift. An output is a gap only where a gap has a coefficient that is not zero."""
    A = as_floats(A, "A")
    shift = as_floats(shift, "shift")
    d = noise.d
    require_finite(A, "A")
    require_finite(shift, "shift")
    if A.ndim > 2 or A.shape[-1:] not in ((), (d,)):
        raise InputError(f"A must be a scalar or have shape ({d},) or (k, {d}), not {A.shape}.")
    outputs = len(A) if A.ndim == 2 else d
    if shift.shape not in ((), (outputs,)):
        raise InputError(f"shift must be a scalar or have shape ({outputs},), not {shift.shape}.")
    with np.errstate(invalid="ignore"):
        result = mean @ A.T if A.ndim == 2 else product(mean, A.reshape(1, -1))
    if np.isnan(stored(result)).any():
        refuse_entries(mean, np.isinf, "mean", "Correct the value, or mark it as missing with NaN.")
        # A sparse product skips the zeros.
        result = mean @ sp.csr_array(A.T if A.ndim == 2 else sp.diags_array(A * np.ones(d)))
        result = as_matrix(dense(result) if A.ndim == 2 else result, "mean")
    if shift.any():
        if sp.issparse(result):
            raise InputError("A shift would make the sparse mean dense; leave shift at 0.")
        result = result + shift
    return result, noise.mapped(A) if A.ndim == 2 else noise.scaled(A.reshape(1, -1))


def mapped(
    mean: Matrix,
    noise: Covariance,
    f: Callable[[Array], Array],
    derivative: Callable[[Array], Array],
    columns: Indices,
) -> tuple[Matrix, Covariance]:
    """f(x) in `columns`, whose errors are multiplied by f'(x). A gap stays a gap."""
    if sp.issparse(mean):
        raise InputError("map needs a dense mean; build the Gaussians from mean.toarray().")
    x = mean[:, columns]
    result = mean.copy()
    slopes = np.ones(mean.shape)
    with np.errstate(all="ignore"):
        values = as_floats(f(x.copy()), "f(mean)")
        slope = as_floats(derivative(x.copy()), "derivative(mean)")
    if values.shape != x.shape or slope.shape not in ((), x.shape[1:], x.shape):
        raise InputError(f"f and derivative must act elementwise and return {x.shape}.")
    for name, given, whole in (("f(mean)", values, result), ("derivative(mean)", slope, slopes)):
        whole[:, columns] = given
        whole[np.isnan(mean)] = 0
        require_finite(whole, name, "Keep the values inside the function's domain.")
    result[np.isnan(mean)] = np.nan
    return result, noise.scaled(slopes)
