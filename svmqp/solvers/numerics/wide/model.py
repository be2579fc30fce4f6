"""The quadratic model of a Newton step, kept as rows because its Hessian is too large to form.

    minimise  slope·Δ + ½ Σ diagonalⱼ Δⱼ² + ½ Σ hᵢ (gᵢ·Δw + Δb)² + l1‖w + Δw‖₁

within the constraints. For exact rows g = x, and this is Newton's own model. Errors add to g and
to the diagonal, as in `curvature`. The terms in p pᵀ there, mostly negative, are left out.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import scipy.sparse as sp

from svmqp.data import sparse_loops
from svmqp.data.arrays import Array, Indices, Matrix
from svmqp.data.covariance import Diagonal
from svmqp.data.rows import Rows, as_rows
from svmqp.data.samples import MAX_SUBSAMPLE_CELLS, Block, Sums
from svmqp.program import Program
from svmqp.program.evaluation import leaning, term_derivatives
from svmqp.program.losses import Loss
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
        terms = block.reduce(partial(_TermModels.of, program.loss, u, smoothing))
        h = program.C * np.concatenate(terms.h).reshape(-1, block.X.copies).sum(axis=1)
        h[h < _FLAT * h.max()] = 0
        least = missing_curvature(program, u, gradient, h.sum())
        diagonal = program.penalty.ridge + program.C * terms.diagonal
        g = block.X.stored if block.exact else _leaning(block, u[:-1], np.concatenate(terms.lean))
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


@dataclass(frozen=True)
class _TermModels(Sums):
    """Each term's weighted curvature and its lean, by chunk, and their part of the diagonal."""

    h: list[Array]
    lean: list[Array]
    diagonal: Array

    @classmethod
    def of(cls, loss: Loss, u: Array, smoothing: float, block: Block) -> "_TermModels":
        terms, inverse_s = term_derivatives(loss, u, smoothing, block)
        diagonal = block.noise.sum_diagonal(block.weight * terms.by_s * inverse_s)
        return cls([block.weight * terms.curvature], [-block.y * terms.tilt * inverse_s], diagonal)


def _leaning(block: Block, w: Array, lean: Array) -> Rows:
    """g = x + lean·Σw. If that would fill in many sparse rows, x stands for it."""
    X, noise = block.X.matrix, block.noise
    if sp.issparse(X) and sp.issparse(noise.values):
        if isinstance(noise, Diagonal) and _same_cells(X, noise.values):
            return as_rows(sparse_loops.plus_scaled(X, lean, noise.variances, w))
    elif sp.issparse(X) and np.prod(X.shape) > MAX_SUBSAMPLE_CELLS:
        return block.X
    return as_rows(leaning(X, lean, noise.times(w)))


def _same_cells(X: Matrix, errors: Matrix) -> bool:
    """Whether they are many, and lie on the very cells that X has, as they usually do."""
    same_rows = X.nnz >= sparse_loops.WORTH_COMPILING and np.array_equal(X.indptr, errors.indptr)
    return same_rows and np.array_equal(X.indices, errors.indices)
