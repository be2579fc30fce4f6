"""With K = LLᵀ, the rows of L are ordinary rows that pose the same problem as the kernel."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.data.covariance import no_errors
from svmqp.data.doubled import Doubled
from svmqp.data.rows import DenseRows
from svmqp.kernels import cholesky
from svmqp.kernels.rows import KernelRows
from svmqp.kernels.space import FeatureSpace, forget_products
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed
from svmqp.solvers.reductions.conditioning import Frame, choose_frame

# A plane's scores may be this far from the backend's, in shares of a typical shortfall, before it
# is written in pivots and not in multipliers. That is well below the default tolerance.
_FAITHFUL = 1e-9


class Written(NamedTuple):
    """A backend's plane as a sum of the φ(x), and how far that moves its scores."""

    candidate: Candidate
    error: float


class Factored:
    """`factor` has a row for each of the program's `distinct_points`."""

    def __init__(self, program: Program, factor: cholesky.Cholesky) -> None:
        block, self._factor = program.block, factor
        self._space, self._points = distinct_points(program)
        self._place = np.searchsorted(self._points, block.X.matrix)
        rows, noise = DenseRows(factor.high[self._place]), no_errors(factor.high.shape[1])
        self._explicit = replace(program, samples=replace(block, X=rows, noise=noise))
        self._frame = choose_frame(self._explicit)

    def program(self, program: Program) -> Program:
        return self._frame.program(self._explicit)

    def enter(self, point: Candidate) -> Candidate:
        w = self._factor.combination(point.w[self._points]).high
        return self._frame.enter(replace(point, w=w))

    def leave(self, point: Candidate) -> Candidate:
        """The backend's own plane. It is written in multipliers if they give that plane."""
        return min(self.written(point), key=lambda form: max(form.error, _FAITHFUL)).candidate

    def written(self, point: Candidate) -> list[Written]:
        """The plane as Σ αᵢyᵢφ(xᵢ), if there are multipliers, and then as a sum of the pivots.

        The first is the textbook's, but is the backend's plane only at an exact optimum, and may
        cancel by more digits than float64 has.
        """
        point, explicit = self._frame.leave(point), self._explicit
        block, forms = explicit.block, []
        if point.multipliers is not None:
            a = point.multipliers(block)
            # Without a cap to scale them, a hard margin's multipliers are in the frame's units.
            a = a / self._frame.scale**2 if explicit.hard else a
            point = replace(point, multipliers=Listed(block.index, a))
            forms.append(np.bincount(self._place, explicit.to_alpha(a) * block.y))
        forms.append(self._factor.coefficients(point.w))
        return [self._with_coefficients(point, coefficients) for coefficients in forms]

    def _with_coefficients(self, point: Candidate, coefficients: Array) -> Written:
        factor, lengths = self._factor, self._space.lengths[self._points]
        missed = factor.high @ (Doubled(point.w) - factor.combination(coefficients)).high
        shift = float(np.median(missed)) * self._explicit.intercept  # b makes up for that much
        rounding = factor.rounding * lengths.max() * np.linalg.norm(coefficients * lengths)
        error = np.nan_to_num(np.abs(missed - shift).max() + rounding, nan=np.inf)
        w = np.zeros(len(self._space.lengths))
        w[self._points] = coefficients
        found = Candidate(w, point.b + shift, point.multipliers, polished=point.polished)
        return Written(found, float(error) / self._frame.unit)


def distinct_points(program: Program) -> tuple[FeatureSpace, Indices]:
    """A kernel program's space, and those of its points that the terms name, in order."""
    rows = program.block.X
    assert isinstance(rows, KernelRows)
    return rows.space, np.unique(rows.matrix)


def kernel_frame(program: Program, takes_kernels: bool) -> Frame | Factored:
    """The coordinates in which a backend sees a kernel problem."""
    forget_products()
    if takes_kernels:
        return choose_frame(program)
    weighted = replace(program, samples=program.block.take(np.flatnonzero(program.block.weight)))
    space, points = distinct_points(weighted)
    return Factored(weighted, cholesky.of_points(space, points, len(points)))
