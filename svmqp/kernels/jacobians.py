"""The covariances JᵢΣᵢJᵢᵀ of f(x) = k(x, Z) @ T, without the n Jacobians.

For the built-in kernels ∂k(xᵢ, zⱼ)/∂x is pᵢⱼ(zⱼ - oᵢ), where the origin oᵢ is xᵢ or 0. So the
slopes p stand for them all.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.data.arrays import Array, Matrix
from svmqp.data.covariance import Covariance, Factor, Implicit
from svmqp.data.rows import CHUNK_CELLS
from svmqp.kernels.formulas import Formula
from svmqp.kernels.products import slabs
from svmqp.records import record
from svmqp.runtime.resources import require_room


@record
class Carried(Implicit):
    """The rows' covariances Σᵢ = FᵢFᵢᵀ, which are `inner`, carried through f to first order.

    `values` are the origins, shape (n, features), centred like the points Z, shape (m, features).
    `slopes` are the p, shape (n, m), and T has shape (m, outputs).
    """

    inner: Any  # a Diagonal or a Factor
    slopes: Array
    Z: Array
    T: Array

    @classmethod
    def through(cls, kernel: Formula, Z: Array, T: Array, X: Array, noise: Covariance) -> Carried:
        centre = kernel.centre(Z)
        origins, points = (0 * X, Z) if centre is None else (X - centre, Z - centre)
        return cls(origins, T.shape[1], noise, kernel.slopes(X, Z), points, T)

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
        left = self._onto_roots(self.T @ w)
        return np.einsum("npk,npk->n", left, left if u is w else self._onto_roots(self.T @ u))

    def times(self, w: Array) -> Matrix:
        return self._by_point(w) @ self.T

    def sum_times(self, weights: Array, w: Array) -> Array:
        return weights @ self._by_point(w) @ self.T

    def sum(self, weights: Array) -> Array:
        """Σᵢ weightsᵢ pᵢⱼ pᵢₗ (zⱼ - oᵢ)ᵀΣᵢ(zₗ - oᵢ), between Tᵀ and T."""
        total = np.zeros((len(self.Z),) * 2)
        for at in slabs(len(weights), self.Z.size, CHUNK_CELLS):
            offsets = np.ascontiguousarray(self.Z.T) - self.values[at, :, None]
            roots = self.inner.take(at).onto_roots(offsets.mT).mT
            roots *= np.sqrt(weights[at, None, None]) * self.slopes[at, None]
            roots = roots.reshape(-1, len(self.Z))
            total += roots.T @ roots
        return self.T.T @ total @ self.T

    def sum_diagonal(self, weights: Array) -> Array:
        return self.sum(weights).diagonal()

    def scaled(self, scale: Matrix) -> Covariance:
        return replace(self, T=self.T * scale)

    def written_out(self) -> Factor:
        """The same covariances, with every factor JᵢFᵢ stored."""
        shape = (len(self.values), self.d, self.Z.shape[1])
        require_room(shape, "The lifted errors", "Use the backend 'newton', or fewer landmarks.")
        return Factor(np.hstack([self._onto_roots(c) for c in self.T.T]), self.d)

    def _onto_roots(self, c: Array) -> Array:
        """Fᵢᵀ times the gradient of k(x, Z) @ c at xᵢ, shape (n, 1, k)."""
        sums = self.slopes @ np.column_stack([c[:, None] * self.Z, c])
        gradient = sums[:, :-1] - sums[:, -1:] * self.values
        return self.inner.onto_roots(gradient[:, None])

    def _by_point(self, w: Array) -> Array:
        """∂k(xᵢ, zⱼ)/∂x · ΣᵢJᵢᵀw, shape (n, m)."""
        h = self.inner.from_roots(self._onto_roots(self.T @ w))[:, 0]
        return self.slopes * (h @ self.Z.T - np.vecdot(h, self.values)[:, None])
