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
from svmqp.data.factoring import cholesky, pivoted_cholesky
from svmqp.errors import InputError
from svmqp.runtime.resources import serial_blas, threaded_map

# Matrices are checked and factorised this many numbers at a time, which stay in the cache.
_BATCH_CELLS = 2**18
# How far an entry may be out, over the product of the two deviations, in a matrix that was computed
# in double precision and in single.
_DOUBLE_ROUNDING, _SINGLE_ROUNDING = 1e-9, 1e-5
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
        valid, wanted = shape in ((d, d), (n, d, d)), f"({d}, {d}) or ({n}, {d}, {d})"
    elif name == "factor":
        valid, wanted = shape[:-1] in ((d,), (n, d)), f"({d}, k) or ({n}, {d}, k)"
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


def _factors(cov: Array, rounding: float) -> Array:
    """F with F Fᵀ = cov, shape (n, d, rank). A matrix that has none is refused."""
    n, d, _ = cov.shape
    factors, step = np.zeros((n, d, d)), max(1, _BATCH_CELLS // d**2)

    def write(start: int) -> int:
        batch = cov[start : start + step]
        first_row = start if n > 1 else None
        if not np.array_equal(batch, batch.mT):
            fault = "is not symmetric. Fill both triangles with the same values"
            _require_close(batch, batch.mT, rounding, first_row, fault)
        if (F := cholesky(batch)) is None:
            F = pivoted_cholesky(batch)
            fault = (
                "is not positive semidefinite. Check for a negative variance, or for "
                "correlations that are beyond -1 or 1 or contradict each other"
            )
            _require_close(batch, F @ F.mT, rounding, first_row, fault)
        factors[start : start + step, :, : F.shape[2]] = F
        return F.shape[2]

    with serial_blas(), np.errstate(invalid="ignore", over="ignore"):
        rank = max([1, *threaded_map(write, range(0, n, step))])
    return np.ascontiguousarray(factors[:, :, :rank])


def _require_close(
    cov: Array, other: Array, rounding: float, first_row: int | None, fault: str
) -> None:
    size = np.sqrt(np.abs(np.einsum("nii->ni", cov)))
    allowed = rounding * size[:, :, None] * size[:, None, :]
    allowed += _ROUNDING_OF_LARGEST * size.max(axis=1)[:, None, None] ** 2
    if (wrong := (np.abs(cov - other) > allowed).any(axis=(1, 2))).any():
        where = "" if first_row is None else f" of row {first_row + wrong.argmax()}"
        raise InputError(f"cov{where} {fault}.")
