"""Gaussians in a kernel's feature space, to first order in their errors.

The functions f(x) = k(x, points) @ weights send N(x, Σ) to N(f(x), JΣJᵀ), where J is f's Jacobian.
With whitened landmarks for points, the f are Nyström features: f(x)·f(z) ≈ k(x, z).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve_triangular

from svmqp.data.arrays import Array, Matrix, dense, first_copies
from svmqp.data.covariance import Covariance, Diagonal, Factor, no_errors
from svmqp.data.gaussians import Gaussians, require_complete
from svmqp.errors import InputError
from svmqp.kernels.covariance import Carried, column_roots
from svmqp.kernels.formulas import Formula
from svmqp.kernels.kernel import Kernel
from svmqp.kernels.products import kernel_times
from svmqp.runtime.resources import require_room

_LANDMARKS = 256
_LIFTED_CELLS = 2**25
_CELLS_AT_ONCE = 2**22
_CANDIDATES = 4096
# A row that the landmarks explain to this share of its k(x, x) adds only rounding.
_EXPLAINED = 1e-10
_DIFFERENCE_STEP = 1e-4


@dataclass(frozen=True, eq=False, repr=False)
class Expansion:
    """x → k(x, points) @ weights, for weights of shape (points, outputs).

    Each output is x's coordinate along a unit vector of feature space.
    """

    kernel: Kernel
    points: Matrix
    weights: Array

    def __post_init__(self) -> None:
        shapes = self.points.shape, self.weights.shape
        if list(map(len, shapes)) != [2, 2] or shapes[0][0] != shapes[1][0]:
            raise InputError("A kernel expansion needs a row of weights for each of its points.")

    def __repr__(self) -> str:
        return f"Expansion({self.kernel}, points={self.points.shape}, weights={self.weights.shape})"

    @classmethod
    def side_by_side(cls, parts: list[Any]) -> Expansion:
        """The outputs of all the parts, which share a kernel, with each point held once."""
        stack = sp.vstack if sp.issparse(parts[0].points) else np.vstack
        points = stack([part.points for part in parts])
        kept, place = np.unique(first_copies(points), return_inverse=True)
        merge = sp.csr_array((np.ones(len(place)), (place, np.arange(len(place)))))
        weights = merge @ sp.block_diag([sp.csr_array(part.weights) for part in parts])
        return cls(parts[0].kernel, points[kept], weights.toarray())

    @property
    def n_features(self) -> int:
        return int(self.points.shape[1])

    reads_errors = False

    @property
    def n_outputs(self) -> int:
        return int(self.weights.shape[1])

    @property
    def row_cells(self) -> int:
        return self.weights.shape[1] * (1 if sp.issparse(self.points) else self.n_features)

    def __call__(self, data: Gaussians) -> Gaussians:
        """The outputs with their errors, whose factors are written out."""
        values = self.values(data)
        if data.noise.exact or self.kernel.errors == "isotropic" or not len(data):
            return Gaussians.assemble(values, self.errors(data))
        outputs = self.weights.shape[1]
        step = 1 + _CELLS_AT_ONCE // (len(self.weights) + outputs * self.n_features)
        parts = (self.errors(data[start : start + step]) for start in range(0, len(data), step))
        factors = [(p.written_out() if isinstance(p, Carried) else p).values for p in parts]
        return Gaussians.assemble(values, Factor(np.concatenate(factors), outputs))

    def values(self, data: Gaussians) -> Array:
        require_complete(data.mean)
        with np.errstate(over="ignore", invalid="ignore"):
            values = kernel_times(self.kernel, data.mean, self.points, self.weights)
        if not np.isfinite(values).all():
            raise InputError(
                f"{self.kernel} overflows on X, whose largest value is {abs(data.mean).max():.3g}. "
                "Give the rows in the units of the training rows."
            )
        return values

    def errors(self, data: Gaussians) -> Covariance:
        """The outputs' covariances."""
        outputs = self.weights.shape[1]
        if data.noise.exact or not len(data):
            return no_errors(outputs)
        if self.kernel.errors == "isotropic":
            return Diagonal(_mean_variances(data.noise), outputs)
        widest = max(len(data), len(self.weights)), self.n_features
        require_room(widest, "The errors' directions", "Give the kernel errors='isotropic'.")
        X, Z = dense(data.mean), dense(self.points)
        if isinstance(self.kernel, Formula):
            return Carried.through(self.kernel, Z, self.weights, X, data.noise)
        return self._by_differences(X, data.noise)

    def _by_differences(self, X: Array, noise: Covariance) -> Covariance:
        """JF for Σ = FFᵀ, by a central difference along each column of F."""
        shape = (
            len(X),
            self.weights.shape[1],
            noise.values.shape[2] if isinstance(noise, Factor) else noise.d,
        )
        remedy = "Use a built-in kernel, fewer landmarks, or errors='isotropic'."
        require_room(shape, "The errors carried through a user's kernel", remedy)
        factors = np.empty(shape)
        for k in range(shape[2]):
            step = _DIFFERENCE_STEP * column_roots(noise, k)
            ahead, behind = (
                kernel_times(self.kernel, X + side * step, dense(self.points), self.weights)
                for side in (1, -1)
            )
            factors[:, :, k] = (ahead - behind) / (2 * _DIFFERENCE_STEP)
        return Factor(factors, shape[1])

    def along(self, direction: Array) -> Expansion:
        """The one output that is `direction` times these."""
        return replace(self, weights=self.weights @ direction[:, None])


