"""Turn what callers pass into checked, read-only float64 arrays."""

import mmap
from collections.abc import Callable, Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from svmqp.data.masks import unmasked
from svmqp.display.words import excerpt
from svmqp.errors import InputError
from svmqp.runtime.resources import thread_count, threaded_map

# Always float64. Saying so would make every mask times a float need a cast.
Array: TypeAlias = NDArray[Any]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = Any  # an Array or a scipy.sparse.csr_array

EPS = float(np.finfo(np.float64).eps)
# Added to a divisor that may be zero. Its reciprocal is still a float.
TINY = 1e-300
# Below this, handing the pieces of a copy to threads costs more than it saves.
_THREADED_CELLS = 2**19


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view()
    view.flags.writeable = False
    return view


def _contiguous(array: NDArray[Any], dtype: Any, copy: bool) -> NDArray[Any]:
    """`array` in C order and of `dtype`. A file that is mapped for reading only needs no copy."""
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    cannot_change = isinstance(owner, mmap.mmap) and memoryview(owner).readonly
    if not copy or cannot_change:
        return np.asarray(array, dtype, order="C")
    if array.size < _THREADED_CELLS or array.dtype.kind != "f":
        return np.array(array, dtype, order="C")
    # Most of a large copy's time goes on its new pages of memory, which cores can fetch at once.
    result = np.empty(array.shape, dtype)
    shares = [np.array_split(each, thread_count()) for each in (result, array)]
    list(threaded_map(lambda pair: np.copyto(*pair), list(zip(*shares, strict=True))))
    return result


def as_floats(values: Any, name: str, copy: bool = False) -> Array:
    """`values` as a read-only, C-ordered array. None, pandas' NA and masked entries become NaN.

    Without `copy` it may share the caller's memory, which is safe only until the call returns.
    """
    if sp.issparse(values):
        raise InputError(f"{name} cannot be sparse here; pass {name}.toarray().")
    try:
        raw, masked = unmasked(values)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{name} must be rectangular: give every row the same length.") from error
    if raw.dtype.kind in "cmM":
        raise InputError(f"{name} must hold real numbers, not {raw.dtype}; convert it first.")
    if masked is not None:
        raw = np.where(masked, np.nan, raw if raw.dtype.kind in "biuf" else raw.astype(object))
    try:
        return read_only(_contiguous(raw, np.float64, copy and masked is None))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must hold only numbers{_first_non_number(raw, values)}. "
            "Encode it as a number or leave it out."
        ) from error


def as_matrix(values: Any, name: str, copy: bool = False) -> Matrix:
    """`values` as an (n, d) array, or as canonical CSR if it is sparse."""
    matrix = (_as_csr if sp.issparse(values) else as_floats)(values, name, copy)
    if matrix.ndim != 2:
        raise InputError(
            f"{name} must have shape (rows, features), not {matrix.shape}. "
            f"Use {name}[:, None] for a single feature, or {name}[None, :] for a single row."
        )
    if matrix.shape[1] == 0:
        raise InputError(f"{name} has no columns; give it at least one feature.")
    return matrix


def as_vector(values: Any, name: str, length: int, per: str) -> Array:
    """A finite copy of `values`, of shape (length,), with one entry `per` row or feature."""
    vector = as_floats(values, name, copy=True)
    if vector.shape != (length,):
        raise InputError(
            f"{name} must have one entry per {per}, shape ({length},), not {vector.shape}."
        )
    require_finite(vector, name)
    return vector


def as_non_negative(values: Any, name: str, length: int, per: str) -> Array:
    """`as_vector`, for weights."""
    weights = as_vector(values, name, length, per)
    refuse_entries(weights, lambda c: c < 0, name, "Weights cannot be negative.")
    return weights


def require_count(value: Any, name: str) -> None:
    if not isinstance(value, Integral) or value < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {value!r}.")


def as_positive(value: Any, name: str) -> float:
    number = as_floats(value, name)
    if number.ndim or not 0 < number < np.inf:
        raise InputError(f"{name} must be a positive, finite number, not {value!r}.")
    return float(number)


def as_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def stored(values: Matrix) -> Array:
    """The entries that a dense or sparse array keeps in memory."""
    return values.data if sp.issparse(values) else values


def dense(values: Matrix) -> Array:
    return values.toarray() if sp.issparse(values) else values


def concatenated(parts: Sequence[Matrix], axis: int = 0) -> Matrix:
    """The matrices end to end, in CSR if any is sparse."""
    if not any(map(sp.issparse, parts)):
        return np.concatenate(parts, axis)
    return (sp.vstack, sp.hstack)[axis](list(map(sp.csr_array, parts)), "csr")


def transposed(values: Matrix) -> Matrix:
    """values.T, in CSR if it is sparse."""
    return values.T.tocsr() if sp.issparse(values) else values.T


def rows_of(values: Matrix, rows: Any) -> Matrix:
    """values[rows]. For row numbers `take` is faster."""
    if isinstance(values, np.ndarray) and getattr(rows, "dtype", None) == np.intp:
        return values.take(rows, 0)
    return values[rows]


