"""A program's objective and gradient, with the kinks rounded off over a width ε.

Smoothing replaces s by sqrt(s² + ε²), as if every score had a little more noise. A point is one
vector, u = (w, b).
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import TINY, Array
from svmqp.data.samples import Block, Sums
from svmqp.program.form import Program
from svmqp.program.fused import can_fuse, fused_sweep
from svmqp.program.losses import Derivatives, Loss
from svmqp.program.ratios import ratio
from svmqp.records import record

# After ε shrinks by this factor, Newton's method still converges in a few steps.
SHRINK = 0.2


class Evaluation(NamedTuple):
    """The objective at u and ε; and its `smooth` part, without the norm, with its gradient.

    `bias` bounds how much of the duality gap is due to the smoothing. Many terms with errors, in
    memory, also give their `slopes` chunk by chunk: each term's weight·r/s if the loss is averaged
    over the errors, and otherwise its a. `size` is what a gap is a share of: with a linear term the
    value itself can be 0 or negative.
    """

    u: Array
    smoothing: float
    value: float
    smooth: float
    gradient: Array
    bias: float
    slopes: list[Array]
    size: float


@record
class Sweep(Sums):
    """Weighted sums over the terms, with a = ∂loss/∂m and r = ∂loss/∂s.

    `imbalance` is Σ a y, and `signed_sum` is Σ (a y x - r Σw/s), shape (d,).
    """

    loss: float
    bias: float
    imbalance: float
    signed_sum: Array
    slopes: list[Array]


def evaluate(program: Program, u: Array, smoothing: float, compiled: bool = False) -> Evaluation:
    """A large program takes the compiled pass unasked, if that covers it."""
    w = u[:-1]
    C = program.C
    compiled |= program.is_large
    keep = program.in_memory and program.is_large and not program.samples.exact
    total = program.samples.reduce(partial(_sweep, program.loss, u, smoothing, compiled, keep))
    ridge = program.l2 * w
    gradient = np.append(ridge - C * total.signed_sum, -C * total.imbalance * program.intercept)
    if program.linear is not None:
        gradient[:-1] += program.linear
    rest = program.affine_part(w) + C * total.loss
    value = program.penalty.value(w) + rest
    smooth = np.dot(ridge, w) / 2 + rest
    floor = program.gap_floor(w, u[-1]) if len(program.free) or program.least else 0.0
    size = max(abs(value), floor, TINY)
    return Evaluation(u, smoothing, value, smooth, gradient, C * total.bias, total.slopes, size)


def term_derivatives(
    loss: Loss, u: Array, smoothing: float, block: Block
) -> tuple[Derivatives, Array]:
    """Each term's loss with its derivatives, and 1/s (0 where s is), which broadcasts."""
    s = block.noise.spread(u[:-1], smoothing)
    rows = loss.derivatives(block.shortfall(u[:-1], u[-1]), s, smoothing)
    return rows, reciprocal(s)


def reciprocal(s: Array) -> Array:
    return ratio(1, s)


def _sweep(
    loss: Loss, u: Array, smoothing: float, compiled: bool, keep: bool, block: Block
) -> Sweep:
    if compiled and can_fuse(loss, block):
        total, curvature, by_sign, _, a, _, r = fused_sweep(loss, block, u, smoothing)
        signed = block.weight * a * block.y
        signed_sum = by_sign.sum(axis=0)
    else:
        rows, inverse_s = term_derivatives(loss, u, smoothing, block)
        if not block.weight.all():  # such a term adds nothing, even if its loss overflowed
            rows = Derivatives(*(np.where(block.weight > 0, part, 0.0) for part in rows))
        total = np.dot(block.weight, rows.value)
        curvature = np.dot(block.weight, rows.curvature)
        a = rows.by_m
        r = block.weight * rows.by_s * inverse_s
        signed = block.weight * a * block.y
        signed_sum = block.X.combine(signed)
        if not block.exact:
            signed_sum = signed_sum - block.noise.sum_times(r, u[:-1])
    bias = smoothing**2 / 2 * (r.sum() + curvature)
    return Sweep(total, bias, signed.sum(), signed_sum, [r if loss.kappa is None else a] * keep)
