"""Compare measured rows with Gaussian populations N(μ, T).

A row with error Σ is measured as N(μ, T + Σ). All that follows from that comes from its
`precision` P, the inverse of T + Σ over the values present and 0 at the gaps, and from its
`pull` P(x - μ).
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import softmax

from svmqp.data.arrays import EPS, Array, Indices, dense
from svmqp.data.covariance import Diagonal
from svmqp.data.gaussians import Gaussians
from svmqp.data.rows import CHUNK_CELLS
from svmqp.runtime.resources import serial_blas, threaded_map

# The most that a block may grow to for the sake of speed: 64 MiB.
_MOST_CELLS = 2**23
# With fewer rows than this abreast, the loops over them are too short to be vectorised.
_LEAST_ROWS = 16


class Comparison:
    """n rows, with any errors, against k populations: `means` (k, d) and `covariances` (k, d, d).

    It is Cholesky's factorisation T + Σ = LLᵀ, with the k·n small matrices side by side along the
    last axes. That is several times faster than a call of LAPACK for each. A gap is an infinite
    variance, whose pivot's reciprocal is 0.
    """

    def __init__(self, block: Gaussians, means: Array, covariances: Array) -> None:
        self.block = block
        gaps = np.isnan(block.mean.T)
        d = len(gaps)
        variances = dense(block.noise.variances).T
        if gaps.any():
            variances = np.where(gaps, np.inf, variances)
        T = covariances.T[..., None]
        diagonal = np.einsum("ii...->i...", T) + variances[:, None]
        if not isinstance(block.noise, Diagonal):  # from here on, T is read below its diagonal
            T = T + block.noise.matrices().T[:, :, None]
        L = self._L = np.empty((d, *diagonal.shape))
        self._reciprocals = np.empty(diagonal.shape)
        # z = L⁻¹(x - μ), shape (d, k, n)
        values = np.where(gaps, 0, block.mean.T)
        z = self._z = np.subtract(values[:, None], means.T[..., None], order="C")
        for j in range(d):
            explained = np.einsum("ic...,c...->i...", L[j:, :j], L[j, :j])
            # Rounding can leave nothing of a pivot where Σ is vast and singular.
            reciprocal = 1 / np.sqrt(np.maximum(diagonal[j] - explained[0], EPS * diagonal[j]))
            L[j + 1 :, j] = (T[j + 1 :, j] - explained[1:]) * reciprocal
            z[j] = (z[j] - np.einsum("c...,c...->...", L[j, :j], z[:j])) * reciprocal
            self._reciprocals[j] = reciprocal

    def responsibilities(self, shares: Array) -> Array:
        """The chance that each row came from each population, shape (k, n)."""
        logs = np.log(np.where(self._reciprocals > 0, self._reciprocals, 1)).sum(axis=0)
        logs = logs + np.log(shares)[:, None] - np.einsum("j...,j...->...", self._z, self._z) / 2
        return softmax(logs, axis=0)

    @cached_property
    def pull(self) -> Array:
        """L⁻ᵀz, shape (k, n, d)."""
        pull = np.empty_like(self._z)
        for j in reversed(range(len(pull))):
            later = np.einsum("i...,i...->...", self._L[j + 1 :, j], pull[j + 1 :])
            pull[j] = (self._z[j] - later) * self._reciprocals[j]
        return pull.transpose(1, 2, 0)

    def roots(self) -> Array:
        """M = L⁻¹, so that P = MᵀM: shape (k, n, d, d), or (k, 1, d, d) if all rows share it."""
        return np.ascontiguousarray(self._inverse().transpose(2, 3, 0, 1))

    def precision_sum(self, weights: Array) -> Array:
        """Σᵢ weightsᵢ Pᵢ for each population: from shape (k, n) to (k, d, d)."""
        M = self._inverse()
        M *= np.sqrt(weights.sum(axis=1, keepdims=True) if M.shape[-1] == 1 else weights)
        M = M.transpose(2, 0, 1, 3)
        return (M @ M.mT).sum(axis=1)

    def _inverse(self) -> Array:
        M = np.zeros_like(self._L)
        for j, reciprocal in enumerate(self._reciprocals):
            M[j, :j] = np.einsum("c...,ci...->i...", self._L[j, :j], M[:j, :j]) * -reciprocal
            M[j, j] = reciprocal
        return M


class SharedComparison:
    """What `Comparison` gives for one population, for rows that share their errors.

    With the `inverse` Λ of T + Σ, a row with the gaps g has P = Λ - Λ[:, g] Λ[g, g]⁻¹ Λ[g, :], a
    Schur complement. So a row costs the cube of its gaps, and not of the features.
    """

    def __init__(self, block: Gaussians, mean: Array, inverse: Array) -> None:
        self.block = block
        self._inverse = inverse
        gaps = np.isnan(block.mean)
        counts = gaps.sum(axis=1)
        offset = np.where(gaps, 0, block.mean - mean)
        pull = offset @ inverse
        # Rows with equally many gaps go together: (rows, each one's gaps, Λ[g, g]⁻¹).
        self._groups = []
        for count in np.unique(counts[counts > 0]):
            rows = np.flatnonzero(counts == count)[:, None]
            columns = gaps[rows[:, 0]].nonzero()[1].reshape(-1, count)
            corner = _inverse(inverse.take(_cells(columns, len(inverse))))
            offset[rows, columns] = -np.einsum("nij,nj->ni", corner, pull[rows, columns])
            self._groups.append((rows, columns, corner))
        self.pull = (offset @ inverse if self._groups else pull)[None]

    def responsibilities(self, shares: Array) -> Array:
        return np.ones(self.pull.shape[:2])

    def precision_sum(self, weights: Array) -> Array:
        inverse = self._inverse
        corners = np.zeros_like(inverse)
        for rows, columns, corner in self._groups:
            cells = _cells(columns, len(inverse))
            weighted = weights[0, rows, None] * corner
            np.add.at(corners.reshape(-1), cells.ravel(), weighted.ravel())
        return (weights.sum() * inverse - inverse @ corners @ inverse)[None]

    def gap_covariances(self, T: Array) -> Iterator[tuple[Indices, Indices, Array]]:
        """Groups of rows (n, 1), their gaps (n, g), and the gaps' covariance (n, g, g)."""
        gain = T @ self._inverse
        complete = gain @ self.block.noise.matrices()[0]  # T - TΛT, in a form that does not cancel
        for rows, columns, corner in self._groups:
            cells = _cells(columns, len(T))
            own = gain.take(cells)
            yield rows, columns, complete.take(cells) + own @ corner @ own.mT


