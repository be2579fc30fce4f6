"""Covariance structures. Each stands for Σ₁ … Σₙ, stored as compactly as it was given.

A structure that all rows share has a leading axis of length 1, and so do its per-row results,
which then broadcast.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import (
    Array,
    Indices,
    Matrix,
    columns_of,
    concatenated,
    dense,
    product,
    rows_of,
    stored,
)
from svmqp.data.rows import as_rows
from svmqp.records import record
from svmqp.runtime.resources import require_room


@record
class Covariance(ABC):
    values: Matrix
    d: int

    @property
    def stored(self) -> Covariance:
        """The covariances as they lie in memory, each once."""
        return self

    @property
    def shared(self) -> bool:
        """Sparse errors are always their rows' own, even where there is one row."""
        return bool(self.values.shape[0] == 1) and not sp.issparse(self.values)

    @property
    def parallel(self) -> bool:
        """Whether each is a multiple of one matrix."""
        return self.shared

    @property
    def exact(self) -> bool:
        """Whether this is the structure of samples that have no errors."""
        return self.values.shape == (1, 1) and not self.values[0, 0]

    @property
    def cells(self) -> int:
        """How many numbers one pass over the rows reads."""
        return int(stored(self.stored.values).size)

    @property
    @abstractmethod
    def variances(self) -> Matrix:
        """The diagonals, shape (1 or n, 1 or d)."""

    @property
    def deviations(self) -> Matrix:
        return self.variances**0.5

    @property
    def rank(self) -> int:
        """k, the number of columns of each root Fᵢ, where Σᵢ = FᵢFᵢᵀ."""
        return self.d

    def written_out(self) -> Covariance:
        """The same covariances, as a `Diagonal` or a `Factor`."""
        return self

    def take(self, rows: Any) -> Covariance:
        """The covariances of the rows that a slice or an index array selects."""
        return self if self.shared else replace(self, values=rows_of(self.values, rows))

    def on_columns(self, columns: Indices) -> Covariance:
        """The covariances of these features alone."""
        own_columns = self.values.shape[1] == self.d
        values = columns_of(self.values, columns) if own_columns else self.values
        return replace(self, values=values, d=len(columns))

    def stacked(self, others: list[Covariance], lengths: list[int]) -> Covariance:
        """These covariances and then others of the same table, which has `lengths` rows in each."""
        parts = [self, *others]
        if all(part.shared and np.array_equal(part.values, self.values) for part in parts):
            return self
        return replace(self, values=_stack([part.values for part in parts], lengths))

    def spread(self, w: Array, smoothing: float = 0.0) -> Array:
        """sqrt(wᵀΣᵢw + smoothing²), shape (n,)."""
        return np.sqrt(self.between(w, w) + smoothing**2)

    @abstractmethod
    def between(self, w: Array, u: Array) -> Array:
        """wᵀΣᵢu, shape (n,)."""

    @abstractmethod
    def times(self, w: Array) -> Matrix:
        """Σᵢw, shape (n, d)."""

    def times_parallel(self, w: Array) -> tuple[Array, Array]:
        """`times` where they are `parallel`, as Σᵢw = cᵢv: c has shape (n,), and v (d,)."""
        return np.ones(1), self.times(w)[0]

    def sum_times(self, weights: Array, w: Array) -> Array:
        """Σ weightsᵢ Σᵢw, shape (d,)."""
        return self._per_stored_row(weights) @ self.times(w)

    def sum_diagonal(self, weights: Array) -> Array:
        """The diagonal of Σ weightsᵢ Σᵢ, shape (d,)."""
        summed = as_rows(self.variances).combine(self._per_stored_row(weights))
        return np.broadcast_to(summed, self.d)

    def sum(self, weights: Array) -> Array:
        """Σ weightsᵢ Σᵢ for weights ≥ 0, shape (d, d)."""
        return np.diag(self.sum_diagonal(weights))

    @abstractmethod
    def roots(self) -> sp.csr_array:
        """R₁ … Rₙ stacked, shape (n·k, d), with RᵢᵀRᵢ = Σᵢ. Cone programs are stated with it."""

    @abstractmethod
    def scaled(self, scale: Matrix) -> Covariance:
        """The covariances of scale * x, for `scale` of shape (1 or n, 1 or d)."""

    @abstractmethod
    def mapped(self, A: Array) -> Covariance:
        """The covariances of A x, for A of shape (d', d)."""

    @abstractmethod
    def matrices(self) -> Array:
        """Σᵢ, shape (n, d, d)."""

    def _per_stored_row(self, weights: Array) -> Array:
        """One weight per stored row."""
        return weights.sum(keepdims=True) if self.shared else weights


