"""The covariances JᵢΣᵢJᵢᵀ of f(x) = k(x, Z) @ T, without the n Jacobians.

For the built-in kernels ∂k(xᵢ, zⱼ)/∂x is pᵢⱼ(zⱼ - xᵢ) or pᵢⱼzⱼ, so the slopes p stand for them all.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Matrix, dense
from svmqp.data.covariance import Covariance, Diagonal, Factor
from svmqp.data.rows import CHUNK_CELLS
from svmqp.kernels.formulas import Formula
from svmqp.kernels.products import slabs
from svmqp.runtime.resources import require_room


@dataclass(frozen=True, eq=False)
class Carried(Covariance):
    """The rows' covariances Σᵢ = FᵢFᵢᵀ, which are `inner`, carried through f to first order.

    `values` are the rows x, shape (n, features), centred like the points Z, shape (m, features).
    `slopes` are the p, shape (n, m), and T has shape (m, outputs). `radial` is 1 if the slopes
    multiply z - x, and 0 if z.
    """

    inner: Covariance
    slopes: Array
    Z: Array
    T: Array
    radial: float

    @classmethod
    def through(cls, kernel: Formula, Z: Array, T: Array, X: Array, noise: Covariance) -> Carried:
        slopes = np.empty((len(X), len(Z)))
        for rows in slabs(len(X), len(Z), CHUNK_CELLS):
            slopes[rows] = kernel.slopes(X[rows], Z)
        if isinstance(noise, Diagonal):
            noise = replace(noise, values=dense(noise.values))
        centre = kernel.centre(Z)
        if centre is None:
            return cls(X, T.shape[1], noise, slopes, Z, T, 0.0)
        return cls(X - centre, T.shape[1], noise, slopes, Z - centre, T, 1.0)

    @property
    def exact(self) -> bool:
        return False

    @property
    def cells(self) -> int:
        return self.slopes.size + self.inner.cells

    def take(self, rows: Any) -> Carried:
        inner = self.inner.take(rows)
        return replace(self, values=self.values[rows], inner=inner, slopes=self.slopes[rows])

    def stacked(self, others: list[Any], lengths: list[int]) -> Covariance:
        return replace(
            self,
            values=np.vstack([part.values for part in (self, *others)]),
            inner=self.inner.stacked([part.inner for part in others], lengths),
            slopes=np.vstack([part.slopes for part in (self, *others)]),
        )

    def between(self, w: Array, u: Array) -> Array:
        left = self._along_roots(w)
        return np.einsum("nk,nk->n", left, left if u is w else self._along_roots(u))

    def times(self, w: Array) -> Matrix:
        h = self._pushed(w)
        return (self.slopes * (h @ self.Z.T - self._own(h)[:, None])) @ self.T

    def sum_times(self, weights: Array, w: Array) -> Array:
        h = self._pushed(w) * weights[:, None]
        sums = self.slopes.T @ np.column_stack([h, self._own(h)])
        return (np.einsum("md,md->m", sums[:, :-1], self.Z) - sums[:, -1]) @ self.T

    def sum(self, weights: Array) -> Array:
        """Σᵢ weightsᵢ pᵢⱼ pᵢₗ (zⱼ - xᵢ)ᵀΣᵢ(zₗ - xᵢ), between Tᵀ and T."""
        total = np.zeros((len(self.Z),) * 2)
        for rows, part in self._slabs():
            roots = part._kernel_roots(np.sqrt(weights[rows])).reshape(-1, len(self.Z))
            total += roots.T @ roots
        return self.T.T @ total @ self.T

    def sum_diagonal(self, weights: Array) -> Array:
        return self.sum(weights).diagonal()

    def written_out(self) -> Factor:
        """The same covariances, with every factor JᵢFᵢ stored."""
        shape = (len(self.values), self.d, self.Z.shape[1])
        require_room(shape, "The lifted errors", "Use the backend 'newton', or fewer landmarks.")
        if self.d <= shape[2]:
            roots = [self._along_roots(w) for w in np.eye(self.d)]
            return Factor(np.stack(roots, axis=1), self.d)
        parts = [part._kernel_roots(np.ones(1)) @ self.T for _, part in self._slabs()]
        return Factor(np.concatenate(parts).swapaxes(1, 2), self.d)

    def roots(self) -> sp.csr_array:
        return self.written_out().roots()

    def matrices(self) -> Array:
        return self.written_out().matrices()

    def scaled(self, scale: Matrix) -> Covariance:
        return replace(self, T=self.T * scale)

    def mapped(self, A: Array) -> Covariance:
        return replace(self, T=self.T @ A.T, d=len(A))

    def _along_roots(self, w: Array) -> Array:
        """FᵢᵀJᵢᵀw, shape (n, k)."""
        c = self.T @ w
        sums = self.slopes @ np.column_stack([c[:, None] * self.Z, self.radial * c])
        gradient = sums[:, :-1] - sums[:, -1:] * self.values
        if isinstance(self.inner, Diagonal):
            return gradient * self.inner.deviations
        return (gradient[:, None, :] @ self.inner.values)[:, 0]

    def _pushed(self, w: Array) -> Array:
        """ΣᵢJᵢᵀw, shape (n, d)."""
        if isinstance(self.inner, Diagonal):
            return self._along_roots(w) * self.inner.deviations
        return (self.inner.values @ self._along_roots(w)[:, :, None])[:, :, 0]

    def _own(self, h: Array) -> Array:
        """hᵢ·xᵢ, the part of hᵢ·(z - xᵢ) that is the same for every z. 0 if not `radial`."""
        return self.radial * np.einsum("nd,nd->n", h, self.values)

    def _kernel_roots(self, scale: Array) -> Array:
        """scaleᵢ Fᵢᵀ ∂k(xᵢ, zⱼ)/∂x, shape (n, k, m)."""
        roots = np.ascontiguousarray(self.Z.T) - self.radial * self.values[:, :, None]
        if isinstance(self.inner, Diagonal):
            roots *= self.inner.deviations[:, :, None]
        else:
            roots = self.inner.values.swapaxes(1, 2) @ roots
        roots *= (scale[:, None] * self.slopes)[:, None, :]
        return roots

    def _slabs(self) -> Iterator[tuple[slice, Carried]]:
        for rows in slabs(len(self.values), self.Z.size, CHUNK_CELLS):
            yield rows, self.take(rows)
