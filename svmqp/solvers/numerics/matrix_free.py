"""The Newton step from products with the Hessian, for data too wide to form it.

The notation is that of `curvature`, with r already divided by s, and g = (x + lean·Σw, 1).
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, dense
from svmqp.data.covariance import Factor
from svmqp.data.rows import DenseRows, as_rows
from svmqp.data.samples import Block
from svmqp.program import Program
from svmqp.program.evaluation import row_derivatives
from svmqp.solvers.numerics.curvature import dense_inverse, least_intercept_curvature
from svmqp.solvers.numerics.linear_systems import conjugate_gradients, newton_system
from svmqp.solvers.run import Run

Inverse: TypeAlias = Callable[[Array], Array]

_MAX_STEPS = 400
_MAX_REFINING_STEPS = 100
_MAX_STIFF_ROWS = 2000


def hessian_fits(program: Program) -> bool:
    """Whether the (d + 1)² matrix is the cheaper way to a step."""
    n, d = program.samples.shape
    if d <= 300 or program.box is not None or not program.in_memory:
        return True
    # With correlated errors it is also the more accurate way.
    return d <= 1500 and (n > _MAX_STIFF_ROWS or isinstance(program.block.noise, Factor))


def matrix_free_step(
    program: Program,
    u: Array,
    smoothing: float,
    gradient: Array,
    accuracy: float,
    run: Run,
    rough: Array | None = None,
) -> Array:
    """Δ by preconditioned conjugate gradients, until ‖HΔ + gradient‖ ≤ `accuracy`.

    `rough` is a dense Hessian to precondition with.
    """
    block, w, intercept = program.block, u[:-1], program.intercept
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
        by_b = (h @ along + floor * v[-1]) * intercept
        return np.append(product + X.combine(h * along), by_b)

    def enough(residual: Array, _: float) -> bool:
        return bool(np.linalg.norm(residual) <= accuracy or run.out_of_time)

    if rough is not None:
        inverse = dense_inverse(program, rough, u, gradient)
    elif isinstance(noise, Factor) and _factor_rows(len(h), noise) <= 2 * _MAX_STIFF_ROWS:
        inverse = _by_factors(block, w, smoothing, (h, r, lean), floor, intercept)
    else:
        inverse = _by_diagonal(block, w, (h, r, lean), floor, intercept)
    steps = min(_MAX_STEPS if rough is None else _MAX_REFINING_STEPS, 2 * len(u))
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
    stiff = np.flatnonzero(h * X.squared_norms() > 1e-3)
    if 0 < len(stiff) <= _MAX_STIFF_ROWS and not floor:
        solve = newton_system(X.take(stiff), diagonal, intercept)(h[stiff])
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
    s = noise.spread(w, smoothing)[:, None] + 1e-300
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
    slight = 1e-3 * h.sum() / (1 + B.squared_norms().sum()) + floor + (not intercept)
    solve = newton_system(B, np.append(np.ones(d), slight), False)(np.ones(len(R) + len(h)))
    return lambda r: solve(r, 0.0, np.zeros(len(R) + len(h)))[0]
