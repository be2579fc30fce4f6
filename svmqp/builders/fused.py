"""The expected hinge's sums over dense rows with independent errors, reading each row once.

This is `smoothed._sweep` as one compiled loop.
"""

import math
from typing import NamedTuple

import numpy as np

from svmqp.compiling import compiled
from svmqp.data.arrays import Array, read_only
from svmqp.data.covariance import Diagonal
from svmqp.data.samples import Block

# Beyond this many standard deviations a row's loss is the plain hinge, to 1e-21 of s.
_REACH = 9.5


class FusedSums(NamedTuple):
    """`mass`, shape (2,), and `pull`, shape (2, d), are per class. `slope` is every row's a."""

    loss: float
    bias: float
    mass: Array
    pull: Array
    slope: Array


def fused_sweep(block: Block, u: Array, smoothing: float) -> FusedSums:
    noise = block.noise
    assert isinstance(noise, Diagonal)
    # One layout and one mutability, so that there is one signature to compile.
    X, errors, y, weight, w = (
        read_only(np.ascontiguousarray(array))
        for array in (block.X.matrix, noise.values, block.y, block.weight, u[:-1])
    )
    per_cell = errors.shape == X.shape
    variance = np.zeros(1) if per_cell else noise.between(w, w)
    slope, spread_weight = np.empty(len(y)), np.empty(len(y))
    mass, pull, summed = np.zeros(2), np.zeros((2, len(w))), np.zeros((2, len(w)))
    loss = compiled(_accumulate)(
        X, errors, per_cell, noise.squared, variance + smoothing**2, y, weight, w, w * w,
        float(u[-1]), slope, spread_weight, mass, pull, summed,
    )  # fmt: skip
    if not per_cell and not noise.exact:
        summed = np.array([noise.sum_diagonal(row) for row in block.classes * spread_weight])
    return FusedSums(loss, smoothing**2 * spread_weight.sum(), mass, pull - summed * w, slope)


def _accumulate(
    X: Array, errors: Array, per_cell: bool, squared: bool, base_variance: Array,
    y: Array, weight: Array, w: Array, w_squared: Array, b: float,
    slope: Array, spread_weight: Array, mass: Array, pull: Array, summed: Array,
) -> float:  # fmt: skip
    """No inner loop holds a test, which would keep it from being vectorised."""
    n, d = X.shape
    loss = 0.0
    for i in range(n):
        score, variance = b, base_variance[i if len(base_variance) == n else 0]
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
        m, s = 1 - y[i] * score, math.sqrt(variance)
        a, phi, r = (1.0 if m > 0 else 0.0), 0.0, 0.0
        if abs(m) < _REACH * s:
            z = m / s
            a = 0.5 * math.erfc(-z * math.sqrt(0.5))
            phi = math.exp(-0.5 * z * z) * math.sqrt(0.5 / math.pi)
            r = weight[i] * phi / s
        slope[i], spread_weight[i] = a, r
        if a == 0:
            continue
        side, signed = int(y[i] > 0), weight[i] * a * y[i]
        loss += weight[i] * (m * a + s * phi)
        mass[side] += weight[i] * a
        for j in range(d):
            pull[side, j] += signed * X[i, j]
        if per_cell and squared:
            for j in range(d):
                summed[side, j] += r * errors[i, j]
        elif per_cell:
            for j in range(d):
                summed[side, j] += r * errors[i, j] ** 2
    return loss
