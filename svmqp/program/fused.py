"""The sums of `evaluation` as one compiled loop, which reads each row once.

It covers dense rows with dense errors or none, and each loss that is a `Quadratic` on exact rows.
"""

import math
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import EPS, Array, read_only
from svmqp.data.covariance import Covariance, Diagonal, Factor
from svmqp.data.rows import DenseRows
from svmqp.data.samples import Block
from svmqp.program.losses import Loss, gaussian_hinge_derivatives
from svmqp.runtime.compiling import compiled, helper

# Beyond this many standard deviations a term's loss is that of its mean, to 1e-21 of s.
_REACH = 9.5
# With nodes this close, Taylor series to the fourth power give Φ and φ to 2e-17.
_NODES_PER_UNIT = 512
# Φ(-z) and φ(z) at each node. Calls to erfc and exp would cost as much as reading the rows. As
# globals they are compiled in: a loop that looks up an argument is not vectorised, lest it overlap
# one that the loop writes.
_AT_NODES = gaussian_hinge_derivatives(np.arange(0, -_REACH, -1 / _NODES_PER_UNIT), 1.0)
_TAIL = np.append(_AT_NODES.by_m, 0.0)
_DENSITY = np.append(_AT_NODES.by_s, 0.0)
# The rows of this many terms are still in the nearest cache when their sums are taken.
_TILE = 32
# Sums are taken over runs of this many terms first, so that each goes through few roundings.
_RUN = 256
# What a row's errors are. Those that rows or cells share are left to their `Covariance`.
_UNREAD, _DIAGONAL, _FACTORS = range(3)


class FusedSums(NamedTuple):
    """The sums of `Sweep`, with a row of `signed_sum` for each sign, and an array for each term.

    m is the term's shortfall, and a and k are those of its tangent plane a·m + r·s - k.
    `spread_weight` is its weight·r/s.
    """

    loss: float
    curvature: float
    signed_sum: Array
    m: Array
    a: Array
    k: Array
    spread_weight: Array

    @property
    def depth(self) -> int:
        """The most roundings that a term of `signed_sum` has been through, at two a term."""
        return 2 * _RUN + len(self.m) // _RUN + 2


def can_fuse(loss: Loss, block: Block) -> bool:
    """Whether the compiled pass covers this loss and this storage."""
    shape = loss.quadratic
    if shape is None or np.ndim(shape.cap) or (shape.softness and loss.kappa is not None):
        return False
    noise = block.noise.stored
    arrays = isinstance(block.X.stored, DenseRows) and isinstance(noise.values, np.ndarray)
    return arrays and isinstance(noise, Diagonal | Factor)


def fused_sweep(loss: Loss, block: Block, u: Array, smoothing: float) -> FusedSums:
    assert loss.quadratic is not None
    noise = block.noise.stored
    w = u[:-1]
    form = _form(noise)
    errors = noise.values.reshape(len(noise.values), -1)
    variances = smoothing**2 + (block.noise.between(w, w) if form == _UNREAD else 0.0)
    # One layout, one mutability and one kind of number, so that there is one signature to compile.
    arrays = block.X.stored.matrix, errors, block.y, block.weight, block.target, u
    numbers = block.margin, smoothing, loss.kappa or 0, *loss.quadratic
    swept: FusedSums = compiled(_accumulate)(
        tuple(read_only(np.ascontiguousarray(array)) for array in arrays),
        tuple(map(float, numbers)),
        form,
        isinstance(noise, Diagonal) and noise.squared,
        loss.kappa is None,
        np.full(len(block.y), variances),
    )
    if form == _UNREAD:
        swept.signed_sum[:] -= [
            block.noise.sum_times(r, w) for r in block.classes * swept.spread_weight
        ]
    return swept


def _form(noise: Covariance) -> int:
    if noise.shared or noise.values.shape[1] < noise.d:
        return _UNREAD
    return _DIAGONAL if isinstance(noise, Diagonal) else _FACTORS


@helper
def _variance(cell: float, squared: bool) -> float:
    return cell if squared else cell * cell


@helper
def _reciprocal(s: float) -> float:
    return 1 / s if s > 0 else 0.0


@helper
def _tail(m: float, s: float) -> tuple[float, float, float]:
    """What Gaussian errors add to the hinge, to its slope and to its curvature, at z = m/s.

    φ(z - h) = φ(z) Σ Heₖ(z) hᵏ/k!, and its integral gives Φ(h - z).
    """
    inverse_s = _reciprocal(s)
    distance = abs(m) * inverse_s if abs(m) < _REACH * s else _REACH
    node = np.uint32(np.int32(distance * _NODES_PER_UNIT + 0.5))
    z = node / _NODES_PER_UNIT
    h = z - distance
    t1 = h * z
    t2 = h * (z * t1 - h) * (1 / 2)
    t3 = h * (z * t2 - h * t1) * (1 / 3)
    t4 = h * (z * t3 - h * t2) * (1 / 4)
    integral = h * (1 + t1 * (1 / 2) + t2 * (1 / 3) + t3 * (1 / 4) + t4 * (1 / 5))
    mass = _TAIL[node] + _DENSITY[node] * integral
    phi = _DENSITY[node] * (1 + t1 + t2 + t3 + t4)
    return s * phi - abs(m) * mass, -mass if m > 0 else mass, phi * inverse_s


