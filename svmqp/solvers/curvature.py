"""The smoothed objective's Hessian, and the Newton step that it gives.

With h, q and r a row's curvature, tilt and ∂loss/∂s, and p = Σw/s, the Hessian in (w, b) is

    I + C Σ weight · [ h g gᵀ + (r/s)(Σ - p pᵀ) ]        where g = (x - y q p, 1)
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp

from svmqp.builders.program import Program
from svmqp.builders.smoothed import reciprocal, row_derivatives
from svmqp.data.arrays import Array, dense
from svmqp.data.covariance import Factor
from svmqp.data.rows import CHUNK_CELLS, DenseRows, Rows, as_rows
from svmqp.data.samples import Block
from svmqp.losses import Loss
from svmqp.solvers.linear_systems import (
    bordered_gram,
    cholesky_solver,
    conjugate_gradients,
    newton_system,
    pin_intercept,
)
from svmqp.solvers.run import Run

_MAX_CG_STEPS = 400
_MAX_REFINING_STEPS = 100
_MAX_PRECONDITIONER_SIDE = 2000


def hessian_fits(program: Program) -> bool:
    """Whether the (d + 1)² matrix is the cheap way to a step."""
    n, d = program.samples.shape
    if d <= 300 or program.box is not None or not program.in_memory:
        return True
    # Correlated errors are what the matrix-free step's preconditioner leaves out.
    return d <= 1500 and (n > _MAX_PRECONDITIONER_SIDE or isinstance(program.block.noise, Factor))


def hessian(program: Program, u: Array, smoothing: float, negligible: float) -> Array:
    """Rows whose curvature is under `negligible` times the most possible are skipped."""
    H = program.C * program.samples.reduce(
        partial(_row_hessians, program.loss, u, smoothing, negligible)
    )
    H[:-1, :-1] += np.eye(len(u) - 1)
    return H


def _row_hessians(loss: Loss, u: Array, smoothing: float, negligible: float, block: Block) -> Array:
    d = block.shape[1]
    rows, inverse_s = row_derivatives(loss, u, smoothing, block)
    h, r = block.weight * rows.curvature, block.weight * rows.by_s * inverse_s
    if block.exact:
        curved = np.flatnonzero(rows.curvature * smoothing > negligible)
        return bordered_gram(block.X.take(curved), h[curved])
    curved = np.flatnonzero(np.maximum(rows.by_s, rows.curvature * smoothing) > negligible)
    H, step = np.zeros((d + 1, d + 1)), max(d, CHUNK_CELLS // (8 * d))
    for start in range(0, len(curved), step):
        slab = curved[start : start + step]
        noise, root_h, root_r = block.noise.take(slab), np.sqrt(h[slab]), np.sqrt(r[slab])
        p = dense(noise.times(u[:-1])) * (inverse_s[slab] * root_r)[:, None]
        g = dense(block.X.take(slab).matrix)
        g -= (block.y[slab] * rows.tilt[slab] * reciprocal(root_r))[:, None] * p
        g *= root_h[:, None]
        H[:-1, :-1] += np.dot(g.T, g) + noise.sum(r[slab]) - np.dot(p.T, p)
        H[-1] += np.append(np.dot(root_h, g), root_h @ root_h)
    H[:, -1] = H[-1]
    return H


def least_intercept_curvature(u: Array, gradient: Array) -> float:
    """With no row near the margin nothing curves b; this much keeps its step in bounds."""
    return abs(gradient[-1]) / (100 * (1 + abs(u[-1]))) + 1e-200


def _with_intercept_bounded(program: Program, H: Array, u: Array, gradient: Array) -> Array:
    H = H.copy()
    H[-1, -1] += max(least_intercept_curvature(u, gradient) - H[-1, -1], 0)
    if not program.intercept:
        pin_intercept(H)
    return H


def dense_step(program: Program, H: Array, u: Array, gradient: Array) -> Array:
    """The Δ that minimises gradient·Δ + ½ΔᵀHΔ and keeps w in its box."""
    H = _with_intercept_bounded(program, H, u, gradient)
    if program.box is None:
        return -cholesky_solver(H)(gradient)
    b_range = np.inf if program.intercept else 0.0
    low, high = (
        np.append(program.box[0] - u[:-1], -b_range),
        np.append(program.box[1] - u[:-1], b_range),
    )
    return _boxed_step(np.nan_to_num(H), gradient, low, high)


def _boxed_step(H: Array, gradient: Array, low: Array, high: Array) -> Array:
    """A primal active-set method. Every iterate is in the box, and lower than the last."""
    step = np.zeros_like(gradient)
    held = ((low == 0) & (gradient >= 0)) | ((high == 0) & (gradient <= 0))
    for _ in range(5 * len(step)):
        move, free = np.zeros_like(step), np.flatnonzero(~held)
        if len(free):
            move[free] = -cholesky_solver(H[np.ix_(free, free)])((gradient + H @ step)[free])
        wall = np.where(move > 0, high, low)
        limits = np.where(move != 0, (wall - step) / move, np.inf)
        first = limits.argmin()
        if limits[first] < 1:
            step += limits[first] * move
            step[first], held[first] = wall[first], True
            continue
        step += move
        pull_inward = (gradient + H @ step) * np.where(step == low, -1, 1) * (held & (low < high))
        if pull_inward.max() <= 0:
            break
        held[pull_inward.argmax()] = False
    return step


def matrix_free_step(
    program: Program,
    u: Array,
    smoothing: float,
    gradient: Array,
    accuracy: float,
    run: Run,
    rough: Array | None = None,
) -> Array:
    """The Newton step by preconditioned conjugate gradients, until ‖HΔ + gradient‖ ≤ `accuracy`.

    `rough` is a dense Hessian to precondition with.
    """
    block, w = program.block, u[:-1]
    rows, inverse_s = row_derivatives(program.loss, u, smoothing, block)
    h, r = (program.C * block.weight * x for x in (rows.curvature, rows.by_s * inverse_s))
    lean = -block.y * rows.tilt * inverse_s
    if block.exact:
        curved = np.flatnonzero(rows.curvature * smoothing > 1e-12)
        block, h = block.take(curved), h[curved]
    X, noise, floor = block.X, block.noise, max(least_intercept_curvature(u, gradient) - h.sum(), 0)

    def times_hessian(v: Array) -> Array:
        along, product = X.scores(v[:-1]) + v[-1], v[:-1]
        if not block.exact:
            cross = noise.between(w, v[:-1])
            along = along + lean * cross
            on_w = h * along * lean - r * inverse_s**2 * cross
            product = product + noise.sum_times(r, v[:-1]) + noise.sum_times(on_w, w)
        by_b = (h @ along + floor * v[-1]) * program.intercept
        return np.append(product + X.combine(h * along), by_b)

    if rough is None:
        diagonal = np.ones(len(w)) if block.exact else 1 + noise.sum_diagonal(r)
        tilted = X if block.exact else _tilted_rows(block, lean, w)
        precondition = _preconditioner(tilted, h, diagonal, floor, program.intercept)
    else:
        precondition = cholesky_solver(_with_intercept_bounded(program, rough, u, gradient))

    def enough(residual: Array, _: float) -> bool:
        return bool(np.linalg.norm(residual) <= accuracy or run.out_of_time)

    steps = min(_MAX_CG_STEPS if rough is None else _MAX_REFINING_STEPS, 2 * len(u))
    return conjugate_gradients(times_hessian, precondition, -gradient, steps, enough)[0]


def _tilted_rows(block: Block, lean: Array, w: Array) -> Rows:
    """The rows g of the Hessian, if they are stored as X is; or else X, which is near to them."""
    dense_rows = isinstance(block.X, DenseRows)
    if len(lean) > _MAX_PRECONDITIONER_SIDE or not (dense_rows or sp.issparse(block.noise.values)):
        return block.X
    return as_rows(block.X.matrix + block.noise.times(w) * lean[:, None])


def _preconditioner(
    X: Rows, h: Array, diagonal: Array, floor: float, intercept: bool
) -> Callable[[Array], Array]:
    """The inverse of diagonal + Σ h x xᵀ if few rows matter, and else of its diagonal alone."""
    stiff = np.flatnonzero(h * X.squared_norms() > 1e-3)
    if 0 < len(stiff) <= _MAX_PRECONDITIONER_SIDE and not floor:
        solve = newton_system(X.take(stiff), diagonal, intercept)(h[stiff])
        return lambda r: np.append(*solve(r[:-1], r[-1], np.zeros(len(stiff)))[:2])
    jacobi = np.append(diagonal + X.column_squares(h), h.sum() + floor)
    return lambda r: r / jacobi
