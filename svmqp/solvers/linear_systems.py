"""The linear system of a Newton step on ½‖w‖² plus terms that each depend on one row's score.

    diagonal·Δw - Xᵀλ = r_w        -Σλ = r_b        XΔw + Δb + λ/weights = g

Eliminating λ leaves d + 1 unknowns, and eliminating Δw leaves n. The smaller one is factored.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from svmqp.data.arrays import EPS, Array
from svmqp.data.rows import Rows

# The largest matrix that is ever factored has this side.
MAX_SIDE = 6000


def cholesky_solver(H: Array) -> Callable[[Array], Array]:
    """r ↦ H⁻¹r for positive semidefinite H, whose diagonal is raised if rounding requires it."""
    factor, failed = dpotrf(H, lower=True, clean=False)
    lift = 4 * EPS
    while failed and lift < 1e3:
        raised = H + np.diag(lift * np.abs(np.diag(H)) + 1e-300)
        factor, failed = dpotrf(raised, lower=True, clean=False)
        lift *= 30
    return lambda r: dpotrs(factor, r, lower=True)[0]


def bordered_gram(X: Rows, weights: Array) -> Array:
    """Σ weightsᵢ (xᵢ, 1)(xᵢ, 1)ᵀ, shape (d + 1, d + 1)."""
    gram = X.gram(weights)
    H = np.empty((len(gram) + 1,) * 2)
    H[:-1, :-1], H[-1, -1] = gram, weights.sum()
    H[-1, :-1] = H[:-1, -1] = X.combine(weights)
    return H


def pin_intercept(H: Array) -> None:
    """Make the system's answer for Δb zero."""
    H[-1, :] = H[:, -1] = 0
    H[-1, -1] = np.inf


class Solve(Protocol):
    def __call__(self, r_w: Array, r_b: float, g: Array) -> tuple[Array, float, Array]:
        """(Δw, Δb, λ)."""


def newton_system(X: Rows, diagonal: Array, intercept: bool) -> Callable[[Array], Solve]:
    """weights ↦ the factored system."""
    n, d = X.matrix.shape

    def by_features(weights: Array) -> Solve:
        H = bordered_gram(X, weights)
        H.flat[: d * (d + 2) : d + 2] += diagonal
        if not intercept:
            pin_intercept(H)
        inverse = cholesky_solver(H)

        def solve(r_w: Array, r_b: float, g: Array) -> tuple[Array, float, Array]:
            pushed = weights * g
            step = inverse(np.append(r_w + X.combine(pushed), r_b + pushed.sum()))
            return step[:-1], step[-1], pushed - weights * (X.scores(step[:-1]) + step[-1])

        return solve

    def by_rows(weights: Array) -> Solve:
        K = outer.copy()
        K.flat[:: n + 1] += 1 / weights
        inverse = cholesky_solver(K)
        per_unit_b = inverse(np.ones(n))

        def solve(r_w: Array, r_b: float, g: Array) -> tuple[Array, float, Array]:
            lam = inverse(g - X.scores(r_w / diagonal) + lift * -r_b)
            db = (lam.sum() + r_b) / per_unit_b.sum() if intercept else 0.0
            lam -= db * per_unit_b
            return (r_w + X.combine(lam)) / diagonal, db, lam

        return solve

    if 3 * d <= 2 * n or (d < n and d < 200):
        return by_features
    outer = X.outer(1 / diagonal)
    # Σλ is fixed, so adding a constant to XXᵀ changes nothing, except that centred rows no
    # longer make it singular.
    lift = np.trace(outer) / n**2 * intercept
    outer += lift
    return by_rows
