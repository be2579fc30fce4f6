"""A table of samples with error bars."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import scipy.sparse as sp

from svmqp.data.alignment import errors_in_order, feature_places, in_feature_order
from svmqp.data.arrays import (
    Array,
    Matrix,
    as_flag,
    as_matrix,
    as_vector,
    columns_of,
    read_only,
    refuse_entries,
    stored,
)
from svmqp.data.covariance import Covariance, no_errors
from svmqp.data.error_forms import structure
from svmqp.data.export import as_frame
from svmqp.data.quantities import in_units_of
from svmqp.data.tables.frames import as_pandas
from svmqp.data.transforms import affine, mapped
from svmqp.errors import InputError
from svmqp.runtime.resources import require_room


class Gaussians:
    """n samples xᵢ ~ N(meanᵢ, Σᵢ) in d dimensions. It goes wherever an X goes.

    `mean` is (n, d): dense, sparse or on Dask. NaN marks a missing value. Give at most one of:

    - `std` or `var`: independent errors, as a scalar, (d,), (n, 1) or (n, d), which may be sparse.
      A 1-D array is refused when n = d
    - `cov`: full covariances, (d, d) or (n, d, d). They may be singular
    - `factor`: F with Σ = F Fᵀ, (d, k) or (n, d, k)

    Labelled errors are matched to the features by name, and errors with a unit are converted to
    that of `mean`. A masked value is missing. `data[rows]` and `data[rows, columns]` keep the
    errors with their values; columns go by position, name, slice or mask.

    The arrays are copied, unless they are read-only memory maps. `copy=False` lends them instead:
    they must then stay as they are for as long as these samples, or a problem on them, are in use.
    """

    def __new__(cls, mean: Any = None, **errors: Any) -> Gaussians:
        from svmqp.data.lazy.gaussians import LazyGaussians

        return super().__new__(LazyGaussians if is_lazy(mean) else cls)

    def __init__(
        self,
        mean: Any,
        *,
        std: Any = None,
        var: Any = None,
        cov: Any = None,
        factor: Any = None,
        copy: bool = True,
    ) -> None:
        forms = {"std": std, "var": var, "cov": cov, "factor": factor}
        given = [form for form in forms if forms[form] is not None]
        if len(given) > 1:
            raise InputError(f"Give the errors once: {' and '.join(given)} were both passed.")
        form: Any = given[0] if given else None
        mean = as_pandas(mean)
        self._names = column_names(mean)
        self._read(mean, form, as_pandas(forms.get(form)), as_flag(copy, "copy"))

    def _read(self, mean: Any, form: Any, values: Any, copy: bool) -> None:
        """Check and keep the rows. `form` names the argument that gave the errors, if any did."""
        self._mean = as_matrix(mean, "mean", copy)
        self._noise = no_errors(self.shape[1])
        if form is not None:
            values = in_units_of(mean, form, errors_in_order(form, values, mean))
            noise = structure(form, values, self._mean, copy)
            entries = stored(noise.values)
            if entries[:1].any() or entries.any():  # the first row nearly always spares a pass
                self._noise = noise

    @classmethod
    def assemble(
        cls, mean: Matrix, noise: Covariance, feature_names: tuple[str, ...] | None = None
    ) -> Gaussians:
        """A table from parts that are already checked."""
        table = object.__new__(cls)
        table._mean = mean
        table._noise = noise
        table._names = feature_names
        return table

    @classmethod
    def from_frame(
        cls, frame: Any, features: Any = None, *, errors: Any = None, missing: Any = None
    ) -> Gaussians:
        """A data frame's `features` (default: its numeric columns), each with its error column.

        The frame is pandas', polars', pyarrow's, astropy's or Dask's. Errors are found by their
        names, such as x_err, e_x, x_ivar, or x_err1 with x_err2, and x_y_corr correlates two.
        `errors={"x": "dx", "y": ("up", "down"), "z": None}` overrides the names. Sentinels such as
        -999 are missing values; `missing` lists them instead, and `[]` has none. A text column in
        `features` is one-hot coded. x_std, x_sd and x_var are errors unless they are among
        `features`. Warnings tell what was decided.
        """
        if is_lazy(frame):
            from svmqp.data.lazy.frames import read_frame

            return read_frame(frame, features, errors, missing)
        from svmqp.data.tables.from_frame import survey_frame
        from svmqp.data.tables.table import Table

        table = Table.of_frame(frame)
        return survey_frame(table, features, errors, missing).reader.rows(table)

    @property
    def mean(self) -> Matrix:
        return self._mean

    @property
    def std(self) -> Matrix:
        """Each value's standard deviation, shape (n, d)."""
        std = self._noise.deviations
        return std if sp.issparse(std) else np.broadcast_to(std, self.shape)

    @property
    def noise(self) -> Covariance:
        """The covariances, in their compact structure."""
        return self._noise

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The columns' names, if the means came from a data frame."""
        return self._names

    @property
    def shape(self) -> tuple[int, int]:
        return self._mean.shape

    @property
    def ndim(self) -> int:
        return 2

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Gaussians:
        """data[rows], or data[rows, columns] with the columns by position or by name."""
        rows, columns = rows_and_columns(key)
        mean = self._mean
        noise = self._noise
        names = self._names
        if rows is not None:
            if not isinstance(rows, slice):
                rows = np.atleast_1d(rows) if np.size(rows) else np.zeros(0, np.intp)
            mean = mean[rows]
            noise = noise.take(rows)
        if columns is not None:
            places = feature_places(columns, names, self.shape[1])
            mean = columns_of(mean, places)
            if np.diff(np.sort(places)).all():
                noise = noise.on_columns(places)
            else:  # a column that is chosen twice is correlated with itself
                noise = noise.mapped(1.0 * (places[:, None] == np.arange(noise.d)))
            names = names and tuple(names[j] for j in places)
        return _frozen(mean, noise, names)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise InputError(
            "Converting Gaussians to an array would drop the errors. Use data.mean for the values "
            "alone, data[:, columns] to choose features, svmqp.estimators.GaussianScaler to "
            "standardise, or data.to_frame() for a tool that takes a data frame, such as "
            "permutation_importance."
        )

    def __repr__(self) -> str:
        errors = "no errors" if self._noise.exact else f"{type(self._noise).__name__} covariance"
        return f"<Gaussians: {self.shape[0]} rows, {self.shape[1]} features, {errors.lower()}>"

    def spread(self, w: Any) -> Array:
        """sqrt(wᵀΣᵢw), the standard deviation of each row's score, shape (n,)."""
        w = as_vector(in_feature_order(w, self._names, "w"), "w", self.shape[1], "feature")
        return np.broadcast_to(self._noise.spread(w), len(self)).copy()

    def covariances(self) -> Array:
        """Every Σᵢ as a dense array, shape (n, d, d)."""
        shape = (*self.shape, self.shape[1])
        require_room(shape, "covariances()", "Use spread(w), or data[rows].covariances().")
        matrices = self._noise.matrices()
        return np.broadcast_to(matrices, shape).copy() if self._noise.shared else matrices

    def to_frame(self) -> Any:
        """A data frame that `from_frame` reads back: x, x_err, and x_y_corr where errors correlate.

        Features that have no names become x0, x1, …
        """
        return as_frame(self._mean, self._noise, self._names)

    def affine(self, A: Any, shift: Any = 0, names: Any = None) -> Gaussians:
        """The samples A x + shift. A is (d', d), or a scalar or (d,) that scales the columns.

        `names` are the new features'; scaled columns keep theirs. If A is a frame, its columns are
        matched to the features, with 0 for any that it leaves out, and its index gives the names.
        """
        A = as_pandas(A)
        if names is None and hasattr(A, "iloc") and A.ndim == 2:
            names = column_names(A.T)
        A = in_feature_order(A, self._names, "A", 0 if np.ndim(A) == 2 else 1)
        outputs = len(A) if np.ndim(A) == 2 else self.shape[1]
        if names is not None:
            names = (names,) if isinstance(names, str) else tuple(names)
            if len(names) != outputs or not all(isinstance(name, str) for name in names):
                raise InputError(f"names must hold text for each of {outputs} new features.")
        elif np.ndim(A) < 2:
            names = self._names
        shift = in_feature_order(shift, names, "shift", 0)
        return _frozen(*affine(self._mean, self._noise, A, shift), names)

    def map(
        self, f: Callable[[Array], Array], derivative: Callable[[Array], Array], columns: Any = None
    ) -> Gaussians:
        """The samples f(x), elementwise and to first order: each error is multiplied by f'(x).

        With `columns`, by position or by name, the other features stay as they are.
        """
        places = feature_places(... if columns is None else columns, self._names, self.shape[1])
        return _frozen(*mapped(self._mean, self._noise, f, derivative, places), self._names)


