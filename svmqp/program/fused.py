"""The sums of `evaluation` as one compiled loop, which reads each row once.

It covers dense rows with dense errors, and every loss that is `Quadratic` on exact rows. It covers
the logistic loss on exact rows too, which has no kink, and is never smoothed here.
"""

import math
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import EPS, Array, read_only
from svmqp.data.covariance import Covariance, Diagonal, Factor
from svmqp.data.rows import DenseRows
from svmqp.data.samples import Block
from svmqp.program.losses import HINGE, Logistic, Loss, gaussian_hinge_derivatives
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
_UNREAD, _VARIANCES, _DEVIATIONS, _FACTORS = range(4)


class FusedSums(NamedTuple):
    """The sums of `Sweep`, with `mass` = Σ a, shape (2,), and `signed_sum`, shape (2, d), by sign.

    m is each term's shortfall, and a and k are those of its tangent plane a·m + r·s - k.
    `spread_weight` is its weight·r/s.
    """

    loss: float
    bias: float
    mass: Array
    signed_sum: Array
    m: Array
    a: Array
    k: Array
    spread_weight: Array

    @property
    def depth(self) -> int:
        """The most roundings that a term of the sums has been through."""
        return _RUN + len(self.m) // _RUN + 2


class _Terms(NamedTuple):
    """A `Block` as plain arrays. `form` says what `errors` holds, with `rank` numbers a cell."""

    X: Array
    errors: Array
    y: Array
    weight: Array
    target: Array
    margin: float
    form: int
    rank: int


class _Point(NamedTuple):
    w: Array
    w_squared: Array
    b: float


class _Loss(NamedTuple):
    """A `Quadratic` at ε = `smoothing`: `averaged` over the errors, or else taken at m + κs.

    The `logistic` loss has none of these.
    """

    cap: float
    softness: float
    averaged: bool
    kappa: float
    smoothing: float
    logistic: bool


class _PerTerm(NamedTuple):
    """What the loop writes for each term, as in `FusedSums`.

    `spread_weight` arrives holding the part of s² that is not read here. It then holds all of s²,
    and at last r = weight·(∂loss/∂s)/s.
    """

    m: Array
    a: Array
    k: Array
    spread_weight: Array


def can_fuse(loss: Loss, block: Block) -> bool:
    """Whether the compiled pass covers this loss and this storage."""
    noise = block.noise.stored
    shape = loss.quadratic
    arrays = isinstance(block.X.stored, DenseRows) and isinstance(noise.values, np.ndarray)
    known = shape is not None and np.ndim(shape.cap) == 0
    known = known and not (shape and shape.softness and loss.kappa is not None)
    known |= type(loss) is Logistic and block.exact
    return known and arrays and isinstance(noise, Diagonal | Factor)


def fused_sweep(
    loss: Loss, block: Block, u: Array, smoothing: float, a: Array | None = None
) -> FusedSums:
    """Given `a`, for exact terms, the sums use it and not the loss's slopes, and `loss` is 0."""
    noise = block.noise.stored
    cap, softness = map(float, loss.quadratic or HINGE)
    n, d = block.shape
    form, rank = _form(noise)
    errors = noise.values.reshape(len(noise.values), -1)
    arrays = u[:-1], block.X.stored.matrix, errors, block.y, block.weight, block.target
    # One layout and one mutability, so that there is one signature to compile.
    w, *of_terms = (read_only(np.ascontiguousarray(array)) for array in arrays)
    terms = _Terms._make([*of_terms, float(block.margin), form, rank])
    point = _Point(w, w * w, float(u[-1]))
    kappa = float(loss.kappa or 0)
    cost = _Loss(cap, softness, loss.kappa is None, kappa, float(smoothing), not loss.quadratic)
    spread_weight = np.empty(n)
    spread_weight[:] = smoothing**2 + (block.noise.between(w, w) if form == _UNREAD else 0.0)
    slope = np.empty(n) if a is None else np.array(a)
    out = _PerTerm(np.empty(n), slope, np.zeros(n if softness else 1), spread_weight)
    sums = np.zeros((2, d + d * rank + 1))
    total, curvature = compiled(_accumulate)(terms, point, cost, a is None, out, sums)
    by_errors = sums[:, d:-1].reshape(2, d, rank).sum(axis=2)
    if form == _UNREAD and not noise.exact:
        by_errors = np.array([block.noise.sum_times(r, w) for r in block.classes * spread_weight])
    elif form != _FACTORS:
        by_errors *= w
    bias = smoothing and smoothing**2 / 2 * (spread_weight.sum() + curvature)
    return FusedSums(total, bias, sums[:, -1], sums[:, :d] - by_errors, *out)


def _form(noise: Covariance) -> tuple[int, int]:
    """How the loop reads these errors, and how many numbers a cell has."""
    if noise.shared or noise.values.shape[1] < noise.d:
        return _UNREAD, 1
    if isinstance(noise, Diagonal):
        return _VARIANCES if noise.squared else _DEVIATIONS, 1
    return _FACTORS, noise.values.shape[2]


@helper
def _tail_and_density(m: float, s: float, inverse_s: float) -> tuple[float, float]:
    """Φ(-|m|/s) and φ(m/s). φ(z - h) = φ(z) Σ Heₖ(z) hᵏ/k!, and its integral gives Φ(h - z)."""
    distance = abs(m) * inverse_s if abs(m) < _REACH * s else _REACH
    node = np.uint32(np.int32(distance * _NODES_PER_UNIT + 0.5))
    z = node / _NODES_PER_UNIT
    h = z - distance
    t1 = h * z
    t2 = h * (z * t1 - h) * (1 / 2)
    t3 = h * (z * t2 - h * t1) * (1 / 3)
    t4 = h * (z * t3 - h * t2) * (1 / 4)
    integral = h * (1 + t1 * (1 / 2) + t2 * (1 / 3) + t3 * (1 / 4) + t4 * (1 / 5))
    return _TAIL[node] + _DENSITY[node] * integral, _DENSITY[node] * (1 + t1 + t2 + t3 + t4)


