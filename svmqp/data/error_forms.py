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
from svmqp.errors import InputError

_BATCH_CELLS = 2**18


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
    if name == "cov":
        single = getattr(given, "dtype", None) == np.float32
        stack = _factors(stack, 1e-5 if single else 1e-9)
    return Factor(stack, d)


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
    if not 0 <= stored(values).min(initial=0) <= stored(values).max(initial=0) < np.inf:
        if values.shape == mean.shape and not sp.issparse(mean):
            values = np.where(np.isnan(mean) & np.isnan(values), 0.0, values)  # a gap has no error
        require_finite(values, name, "Give every value a finite error, or 0 if it is exact.")
        remedy = "Errors cannot be negative; pass their absolute size."
        refuse_entries(values, lambda x: x < 0, name, remedy)
    return values if values.ndim == 2 else values.reshape(1, -1)


def _factors(cov: Array, rounding: float) -> Array:
    """F with F Fᵀ = cov, shape (n, d, rank). A matrix that has none is refused.

    Kept as a factor, wᵀΣw is a sum of squares, which stays accurate where Σ is singular.
    """
    n, d, _ = cov.shape
    factors, rank = np.zeros((n, d, d)), 1
    step = max(1, _BATCH_CELLS // d**2)
    for start in range(0, n, step):
        batch = cov[start : start + step]
        F = pivoted_cholesky(batch)
        size = np.sqrt(np.abs(np.einsum("nii->ni", batch)))
        allowed = rounding * size[:, :, None] * size[:, None, :]
        allowed += 16 * EPS * size.max(axis=1)[:, None, None] ** 2
        for other, fault in (
            (batch.swapaxes(1, 2), "is not symmetric. Fill both triangles with the same values"),
            (
                F @ F.swapaxes(1, 2),
                "is not positive semidefinite. Check for a negative variance, or for "
                "correlations that are beyond ±1 or contradict each other",
            ),
        ):
            wrong = (np.abs(batch - other) > allowed).any(axis=(1, 2))
            if wrong.any():
                where = f" of row {start + wrong.argmax()}" if n > 1 else ""
                raise InputError(f"cov{where} {fault}.")
        factors[start : start + step, :, : F.shape[2]] = F
        rank = max(rank, F.shape[2])
    return np.ascontiguousarray(factors[:, :, :rank])


def pivoted_cholesky(cov: Array) -> Array:
    """F of shape (n, d, rank) with F Fᵀ = cov, for a stack of positive semidefinite matrices."""
    n, d, _ = cov.shape
    each = np.arange(n)
    unexplained = np.maximum(np.einsum("nii->ni", cov), 0)
    noise_floor = 4 * d * EPS * unexplained
    columns = np.zeros((n, d, d))
    for k in range(d):
        live = np.where(unexplained > noise_floor, unexplained, 0)
        pivot = live.argmax(axis=1)
        root = np.sqrt(live[each, pivot])[:, None]
        if not root.any():
            return columns[:, :k].swapaxes(1, 2)
        column = cov[each, pivot] - (columns[each, :k, pivot][:, None] @ columns[:, :k])[:, 0]
        column /= np.where(root > 0, root, np.inf)
        # Rounding in a singular matrix must not add more variance than a feature has left.
        room = np.sqrt(unexplained + noise_floor)
        columns[:, k] = np.clip(column, -room, room)
        unexplained = np.maximum(unexplained - columns[:, k] ** 2, 0)
        unexplained[each, pivot] = 0
    return columns.swapaxes(1, 2)