def _frozen(mean: Matrix, noise: Covariance, names: tuple[str, ...] | None) -> Gaussians:
    """Problems share a table's arrays, so those that users can reach are read-only."""
    return Gaussians.assemble(mean if sp.issparse(mean) else read_only(mean), noise, names)


def rows_and_columns(key: Any) -> tuple[Any, Any]:
    """The two parts of an index. None stands for all."""
    parts = key if isinstance(key, tuple) else (key,)
    if len(parts) > 2:
        raise InputError("Gaussians are indexed as data[rows] or data[rows, columns].")
    rows, columns = (
        None if part is ... or (isinstance(part, slice) and part == slice(None)) else part
        for part in (*parts, ..., ...)[:2]
    )
    if isinstance(rows, str) or (isinstance(rows, list) and rows and isinstance(rows[0], str)):
        raise InputError(f"The first index is for rows; use data[:, {rows!r}] for columns.")
    return rows, columns


def as_gaussians(X: Any, copy: bool = False) -> Gaussians:
    """`X` itself, or its rows as samples that have no errors.

    Whoever keeps the result after its caller has control again must ask for a `copy`. Gaussians
    need none: they own their arrays, or were lent them.
    """
    copy = as_flag(copy, "copy")
    if isinstance(X, Gaussians):
        return X
    if is_lazy(X):
        return Gaussians(X)
    X = as_pandas(X)
    return exact_rows(as_matrix(X, "X", copy), column_names(X))


def exact_rows(mean: Matrix, feature_names: tuple[str, ...] | None = None) -> Gaussians:
    """Samples that have no errors, from values that are already checked."""
    return Gaussians.assemble(mean, no_errors(mean.shape[1]), feature_names)


def is_lazy(X: Any) -> bool:
    """Whether `X` is a Dask collection, or Gaussians of one."""
    return hasattr(type(X), "__dask_graph__") or hasattr(type(X), "of_parts")


def require_complete(mean: Matrix, first_row: int = 0) -> None:
    """Refuse missing and infinite values."""
    with np.errstate(all="ignore"):
        if np.isfinite(stored(mean).sum()):  # one pass; if it overflows, nothing is found below
            return
    remedy = "Fill missing values with svmqp.estimators.Deconvolver, or leave the row out."
    refuse_entries(mean, np.isnan, "X", remedy, first_row)
    refuse_entries(mean, np.isinf, "X", "Correct the value or leave the row out.", first_row)


def column_names(X: Any) -> tuple[str, ...] | None:
    names = tuple(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None
