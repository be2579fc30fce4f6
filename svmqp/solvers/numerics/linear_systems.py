"""The linear system of a Newton step on ½‖w‖² plus terms that each depend on one row's score.

    diagonal·Δw - Xᵀλ = r_w        -Σλ = r_b        XΔw + Δb + λ/weights = g

Eliminating λ leaves d + 1 unknowns, and eliminating Δw leaves n. The smaller one is factored.
If both are too large, the second is solved by conjugate gradients.
"""

from collections.abc import Callable
from functools import partial
from typing import Protocol, TypeAlias

import numpy as np
from scipy.linalg import qr
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtrs

from svmqp.data.arrays import EPS, Array, dense
from svmqp.data.rows import CHUNK_CELLS, DenseRows, Rows

# The largest matrix that is ever factored has this side.
MAX_SIDE = 6000
_FACTORED_COLUMNS = 1500
_MAX_CG_STEPS = 300


def cholesky_solver(H: Array) -> Callable[[Array], Array]:
    """r ↦ H⁻¹r for positive semidefinite H, whose diagonal is raised if rounding requires it."""
    factor, failed = dpotrf(H, lower=True, clean=False)
    lift = 4 * EPS
    while failed and lift < 1e3:
        raised = H + np.diag(lift * np.abs(np.diag(H)) + 1e-300)
        factor, failed = dpotrf(raised, lower=True, clean=False)
        lift *= 30
    return lambda r: dpotrs(factor, r, lower=True)[0]


def conjugate_gradients(
    times: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    residual: Array,
    max_steps: int,
    enough: Callable[[Array, float], bool],
) -> tuple[Array, Array]:
    """x with times(x) near `residual`, and the residual r that is left.

    `enough` is asked with r, and with the share of the first rᵀM⁻¹r that remains.
    """
    x, direction = np.zeros_like(residual), precondition(residual)
    first = product = residual @ direction
    for _ in range(max_steps):
        image = times(direction)
        if not direction @ image > 0:
            break
        length = product / (direction @ image)
        x, residual = x + length * direction, residual - length * image
        eased = precondition(residual)
        previous, product = product, residual @ eased
        if enough(residual, product / first):
            break
        direction = eased + product / previous * direction
    return x, residual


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


Factorise: TypeAlias = Callable[[Array], Solve]


def newton_system(X: Rows, diagonal: Array, intercept: bool) -> Factorise:
    """weights ↦ the factored system."""
    n, d = X.matrix.shape
    if n * d <= min(CHUNK_CELLS, 20 * X.cells):  # `gram` would make this one slab at every step
        X = DenseRows(dense(X.matrix))
    if d <= MAX_SIDE and (3 * d <= 2 * n or d < min(n, 200) or n > MAX_SIDE):
        return partial(_by_features, X, diagonal, intercept)
    return (_by_rows if n <= MAX_SIDE else _by_iteration)(X, diagonal, intercept)


def orthogonal_system(X: Rows, diagonal: Array, intercept: bool) -> Factorise:
    """As `newton_system`, by QR. It is ten times dearer, but does not square a condition number."""
    n, d = X.matrix.shape
    rows = np.column_stack([dense(X.matrix), np.ones((n, int(intercept)))])
    penalty = np.sqrt(diagonal)[:, None] * np.eye(d, d + intercept)

    def factorise(weights: Array) -> Solve:
        order = np.argsort(-weights)  # with the heavy rows first, the light ones stay accurate
        root = np.sqrt(weights[order])
        stack = np.vstack([rows[order] * root[:, None], penalty])
        Q, R = qr(stack, mode="economic", check_finite=False)

        def solve(r_w: Array, r_b: float, g: Array) -> tuple[Array, float, Array]:
            pushed, lam = root * g[order], np.empty(n)
            along = pushed @ Q[:n] + dtrtrs(R, np.append(r_w, r_b)[: len(R)], trans=1)[0]
            lam[order] = root * (pushed - Q[:n] @ along)
            step = dtrtrs(R, along)[0]
            return step[:d], step[d:].sum(), lam

        return solve

    return factorise


def _by_features(X: Rows, diagonal: Array, intercept: bool, weights: Array) -> Solve:
    H, d = bordered_gram(X, weights), len(diagonal)
    H.flat[: d * (d + 2) : d + 2] += diagonal
    if not intercept:
        pin_intercept(H)
    inverse = cholesky_solver(H)

    def solve(r_w: Array, r_b: float, g: Array) -> tuple[Array, float, Array]:
        pushed = weights * g
        step = inverse(np.append(r_w + X.combine(pushed), r_b + pushed.sum()))
        return step[:-1], step[-1], pushed - weights * (X.scores(step[:-1]) + step[-1])

    return solve


def _by_rows(X: Rows, diagonal: Array, intercept: bool) -> Factorise:
    outer = X.outer(1 / diagonal)
    n = len(outer)
    # Σλ is fixed, so adding a constant to XXᵀ changes nothing, except that centred rows no
    # longer make it singular.
    lift = np.trace(outer) / n**2 * intercept
    outer += lift

    def factorise(weights: Array) -> Solve:
        K = outer.copy()
        K.flat[:: n + 1] += 1 / weights
        inverse = cholesky_solver(K)
        per_unit_b = inverse(np.ones(n))

        def solve(r_w: Array, r_b: float, g: Array) -> tuple[Array, float, Array]:
            lam = inverse(g - X.scores(r_w / diagonal) - lift * r_b)
            db = (lam.sum() + r_b) / per_unit_b.sum() if intercept else 0.0
            lam -= db * per_unit_b
            return (r_w + X.combine(lam)) / diagonal, db, lam

        return solve

    return factorise


def _by_iteration(X: Rows, diagonal: Array, intercept: bool) -> Factorise:
    """The preconditioner is exact in the largest columns, and so undoes bad scaling."""
    largest = np.argsort(X.column_squares(np.ones(X.matrix.shape[0])))[-_FACTORED_COLUMNS:]
    head = type(X)(X.matrix[:, largest])
    tail = 1 / diagonal
    tail[largest] = 0
    tail_norms, nothing = X.matrix**2 @ tail, np.zeros(len(largest))

    def factorise(weights: Array) -> Solve:
        rough = _by_features(head, diagonal[largest], intercept, 1 / (1 / weights + tail_norms))

        def times(lam: Array) -> Array:
            return lam / weights + X.scores(X.combine(lam) / diagonal)

        def precondition(residual: Array) -> Array:
            return rough(nothing, 0.0, residual)[2]

        def solve(r_w: Array, r_b: float, g: Array) -> tuple[Array, float, Array]:
            # The first guess has Σλ right, and the preconditioner keeps every correction at Σ = 0.
            _, db, lam = rough(r_w[largest], r_b, g - X.scores(r_w * tail))
            residual = g - X.scores(r_w / diagonal) - times(lam) - db
            correction, residual = conjugate_gradients(
                times, precondition, residual, _MAX_CG_STEPS, lambda _, left: left < 1e-6
            )
            lam = lam + correction
            return (r_w + X.combine(lam)) / diagonal, db + rough(nothing, 0.0, residual)[1], lam

        return solve

    return factorise
