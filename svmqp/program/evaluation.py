"""A program's objective and gradient, with the kinks rounded off over a width ε.

Smoothing replaces s by sqrt(s² + ε²), as if every score had a little more noise. A point is one
vector, u = (w, b).
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Matrix, dense, product
from svmqp.data.samples import Block, Samples, Sums
from svmqp.program.form import Program
from svmqp.program.fused import can_fuse, fused_sweep
from svmqp.program.losses import Derivatives, Loss

# Smaller problems are solved in less time than it takes to import Numba.
_COMPILED_FROM_CELLS = 2_000_000


class Evaluation(NamedTuple):
    """The objective; and its `smooth` part, the loss and the ridge, with the gradient of that.

    `bias` bounds how much of the duality gap is due to the smoothing. Many terms with errors, in
    memory, also give their `slopes` chunk by chunk: each term's weight·r/s if the loss is averaged
    over the errors, and otherwise its a.
    """

    value: float
    smooth: float
    gradient: Array
    bias: float
    slopes: list[Array]


@dataclass(frozen=True)
class Sweep(Sums):
    """Weighted sums over the terms, with a = ∂loss/∂m and r = ∂loss/∂s.

    `imbalance` is Σ a y, and `pull` is Σ (a y x - r Σw/s), shape (d,).
    """

    loss: float
    bias: float
    imbalance: float
    pull: Array
    slopes: list[Array]


def evaluate(
    program: Program, u: Array, smoothing: float, compiled: bool | None = None
) -> Evaluation:
    w, C = u[:-1], program.C
    compiled = is_large(program.samples) if compiled is None else compiled
    keep = program.in_memory and is_large(program.samples) and not program.samples.exact
    samples = streamed_if_fused(program) if compiled else program.samples
    total = samples.reduce(partial(_sweep, program.loss, u, smoothing, compiled, keep))
    gradient = gradient_from(program, u, total.pull, total.imbalance)
    penalty, loss = program.penalty, C * total.loss
    smooth = penalty.ridge / 2 * np.dot(w, w) + loss
    return Evaluation(penalty.value(w) + loss, smooth, gradient, C * total.bias, total.slopes)


def gradient_from(program: Program, u: Array, pull: Array, imbalance: float) -> Array:
    """The smooth part's gradient, shape (d + 1,), from the sums that `Sweep` describes."""
    by_w = program.penalty.ridge * u[:-1] - program.C * pull
    return np.append(by_w, -program.C * imbalance * program.intercept)


def streamed_if_fused(program: Program) -> Samples:
    fused = program.in_memory and can_fuse(program.loss, program.block)
    return program.block.streamed if fused else program.samples


def is_large(samples: Samples) -> bool:
    return samples.shape[0] * samples.shape[1] >= _COMPILED_FROM_CELLS


def term_derivatives(
    loss: Loss, u: Array, smoothing: float, block: Block
) -> tuple[Derivatives, Array]:
    """Each term's loss with its derivatives, and 1/s (0 where s is)."""
    s = block.noise.spread(u[:-1], smoothing)
    rows = loss.derivatives(block.shortfall(u[:-1], u[-1]), s, smoothing)
    return rows, np.broadcast_to(reciprocal(s), len(block.y))


def levers(block: Block, w: Array, tilt: Array, inverse_s: Array) -> tuple[Matrix, Matrix]:
    """g = x - y·tilt·p, along which w moves a term's slope, and p = Σw/s.

    Both are (n, d), and are sparse if the errors are.
    """
    p = product(block.noise.times(w), inverse_s[:, None])
    return leaning(block.X.matrix, -block.y * tilt, p), p


def leaning(X: Matrix, lean: Array, p: Matrix) -> Matrix:
    """xᵢ + leanᵢ pᵢ for each row. It is sparse if p is."""
    g = product(p, lean[:, None])
    g += X if sp.issparse(g) else dense(X)
    return g


def reciprocal(s: Array) -> Array:
    return 1 / np.where(s > 0, s, np.inf)


def _sweep(
    loss: Loss, u: Array, smoothing: float, compiled: bool, keep: bool, block: Block
) -> Sweep:
    if compiled and can_fuse(loss, block):
        total, bias, mass, pulls, _, a, _, r = fused_sweep(loss, block, u, smoothing)
        imbalance, pull = mass[1] - mass[0], pulls.sum(axis=0)
    else:
        rows, inverse_s = term_derivatives(loss, u, smoothing, block)
        total, a = np.dot(block.weight, rows.value), rows.by_m
        signed, r = block.weight * a * block.y, block.weight * rows.by_s * inverse_s
        bias = 0.5 * smoothing**2 * (r.sum() + block.weight @ rows.curvature)
        imbalance, pull = signed.sum(), block.X.combine(signed)
        if not block.exact:
            pull = pull - block.noise.sum_times(r, u[:-1])
    return Sweep(total, bias, imbalance, pull, [r if loss.kappa is None else a] * keep)
