"""The linear system of a Newton step on a separable penalty plus terms of one score each.

    diagonal·Δw - Xᵀλ = r_w        -ones·λ = r_b        XΔw + ones·Δb + λ/weights = g

`ones` is 1 for a term that b takes part in, and 0 for any other. If all are 0, so is Δb.
Eliminating λ leaves d + 1 unknowns, and eliminating Δw leaves n. The smaller one is factored.
If both are too large, the second is solved by conjugate gradients.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import TypeAlias

import numpy as np
from scipy.linalg import qr
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtrs

from svmqp.data.arrays import EPS, TINY, Array, dense
from svmqp.data.rows import Rows, as_rows
from svmqp.solvers.run import Run

# The largest matrix that is ever factored has this side.
MAX_SIDE = 6000
# Past that, this many columns are factored for a preconditioner, in about a tenth of a second.
_FACTORED_COLUMNS = 1500
# Conjugate gradients end at this share of the first residual's square, or after so many steps.
_CG_ACCURACY = 1e-6
_MAX_CG_STEPS = 400
# A factorisation that fails is tried again with this many times the lift.
_MORE_LIFT = 30
# Eliminating Δw divides by the diagonal. A free weight's 0 becomes this share of the least other.
_NEARLY_FREE = 1e-7


def cholesky_solver(H: Array) -> Callable[[Array], Array]:
    """r ↦ H⁻¹r for positive semidefinite H, whose diagonal is raised if rounding requires it."""
    factor, failed = dpotrf(H, lower=True, clean=False)
    lift = 4 * EPS
    while failed and lift < _MORE_LIFT**2:
        raised = H + np.diag(lift * np.abs(np.diag(H)) + TINY)
        factor, failed = dpotrf(raised, lower=True, clean=False)
        lift *= _MORE_LIFT
    return lambda r: dpotrs(factor, r, lower=True)[0]


def conjugate_gradients(
    times: Callable[[Array], Array],
    inexact: Callable[[Array], tuple[Array, float, Array]],
    residual: Array,
    run: Run,
) -> tuple[Array, float]:
    """λ and Δb, with times(λ) + ones·Δb near `residual`, and ones·λ = 0.

    `inexact` is the preconditioner: g ↦ the `Solve` of a system like this one, with r_w = r_b = 0.
    """
    x = np.zeros_like(residual)
    _, db, direction = inexact(residual)
    first = product = residual @ direction
    for _ in range(_MAX_CG_STEPS):
        image = times(direction)
        if not (direction @ image > 0 and product > _CG_ACCURACY * first) or run.out_of_time:
            break
        length = product / (direction @ image)
        x = x + length * direction
        residual = residual - length * image
        _, db, eased = inexact(residual)
        previous = product
        product = residual @ eased
        direction = eased + product / previous * direction
    return x, db


def bordered_gram(X: Rows, weights: Array, ones: Array | float = 1.0) -> Array:
    """Σ weightsᵢ (xᵢ, onesᵢ)(xᵢ, onesᵢ)ᵀ, shape (d + 1, d + 1)."""
    with_b = weights * ones
    H = np.empty((X.shape[1] + 1,) * 2)
    H[:-1, :-1] = X.gram(weights)
    H[-1, -1] = with_b.sum()
    H[-1, :-1] = H[:-1, -1] = X.combine(with_b)
    return H


# (r_w, r_b, g) ↦ (Δw, Δb, λ).
Solve: TypeAlias = Callable[[Array, float, Array], tuple[Array, float, Array]]
# (weights, diagonal) ↦ the factored system.
Factorise: TypeAlias = Callable[[Array, Array], Solve]


def newton_system(X: Rows, ones: Array, run: Run) -> Factorise:
    n, d = X.shape
    if d <= MAX_SIDE and (3 * d <= 2 * n or n > MAX_SIDE):  # by rows, XXᵀ is often formed once
        return partial(_by_features, X, ones)
    by_rows = _by_rows(X, ones) if n <= MAX_SIDE else _by_iteration(as_rows(X.matrix), ones, run)

    def factorise(weights: Array, diagonal: Array) -> Solve:
        if diagonal.all():
            return by_rows(weights, diagonal)
        if d <= min(MAX_SIDE, 2 * n) or not diagonal.any():
            return _by_features(X, ones, weights, diagonal)
        squares = X.column_squares(np.ones(n))
        stiffness = 1 / np.max(squares / np.where(diagonal > 0, diagonal, np.inf))
        return by_rows(
            weights, np.where(diagonal > 0, diagonal, _NEARLY_FREE * stiffness * squares)
        )

    return factorise


def orthogonal_system(X: Rows, ones: Array, run: Run) -> Factorise:
    """As `newton_system`, by QR. It is ten times dearer, but does not square a condition number."""
    n, d = X.shape
    stack = np.vstack([np.column_stack([dense(X.matrix), ones]), np.eye(d + 1)])

    def factorise(weights: Array, diagonal: Array) -> Solve:
        root = np.sqrt(np.concatenate([weights, diagonal, [not ones.any()]]))
        order = np.argsort(-root)  # with the heavy rows first, the light ones stay accurate
        Q, R = qr(stack[order] * root[order, None], mode="economic", check_finite=False)
        Q = Q[np.argsort(order)[:n]]

        def solve(r_w: Array, r_b: float, g: Array) -> tuple[Array, float, Array]:
            along = (root[:n] * g) @ Q + dtrtrs(R, np.append(r_w, r_b), trans=1)[0]
            step = dtrtrs(R, along)[0]
            return step[:-1], step[-1] * ones.any(), root[:n] * (root[:n] * g - Q @ along)

        return solve

    return factorise


def _by_features(X: Rows, ones: Array, weights: Array, diagonal: Array) -> Solve:
    H = bordered_gram(X, weights, ones)
    H.flat[: -1 : len(H) + 1] += diagonal
    H[-1, -1] = H[-1, -1] or 1.0  # if no term has b, neither does the right-hand side
    inverse = cholesky_solver(H)

    def solve(r_w: Array, r_b: float, g: Array) -> tuple[Array, float, Array]:
        pushed = weights * g
        step = inverse(np.concatenate((r_w + X.combine(pushed), [r_b + pushed @ ones])))
        return step[:-1], step[-1], pushed - weights * (X.scores(step[:-1]) + step[-1] * ones)

    return solve


def _by_rows(X: Rows, ones: Array) -> Factorise:
    @lru_cache(1)
    def products(diagonal: bytes) -> Array:
        return X.outer(1 / np.frombuffer(diagonal))

    def factorise(weights: Array, diagonal: Array) -> Solve:
        inverse = cholesky_solver(products(diagonal.tobytes()) + np.diag(1 / weights))
        per_unit_b = inverse(ones)

        def solve(r_w: Array, r_b: float, g: Array) -> tuple[Array, float, Array]:
            lam = inverse(g - X.scores(r_w / diagonal))
            db = (lam @ ones + r_b) / (per_unit_b @ ones) if ones.any() else 0.0
            lam -= db * per_unit_b
            return (r_w + X.combine(lam)) / diagonal, db, lam

        return solve

    return factorise


def _by_iteration(X: Rows, ones: Array, run: Run) -> Factorise:
    """The preconditioner is exact in the columns that weigh most, and so undoes bad scaling."""
    squares = X.matrix**2
    sizes = squares.sum(axis=0)

    def factorise(weights: Array, diagonal: Array) -> Solve:
        largest = np.argsort(sizes / diagonal)[-_FACTORED_COLUMNS:]
        tail = 1 / diagonal
        tail[largest] = 0
        eased = 1 / (1 / weights + squares @ tail)
        inexact = _by_features(as_rows(X.matrix[:, largest]), ones, eased, diagonal[largest])

        def times(lam: Array) -> Array:
            return lam / weights + X.scores(X.combine(lam) / diagonal)

        precondition = partial(inexact, np.zeros(len(largest)), 0.0)

        def solve(r_w: Array, r_b: float, g: Array) -> tuple[Array, float, Array]:
            # The first guess has ones·λ right, and the preconditioner keeps it so.
            _, db, lam = inexact(r_w[largest], r_b, g - X.scores(r_w * tail))
            residual = g - X.scores(r_w / diagonal) - times(lam) - db * ones
            more, shift = conjugate_gradients(times, precondition, residual, run)
            lam += more
            return (r_w + X.combine(lam)) / diagonal, db + shift, lam

        return solve

    return factorise
