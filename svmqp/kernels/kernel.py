"""Kernels: k(x, z) = φ(x)·φ(z), for a feature map φ that is never written out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import EPS, Array, Matrix, as_floats, as_matrix, dense, rows_of
from svmqp.errors import InputError


class Tile(NamedTuple):
    """Rows, ready to be paired with others. `terms` and `reach` are the kernel's own."""

    rows: Matrix
    terms: Matrix = None
    reach: Any = None

    def take(self, rows: Any) -> Tile:
        return Tile(*(rows_of(part, rows) for part in self if part is not None))


@dataclass(frozen=True, repr=False)
class Kernel:
    """A positive semidefinite `function(A, B)` that gives k(a, b) for every pair of rows.

    Two options apply to samples with errors, which are lifted to Nyström features:

    - `landmarks`: the most features to use. The default is 256, and fewer past 131,072 rows.
    - `errors`: "jacobian" carries each covariance through the feature map, to first order.
      "isotropic" takes each row's mean variance to hold in every direction of feature space.
    """

    function: Callable[[Any, Any], Any] | None
    _: KW_ONLY
    landmarks: int | None = None
    errors: str = "jacobian"
    name: ClassVar[str] = "function"

    def __post_init__(self) -> None:
        if type(self) is Kernel and not callable(self.function):
            raise InputError(
                f"Kernel takes a function of two tables of rows, not {self.function!r}. "
                "The built-in kernels are Kernel.rbf() and Kernel.polynomial()."
            )
        if self.landmarks is not None:
            require_count(self.landmarks, "landmarks")
        if self.errors not in ("jacobian", "isotropic"):
            raise InputError(f"errors must be 'jacobian' or 'isotropic', not {self.errors!r}.")

    @staticmethod
    def rbf(gamma: float | str = "scale", **options: Any) -> Kernel:
        """exp(-γ‖x - z‖²). As in scikit-learn, "scale" is 1 / (d·X.var()) and "auto" is 1 / d."""
        from svmqp.kernels.formulas import Radial

        return Radial(None, gamma, **options)

    @staticmethod
    def polynomial(
        degree: int = 3, gamma: float | str = "scale", coef0: float = 0.0, **options: Any
    ) -> Kernel:
        """(γ x·z + coef0) ** degree, with scikit-learn's defaults."""
        from svmqp.kernels.formulas import Polynomial

        return Polynomial(None, gamma, degree, coef0, **options)

    def __repr__(self) -> str:
        return f"Kernel({getattr(self.function, '__name__', 'function')})"

    def __call__(self, A: Any, B: Any) -> Array:
        """k(a, b) for each row a of A and b of B, shape (len(A), len(B))."""
        A, B = as_matrix(A, "A"), as_matrix(B, "B")
        if A.shape[1] != B.shape[1]:
            raise InputError(f"A has {A.shape[1]} columns and B has {B.shape[1]}; they must agree.")
        kernel = self.fitted(B)
        left, right = kernel.tiles(A, B)
        return kernel.paired(left, kernel.facing(right))

    @property
    def always_definite(self) -> bool:
        """Whether it is positive semidefinite on any data."""
        return False

    def fitted(self, X: Matrix) -> Kernel:
        """The kernel with every setting that depends on the training rows fixed."""
        return self

    def centre(self, X: Matrix) -> Array | None:
        """A point among the rows, if the kernel is the same after a shift."""
        return None

    def tile(self, X: Matrix, centre: Array | None) -> Tile:
        return Tile(X)

    def tiles(self, A: Matrix, B: Matrix) -> tuple[Tile, Tile]:
        """Both tables about one centre, and stored as B is."""
        centre = self.centre(B)
        A = sp.csr_array(A) if sp.issparse(B) else dense(A)
        return self.tile(A, centre), self.tile(B, centre)

    def facing(self, tile: Tile) -> Tile:
        """The tile as the right side of `paired`."""
        return tile

    def paired(self, left: Tile, right: Tile) -> Array:
        assert self.function is not None
        shape = (left.rows.shape[0], right.rows.shape[0])
        usage = "It takes two tables, as in lambda A, B: A @ B.T."
        try:
            returned = self.function(left.rows, right.rows)
        except (TypeError, ValueError) as error:
            raise InputError(f"The kernel's function failed ({error}). {usage}") from error
        values = as_floats(dense(returned), "The kernel's result")
        if values.shape != shape:
            raise InputError(
                f"Given {shape[0]} and {shape[1]} rows, the kernel must return shape {shape}, not "
                f"{values.shape}. {usage}"
            )
        if not np.isfinite(values).all():
            raise InputError("The kernel returned NaN or infinity; it must be finite on the data.")
        return values.copy()

    def extended(self, A: Matrix, B: Matrix) -> Any:
        """The values in `np.longdouble`. Those that a user's function returns define it."""
        return self(A, B).astype(np.longdouble)

    def diagonal(self, X: Matrix) -> Array:
        """k(x, x), shape (n,)."""
        parts = (X[start : start + 128] for start in range(0, X.shape[0], 128))
        return np.concatenate([self(part, part).diagonal().copy() for part in parts])

    def rounding(self, terms: int, extended: bool) -> float:
        """A bound on a value's error over sqrt(k(x, x) k(z, z)), for rows of `terms` non-zeros."""
        return 0.0 if extended else (terms + 8) * EPS


def require_count(value: Any, name: str) -> None:
    if not isinstance(value, Integral) or value < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {value!r}.")
