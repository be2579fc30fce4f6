"""The expected hinge's sums over dense rows with independent errors, reading each row once.

This is `smoothed._sweep` as one compiled loop.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import Array, read_only
from svmqp.data.covariance import Diagonal
from svmqp.data.samples import Block
from svmqp.program.losses import gaussian_hinge_derivatives
from svmqp.runtime.compiling import compiled

# Beyond this many standard deviations a row's loss is the plain hinge, to 1e-21 of s.
_REACH = 9.5
# With nodes this close, Taylor series to the fourth power give Φ and φ to 2e-17.
_NODES_PER_UNIT = 512
_TILE = 16


class FusedSums(NamedTuple):
    """`mass`, shape (2,), and `pull`, shape (2, d), are per class. m and a are per row."""

    loss: float
    bias: float
    mass: Array
    pull: Array
    m: Array
    a: Array


def fused_sweep(block: Block, u: Array, smoothing: float, a: Array | None = None) -> FusedSums:
    """Given `a`, for exact rows, the sums use it in place of the loss's slopes, and `loss` is 0."""
    noise = block.noise
    assert isinstance(noise, Diagonal)
    # One layout and one mutability, so that there is one signature to compile.
    X, errors, y, weight, w = (
        read_only(np.ascontiguousarray(array))
        for array in (block.X.matrix, noise.values, block.y, block.weight, u[:-1])
    )
    per_cell = errors.shape == X.shape
    shortfall, spread_weight = np.empty(len(y)), np.empty(len(y))
    slope = np.empty(len(y)) if a is None else np.array(a)
    spread_weight[:] = smoothing**2 + (0.0 if per_cell else noise.between(w, w))
    mass, pull, summed = np.zeros(2), np.zeros((2, len(w))), np.zeros((2, len(w)))
    loss = compiled(_accumulate)(
        X, errors, per_cell, noise.squared, y, weight, w, w * w, float(u[-1]), *_lower_tail(),
        a is None, shortfall, slope, spread_weight, mass, pull, summed,
    )  # fmt: skip
    if not per_cell and not noise.exact:
        summed = np.array([noise.sum_diagonal(row) for row in block.classes * spread_weight])
    bias = smoothing**2 * spread_weight.sum()
    return FusedSums(loss, bias, mass, pull - summed * w, shortfall, slope)


@cache
def _lower_tail() -> tuple[Array, Array]:
    """Φ(-z) and φ(z) at each node. Calls to erfc and exp would cost as much as reading the rows."""
    z = np.arange(_REACH * _NODES_PER_UNIT) / _NODES_PER_UNIT
    at = gaussian_hinge_derivatives(-z, 1.0)
    return np.append(at.by_m, 0.0), np.append(at.by_s, 0.0)


def _accumulate(
    X: Array, errors: Array, per_cell: bool, squared: bool, y: Array, weight: Array,
    w: Array, w_squared: Array, b: float, tails: Array, densities: Array, find_slopes: bool,
    shortfall: Array, slope: Array, spread_weight: Array, mass: Array, pull: Array, summed: Array,
) -> float:  # fmt: skip
    """`spread_weight` arrives holding the part of s² that is not per cell.

    Each stage runs over a tile of rows, with no branch in an inner loop and unsigned indices, so
    that all of them are vectorised.
    """
    n, d = X.shape
    loss = 0.0
    for start in range(0, n, _TILE):
        first, stop = np.uint64(start), np.uint64(min(start + _TILE, n))
        # ── m and s²
        for i in range(first, stop):
            score, variance = b, 0.0
            if not per_cell:
                for j in range(d):
                    score += X[i, j] * w[j]
            elif squared:
                for j in range(d):
                    score += X[i, j] * w[j]
                    variance += errors[i, j] * w_squared[j]
            else:
                for j in range(d):
                    score += X[i, j] * w[j]
                    variance += errors[i, j] ** 2 * w_squared[j]
            shortfall[i] = 1 - y[i] * score
            spread_weight[i] += variance
        # ── the loss. φ(z - h) = φ(z) Σ Heₖ(z) hᵏ/k!, and its integral gives Φ(h - z)
        for i in range(first, stop if find_slopes else first):
            m, s = shortfall[i], math.sqrt(spread_weight[i])
            inverse_s = 1 / s if s > 0 else 0.0
            distance = abs(m) * inverse_s if abs(m) < _REACH * s else _REACH
            node = np.uint32(np.int32(distance * _NODES_PER_UNIT + 0.5))
            z = node / _NODES_PER_UNIT
            h = z - distance
            t1 = h * z
            t2 = h * (z * t1 - h) * (1 / 2)
            t3 = h * (z * t2 - h * t1) * (1 / 3)
            t4 = h * (z * t3 - h * t2) * (1 / 4)
            phi = densities[node] * (1 + t1 + t2 + t3 + t4)
            integral = h * (1 + t1 * (1 / 2) + t2 * (1 / 3) + t3 * (1 / 4) + t4 * (1 / 5))
            tail = tails[node] + densities[node] * integral
            a = 1 - tail if m > 0 else tail
            slope[i], spread_weight[i] = a, weight[i] * phi * inverse_s
            loss += weight[i] * (m * a + s * phi)
        # ── the sums
        for i in range(first, stop):
            if slope[i] == 0:
                continue
            side, signed, r = np.uint64(y[i] > 0), weight[i] * slope[i] * y[i], spread_weight[i]
            mass[side] += abs(signed)
            for j in range(d):
                pull[side, j] += signed * X[i, j]
            if per_cell and squared:
                for j in range(d):
                    summed[side, j] += r * errors[i, j]
            elif per_cell:
                for j in range(d):
                    summed[side, j] += r * errors[i, j] ** 2
    return loss
