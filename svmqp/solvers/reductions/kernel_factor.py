"""The coordinates in which a backend sees a kernel problem."""

from dataclasses import replace

import numpy as np
from scipy.linalg.lapack import dpstrf

from svmqp.data.arrays import EPS
from svmqp.data.covariance import no_errors
from svmqp.data.rows import DenseRows
from svmqp.kernels.rows import forget_products
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed
from svmqp.solvers.reductions.conditioning import Frame, choose_frame


class Factored:
    """K = LLᵀ by pivoted Cholesky. The rows of L are ordinary rows that pose the same problem."""

    def __init__(self, program: Program) -> None:
        block = self._block = program.block
        K = block.X.outer(np.ones(0))
        packed, order, rank, _ = dpstrf(K, tol=16 * EPS * K.diagonal().max(), lower=True)
        self._factor = np.zeros((len(K), max(rank, 1)))
        self._factor[order - 1, :rank] = np.tril(packed)[:, :rank]
        rows = replace(block, X=DenseRows(self._factor), noise=no_errors(max(rank, 1)))
        self._explicit = replace(program, samples=rows)
        self._frame = choose_frame(self._explicit)

    def program(self, program: Program) -> Program:
        return self._frame.program(self._explicit)

    def enter(self, point: Candidate) -> Candidate:
        return self._frame.enter(replace(point, w=point.w[self._block.index] @ self._factor))

    def leave(self, point: Candidate) -> Candidate:
        """w = Σ αᵢyᵢφ(xᵢ), so the multipliers are the coefficients."""
        point, block = self._frame.leave(point), self._block
        if point.multipliers is None:
            return Candidate(np.zeros(block.shape[1]), 0.0)
        a = point.multipliers(self._explicit.block)
        w = block.X.combine(self._explicit.alpha_scale * block.weight * a * block.y)
        return Candidate(w, point.b, Listed(block.index, a), polished=point.polished)


def kernel_frame(program: Program, takes_kernels: bool) -> Frame | Factored:
    forget_products()
    unmoved = Frame(np.zeros(program.samples.shape[1]), 1.0)
    return unmoved if takes_kernels else Factored(unmoved.program(program))
