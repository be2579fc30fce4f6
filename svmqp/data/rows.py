"""The matrix X behind a few products, so that no algorithm asks how it is stored."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import (
    Array,
    Indices,
    Matrix,
    concatenated,
    dense,
    product,
    rows_of,
    stored,
    transposed,
    with_cells,
)
from svmqp.data.doubled import Doubled, doubled_product
from svmqp.records import record
from svmqp.runtime.resources import threaded_map

# 8 MiB of numbers: about a core's share of the cache, and the unit in which work is cut up.
CHUNK_CELLS = 2**20
# A slab of this many numbers, with a few temporaries of its size, stays in a core's own cache.
SLAB_CELLS = CHUNK_CELLS // 8
# From this share of non-zeros, BLAS on dense slabs beats a sparse matrix product.
BLAS_DENSITY = 0.03
# Rows that store more than this share of their cells gain little from being sparse.
_SPARSE_SHARE = 0.3
# NumPy reduces long rows many times faster than short ones, so short rows are laid side by side,
# until they are about this long.
_LONG_ROW = 512
# Less work than this is done before another thread has woken.
_THREADED_FLOPS = 1e8


class Image(NamedTuple):
    """The `vector` whose dot product with any u is the inner product of u and some w.

    `error` bounds what its own rounding adds to a score, and `square_error` what it adds to ‖w‖².
    """

    vector: Array
    error: float = 0.0
    square_error: float = 0.0


@record
class Extent:
    """A box and a ball that hold every row, and the most non-zeros in one row."""

    low: Array
    high: Array
    radius: float
    terms: int

    def __add__(self, other: Extent) -> Extent:
        return Extent(
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            max(self.radius, other.radius),
            max(self.terms, other.terms),
        )

    @cached_property
    def sizes(self) -> Array:
        """The largest |xⱼ| of each column."""
        return np.maximum(-self.low, self.high)

    @cached_property
    def diameter(self) -> float:
        """A bound on the distance between two rows."""
        return min(2 * self.radius, float(np.linalg.norm(self.high - self.low)))

    def spread(self, w: Array) -> float:
        """A bound on the difference between two rows' scores."""
        return float(min((self.high - self.low) @ np.abs(w), self.diameter * self.length(w)))

    def reach(self, w: Array) -> float:
        """A bound on Σⱼ |xⱼ wⱼ| over the rows: rounding in a score is proportional to it."""
        return float(min(self.sizes @ np.abs(w), self.radius * np.linalg.norm(w)))

    def image(self, w: Array, doubled: bool = False) -> Image:
        """Where the rows are explicit, inner products are dot products."""
        return Image(w)

    def length(self, w: Array) -> float:
        """‖w‖."""
        return float(np.sqrt(max(float(w @ self.image(w).vector), 0.0)))


