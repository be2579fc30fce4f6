"""The RBF and polynomial kernels."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import EPS, Array, Indices, Matrix, as_positive, dense, stored
from svmqp.data.rows import as_rows
from svmqp.errors import InputError
from svmqp.kernels.kernel import Kernel, Tile, require_count
from svmqp.kernels.products import kernel_matrix

LONG_EPS = float(np.finfo(np.longdouble).eps)
# ‖x‖² + ‖z‖² - 2x·z cancels for close points far from the centre. Past this reach, which is
# sqrt(γ)‖x - centre‖, on both sides, the distance of close points is summed from differences.
_FAR = 4.0
# Smaller exponents give values that no sum notices, and subnormal numbers are slow.
_LEAST_EXPONENT = -200.0
_CELLS_AT_ONCE = 2**17


@dataclass(frozen=True, repr=False)
class Formula(Kernel, ABC):
    """A kernel that is known by name, and so can be differentiated and saved."""

    gamma: Any = "scale"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.gamma, str):
            object.__setattr__(self, "gamma", as_positive(self.gamma, "gamma"))
        elif self.gamma not in ("scale", "auto"):
            raise InputError(f"gamma must be positive, 'scale' or 'auto', not {self.gamma!r}.")

    def fitted(self, X: Matrix) -> Kernel:
        if not isinstance(self.gamma, str):
            return self
        spread = X.shape[1] * (_variance(X) if self.gamma == "scale" else 1)
        return replace(self, gamma=1 / spread if spread else 1.0)

    @abstractmethod
    def slopes(self, X: Array, Z: Array) -> Array:
        """The p in ∂k(x, z)/∂x = p·(z - x) if the kernel has a `centre`, and else in p·z."""


@dataclass(frozen=True, repr=False)
class Radial(Formula):
    name: ClassVar[str] = "rbf"

    def __repr__(self) -> str:
        return f"Kernel.rbf(gamma={self.gamma!r})"

    @property
    def always_definite(self) -> bool:
        return True

    def centre(self, X: Matrix) -> Array:
        if sp.issparse(X):
            return np.zeros(X.shape[1])
        return np.median(X[:: 1 + len(X) // 64], axis=0)

    def tile(self, X: Matrix, centre: Array | None) -> Tile:
        """The exponent is one product: (u, -½‖u‖², 1)·(v, 1, -½‖v‖²), u = sqrt(2γ)(x - centre)."""
        assert centre is not None
        u = (X - centre if centre.any() else X) * np.sqrt(2 * self.gamma)
        half = 0.5 * as_rows(u).squared_norms()
        ends = np.column_stack([-half, np.ones(len(half))])
        terms = sp.hstack([u, ends], format="csr") if sp.issparse(u) else np.hstack([u, ends])
        return Tile(X, terms, np.sqrt(half))

    def facing(self, tile: Tile) -> Tile:
        d = tile.rows.shape[1]
        terms = tile.terms[:, np.r_[:d, d + 1, d]].T
        return tile._replace(terms=terms.tocsr() if sp.issparse(terms) else terms)

    def paired(self, left: Tile, right: Tile) -> Array:
        exponent = dense(left.terms @ right.terms)
        reaches = left.reach.max(initial=0), right.reach.max(initial=0)
        if min(reaches) > _FAR:
            i, j = self._cancelling(exponent, left, right, sum(reaches) ** 2)
            exponent[i, j] = -self.gamma * _squared_distances(left.rows, i, right.rows, j)
        if sum(reaches) ** 2 > -_LEAST_EXPONENT:
            np.fmax(exponent, _LEAST_EXPONENT, out=exponent)
        return np.exp(exponent, out=exponent)

    @staticmethod
    def _cancelling(
        exponent: Array, left: Tile, right: Tile, size: float
    ) -> tuple[Indices, Indices]:
        """The far pairs whose value is too large to hide the rounding of terms of this `size`."""
        doubt = (left.terms.shape[1] + 8) * EPS * size
        rows = np.flatnonzero(left.reach > _FAR)
        hidden = exponent[rows] < np.log(4 * _FAR**2) - np.log(size) - doubt
        i, j = np.nonzero(~hidden & (right.reach > _FAR))
        return rows[i], j

    def extended(self, A: Matrix, B: Matrix) -> Any:
        A, B = A.astype(np.longdouble), B.astype(np.longdouble)
        i, j = np.indices((A.shape[0], B.shape[0])).reshape(2, -1)
        return np.exp(-self.gamma * _squared_distances(A, i, B, j)).reshape(A.shape[0], -1)

    def diagonal(self, X: Matrix) -> Array:
        return np.ones(X.shape[0])

    def rounding(self, terms: int, extended: bool) -> float:
        # At a distance t the exponent's terms add up to (2·_FAR + t)², and exp(-t²) damps them.
        return (terms + 4) * LONG_EPS if extended else (2 * _FAR**2 + 2) * (terms + 8) * EPS

    def slopes(self, X: Array, Z: Array) -> Array:
        values = kernel_matrix(self, X, Z)
        values *= 2 * self.gamma
        return values


@dataclass(frozen=True, repr=False)
class Polynomial(Formula):
    degree: int = 3
    coef0: float = 0.0
    name: ClassVar[str] = "poly"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count(self.degree, "degree")
        if not isinstance(self.coef0, Real) or not np.isfinite(float(self.coef0)):
            raise InputError(f"coef0 must be a finite number, not {self.coef0!r}.")

    def __repr__(self) -> str:
        return f"Kernel.polynomial({self.degree}, gamma={self.gamma!r}, coef0={self.coef0:g})"

    @property
    def always_definite(self) -> bool:
        return self.coef0 >= 0

    def paired(self, left: Tile, right: Tile) -> Array:
        return self._raised(dense(left.rows @ right.rows.T), self.degree)

    def extended(self, A: Matrix, B: Matrix) -> Any:
        return self._raised(dense(A.astype(np.longdouble) @ B.T), self.degree)

    def diagonal(self, X: Matrix) -> Array:
        return self._raised(as_rows(X).squared_norms(), self.degree)

    def rounding(self, terms: int, extended: bool) -> float:
        return self.degree * (terms + 4) * (LONG_EPS if extended else EPS)

    def slopes(self, X: Array, Z: Array) -> Array:
        return self.degree * self.gamma * self._raised(X @ Z.T, self.degree - 1)

    def _raised(self, products: Array, degree: int) -> Array:
        """(γ·products + coef0) ** degree by multiplying, which is many times faster than `pow`."""
        base = self.gamma * products + self.coef0
        result = np.ones_like(base)
        for bit in f"{degree:b}":
            result *= result
            if bit == "1":
                result *= base
        return result


def _variance(X: Matrix) -> float:
    """The variance of all cells together."""
    values, cells = stored(X), X.shape[0] * X.shape[1]
    mean = values.sum() / cells
    return float((np.square(values - mean).sum() + (cells - values.size) * mean**2) / cells)


def _squared_distances(A: Matrix, i: Indices, B: Matrix, j: Indices) -> Array:
    """‖A[i] - B[j]‖² pair by pair, from the differences."""
    squares = np.empty(len(i), A.dtype)
    step = 1 + _CELLS_AT_ONCE // (1 + stored(A).size // A.shape[0] + stored(B).size // B.shape[0])
    for start in range(0, len(i), step):
        at = slice(start, start + step)
        offsets = A[i[at]] - B[j[at]]
        squares[at] = (offsets * offsets).sum(axis=1)
    return squares