def compared_in_blocks(
    function: Callable[[Indices, Any], Any],
    data: Gaussians,
    rows: Indices,
    means: Array,
    covariances: Array,
    row_by_row: bool = False,
) -> list[Any]:
    """`function` of each block of `rows`, of bounded memory, and of its comparison.

    That is of the cheaper kind, unless it must go `row_by_row`.
    """
    k, d = means.shape
    compare: Any = partial(Comparison, means=means, covariances=covariances)
    size = CHUNK_CELLS // (k * d * d)
    if k == 1 and data.noise.shared and not row_by_row:
        inverse = _inverse(covariances[0] + data.noise.matrices()[0])
        compare = partial(SharedComparison, mean=means[0], inverse=inverse)
        cells = d + np.isnan(data.mean).sum(axis=1).max(initial=0) ** 2
        # A block's sums cost d³, so it should have d rows if there is room.
        size = np.clip(d, CHUNK_CELLS // cells, _MOST_CELLS // cells)
    blocks = np.array_split(rows, 1 + len(rows) // max(size, _LEAST_ROWS)) if len(rows) else []
    with serial_blas():
        return list(threaded_map(lambda block: function(block, compare(data[block])), blocks))


def _cells(columns: Indices, d: int) -> Indices:
    """The places of [g, g] in a flattened (d, d) matrix, for each row g of `columns`."""
    return d * columns[:, :, None] + columns[:, None, :]


def _inverse(matrices: Array) -> Array:
    """Taken on a unit diagonal, where it is as good in any units."""
    unit = np.einsum("...ii->...i", matrices) ** -0.5
    units = unit[..., :, None] * unit[..., None, :]
    return np.linalg.inv(matrices * units) * units
