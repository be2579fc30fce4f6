"""The quadratic model of a Newton step, kept as rows because its Hessian is too large to form.

    minimise  gradient·Δ + ½ Σ diagonalⱼ Δⱼ² + ½ Σ hᵢ (gᵢ·Δw + Δb)² + l1·|w + Δw|

within the constraints. For exact rows g = x, and this is Newton's own model. Errors add to g and
to the diagonal, as in `hessian`. The terms in p pᵀ there, mostly negative, are left out.
"""

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array
from svmqp.data.rows import Rows, as_rows
from svmqp.data.samples import MAX_SUBSAMPLE_CELLS, Block
from svmqp.program import Program
from svmqp.program.evaluation import Evaluation
from svmqp.solvers.newton.hessian import FLAT, Curvatures, missing_curvature, shifted
from svmqp.solvers.numerics.active_set import step_limits


class RowModel:
    """`g` has a row for each stored row, and `h` its curvature, which is 0 unless it is `curved`.

    `diagonal`, `l1` and the limits of Δ, `low` and `high`, have shape (d + 1,), with b last. `mu`
    guesses the multipliers of G w ≤ h.
    """

    def __init__(self, program: Program, here: Evaluation, mu: Array | None) -> None:
        self.program = program
        self.here = here
        self.mu = np.zeros(program.constraints.count) if mu is None else mu
        self.l1 = np.append(program.l1, 0.0)
        self.low, self.high = step_limits(here.u, program.constraints)
        block = program.block if program.block.exact else program.block.written_out()
        parts = block.reduce(
            lambda part: [Curvatures.of(program.loss, here.u, here.smoothing, part)]
        )
        h, r, _, shift = map(np.concatenate, zip(*parts, strict=True))
        self.r = program.C * r
        self.h = program.C * h.reshape(-1, block.X.copies).sum(axis=1)
        self.h[self.h < FLAT * self.h.mean()] = 0
        self.curved = np.flatnonzero(self.h)
        self.diagonal = np.append(program.l2 + block.noise.sum_diagonal(self.r), 0.0)
        self.diagonal += missing_curvature(program, here, self.h.sum())
        self.g = block.X.stored if block.exact else _g(block, here.u[:-1], shift)


def _g(block: Block, w: Array, shift: Array) -> Rows:
    """x + shift·Σw. If that would fill in many sparse rows, x stands for it."""
    X = block.X.matrix
    noise = block.noise
    if sp.issparse(X) and not sp.issparse(noise.values) and np.prod(X.shape) > MAX_SUBSAMPLE_CELLS:
        return block.X
    return as_rows(shifted(X, shift, noise.times(w)))
