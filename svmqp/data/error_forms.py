"""Check the `std`, `var`, `cov` or `factor` that a caller gives, and pick its structure."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import (
    EPS,
    Array,
    Matrix,
    as_floats,
    as_matrix,
    refuse_entries,
    require_finite,
    stored,
)
from svmqp.data.covariance import Covariance, Diagonal, Factor
from svmqp.data.factoring import pivoted_cholesky
from svmqp.errors import InputError

# How far an entry may be out, over the product of the two deviations, in a matrix that was computed
# in double precision and in single.
_DOUBLE_ROUNDING = 1e-9
_SINGLE_ROUNDING = 1e-5
# A small variance that came from subtracting large ones is out by a few of their last digits.
_ROUNDING_OF_LARGEST = 16 * EPS


def structure(name: str, given: Any, mean: Matrix, copy: bool = False) -> Covariance:
    """The covariances that argument `name` states for the rows of `mean`."""
    n, d = mean.shape
    if name in ("std", "var"):
        values = _independent(name, given, mean, copy)
        return Diagonal(values, d, squared=name == "var")
    values = as_floats(given, name, copy and name == "factor")  # of a cov, only factors are kept
    require_shape(name, values.shape, n, d)
    require_finite(values, name)
    stack = values if values.ndim == 3 else values[None]
    if name == "factor":
        return Factor(stack, d)
    single = getattr(given, "dtype", None) == np.float32
    return Factor(_factors(stack, _SINGLE_ROUNDING if single else _DOUBLE_ROUNDING), d)


def require_shape(name: str, shape: tuple[int, ...], n: int, d: int) -> None:
    if name == "cov":
        valid = shape in ((d, d), (n, d, d))
        wanted = f"({d}, {d}) or ({n}, {d}, {d})"
    elif name == "factor":
        valid = shape[:-1] in ((d,), (n, d))
        wanted = f"({d}, k) or ({n}, {d}, k)"
    elif shape == (n,) and n > 1:
        problem = f"is ambiguous with {n} rows and {d} features" if n == d else "does not fit"
        raise InputError(
            f"{name} of shape {shape} {problem}. Pass {name}[:, None] for one value per row, "
            f"or {name}[None, :] for one per feature."
        )
    else:
        valid = shape in ((), (1,), (d,), (1, 1), (1, d), (n, 1), (n, d))
        wanted = f"() for one value, ({d},) per feature, ({n}, 1) per row or ({n}, {d}) per cell"
    if not valid:
        raise InputError(f"{name} must have shape {wanted}, not {shape}.")


def _independent(name: str, given: Any, mean: Matrix, copy: bool) -> Matrix:
    if sp.issparse(given) and (not sp.issparse(mean) or given.shape != mean.shape):
        raise InputError(
            f"A sparse {name} needs a sparse mean of the same shape; pass {name}.toarray()."
        )
    values = (as_matrix if sp.issparse(given) else as_floats)(given, name, copy)
    require_shape(name, values.shape, *mean.shape)
    entries = stored(values)
    if not 0 <= entries.min(initial=0) <= entries.max(initial=0) < np.inf:
        if values.shape == mean.shape and not sp.issparse(mean):
            values = np.where(np.isnan(mean) & np.isnan(values), 0.0, values)  # a gap has no error
        require_finite(values, name, "Give every value a finite error, or 0 if it is exact.")
        remedy = "Errors cannot be negative; pass their absolute size."
        refuse_entries(values, lambda x: x < 0, name, remedy)
    return values if values.ndim == 2 else values.reshape(1, -1)


@np.errstate(all="ignore")
def _factors(cov: Array, rounding: float) -> Array:
    """F with F Fᵀ = cov, shape (n, d, rank). A matrix that has none is refused."""
    if not np.array_equal(cov, cov.mT):
        fault = "is not symmetric. Fill both triangles with the same values"
        _require_close(cov, cov.mT.copy(), rounding, fault)
    try:
        return np.linalg.cholesky(cov)  # its success proves that they are definite
    except np.linalg.LinAlgError:
        F = pivoted_cholesky(cov)
    fault = (
        "is not positive semidefinite. Check for a negative variance, or for "
        "correlations that are beyond -1 or 1 or contradict each other"
    )
    _require_close(cov, F @ F.mT, rounding, fault)
    return np.ascontiguousarray(F)


def _require_close(cov: Array, other: Array, rounding: float, fault: str) -> None:
    """`other` is overwritten, since a stack of matrices may be large."""
    size = np.sqrt(np.abs(np.einsum("nii->ni", cov)))
    other -= cov
    excess = np.abs(other, out=other)
    excess -= rounding * size[:, :, None] * size[:, None, :]
    wrong = excess.max(axis=(1, 2)) > _ROUNDING_OF_LARGEST * size.max(axis=1) ** 2
    if wrong.any():
        where = f" of row {wrong.argmax()}" if len(cov) > 1 else ""
        raise InputError(f"cov{where} {fault}.")