def _accumulate(
    terms: _Terms, point: _Point, loss: _Loss, find_slopes: bool, out: _PerTerm, sums: Array
) -> tuple[float, float]:
    """The weighted sums of the loss and of its curvature.

    Each sign's row of `sums` gets Σ a y x, then Σ r·variances or the terms of Σ r F Fᵀw, then Σ a.
    Each stage runs over a tile of terms, with no branch in an inner loop and unsigned indices, so
    that all of them are vectorised. As functions of their own, the stages would be slower.
    """
    X, errors, y, weight, target, margin, form, rank = terms
    w, w_squared, b = point
    cap, softness, averaged, kappa, smoothing, logistic = loss
    shortfall, slope, k, spread_weight = out
    d = X.shape[1]
    knee = min(cap * softness, 1e150)
    paired = np.uint64(len(y) > len(X))
    targeted = np.uint64(len(target) > 1)
    total = total_curvature = 0.0
    run = np.zeros_like(sums)
    projected = np.empty((_TILE, rank))
    for start in range(0, len(y), _TILE):
        first = np.uint64(start)
        stop = np.uint64(min(start + _TILE, len(y)))

        # ── m and s²
        for row in range(first >> paired, stop >> paired):
            score = variance = 0.0
            if form == _VARIANCES:
                for j in range(d):
                    score += X[row, j] * w[j]
                    variance += errors[row, j] * w_squared[j]
            elif form == _DEVIATIONS:
                for j in range(d):
                    score += X[row, j] * w[j]
                    variance += errors[row, j] ** 2 * w_squared[j]
            else:
                for j in range(d):
                    score += X[row, j] * w[j]
            if form == _FACTORS:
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
            shift = b - target[i * targeted]
            shortfall[i] = margin - y[i] * (shortfall[i] + shift)

        # ── the logistic loss
        for i in range(first, stop if find_slopes and logistic else first):
            z = shortfall[i] - 1
            odds = math.exp(-abs(z))
            slope[i] = max(odds, z > 0) / (1 + odds)
            total += weight[i] * (max(z, 0.0) + math.log1p(odds))

        # ── the hinge, averaged or robust
        for i in range(first, stop if find_slopes and not (softness or logistic) else first):
            s = math.sqrt(spread_weight[i])
            inverse_s = 1 / s if s > 0 else 0.0
            m = shortfall[i] + kappa * s
            width = s if averaged else smoothing
            inverse_width = inverse_s if averaged else 1 / smoothing if smoothing else 0.0
            tail, phi = _tail_and_density(m, width, inverse_width)
            a = 1 - tail if m > 0 else tail
            slope[i] = a
            spread_weight[i] = weight[i] * (phi if averaged else kappa * a) * inverse_s
            total += weight[i] * (m * a + width * phi)
            total_curvature += weight[i] * phi * inverse_width

        # ── the parabola from 0 to its knee, and what the tail beyond each end adds
        for i in range(first, stop if find_slopes and softness else first):
            m = shortfall[i]
            past = m - knee
            variance = spread_weight[i]
            s = math.sqrt(variance)
            inverse_s = 1 / s if s > 0 else 0.0
            tail, phi = _tail_and_density(m, s, inverse_s)
            tail_past, phi_past = _tail_and_density(past, s, inverse_s)
            mean = s * phi - abs(m) * tail
            mean_past = s * phi_past - abs(past) * tail_past
            sign = -1.0 if m > 0 else 1.0
            sign_past = 1.0 if past > 0 else -1.0
            inside = (1.0 if 0 < m <= knee else 0.0) + sign * tail + sign_past * tail_past
            clipped = min(max(m, 0.0), knee)
            value = clipped * (2 * m - clipped) + variance * inside + m * mean - past * mean_past
            value /= 2 * softness
            a = min((clipped + mean - mean_past) / softness, cap)
            curvature = max(inside, 0.0) / softness
            slope[i] = max(a, 0.0)
            spread_weight[i] = weight[i] * curvature
            size = abs(a * m) + value + variance * tail / softness
            k[i] = a * m + curvature * variance - value + 16 * EPS * size
            total += weight[i] * value
            total_curvature += weight[i] * curvature

        # ── the sums
        for i in range(first, stop):
            x = i >> paired
            if slope[i] == 0:
                continue
            signed = weight[i] * slope[i] * y[i]
            r = spread_weight[i]
            into = run[np.uint64(y[i] > 0)]
            into[-1] += abs(signed)
            for j in range(d):
                into[j] += signed * X[x, j]
            into = into[d:]
            if form == _VARIANCES:
                for j in range(d):
                    into[j] += r * errors[x, j]
            elif form == _DEVIATIONS:
                for j in range(d):
                    into[j] += r * errors[x, j] ** 2
            elif form == _FACTORS:
                at = x % np.uint64(_TILE)
                for j in range(d):
                    for c in range(rank):
                        jc = np.uint64(j * rank + c)
                        into[jc] += r * projected[at, c] * errors[x, jc]
        if stop % _RUN == 0 or stop == len(y):
            sums += run
            run[:] = 0
    return total, total_curvature
