"""A kernel's feature space, as far as the training rows span it.

There a vector is Σⱼ wⱼ φ(xⱼ) over the training rows, and is held as its coefficients w. So the
scores are K w, and the inner product is uᵀK w.
"""

from __future__ import annotations

import weakref
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import EPS, Array, Indices, Matrix
from svmqp.data.doubled import Doubled
from svmqp.kernels import loops
from svmqp.kernels.formulas import Formula
from svmqp.kernels.kernel import Kernel, Tile
from svmqp.kernels.products import (
    doubled_times,
    each_strip,
    fill_matrix,
    kernel_matrix,
    runs,
    summing_rounding,
    tiled_times,
)
from svmqp.runtime.compiling import compiled

# K w costs far more than all the rest of a certificate, which asks for it several times, for
# multiples of one w. This is the calling thread's latest (space, w, K w), plain and doubled.
_latest: dict[bool, ContextVar[Any]] = {
    doubled: ContextVar("latest product", default=None) for doubled in (False, True)
}
# With fewer rows, products would gain milliseconds from loops that take seconds to compile.
_COMPILED_FROM_ROWS = 2000
# The compiled loops do not guard against cancellation between close points far from the centre.
# They are used only if that leaves their rounding within this factor of the guarded one.
_MOST_EXTRA_ROUNDING = 100
# One w is a multiple of another if no more than this share of its size is left over.
_MULTIPLE_TO_WITHIN = 16 * EPS


def forget_products() -> None:
    """Start afresh, so that not even the rounding of a solve depends on an earlier one."""
    for latest in _latest.values():
        latest.set(None)


class _Multiple(NamedTuple):
    """w is `ratio` times an earlier one whose `scores` are known, plus `rest`."""

    ratio: float
    scores: Any
    rest: Array


@dataclass(frozen=True, eq=False)
class FeatureSpace:
    """The span of φ(points). `lengths` are the ‖φ(x)‖, and K + ridge·I is positive semidefinite."""

    kernel: Kernel
    points: Matrix
    lengths: Array
    terms: int
    ridge: float

    @cached_property
    def _tile(self) -> Tile:
        return self.kernel.tile(self.points, self.kernel.centre(self.points))

    @cached_property
    def source(self) -> tuple[loops.Source, float] | None:
        """How a compiled loop can get the values, if it can, and their rounding there."""
        if not isinstance(self.kernel, Formula) or sp.issparse(self.points):
            return None
        source, rounding = self.kernel.source(self.points)
        good = rounding <= _MOST_EXTRA_ROUNDING * self.kernel.rounding(self.terms, doubled=False)
        return (source, rounding) if good else None

    @property
    def _compiled(self) -> tuple[loops.Source, float] | None:
        """A long table's products are compiled, so that their threads never wait for Python."""
        return self.source if len(self.lengths) >= _COMPILED_FROM_ROWS else None

    def value_rounding(self, doubled: bool) -> float:
        """A bound on the error of a value from this space, over ‖φ(x)‖ ‖φ(z)‖."""
        if doubled or self._compiled is None:
            return self.kernel.rounding(self.terms, doubled)
        return self._compiled[1]

    def gram(self, rows: Indices, room: Array | None = None) -> Array:
        """K[rows, rows]. It lies at the start of `room`, if that is given."""
        matrix: Array = np.ndarray((len(rows), len(rows)), buffer=room)
        if self._compiled is None:
            tile = self._tile.take(rows)
            return fill_matrix(self.kernel, tile, tile, matrix)
        source, loop = self._compiled[0], compiled(loops.fill_strip)

        def strip(at: slice) -> None:
            loop(source, rows[: at.stop], at.start, matrix)

        each_strip(strip, runs(len(rows), loops.TILE), matrix.size)
        return matrix

    def between(self, rows: Indices, columns: Indices) -> Array:
        """K[rows, columns]."""
        return kernel_matrix(self.kernel, self.points[rows], self.points[columns])

    def times(self, rows: Indices, columns: Indices, coefficients: Array) -> Array:
        """K[rows, columns] @ coefficients."""
        if self._compiled is None:
            left, right = self._tile.take(rows), self._tile.take(columns)
            return tiled_times(self.kernel, left, right, coefficients)
        source, loop, total = self._compiled[0], compiled(loops.add_product), np.zeros(len(rows))

        def strip(at: slice) -> None:
            loop(source, rows[at], columns, coefficients, total[at])

        each_strip(strip, runs(len(rows), loops.TILE), len(rows) * len(columns))
        return total

    def scores(self, w: Array) -> Array:
        """K w, shape (n,)."""
        if (known := self._from_latest(w, doubled=False)) is not None:
            return known.ratio * known.scores
        return self._remember(w, self._times(w), doubled=False).copy()

    def doubled_scores(self, w: Array) -> Doubled:
        """K w in doubled precision."""
        if (known := self._from_latest(w, doubled=True)) is not None:
            return Doubled(known.ratio) * known.scores + Doubled(self._times(known.rest))
        used = np.flatnonzero(w)
        scores = doubled_times(self.kernel, self.points, self.points[used], w[used])
        return self._remember(w, scores, doubled=True)

    def size(self, w: Array) -> Any:
        """Σ |wⱼ| ‖φ(xⱼ)‖, to which the rounding of K w is proportional."""
        return np.abs(w) @ self.lengths

    def rounding(self, w: Array, doubled: bool) -> float:
        """A bound on the error of (K w)ᵢ, over ‖φ(xᵢ)‖ size(w)."""
        fresh = self.value_rounding(doubled)
        fresh += summing_rounding(int(np.count_nonzero(w)), doubled)
        # The rest of a multiple is dropped, or in doubled precision is multiplied in float64.
        return fresh + (_MULTIPLE_TO_WITHIN + 2 * EPS) * (self.rounding(w, False) if doubled else 1)

    def _times(self, w: Array) -> Array:
        used = np.flatnonzero(w)
        return self.times(np.arange(len(w)), used, w[used])

    def _remember(self, w: Array, scores: Any, doubled: bool) -> Any:
        if w.any():
            _latest[doubled].set((weakref.ref(self), w.copy(), scores))
        return scores

    def _from_latest(self, w: Array, doubled: bool) -> _Multiple | None:
        space, earlier, scores = _latest[doubled].get() or (lambda: None, w, w)
        if space() is not self:
            return None
        top = np.abs(earlier).argmax()
        ratio = w[top] / earlier[top]
        if doubled:
            rest = (Doubled(w) - Doubled(ratio) * Doubled(earlier)).high
        else:
            rest = w - ratio * earlier
        close = self.size(rest) <= _MULTIPLE_TO_WITHIN * self.size(w)
        return _Multiple(ratio, scores, rest) if close else None