def columns_of(values: Matrix, columns: Indices) -> Matrix:
    """values[:, columns], in C order or as canonical CSR, which indexing does not give."""
    return values[:, columns].sorted_indices() if sp.issparse(values) else values.take(columns, 1)


def columns_at(X: sp.csr_array, positions: Any) -> sp.csr_array:
    """X[:, positions] for rising positions, in memory that does not depend on X's width."""
    wanted = np.asarray(positions)
    entries = X.tocoo()
    place = np.searchsorted(wanted, entries.col).clip(max=len(wanted) - 1)
    kept = wanted[place] == entries.col
    where = entries.row[kept].astype(np.int32), place[kept].astype(np.int32)
    return sp.csr_array((entries.data[kept], where), (X.shape[0], len(wanted)))


def extremes(X: Array) -> Array:
    """Each column's least and greatest value, shape (2, d). Both are NaN if it has none."""
    return np.array([extreme.reduce(X, initial=np.nan) for extreme in (np.fmin, np.fmax)])


def first_copies(X: Matrix) -> Indices:
    """For each row, the first row that equals it."""
    if sp.issparse(X):
        X = X.sorted_indices()
        X.eliminate_zeros()
        keys = [X.indices[a:z].tobytes() + X.data[a:z].tobytes() for a, z in pairwise(X.indptr)]
    else:
        keys = [row.tobytes() for row in X + 0.0]  # -0.0 + 0.0 is 0.0
    first: dict[bytes, int] = {}
    return np.array([first.setdefault(key, row) for row, key in enumerate(keys)], np.intp)


def require_finite(
    values: Matrix, name: str, remedy: str = "Every entry must be a finite number."
) -> None:
    refuse_entries(values, lambda x: ~np.isfinite(x), name, remedy)


def refuse_entries(
    values: Matrix, is_bad: Callable[[Array], Any], name: str, remedy: str, first_row: int = 0
) -> None:
    """Raise an error that names the first entry for which `is_bad` holds, if there is one."""
    bad = np.asarray(is_bad(stored(values)))
    if not bad.any():
        return
    first = int(bad.argmax())
    if sp.issparse(values):
        position = np.transpose(values.tocoo().coords)[first]
    else:
        position = np.array(np.unravel_index(first, bad.shape))
    position[:1] += first_row
    value = float(stored(values).flat[first])
    text = "NaN" if np.isnan(value) else f"{value:g}".replace("inf", "infinity")
    raise InputError(f"{name} has {text}{_place(position)}. {remedy}")


def _place(position: Any) -> str:
    if len(position) == 2:
        return f" in row {position[0]}, column {position[1]}"
    return f" at index {', '.join(map(str, position))}" if len(position) else ""


def _first_non_number(raw: NDArray[Any], source: Any) -> str:
    for position, cell in np.ndenumerate(raw):
        try:
            float(np.nan if cell is None else cell)
        except (TypeError, ValueError):
            if hasattr(source, "columns"):
                position = (position[0], repr(source.columns[position[1]]))
            return f", but has {excerpt(cell)}{_place(position)}"
    return ""


def _as_csr(values: Any, name: str, copy: bool) -> Matrix:
    if values.dtype.kind == "c":
        raise InputError(f"{name} must hold real numbers, not {values.dtype}; convert it first.")
    matrix = sp.csr_array(values)  # shares the arrays of one that is CSR already
    canonical = matrix.has_canonical_format
    copy = values.format == "csr" and (copy or not canonical)
    matrix.data = _contiguous(matrix.data, np.float64, copy)
    matrix.indices = _contiguous(matrix.indices, None, copy)
    matrix.indptr = _contiguous(matrix.indptr, None, copy)
    if not canonical:
        matrix.sum_duplicates()
    return matrix


def with_cells(pattern: Matrix, cells: Array) -> Matrix:
    """A CSR array that shares the indices of `pattern`, and holds these numbers."""
    return sp.csr_array((cells, pattern.indices, pattern.indptr), shape=pattern.shape)


def csr_arrays(X: Matrix) -> tuple[Array, Indices, Indices]:
    """(values, columns, starts). Unsigned indices spare a loop the test for a negative one."""
    columns = X.indices.view(f"u{X.indices.itemsize}")
    return read_only(X.data), read_only(columns), read_only(X.indptr.astype(np.uint64))


def product(values: Matrix, scale: Matrix) -> Matrix:
    """The broadcast elementwise product, in CSR if it is sparse."""
    keeps_cells = sp.issparse(values) and not sp.issparse(scale)  # SciPy would go by COO
    if keeps_cells and scale.shape == (1, values.shape[1]):
        cells = scale[0].take(values.indices).astype(float, copy=False)
        cells *= values.data
        return with_cells(values, cells)
    if keeps_cells and scale.shape == (values.shape[0], 1):
        return with_cells(values, values.data * np.repeat(scale[:, 0], np.diff(values.indptr)))
    found = values * scale
    return sp.csr_array(found) if sp.issparse(found) else found
