"""The quadratic model of a Newton step, kept as rows because its Hessian is too large to form.

    minimise  slope·Δ + ½ Σ diagonalⱼ Δⱼ² + ½ Σ hᵢ (gᵢ·Δw + Δb)² + l1‖w + Δw‖₁

within the constraints. For exact rows g = x, and this is Newton's own model. Errors add to g and
to the diagonal, as in `curvature`. The terms in p pᵀ there, mostly negative, are left out.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Indices, Matrix, dense
from svmqp.data.rows import Rows, as_rows
from svmqp.data.samples import MAX_SUBSAMPLE_CELLS, Block
from svmqp.program import Program
from svmqp.program.evaluation import term_derivatives
from svmqp.solvers.numerics.curvature import missing_curvature

# A term with less than this share of the largest curvature changes no step.
_FLAT = 1e-12


@dataclass(frozen=True, eq=False)
class RowModel:
    """`g` has a row for each stored row, and `h` its curvature, which is 0 if it is flat.

    `u`, `slope` and `diagonal` have shape (d + 1,), with b last. `mu` guesses the multipliers of
    G w ≤ h.
    """

    program: Program
    u: Array
    slope: Array
    diagonal: Array
    g: Rows
    h: Array
    mu: Array

    @classmethod
    def at(
        cls, program: Program, u: Array, smoothing: float, gradient: Array, mu: Array | None
    ) -> "RowModel":
        block = program.block if program.block.exact else program.block.written_out()
        terms, inverse_s = term_derivatives(program.loss, u, smoothing, block)
        cost = program.C * block.weight
        h = (cost * terms.curvature).reshape(-1, block.X.copies).sum(axis=1)
        h[h < _FLAT * h.max()] = 0
        least = missing_curvature(program, u, gradient, h.sum())
        diagonal, g = np.full(len(u) - 1, program.penalty.ridge), block.X.stored
        if not block.exact:
            diagonal = diagonal + block.noise.sum_diagonal(cost * terms.by_s * inverse_s)
            g = _leaning(block, u[:-1], -block.y * terms.tilt * inverse_s)
        mu = np.zeros(program.constraints.count) if mu is None else mu
        return cls(program, u, gradient, np.append(diagonal, 0.0) + least, g, h, mu)

    @cached_property
    def curved(self) -> Indices:
        return np.flatnonzero(self.h)

    @cached_property
    def l1(self) -> Array:
        assert self.program.penalty.norms is not None
        return np.append(np.full(len(self.u) - 1, self.program.penalty.norms.l1), 0.0)

    @cached_property
    def limits(self) -> tuple[Array, Array]:
        """The least and the most that each part of Δ can be."""
        low, high = self.program.box or (-np.inf, np.inf)
        w, of_b = self.u[:-1], np.inf if self.program.intercept else 0.0
        return np.append(low - w, -of_b), np.append(high - w, of_b)

    @cached_property
    def is_free(self) -> Array:
        """Whether each variable is off its kink and its bounds."""
        low, high = self.limits
        return (low < 0) & (high > 0) & ((self.u != 0) | (self.l1 == 0))

    @cached_property
    def violations(self) -> Array:
        """The size of each variable's least subgradient, at Δ = 0 and without G."""
        (low, high), u = self.limits, self.u
        up = np.where(high > 0, -self.slope - np.where(u < 0, -self.l1, self.l1), 0.0)
        down = np.where(low < 0, self.slope - np.where(u > 0, -self.l1, self.l1), 0.0)
        return np.maximum(np.maximum(up, down), 0)

    def separable_minimum(self, pull: Array | float, diagonal: Array) -> tuple[Array, Array]:
        """The Δ that minimises (slope + pull)·Δ + ½ Σ diagonalⱼ Δⱼ² + l1‖w + Δw‖₁ in the box.

        Also which parts of it are free. Near the optimum slope and l1 cancel, so they meet first.
        """
        if_positive = -(self.slope + self.l1 + pull) / diagonal
        if_negative = -(self.slope - self.l1 + pull) / diagonal
        delta = (-self.u).clip(if_positive, if_negative).clip(*self.limits)
        return delta, (delta == if_positive) | (delta == if_negative)


def _leaning(block: Block, w: Array, lean: Array) -> Rows:
    """g = x + lean·Σw. If that would fill in many sparse rows, x stands for it."""
    X, errors = block.X.matrix, block.noise.values
    if sp.issparse(X) and sp.issparse(errors):
        return as_rows(_sparse_sum(X, block.noise.times(w), lean))
    if sp.issparse(X) and np.prod(X.shape) > MAX_SUBSAMPLE_CELLS:
        return block.X
    return as_rows(dense(X) + dense(block.noise.times(w)) * lean[:, None])


def _sparse_sum(X: Matrix, added: Matrix, lean: Array) -> Matrix:
    """X + lean·added, which is overwritten. Errors usually lie on the very cells that X has."""
    added.data *= np.repeat(lean, np.diff(added.indptr))
    if np.array_equal(X.indptr, added.indptr) and np.array_equal(X.indices, added.indices):
        added.data += X.data
        return added
    return X + added
