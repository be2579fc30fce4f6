"""A table of samples with error bars."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import scipy.sparse as sp

from svmqp.data.alignment import errors_in_order
from svmqp.data.arrays import (
    Array,
    Matrix,
    as_flag,
    as_floats,
    as_matrix,
    as_vector,
    refuse_entries,
    require_finite,
    stored,
)
from svmqp.data.covariance import Covariance, no_errors
from svmqp.data.error_forms import structure
from svmqp.errors import InputError
from svmqp.runtime.resources import require_room


class Gaussians:
    """n samples xᵢ ~ N(meanᵢ, Σᵢ) in d dimensions. It goes wherever an X goes.

    `mean` is (n, d): dense, sparse or on Dask. NaN marks a missing value. Give at most one of:

    - `std` or `var`: independent errors, as a scalar, (d,), (n, 1) or (n, d)
    - `cov`: full covariances, (d, d) or (n, d, d)
    - `factor`: F with Σ = F Fᵀ, (d, k) or (n, d, k)

    The arrays are copied, unless they are read-only memory maps. `copy=False` lends them instead:
    they must then stay as they are for as long as these samples, or a problem on them, are in use.
    """

    def __new__(cls, mean: Any = None, **errors: Any) -> Gaussians:
        if is_lazy(mean):
            from svmqp.data.lazy.gaussians import LazyGaussians

            return super().__new__(LazyGaussians)
        return super().__new__(cls)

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
        form, values = given_errors(std=std, var=var, cov=cov, factor=factor)
        self._names = column_names(mean)
        self._mean = as_matrix(mean, "mean", as_flag(copy, "copy"))
        self._noise = no_errors(self.shape[1])
        if form is not None:
            noise = structure(form, errors_in_order(form, values, mean), self._mean, copy)
            entries = stored(noise.values)
            if entries.flat[:1000].any() or entries.any():  # the first few nearly always tell
                self._noise = noise

    @classmethod
    def assemble(
        cls, mean: Matrix, noise: Covariance, feature_names: tuple[str, ...] | None = None
    ) -> Gaussians:
        """A table from parts that are already checked."""
        table = cls.__new__(cls)
        table._mean, table._noise, table._names = mean, noise, feature_names
        return table

    @classmethod
    def from_frame(cls, frame: Any, features: Any = None, *, errors: Any = None) -> Gaussians:
        """A data frame's `features` (default: its numeric columns), each with its error column.

        The error of `x` is x_err, x_error, x_std, x_sd, x_se, x_sigma, e_x, err_x, sig_x or
        sigma_x; the variance x_var; or the mean size of x_err1 and x_err2. x_y_corr correlates two
        errors. `errors={"x": "dx", "y": ("up", "down"), "z": None}` overrides the names.
        A missing error becomes the largest in its column, and a warning counts them.
        """
        from svmqp.data.tables.reading import from_frame

        return from_frame(frame, features, errors)

    @property
    def mean(self) -> Matrix:
        return self._mean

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

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> Gaussians:
        if isinstance(rows, tuple):
            rows, *columns = rows
            if not all(c is ... or (isinstance(c, slice) and c == slice(None)) for c in columns):
                raise InputError("Gaussians are indexed by row; select columns with affine(A).")
        if rows is ...:
            return self
        if not isinstance(rows, slice):
            rows = np.atleast_1d(rows) if np.size(rows) else np.zeros(0, np.intp)
        return self.assemble(self._mean[rows], self._noise.take(rows), self._names)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise InputError(
            "Converting Gaussians to an array would drop the errors. Use data.mean for the values "
            "alone, or svmqp.estimators.GaussianScaler to standardise values and errors together."
        )

    def __repr__(self) -> str:
        errors = "no errors" if self._noise.exact else f"{type(self._noise).__name__} covariance"
        return f"<Gaussians: {self.shape[0]} rows, {self.shape[1]} features, {errors.lower()}>"

    def spread(self, w: Any) -> Array:
        """sqrt(wᵀΣᵢw), the standard deviation of each row's score, shape (n,)."""
        spread = self._noise.spread(as_vector(w, "w", self.shape[1], "feature"))
        return np.broadcast_to(spread, len(self)).copy()

    def covariances(self) -> Array:
        """Every Σᵢ as a dense array, shape (n, d, d)."""
        shape = (*self.shape, self.shape[1])
        require_room(shape, "covariances()", "Use spread(w), or data[rows].covariances().")
        matrices = self._noise.matrices()
        return np.broadcast_to(matrices, shape).copy() if self._noise.shared else matrices

    def affine(self, A: Any, shift: Any = 0) -> Gaussians:
        """The samples A x + shift. A is (d', d), or a scalar or (d,) that scales the columns."""
        A, shift, d = as_floats(A, "A"), as_floats(shift, "shift"), self.shape[1]
        require_finite(A, "A")
        require_finite(shift, "shift")
        if A.ndim > 2 or A.shape[-1:] not in ((), (d,)):
            raise InputError(f"A must be a scalar or have shape ({d},) or (k, {d}), not {A.shape}.")
        if A.ndim == 2:
            mean, noise, names = self._mean @ A.T, self._noise.mapped(A), None
        else:
            scale = A.reshape(1, -1)
            mean, noise, names = self._mean * scale, self._noise.scaled(scale), self._names
        if shift.shape not in ((), mean.shape[1:]):
            raise InputError(
                f"shift must be a scalar or have shape {mean.shape[1:]}, not {shift.shape}."
            )
        if not sp.issparse(mean):
            return self.assemble(mean + shift, noise, names)
        if shift.any():
            raise InputError("A shift would make the sparse mean dense; leave shift at 0.")
        return self.assemble(sp.csr_array(mean), noise, names)

    def map(self, f: Callable[[Array], Array], derivative: Callable[[Array], Array]) -> Gaussians:
        """The samples f(x), elementwise and to first order: each error is multiplied by f'(x)."""
        if sp.issparse(self._mean):
            raise InputError("map needs a dense mean; build the Gaussians from mean.toarray().")
        with np.errstate(all="ignore"):
            mean = as_floats(f(self._mean), "f(mean)")
            slope = as_floats(derivative(self._mean), "derivative(mean)")
        if mean.shape != self.shape or slope.shape not in ((), self.shape[1:], self.shape):
            raise InputError(f"f and derivative must act elementwise and return {self.shape}.")
        present = ~np.isnan(self._mean)
        for name, values in (("f(mean)", mean), ("derivative(mean)", slope)):
            remedy = "Keep the values inside the function's domain."
            require_finite(np.where(present, values, 0), name, remedy)
        return self.assemble(mean, self._noise.scaled(np.where(present, slope, 0)), self._names)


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
    return exact_rows(as_matrix(X, "X", copy), column_names(X))


