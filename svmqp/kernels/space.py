"""A kernel's feature space, as far as the training rows span it.

There a vector is Σⱼ wⱼ φ(xⱼ) over the training rows, and is held as its coefficients w. So the
scores are K w, and the inner product is uᵀK w.
"""

from __future__ import annotations

import weakref
from contextvars import ContextVar
from functools import cached_property
from typing import Any

import numpy as np

from svmqp.data.arrays import EPS, Array, Indices, Matrix
from svmqp.data.doubled import Doubled
from svmqp.kernels.kernel import Kernel
from svmqp.kernels.products import KernelProduct, doubled_times, kernel_matrix, summing_rounding
from svmqp.records import record

# K w costs far more than all the rest of a certificate, which asks for it several times, for
# multiples of one w. This is the calling thread's latest (space, w, K w), plain and doubled.
_latest: dict[bool, ContextVar[Any]] = {
    doubled: ContextVar("latest product", default=None) for doubled in (False, True)
}
# With fewer rows, products would gain milliseconds from a loop that takes a second to compile.
_COMPILED_FROM_ROWS = 2000
# One w is a multiple of another if no more than this share of its size is left over.
_MULTIPLE_TO_WITHIN = 16 * EPS


def forget_products() -> None:
    """Start afresh, so that not even the rounding of a solve depends on an earlier one."""
    for latest in _latest.values():
        latest.set(None)


@record
class FeatureSpace:
    """The span of φ(points). `lengths` are the ‖φ(x)‖, and K + ridge·I is positive semidefinite."""

    kernel: Kernel
    points: Matrix
    lengths: Array
    terms: int
    ridge: float

    @cached_property
    def _pairing(self) -> Kernel:
        long = len(self.lengths) >= _COMPILED_FROM_ROWS
        return self.kernel.for_long_tables() if long else self.kernel

    def value_rounding(self, doubled: bool) -> float:
        """A bound on the error of a value from this space, over ‖φ(x)‖ ‖φ(z)‖."""
        return self.kernel.rounding(self.terms, doubled)

    def gram(self, rows: Indices) -> Array:
        """K[rows, rows]."""
        X = self.points[rows]
        return kernel_matrix(self._pairing, X, X, symmetric=True)

    def between(self, rows: Indices, columns: Indices) -> Array:
        """K[rows, columns]."""
        return kernel_matrix(self._pairing, self.points[rows], self.points[columns])

    def times(self, w: Array, rows: Any = slice(None)) -> Array:
        """(K w)[rows], computed afresh."""
        X = self.points[rows]
        used = np.flatnonzero(w)
        if not len(used):
            return np.zeros(X.shape[0])
        return KernelProduct(self._pairing, self.points[used], w[used, None])(X)[:, 0]

    def scores(self, w: Array) -> Array:
        """K w, shape (n,)."""
        ratio, _, scores = self._as_multiple(w, doubled=False)
        return ratio * scores

    def doubled_scores(self, w: Array) -> Doubled:
        """K w in doubled precision."""
        ratio, earlier, scores = self._as_multiple(w, doubled=True)
        rest = Doubled(w) - Doubled(ratio) * Doubled(earlier)
        return Doubled(ratio) * scores + Doubled(self.times(rest.high))

    def size(self, w: Array) -> Any:
        """Σ |wⱼ| ‖φ(xⱼ)‖, to which the rounding of K w is proportional."""
        return np.abs(w) @ self.lengths

    def rounding(self, w: Array, doubled: bool) -> float:
        """A bound on the error of (K w)ᵢ, over ‖φ(xᵢ)‖ size(w)."""
        fresh = self.value_rounding(doubled)
        fresh += summing_rounding(int(np.count_nonzero(w)), doubled)
        # The rest of a multiple is dropped, or in doubled precision is multiplied in float64.
        return fresh + (_MULTIPLE_TO_WITHIN + 2 * EPS) * (self.rounding(w, False) if doubled else 1)

    def _as_multiple(self, w: Array, doubled: bool) -> tuple[float, Array, Any]:
        """(ratio, v, K v) with w ≈ ratio·v. v is the latest vector if it will do, and else w."""
        space, earlier, scores = _latest[doubled].get() or (lambda: None, w, w)
        if space() is self:
            top = np.abs(earlier).argmax()
            ratio = w[top] / earlier[top]
            if self.size(w - ratio * earlier) <= _MULTIPLE_TO_WITHIN * self.size(w):
                return ratio, earlier, scores
        if doubled:
            scores = doubled_times(self.kernel, self.points, self.points[w != 0], w[w != 0])
        else:
            scores = self.times(w)
        if w.any():
            _latest[doubled].set((weakref.ref(self), w.copy(), scores))
        return 1.0, w, scores
