"""Kernels: k(x, z) = φ(x)·φ(z), for a feature map φ that is never written out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import (
    EPS,
    Array,
    Matrix,
    as_floats,
    as_matrix,
    dense,
    require_count,
)
from svmqp.data.doubled import Doubled
from svmqp.errors import InputError
from svmqp.kernels.precision import lifted

ERRORS = ("moments", "jacobian", "isotropic")
# Each built-in kernel's class enters itself here when `svmqp.kernels` is imported.
BUILT_IN: dict[str, Any] = {}
# A function gives k(x, x) only as the diagonal of a block, so the blocks are kept small.
DIAGONAL_BLOCK_ROWS = 128
# The roundings that a value may go through beyond those of its sum over the columns.
OTHER_ROUNDINGS = 8


class Tile(NamedTuple):
    """Rows, with what a kernel works out once before it pairs them with others.

    A formula is a function of the product of both sides' `terms`. For the RBF kernel, `reach` is
    sqrt(γ)‖x - centre‖. For a precomputed one, `terms` are the rows' numbers.
    """

    rows: Matrix
    terms: Matrix = None
    reach: Any = None

    def take(self, rows: Any) -> Tile:
        return Tile(*(part[rows] for part in self if part is not None))


@dataclass(frozen=True)
class Kernel:
    """A positive semidefinite `function(A, B)` that gives k(a, b) for every pair of rows.

    Two options apply to samples with errors, which are lifted to Nyström features:

    - `landmarks`: the most features to use. The default is 256, and fewer on a long table.
    - `errors`: "moments" matches the mean and covariance of each row's features.
      "jacobian" carries each covariance through the feature map to first order, which is quicker.
      "isotropic" takes each row's mean variance to hold in every direction of feature space.
    """

    function: Callable[[Any, Any], Any] | None
    _: KW_ONLY
    landmarks: int | None = None
    errors: str = "moments"
    name: ClassVar[str] = "function"

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            BUILT_IN[cls.name] = cls

    def __post_init__(self) -> None:
        if type(self) is Kernel and not callable(self.function):
            raise InputError(
                f"Kernel takes a function of two tables of rows, not {self.function!r}. "
                "The built-in kernels are Kernel.rbf() and Kernel.polynomial()."
            )
        if self.landmarks is not None:
            require_count(self.landmarks, "landmarks")
        if self.errors not in ERRORS:
            raise InputError(f"errors must be one of {ERRORS}, not {self.errors!r}.")

    @staticmethod
    def rbf(gamma: float | str = "scale", **options: Any) -> Kernel:
        """exp(-γ‖x - z‖²). As in scikit-learn, "scale" is 1 / (d·X.var()) and "auto" is 1 / d."""
        return BUILT_IN["rbf"](None, gamma, **options)

    @staticmethod
    def polynomial(
        degree: int = 3, gamma: float | str = "scale", coef0: float = 0.0, **options: Any
    ) -> Kernel:
        """(γ x·z + coef0) ** degree, with scikit-learn's defaults."""
        return BUILT_IN["poly"](None, gamma, degree, coef0, **options)

    @staticmethod
    def precomputed() -> Kernel:
        """X holds the kernel's values: a column for each training row, so square in training."""
        return BUILT_IN["precomputed"](None)

    def __repr__(self) -> str:
        return f"Kernel({getattr(self.function, '__name__', 'function')})"

    def __call__(self, A: Any, B: Any) -> Array:
        """k(a, b) for each row a of A and b of B, shape (len(A), len(B))."""
        A = as_matrix(A, "A")
        B = as_matrix(B, "B")
        if A.shape[1] != B.shape[1]:
            raise InputError(f"A has {A.shape[1]} columns and B has {B.shape[1]}; they must agree.")
        return self.fitted(B)._values(A, B)

    def _values(self, A: Matrix, B: Matrix) -> Array:
        left, right = self.tiles(A, B)
        return self.paired(left, self.facing(right))

    @property
    def always_definite(self) -> bool:
        """Whether it is positive semidefinite on any data."""
        return False

    def dimensions(self, columns: int) -> float:
        """How many the feature space has, for rows of so many columns, if that is known."""
        return np.inf

    def fitted(self, X: Matrix) -> Kernel:
        """The kernel with every setting that depends on the training rows fixed."""
        return self

    def on_points(self, X: Matrix) -> tuple[Kernel, Matrix]:
        """The kernel that pairs the training rows, and the points that stand for them."""
        return self, X

    def for_new_rows(self) -> Kernel:
        """The kernel that a model keeps, to pair new rows with those points."""
        return self

    def for_long_tables(self) -> Kernel:
        """The same kernel, faster where that repays the time to load a compiled loop."""
        return self

    def centre(self, X: Matrix) -> Array | None:
        """A point among the rows, if the kernel is the same after a shift."""
        return None

    def tile(self, X: Matrix, centre: Array | None) -> Tile:
        return Tile(X)

    def tiles(self, A: Matrix, B: Matrix) -> tuple[Tile, Tile]:
        """Both tables about one centre, and stored as B is."""
        centre = self.centre(B)
        right = self.tile(B, centre)
        return right if A is B else self.tile_like(A, B, centre), right

    def tile_like(self, A: Matrix, B: Matrix, centre: Array | None) -> Tile:
        """A as the left side of `paired`, when B is the right."""
        return self.tile(sp.csr_array(A) if sp.issparse(B) else dense(A), centre)

    def facing(self, tile: Tile) -> Tile:
        """The tile as the right side of `paired`."""
        return tile

    def paired(self, left: Tile, right: Tile) -> Array:
        """The values for every pair of rows, in a new array."""
        assert self.function is not None
        shape = (left.rows.shape[0], right.rows.shape[0])
        usage = "It takes two tables, as in lambda A, B: A @ B.T."
        try:
            # It gets copies, which it is free to write to.
            returned = self.function(left.rows.copy(), right.rows.copy())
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

    def doubled(self, A: Matrix, B: Matrix) -> Doubled:
        """The values in doubled precision. Those that a user's function returns define it."""
        return lifted(self._values(A, B))

    def diagonal(self, X: Matrix) -> Array:
        """k(x, x), shape (n,)."""
        starts = range(0, X.shape[0], DIAGONAL_BLOCK_ROWS)
        parts = (X[start : start + DIAGONAL_BLOCK_ROWS] for start in starts)
        return np.concatenate([self(part, part).diagonal().copy() for part in parts])

    def rounding(self, terms: int, doubled: bool) -> float:
        """A bound on a value's error over sqrt(k(x, x) k(z, z)), for rows of `terms` non-zeros."""
        return 0.0 if doubled else (terms + OTHER_ROUNDINGS) * EPS