def exact_rows(mean: Matrix, feature_names: tuple[str, ...] | None = None) -> Gaussians:
    """Samples that have no errors, from values that are already checked."""
    return Gaussians.assemble(mean, no_errors(mean.shape[1]), feature_names)


def is_lazy(X: Any) -> bool:
    """Whether `X` is a Dask collection, or Gaussians of one."""
    return hasattr(type(X), "__dask_graph__") or hasattr(type(X), "of_parts")


def given_errors(
    std: Any = None, var: Any = None, cov: Any = None, factor: Any = None
) -> tuple[Any, Any]:
    """The name and value of the one argument that was passed, or (None, None)."""
    forms = {"std": std, "var": var, "cov": cov, "factor": factor}
    given = {name: values for name, values in forms.items() if values is not None}
    if len(given) > 1:
        raise InputError(f"Give the errors once: {' and '.join(given)} were both passed.")
    return next(iter(given.items()), (None, None))


def require_complete(mean: Matrix, first_row: int = 0) -> None:
    """Refuse missing and infinite values."""
    if np.isfinite(stored(mean).min(initial=0)) and np.isfinite(stored(mean).max(initial=0)):
        return
    remedy = "Fill missing values with svmqp.estimators.Deconvolver, or leave the row out."
    refuse_entries(mean, np.isnan, "X", remedy, first_row)
    refuse_entries(mean, np.isinf, "X", "Correct the value or leave the row out.", first_row)


def column_names(X: Any) -> tuple[str, ...] | None:
    names = tuple(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None