def nystrom(kernel: Kernel, X: Matrix) -> Expansion:
    """Features from landmarks among the rows, chosen by a randomly pivoted Cholesky factorisation.

    Each landmark is drawn in proportion to what the earlier ones leave unexplained of k(x, x).
    """
    most = kernel.landmarks or max(32, min(_LANDMARKS, _LIFTED_CELLS // X.shape[0]))
    require_room((X.shape[0], min(most, X.shape[0])), "The lifted rows", "Use fewer landmarks.")
    rng = np.random.default_rng(0)
    pool = _candidates(X, max(_CANDIDATES, 2 * most), rng)
    own, tile = kernel.diagonal(pool), kernel.tile(pool, kernel.centre(pool))
    left, factor, chosen = own.copy(), np.zeros((min(most, len(own)), len(own))), []
    for k in range(len(factor)):
        left[left <= _EXPLAINED * own] = 0
        if not left.any():
            break
        pivot = rng.choice(len(left), p=left / left.sum())
        column = kernel.paired(tile, kernel.facing(tile.take([pivot])))[:, 0]
        column -= factor[:k, pivot] @ factor[:k]
        factor[k] = column / np.sqrt(left[pivot])
        left -= factor[k] ** 2
        left[pivot] = 0
        chosen.append(pivot)
    if not chosen:  # the kernel is zero on these rows
        return Expansion(kernel, pool[:1], np.zeros((1, 1)))
    triangle = factor[: len(chosen), chosen]
    return Expansion(kernel, pool[chosen], solve_triangular(triangle, np.eye(len(chosen))))


def _candidates(X: Matrix, count: int, rng: Any) -> Matrix:
    """Distinct rows, in an order that depends on neither their order nor their repeats."""
    X = X[np.unique(first_copies(X))]
    order = np.argsort(X @ rng.standard_normal(X.shape[1]))
    return X[order[rng.permutation(len(order))[:count]]]


def _mean_variances(noise: Covariance) -> Array:
    """trace(Σ) / d, shape (n or 1, 1)."""
    if isinstance(noise, Diagonal):
        return noise.variances.mean(axis=1)[:, None]
    return np.einsum("ndk,ndk->n", noise.values, noise.values)[:, None] / noise.d
