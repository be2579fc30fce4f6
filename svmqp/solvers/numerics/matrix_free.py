"""The Newton step from products with the Hessian, for data too wide to form it.

The notation is that of `curvature`, with r already divided by s, and g = (x + lean·Σw, 1).
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import TINY, Array, dense
from svmqp.data.covariance import Factor
from svmqp.data.rows import DenseRows, as_rows
from svmqp.data.samples import MAX_SUBSAMPLE_CELLS, Block
from svmqp.program import Program
from svmqp.program.evaluation import term_derivatives
from svmqp.solvers.numerics.curvature import bounded, missing_curvature
from svmqp.solvers.numerics.linear_systems import (
    cholesky_solver,
    conjugate_gradients,
    newton_system,
)
from svmqp.solvers.run import Run

Inverse: TypeAlias = Callable[[Array], Array]

# The most conjugate-gradient steps, and the most when a dense Hessian preconditions them.
_MAX_STEPS, _MAX_REFINING_STEPS = 400, 100
# A preconditioner factors a matrix over at most this many rows, in about a tenth of a second.
_MAX_STIFF_ROWS = 2000
# Up to this many, all its factorings take less time than Numba's import for coordinate descent.
_QUICK_STIFF_ROWS = 1000
# A row is stiff if its curvature is above this share of the ridge's.
_STIFF = 1e-3
# An exact term with less than this share of the largest curvature changes no product.
_FLAT = 2e-12
# A preconditioner penalises b by this share of the curvature that a typical row gives it.
_SLIGHT = 1e-3
# Up to the first width the dense Hessian is always the cheaper; up to the second it can be.
_NARROW, _FAIRLY_NARROW = 300, 1500
# Rows that store more than this share of their cells gain little from being sparse.
_SPARSE_SHARE = 0.3


def may_go_matrix_free(program: Program) -> bool:
    """Whether some step can do without the Hessian: this file's, or one of those in `wide`."""
    few_constraints = program.constraints.count * program.samples.shape[1] <= MAX_SUBSAMPLE_CELLS
    return program.in_memory and program.penalty.norms is not None and few_constraints


def needs_many_products(program: Program) -> bool:
    """Whether the rows are slow to precondition with, and sparse, as are their errors."""
    block = program.block
    sparse = sp.issparse(block.X.stored.matrix)
    sparse = sparse and (block.exact or sp.issparse(block.noise.stored.values))
    return sparse and len(block.y) > _QUICK_STIFF_ROWS


def hessian_fits(program: Program) -> bool:
    """Whether the (d + 1)² matrix is the better way to a step."""
    if program.samples.shape[1] <= _NARROW or not may_go_matrix_free(program):
        return True
    block = program.block
    if isinstance(block.noise.stored, Factor):  # then it is also the more accurate way
        return block.shape[1] <= _FAIRLY_NARROW
    # Errors, or an L1 penalty on a smooth loss, make sparse rows several times quicker without it.
    smooth_l1 = not (program.penalty.ridge or program.piecewise_linear or program.constraints.count)
    sparse = block.X.cells < _SPARSE_SHARE * np.prod(block.X.stored.shape)
    return hessian_is_sturdier(program) and not (sparse and (smooth_l1 or not block.exact))


def hessian_is_sturdier(program: Program) -> bool:
    """Whether a badly conditioned step is found sooner with the (d + 1)² matrix than without."""
    n, d = program.samples.shape
    return d <= _FAIRLY_NARROW and n > _MAX_STIFF_ROWS