@record
class Rows(ABC):
    matrix: Matrix
    # Whether the features are written out as columns. A kernel's are not.
    explicit: ClassVar[bool] = True
    # How many consecutive terms share each stored row.
    copies: ClassVar[int] = 1

    @property
    def stored(self) -> Rows:
        """The rows as they lie in memory, each once."""
        return self

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    @property
    def cells(self) -> int:
        """How many numbers one pass over the rows reads."""
        return int(stored(self.stored.matrix).size)

    @property
    def is_sparse(self) -> bool:
        """Whether so few cells are stored that a pass gains much from it."""
        n, d = self.stored.shape
        return self.cells < _SPARSE_SHARE * n * d

    def take(self, rows: Any) -> Rows:
        return type(self)(rows_of(self.matrix, rows))

    def stacked(self, *others: Matrix) -> Rows:
        """These rows with more below them, stored as these are."""
        below = others if sp.issparse(self.matrix) else map(dense, others)
        return as_rows(concatenated([self.matrix, *below]))

    def scores(self, w: Array) -> Array:
        """X w, shape (n,)."""
        return self.matrix @ w

    def combine(self, coefficients: Array) -> Array:
        """Σ coefficientsᵢ xᵢ, shape (d,); or (k, d) for coefficients of shape (k, n)."""
        return coefficients @ self.matrix

    def scaled(self, scale: Array) -> Rows:
        """X diag(scale)."""
        return as_rows(product(self.matrix, scale[None, :]))

    def doubled_scores(self, w: Array) -> Doubled:
        return doubled_product(self.matrix, w)

    def doubled_combine(self, coefficients: Array) -> Doubled:
        used = np.flatnonzero(coefficients)
        return doubled_product(self.take(used).matrix.T, coefficients[used])

    def column_squares(self, weights: Array) -> Array:
        """The diagonal of `gram`, shape (d,)."""
        return weights @ self.matrix**2

    def gram(self, weights: Array) -> Array:
        """Xᵀ diag(weights) X for weights ≥ 0, shape (d, d)."""
        n, d = self.matrix.shape
        step = max(d, SLAB_CELLS // d)

        def of_slab(start: int) -> Array:
            rows = slice(start, start + step)
            slab = dense(self.take(rows).matrix) * np.sqrt(weights[rows])[:, None]
            return np.dot(slab.T, slab)

        each = threaded_map if n * d * d > _THREADED_FLOPS else map
        return sum(each(of_slab, range(0, n, step)), np.zeros((d, d)))

    def outer(self, column_weights: Array) -> Array:
        """X diag(column_weights) Xᵀ for weights ≥ 0, shape (n, n)."""
        return as_rows(transposed(self.matrix)).gram(column_weights)

    def used_columns(self) -> Indices:
        """The columns that are not all zero."""
        return np.flatnonzero((self.matrix != 0).sum(axis=0))

    @abstractmethod
    def squared_norms(self) -> Array:
        """‖xᵢ‖², shape (n,)."""

    @abstractmethod
    def extent(self) -> Extent: ...

    @abstractmethod
    def typical_row(self, extent: Extent) -> Array:
        """A point among the rows that `moved` can subtract, given the extent of all the data."""

    @abstractmethod
    def moved(self, centre: Array, scale: float) -> Rows:
        """(X - centre) / scale."""


class DenseRows(Rows):
    def combine(self, coefficients: Array) -> Array:
        return np.dot(coefficients, self.matrix)  # `@` holds the GIL if the result is short

    def squared_norms(self) -> Array:
        return np.einsum("nd,nd->n", self.matrix, self.matrix)

    def extent(self) -> Extent:
        X = self.matrix
        n, d = X.shape
        abreast = _LONG_ROW // d
        if n > abreast > 1:
            whole = n - n % abreast
            long = X[:whole].reshape(-1, abreast * d)
            X = np.append([long.min(0), long.max(0)], X[whole:]).reshape(-1, d)
        radius = float(np.sqrt(self.squared_norms().max(initial=0)))
        return Extent(X.min(0, initial=np.inf), X.max(0, initial=-np.inf), radius, d)

    def typical_row(self, extent: Extent) -> Array:
        return np.sort(self.matrix, axis=0)[len(self.matrix) // 2]

    def moved(self, centre: Array, scale: float) -> Rows:
        return DenseRows((self.matrix - centre) / scale)


class SparseRows(Rows):
    def take(self, rows: Any) -> Rows:
        if not isinstance(rows, slice):
            return super().take(rows)
        # SciPy would copy the slice.
        X = self.matrix
        pointers = X.indptr[rows.start : rows.stop + 1]
        view = sp.csr_array((len(pointers) - 1, X.shape[1]))
        view.data, view.indices = (a[pointers[0] : pointers[-1]] for a in (X.data, X.indices))
        view.indptr = pointers - pointers[0]
        return SparseRows(view)

    def gram(self, weights: Array) -> Array:
        """A few full rows would be nearly all the work of a sparse product, so BLAS takes them."""
        full = np.diff(self.matrix.indptr) >= BLAS_DENSITY * self.shape[1]
        if full.all():
            return super().gram(weights)
        rest = product(self.matrix[~full], np.sqrt(weights[~full, None]))
        return self.take(full).gram(weights[full]) + (transposed(rest) @ rest).toarray()

    def squared_norms(self) -> Array:
        return with_cells(self.matrix, self.matrix.data**2).sum(axis=1)

    def extent(self) -> Extent:
        X = self.matrix
        full = np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0]
        low = np.where(full, np.inf, 0.0)
        high = np.where(full, -np.inf, 0.0)
        with np.errstate(invalid="ignore"):  # a NaN shows in the extent, and is refused from there
            np.minimum.at(low, X.indices, X.data)
            np.maximum.at(high, X.indices, X.data)
        radius = float(np.sqrt(self.squared_norms().max(initial=0)))
        return Extent(low, high, radius, int(np.diff(X.indptr).max(initial=0)))

    def typical_row(self, extent: Extent) -> Array:
        # Only a column that has no zeros can be far from zero, and shifting it fills nothing in.
        full = (extent.low > 0) | (extent.high < 0)
        return np.where(full, self.matrix[[0]].toarray()[0], 0.0)

    def moved(self, centre: Array, scale: float) -> Rows:
        X = self.matrix
        return SparseRows(with_cells(X, (X.data - centre[X.indices]) / scale))


def as_rows(matrix: Matrix) -> Rows:
    return SparseRows(matrix) if sp.issparse(matrix) else DenseRows(matrix)
