"""The RBF and polynomial kernels."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import (
    EPS,
    Array,
    Indices,
    Matrix,
    as_positive,
    concatenated,
    dense,
    product,
    require_count,
    stored,
    transposed,
)
from svmqp.data.doubled import Doubled
from svmqp.data.rows import as_rows
from svmqp.errors import InputError
from svmqp.kernels import precision
from svmqp.kernels.kernel import OTHER_ROUNDINGS, Kernel, Tile
from svmqp.kernels.loops import EXPONENTIAL, LEAST_EXPONENT, POWER, Source, exponentiate
from svmqp.kernels.precision import inner_products, lifted, product_rounding, squared_lengths
from svmqp.kernels.products import kernel_matrix, slabs
from svmqp.runtime.compiling import compiled

# ‖x‖² + ‖z‖² - 2x·z cancels for close points far from the centre. Past this reach, which is
# sqrt(γ)‖x - centre‖, on both sides, the distance of close points is summed from differences.
FAR = 4.0
# The same in doubled precision, which has 16 more digits to lose, and takes no centre.
_DOUBLED_FAR = 100.0
# Any point among the rows will do for a centre, so it is the median of only this many.
_CENTRE_FROM_ROWS = 64


@dataclass(frozen=True, repr=False)
class Formula(Kernel, ABC):
    """A kernel that is known by name, and so can be differentiated."""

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
    def source(self, X: Array) -> tuple[Source, float]:
        """How a compiled loop gets the values among dense rows, and their `rounding`."""

    @abstractmethod
    def slopes(self, X: Array, Z: Array) -> Array:
        """The p in ∂k(x, z)/∂x = p·(z - x) if the kernel has a `centre`, and else in p·z."""


@dataclass(frozen=True)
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
        some = X[:: 1 + len(X) // _CENTRE_FROM_ROWS]
        return np.sort(some, axis=0)[len(some) // 2]

    def tile(self, X: Matrix, centre: Array | None) -> Tile:
        """The exponent is one product: (u, -½‖u‖², 1)·(v, 1, -½‖v‖²), u = sqrt(2γ)(x - centre)."""
        assert centre is not None
        u = (X - centre if centre.any() else X) * np.sqrt(2 * self.gamma)
        half = 0.5 * as_rows(u).squared_norms()
        ends = np.column_stack([-half, np.ones(len(half))])
        return Tile(X, concatenated([u, ends], axis=1), np.sqrt(half))

    def facing(self, tile: Tile) -> Tile:
        d = tile.rows.shape[1]
        return tile._replace(terms=transposed(tile.terms[:, np.r_[:d, d + 1, d]]))

    def paired(self, left: Tile, right: Tile) -> Array:
        exponent = dense(left.terms @ right.terms)
        reaches = left.reach.max(initial=0), right.reach.max(initial=0)
        if min(reaches) > FAR:
            i, j = self._cancelling(exponent, left, right, sum(reaches) ** 2)
            exponent[i, j] = -self.gamma * _squared_distances(left.rows, i, right.rows, j)
        if sum(reaches) ** 2 > -LEAST_EXPONENT:
            np.fmax(exponent, LEAST_EXPONENT, out=exponent)  # also mends an overflow's NaN
        self._exponentiate(exponent.ravel("K"))
        return exponent

    def _exponentiate(self, values: Array) -> None:
        np.exp(values, out=values)

    def for_long_tables(self) -> Kernel:
        return _CompiledRadial(None, self.gamma)

    @staticmethod
    def _cancelling(
        exponent: Array, left: Tile, right: Tile, size: float
    ) -> tuple[Indices, Indices]:
        """The far pairs whose value is too large to hide the rounding of terms of this `size`."""
        doubt = (left.terms.shape[1] + OTHER_ROUNDINGS) * EPS * size
        rows = np.flatnonzero(left.reach > FAR)
        hidden = exponent[rows] < np.log(4 * FAR**2) - np.log(size) - doubt
        i, j = np.nonzero(~hidden & (right.reach > FAR))
        return rows[i], j

    def doubled(self, A: Matrix, B: Matrix) -> Doubled:
        A, B = _used_columns(A, B)
        U = lifted(A)
        V = lifted(B)
        left = squared_lengths(U)
        right = squared_lengths(V)
        products = inner_products(U, V)
        squares = left[:, None] + right - products - products
        least = self.gamma * np.minimum.outer(left.high, right.high)
        doubt = np.sqrt(EPS) * least  # far more than the cancellation can be
        i, j = np.nonzero(
            (least > _DOUBLED_FAR**2) & (self.gamma * squares.high < doubt - LEAST_EXPONENT)
        )
        for at in slabs(len(i), A.shape[1]):
            close = squared_lengths(U[i[at]] - V[j[at]])
            squares.high[i[at], j[at]] = close.high
            squares.low[i[at], j[at]] = close.low
        exponent = squares * Doubled(-self.gamma)
        kept = exponent.high > LEAST_EXPONENT
        return precision.exponential(
            Doubled(np.where(kept, exponent.high, LEAST_EXPONENT), np.where(kept, exponent.low, 0))
        )

    def diagonal(self, X: Matrix) -> Array:
        return np.ones(X.shape[0])

    def rounding(self, terms: int, doubled: bool) -> float:
        # At a distance t the exponent's terms add up to (2·FAR + t)², and exp(-t²) damps them.
        if doubled:  # a difference of rows may have twice the non-zeros
            return 8 * _DOUBLED_FAR**2 * product_rounding(2 * terms) + precision.EXP_ROUNDING
        return self._rounding_within(FAR, terms)

    @staticmethod
    def _rounding_within(reach: float, terms: int) -> float:
        return (2 * reach**2 + 2) * (terms + OTHER_ROUNDINGS) * EPS

    def source(self, X: Array) -> tuple[Source, float]:
        tile = self.tile(X, self.centre(X))
        source = Source.of(EXPONENTIAL, tile.terms, self.facing(tile).terms.T)
        return source, self._rounding_within(max(tile.reach.max(), FAR), X.shape[1])

    def slopes(self, X: Array, Z: Array) -> Array:
        return kernel_matrix(self, X, Z) * (2 * self.gamma)


class _CompiledRadial(Radial):
    def _exponentiate(self, values: Array) -> None:
        compiled(exponentiate)(values)


@dataclass(frozen=True)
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

    def dimensions(self, columns: int) -> float:
        """One for each monomial."""
        return math.comb(columns + (self.coef0 != 0) + self.degree - 1, self.degree)

    def tile(self, X: Matrix, centre: Array | None) -> Tile:
        """The base is one product: (x, 1)·(γz, coef0)."""
        return Tile(X, concatenated([X, np.ones((X.shape[0], 1))], axis=1))

    def facing(self, tile: Tile) -> Tile:
        scale = np.append(np.full(tile.rows.shape[1], self.gamma), self.coef0)
        return tile._replace(terms=transposed(product(tile.terms, scale[None])))

    def paired(self, left: Tile, right: Tile) -> Array:
        return _power(dense(left.terms @ right.terms), self.degree)

    def doubled(self, A: Matrix, B: Matrix) -> Doubled:
        products = inner_products(*map(lifted, _used_columns(A, B)))
        return _power(products * Doubled(self.gamma) + Doubled(float(self.coef0)), self.degree)

    def diagonal(self, X: Matrix) -> Array:
        return _power(self.gamma * as_rows(X).squared_norms() + self.coef0, self.degree)

    def rounding(self, terms: int, doubled: bool) -> float:
        if doubled:
            return self.degree * (product_rounding(terms) + OTHER_ROUNDINGS * EPS**2)
        return self.degree * (terms + OTHER_ROUNDINGS / 2) * EPS

    def source(self, X: Array) -> tuple[Source, float]:
        tile = self.tile(X, None)
        source = Source.of(POWER, tile.terms, self.facing(tile).terms.T, self.degree)
        return source, self.rounding(X.shape[1], False)

    def slopes(self, X: Array, Z: Array) -> Array:
        return self.degree * self.gamma * (self.gamma * X @ Z.T + self.coef0) ** (self.degree - 1)


def _power(base: Any, degree: int) -> Any:
    """base ** degree by repeated squaring, which is many times faster than `pow`."""
    result = base
    for bit in f"{degree:b}"[1:]:
        result = result * result
        if bit == "1":
            result *= base
    return result


def _used_columns(A: Matrix, B: Matrix) -> tuple[Array, Array]:
    """Both tables, dense. Sparse ones lose the columns in which neither has a value."""
    if not sp.issparse(B):
        return dense(A), B
    A = sp.csr_array(A)
    columns = np.union1d(A.indices, B.indices)
    return dense(A[:, columns]), dense(B[:, columns])


def _variance(X: Matrix) -> float:
    """The variance of all cells together."""
    values = stored(X)
    cells = X.shape[0] * X.shape[1]
    mean = values.sum() / cells
    return float((np.square(values - mean).sum() + (cells - values.size) * mean**2) / cells)


def _squared_distances(A: Matrix, i: Indices, B: Matrix, j: Indices) -> Array:
    """‖A[i] - B[j]‖² pair by pair, from the differences."""
    squares = np.empty(len(i))
    for at in slabs(len(i), stored(A).size // A.shape[0] + stored(B).size // B.shape[0]):
        offsets = A[i[at]] - B[j[at]]
        squares[at] = (offsets * offsets).sum(axis=1)
    return squares