def matrix_free_step(
    program: Program,
    u: Array,
    smoothing: float,
    gradient: Array,
    accuracy: float,
    run: Run,
    dense_H: Array | None = None,
) -> Array:
    """Δ by preconditioned conjugate gradients, until ‖HΔ + gradient‖ ≤ `accuracy`.

    `dense_H` is a dense Hessian to precondition with.
    """
    block, w, intercept = program.block.written_out(), u[:-1], program.intercept
    rows, inverse_s = term_derivatives(program.loss, u, smoothing, block)
    h, r = (program.C * block.weight * x for x in (rows.curvature, rows.by_s * inverse_s))
    lean = -block.y * rows.tilt * inverse_s
    along_p = (program.C * block.weight * rows.across - r) * inverse_s**2
    if block.exact:
        curved = np.flatnonzero(rows.curvature > _FLAT * rows.curvature.max())
        block, h = block.take(curved), h[curved]
    X, noise = block.X, block.noise
    floor = missing_curvature(program, u, gradient, h.sum())[-1]

    def times_hessian(v: Array) -> Array:
        along, product = X.scores(v[:-1]) + v[-1], v[:-1]
        if not block.exact:
            cross = noise.between(w, v[:-1])
            along = along + lean * cross
            on_w = h * along * lean + along_p * cross
            product = product + noise.sum_times(r, v[:-1]) + noise.sum_times(on_w, w)
        by_b = (h @ along + floor * v[-1]) * intercept
        return np.append(product + X.combine(h * along), by_b)

    def enough(residual: Array, _: float) -> bool:
        return bool(np.linalg.norm(residual) <= accuracy or run.out_of_time)

    if dense_H is not None:
        inverse = cholesky_solver(bounded(program, dense_H, u, gradient))
    elif isinstance(noise, Factor) and _factor_rows(len(h), noise) <= 2 * _MAX_STIFF_ROWS:
        inverse = _by_factors(block, w, smoothing, (h, r, lean), floor, intercept)
    else:
        inverse = _by_diagonal(block, w, (h, r, lean), floor, intercept)
    steps = min(_MAX_STEPS if dense_H is None else _MAX_REFINING_STEPS, 2 * len(u))
    return conjugate_gradients(times_hessian, inverse, -gradient, steps, enough)[0]


def _factor_rows(n: int, noise: Factor) -> int:
    """With Σ = F Fᵀ, the Hessian is I plus this many outer products."""
    return n + len(noise.values) * noise.values.shape[2]


def _by_diagonal(
    block: Block, w: Array, terms: tuple[Array, Array, Array], floor: float, intercept: bool
) -> Inverse:
    """Take Σ as diagonal. Σ h g gᵀ is kept whole if few rows matter, or else as its diagonal."""
    (h, r, lean), X, noise = terms, block.X, block.noise
    diagonal = np.ones(len(w)) if block.exact else 1 + noise.sum_diagonal(r)
    same_storage = isinstance(X, DenseRows) or sp.issparse(noise.values)
    if not block.exact and same_storage and len(h) <= _MAX_STIFF_ROWS:
        X = as_rows(X.matrix + noise.times(w) * lean[:, None])
    stiff = np.flatnonzero(h * X.squared_norms() > _STIFF)
    if 0 < len(stiff) <= _MAX_STIFF_ROWS and not floor:
        factorise = newton_system(X.take(stiff), np.full(len(stiff), float(intercept)))
        solve = factorise(h[stiff], diagonal)
        return lambda r: np.append(*solve(r[:-1], r[-1], np.zeros(len(stiff)))[:2])
    jacobi = np.append(diagonal + X.column_squares(h), h.sum() + floor)
    return lambda r: r / jacobi


def _by_factors(
    block: Block,
    w: Array,
    smoothing: float,
    terms: tuple[Array, Array, Array],
    floor: float,
    intercept: bool,
) -> Inverse:
    """The Hessian as I + BᵀB, whose inverse needs only a matrix the size of B's rows.

    With z = Fᵀw/s, a row's Σ - p pᵀ is RᵀR for R = Fᵀ - z pᵀ / (1 + ε/s).
    """
    (h, r, lean), noise, d = terms, block.noise, len(w)
    s = noise.spread(w, smoothing)[:, None] + TINY
    z, p = w @ noise.values / s, noise.times(w) / s
    R = noise.values.swapaxes(1, 2) - (z / (1 + smoothing / s))[:, :, None] * p[:, None, :]
    R *= np.sqrt(r.sum() if noise.shared else r).reshape(-1, 1, 1)
    X, R = block.X.matrix, R.reshape(-1, d)
    # A shared factor adds one vector to every row. Left out, it keeps X sparse and costs two steps.
    g = X if noise.shared and sp.issparse(X) else dense(X) + lean[:, None] * s * p
    root_h = np.sqrt(h)[:, None]
    blocks = [[g * root_h, root_h * intercept], [R, np.zeros((len(R), 1))]]
    B = as_rows(sp.block_array(blocks, format="csr") if sp.issparse(g) else np.block(blocks))
    # b has no penalty, and this form needs one. A slight one costs one more step.
    slight = _SLIGHT * h.sum() / (1 + B.squared_norms().sum()) + floor + (not intercept)
    zeros = np.zeros(len(R) + len(h))
    solve = newton_system(B, zeros)(zeros + 1, np.append(np.ones(d), slight))
    return lambda r: solve(r, 0.0, zeros)[0]