def _accumulate(
    arrays: tuple[Array, ...],
    numbers: tuple[float, ...],
    form: int,
    squared: bool,
    averaged: bool,
    spread_weight: Array,
) -> FusedSums:
    """The loss is `averaged` over the errors, or else taken at m + κs.

    `spread_weight` arrives holding the part of s² that is not read here. It then holds all of s²,
    and at last weight·r/s.

    Each stage runs over a tile of terms, with no branch in an inner loop and unsigned indices, so
    that all of them are vectorised. As functions of their own, the stages would be slower.
    """
    X, errors, y, weight, target, w = arrays  # b is last in w
    margin, smoothing, kappa, cap, softness = numbers
    n = len(y)
    d = X.shape[1]
    rank = errors.shape[1] // d
    knee = min(cap * softness, 1e150)
    paired = np.uint64(n > len(X))
    targeted = np.uint64(len(target) > 1)
    total = total_curvature = 0.0
    shortfall = np.empty(n)
    slope = np.empty(n)
    k = np.zeros(n if softness else 1)
    sums = np.zeros((2, d))
    run = np.zeros_like(sums)
    projected = np.empty((_TILE, rank))
    for start in range(0, n, _TILE):
        first = np.uint64(start)
        stop = np.uint64(min(start + _TILE, n))

        # ── m and s²
        for row in range(first >> paired, stop >> paired):
            score = variance = 0.0
            for j in range(d):
                score += X[row, j] * w[j]
            if form == _DIAGONAL:
                for j in range(d):
                    variance += _variance(errors[row, j], squared) * w[j] ** 2
            elif form == _FACTORS:
                at = row % np.uint64(_TILE)
                for c in range(rank):
                    projected[at, c] = 0.0
                for j in range(d):
                    for c in range(rank):
                        projected[at, c] += errors[row, np.uint64(j * rank + c)] * w[j]
                for c in range(rank):
                    variance += projected[at, c] ** 2
            own = row << paired
            shortfall[own] = shortfall[own + paired] = score
            spread_weight[own] = spread_weight[own + paired] = spread_weight[own] + variance
        for i in range(first, stop):
            shift = w[d] - target[i * targeted]
            shortfall[i] = margin - y[i] * (shortfall[i] + shift)

        # ── the parabola from 0 to its knee, and what the tail beyond each end adds
        if softness:
            for i in range(first, stop):
                m = shortfall[i]
                past = m - knee
                variance = spread_weight[i]
                s = math.sqrt(variance)
                mean, tail, _ = _tail(m, s)
                mean_past, tail_past, _ = _tail(past, s)
                inside = (0 < m <= knee) + tail - tail_past
                clipped = min(max(m, 0.0), knee)
                squares = variance * inside + m * mean - past * mean_past
                value = (clipped * (2 * m - clipped) + squares) / (2 * softness)
                a = min((clipped + mean - mean_past) / softness, cap)
                curvature = max(inside, 0.0) / softness
                slope[i] = max(a, 0.0)
                spread_weight[i] = weight[i] * curvature
                size = abs(a * m) + value + variance * abs(tail) / softness
                k[i] = a * m + curvature * variance - value + 16 * EPS * size
                total += weight[i] * value
                total_curvature += spread_weight[i]

        # ── the hinge, averaged or robust
        else:
            for i in range(first, stop):
                s = math.sqrt(spread_weight[i])
                m = shortfall[i] + kappa * s
                mean, tail, curvature = _tail(m, s if averaged else smoothing)
                slope[i] = (m > 0) + tail
                r = curvature if averaged else kappa * slope[i] * _reciprocal(s)
                spread_weight[i] = weight[i] * r
                total += weight[i] * (max(m, 0.0) + mean)
                total_curvature += weight[i] * curvature

        # ── Σ (a y x - r Σw/s)
        for i in range(first, stop):
            x = i >> paired
            if slope[i] == 0:
                continue
            signed = weight[i] * slope[i] * y[i]
            r = spread_weight[i]
            into = run[np.uint64(y[i] > 0)]
            for j in range(d):
                into[j] += signed * X[x, j]
            if form == _DIAGONAL:
                for j in range(d):
                    into[j] -= r * _variance(errors[x, j], squared) * w[j]
            elif form == _FACTORS:
                at = x % np.uint64(_TILE)
                for j in range(d):
                    entry = 0.0
                    for c in range(rank):
                        entry += errors[x, np.uint64(j * rank + c)] * projected[at, c]
                    into[j] -= r * entry
        if stop % _RUN == 0 or stop == n:
            sums += run
            run[:] = 0
    return FusedSums(total, total_curvature, sums, shortfall, slope, k, spread_weight)
