"""The smoothed objective's Hessian, and the Newton step that it gives.

With h, q and r a row's curvature, tilt and ∂loss/∂s, and p = Σw/s, the Hessian in (w, b) is

    I + C Σ weight · [ h g gᵀ + (r/s)(Σ - p pᵀ) ]        where g = (x - y q p, 1)
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.rows import CHUNK_CELLS
from svmqp.data.samples import Block
from svmqp.program import Program
from svmqp.program.evaluation import levers, row_derivatives
from svmqp.program.losses import Loss
from svmqp.solvers.numerics.linear_systems import (
    bordered_gram,
    cholesky_solver,
    pin_intercept,
)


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
        part, root_h = block.take(slab), np.sqrt(h[slab])
        g, p = levers(part, u[:-1], rows.tilt[slab], inverse_s[slab])
        g *= root_h[:, None]
        p *= np.sqrt(r[slab])[:, None]
        H[:-1, :-1] += np.dot(g.T, g) + part.noise.sum(r[slab]) - np.dot(p.T, p)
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


def dense_inverse(
    program: Program, H: Array, u: Array, gradient: Array
) -> Callable[[Array], Array]:
    return cholesky_solver(_with_intercept_bounded(program, H, u, gradient))


def dense_step(program: Program, H: Array, u: Array, gradient: Array) -> Array:
    """The Δ that minimises gradient·Δ + ½ΔᵀHΔ and keeps w in its box."""
    if program.box is None:
        return -dense_inverse(program, H, u, gradient)(gradient)
    H = _with_intercept_bounded(program, H, u, gradient)
    b_range = np.inf if program.intercept else 0.0
    low = np.append(program.box[0] - u[:-1], -b_range)
    high = np.append(program.box[1] - u[:-1], b_range)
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
