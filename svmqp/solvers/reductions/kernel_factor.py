"""With K = LLᵀ, the rows of L are ordinary rows that pose the same problem as the kernel."""

from dataclasses import replace

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.data.covariance import no_errors
from svmqp.data.doubled import Doubled
from svmqp.data.rows import DenseRows
from svmqp.kernels import cholesky
from svmqp.kernels.formulas import Formula
from svmqp.kernels.rows import KernelRows
from svmqp.kernels.space import FeatureSpace
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed
from svmqp.solvers.reductions.conditioning import choose_frame

# A factor holds at most this many numbers (256 MiB). One that is cut short may still be proved.
_MAX_CELLS = 2**25
# A factor in doubled precision may cost this much, in rows times its rank squared: about a second.
_MAX_DOUBLED_WORK = 10**8
# A plane's scores may be this far from the solver's, in shares of a typical shortfall, before it is
# written in pivots and not in multipliers. That is well below the default tolerance.
_FAITHFUL = 1e-9


class Factored:
    """`factor` has a row for each of the program's `distinct_points`."""

    def __init__(self, program: Program, factor: cholesky.Cholesky) -> None:
        block = program.block.take(np.flatnonzero(program.block.weight))
        self.rank = factor.high.shape[1]
        self._factor = factor
        self._space, self._points = distinct_points(program)
        self._place = np.searchsorted(self._points, block.X.matrix)
        rows = replace(block, X=DenseRows(factor.high[self._place]), noise=no_errors(self.rank))
        self._explicit = replace(program, samples=rows)
        self._frame = choose_frame(self._explicit)

    def program(self, program: Program) -> Program:
        return self._frame.program(self._explicit)

    def enter(self, point: Candidate) -> Candidate | None:
        w = self._factor.combination(point.w[self._points]).high
        return self._frame.enter(replace(point, w=w))

    def leave(self, point: Candidate) -> Candidate:
        """The plane as Σ αᵢyᵢφ(xᵢ) if that is the solver's plane, and else as a sum of the pivots.

        The first is the textbook's, but is the solver's plane only at an exact optimum, and may
        cancel by more digits than float64 has.
        """
        point = self._frame.leave(point)
        explicit = self._explicit
        block = explicit.block
        forms = []
        if point.multipliers is not None:
            a = point.multipliers(block)
            # Without a cap to scale them, a hard margin's multipliers are in the frame's units.
            a = a / self._frame.scale**2 if explicit.hard else a
            point = replace(point, multipliers=Listed(block.index, a))
            forms.append(np.bincount(self._place, explicit.to_alpha(a) * block.y))
        forms.append(self._factor.coefficients(point.w))
        written = (self._written(point, coefficients) for coefficients in forms)
        return min(written, key=lambda pair: max(pair[1], _FAITHFUL))[0]

    def _written(self, point: Candidate, coefficients: Array) -> tuple[Candidate, float]:
        """The candidate with these coefficients of the φ(x), and how far they move its scores."""
        factor = self._factor
        lengths = self._space.lengths[self._points]
        missed = factor.high @ (Doubled(point.w) - factor.combination(coefficients)).high
        shift = float(np.median(missed)) * self._explicit.intercept  # b makes up for that much
        rounding = factor.rounding * lengths.max() * np.linalg.norm(coefficients * lengths)
        error = np.nan_to_num(np.abs(missed - shift).max() + rounding, nan=np.inf)
        w = np.zeros(len(self._space.lengths))
        w[self._points] = coefficients
        found = Candidate(w, point.b + shift, point.multipliers, polished=point.polished)
        return found, float(error) / self._frame.unit


def distinct_points(program: Program) -> tuple[FeatureSpace, Indices]:
    """A kernel program's space, and those of its points that have weight, in order."""
    rows = program.block.X
    assert isinstance(rows, KernelRows)
    return rows.space, np.unique(rows.matrix[program.block.weight > 0])


def factored(program: Program) -> Factored:
    space, points = distinct_points(program)
    return Factored(program, cholesky.of_points(space, points, _MAX_CELLS // len(points)))


def doubly_factored(program: Program, plain: Factored) -> Factored | None:
    """In doubled precision, if that is affordable. A polynomial of raw data needs the digits."""
    space, points = distinct_points(program)
    max_rank = min(len(points), int(np.sqrt(_MAX_DOUBLED_WORK / len(points))))
    if not isinstance(space.kernel, Formula) or plain.rank > max_rank:
        return None
    factor = cholesky.doubled_of_points(space, points, max_rank)
    return factor and Factored(program, factor)