@record
class Diagonal(Covariance):
    """Independent errors. `values` is (1 or n, 1 or d), or sparse (n, d).

    It holds variances if `squared`, else standard deviations: converting would copy the table.
    """

    squared: bool = True

    @property
    def parallel(self) -> bool:
        return self.shared or self.values.shape[1] == 1

    @property
    def variances(self) -> Matrix:
        return self.values if self.squared else self.values**2

    @property
    def deviations(self) -> Matrix:
        return self.values**0.5 if self.squared else self.values

    def from_roots(self, u: Array) -> Array:
        return u * dense(self.deviations)[:, None, :]

    onto_roots = from_roots

    def between(self, w: Array, u: Array) -> Array:
        products = w * u
        isotropic = self.values.shape[1] == 1
        return self.variances @ (products.sum(keepdims=True) if isotropic else products)

    def times(self, w: Array) -> Matrix:
        return product(self.variances, w[None, :])

    def times_parallel(self, w: Array) -> tuple[Array, Array]:
        isotropic = self.values.shape[1] == 1
        return (dense(self.variances)[:, 0], w) if isotropic else super().times_parallel(w)

    def sum_times(self, weights: Array, w: Array) -> Array:
        return self.sum_diagonal(weights) * w

    def roots(self) -> sp.csr_array:
        cells = sp.coo_array(product(self.deviations, np.ones((1, self.d)))).reshape(-1, 1)
        return sp.csr_array((cells.data, (cells.row, cells.row % self.d)), (cells.shape[0], self.d))

    def scaled(self, scale: Matrix) -> Covariance:
        if self.exact:
            return self
        return replace(self, values=product(self.values, scale**2 if self.squared else abs(scale)))

    def mapped(self, A: Array) -> Covariance:
        if self.exact:
            return no_errors(len(A))
        require_room(
            (self.values.shape[0], *A.shape),
            "The covariances after this map",
            "Map fewer rows at a time, or scale the columns with a 1-D A.",
        )
        return Factor(A * dense(self.deviations)[:, None, :], len(A))

    def matrices(self) -> Array:
        return dense(self.variances)[:, None, :] * np.eye(self.d)


@record
class Factor(Covariance):
    """Σᵢ = FᵢFᵢᵀ. `values` is F, shape (1 or n, d, k)."""

    @property
    def variances(self) -> Array:
        return np.einsum("ndk,ndk->nd", self.values, self.values)

    @property
    def rank(self) -> int:
        return self.values.shape[2]

    def from_roots(self, u: Array) -> Array:
        """Fᵢu for each of row i's vectors u: from shape (1 or n, p, k) to (n, p, d)."""
        return u @ self.values.mT

    def onto_roots(self, g: Array) -> Array:
        """Fᵢᵀg for each of row i's vectors g: from shape (n, p, d) to (n, p, k)."""
        return g @ self.values

    def between(self, w: Array, u: Array) -> Array:
        left = w @ self.values
        return np.einsum("nk,nk->n", left, left if u is w else u @ self.values)

    def times(self, w: Array) -> Matrix:
        return np.einsum("ndk,nk->nd", self.values, w @ self.values)

    def sum(self, weights: Array) -> Array:
        root = np.sqrt(self._per_stored_row(weights))[:, None]
        side_by_side = np.multiply(self.values.swapaxes(0, 1), root, order="C").reshape(self.d, -1)
        return side_by_side @ side_by_side.T

    def roots(self) -> sp.csr_array:
        return sp.csr_array(self.values.mT.reshape(-1, self.d))

    def scaled(self, scale: Matrix) -> Covariance:
        return replace(self, values=self.values * dense(scale)[:, :, None])

    def mapped(self, A: Array) -> Covariance:
        return Factor(A @ self.values, len(A))

    def matrices(self) -> Array:
        return self.values @ self.values.mT


class Implicit(Covariance):
    """Covariances that follow from others. What a solver seldom asks is answered `written_out`."""

    exact = shared = False

    @property
    def variances(self) -> Matrix:
        return self.written_out().variances

    def times(self, w: Array) -> Matrix:
        return self.written_out().times(w)

    def roots(self) -> sp.csr_array:
        return self.written_out().roots()

    def mapped(self, A: Array) -> Covariance:
        return self.written_out().mapped(A)

    def matrices(self) -> Array:
        return self.written_out().matrices()


def no_errors(d: int) -> Covariance:
    return Diagonal(np.zeros((1, 1)), d)


def _stack(parts: list[Matrix], lengths: list[int]) -> Matrix:
    """The `values` of several parts end to end, where each stands for so many rows."""
    if sp.issparse(parts[0]):
        return concatenated(parts)
    # Factors from different partitions may differ in rank; the missing columns are zero.
    whole = np.zeros((sum(lengths), *np.max([part.shape[1:] for part in parts], axis=0)))
    for part, stop, length in zip(parts, np.cumsum(lengths), lengths, strict=True):
        whole[stop - length : stop, ..., : part.shape[-1]] = part
    return whole
