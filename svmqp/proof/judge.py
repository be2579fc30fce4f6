"""Certify candidates as they come, and keep the best."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.samples import Block
from svmqp.program import Program
from svmqp.proof.bounds import Bounds, bracket
from svmqp.proof.candidate import Candidate
from svmqp.proof.kernel_witness import find_kernel_witness
from svmqp.proof.rounding import uncrossed
from svmqp.proof.witness import find_witness

# Gaps this small differ only by rounding, and then the point with exact zeros in α is the better.
_INDISTINGUISHABLE = 1e-12
# A witness has at most d + 2 rows. It is sought among this many, with the largest multipliers.
_SUSPECTS, _SUSPECTS_A_FEATURE = 1000, 8
# On wide data a search costs the cube of its rows, and the conflict is usually among few. If
# it is not, so many rows a feature nearly always hold it.
_WIDE, _FIRST_SEARCHES, _LIKELY_A_FEATURE = 100, (32, 256, 2048), 2
# Once the time is up, no search of more flops is begun. These take about a tenth of a second.
_QUICK_SEARCH = 3e8


class Overlap(NamedTuple):
    """The few rows of a witness, and their weights."""

    rows: Block
    weights: Array


class Judge:
    def __init__(
        self, program: Program, tol: float, is_late: Callable[[], bool] = lambda: False
    ) -> None:
        self.program, self.tol, self.is_late = program, tol, is_late
        # A weight that is exactly at 0 or at its bound is worth any gap within the tolerance.
        self._as_good = _INDISTINGUISHABLE if program.ridge_only else tol
        self.best: Bounds | None = None
        self.overlap: Overlap | None = None
        self._lowest_upper: Bounds | None = None
        self._highest_lower: Bounds | None = None

    @property
    def optimal(self) -> bool:
        return self.best is not None and self.best.gap <= self.tol

    @property
    def decided(self) -> bool:
        return self.optimal or self.overlap is not None

    def examine(self, candidate: Candidate) -> Bounds:
        found = bracket(self.program, candidate, self.tol)
        as_good = candidate.polished and found.gap <= min(self.tol, self._as_good)
        if self.best is None or as_good or _rank(found) < _rank(self.best):
            self.best = found
        self._lowest_upper = min(self._lowest_upper or found, found, key=lambda b: b.upper)
        self._highest_lower = max(self._highest_lower or found, found, key=lambda b: b.lower)
        uncrossed(self._highest_lower.lower, self._lowest_upper.upper)
        if self.program.hard and self._lowest_upper.upper == np.inf:
            self.overlap = self._overlap(candidate)
        return found

    def combine(self) -> None:
        """Try the best point so far with the best multipliers so far."""
        primal, dual = self._lowest_upper, self._highest_lower
        if primal is None or dual is None or primal is dual:
            return
        point = primal.candidate
        self.examine(dual.candidate.moved_to(point.w, point.b, self.program.loss))

    def _overlap(self, candidate: Candidate) -> Overlap | None:
        """Where no plane exists, the multipliers pile up on the rows in conflict."""
        if candidate.multipliers is None:
            return None
        samples, d = self.program.samples, self.program.samples.shape[1]
        suspects = samples.highest(candidate.multipliers, _SUSPECTS_A_FEATURE * d + _SUSPECTS)
        heaviest = np.argsort(-candidate.multipliers(suspects))
        counts = [len(heaviest)]
        if d >= _WIDE:
            counts += [*_FIRST_SEARCHES, max(_LIKELY_A_FEATURE * d, *_FIRST_SEARCHES)]
        search = find_witness if self.program.explicit else find_kernel_witness
        for count in sorted({min(count, len(heaviest)) for count in counts} - {0}):
            if min(count, d) ** 2 * count > _QUICK_SEARCH and self.is_late():
                break
            rows = suspects.take(np.sort(heaviest[:count]))
            weights = search(rows, self.program.intercept)
            if weights is not None:
                return Overlap(rows.take(np.flatnonzero(weights)), weights[weights > 0])
        return None


def _rank(bounds: Bounds) -> tuple[float, float, float]:
    return bounds.gap, bounds.upper, -bounds.lower
