"""Certify candidates as they come, and keep the best."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array
from svmqp.data.samples import MAX_SUBSAMPLE_CELLS, Block
from svmqp.program import Program
from svmqp.proof.bounds import Bounds, Extremes, bracket
from svmqp.proof.candidate import Candidate
from svmqp.proof.farkas import farkas_weights
from svmqp.proof.witness import find_witness

# A witness has at most d + 2 rows. It is sought among this many, with the largest multipliers.
_SUSPECTS = 1000
_SUSPECTS_A_FEATURE = 8
# A search costs the cube of its rows, and the conflict is usually among few, so it widens by steps.
# Rows with random labels can be separated up to 2 a feature (Cover, 1965).
_ROWS_A_FEATURE = 2 * 8.0 ** np.arange(-4, 4)
_FEWEST = 32
# A search does about this many flops a second. None is begun that would end a second late.
_SEARCH_SPEED = 1e9


class Overlap(NamedTuple):
    """The few rows of a witness, and their weights. The constraints may be part of the conflict."""

    rows: Block
    weights: Array
    constrained: bool = False


class Judge:
    """`deadline` is on the clock of `time.perf_counter`.

    `is_unbounded` is asked while no lower bound is known, so that a hopeless solve can end.
    """

    def __init__(
        self,
        program: Program,
        tol: float,
        deadline: float = np.inf,
        is_unbounded: Callable[[], object] = bool,
    ) -> None:
        self.is_unbounded = is_unbounded
        self.hopeless: object = False
        self.program = program
        self.tol = tol
        self.deadline = deadline
        self.best: Bounds | None = None
        self.overlap: Overlap | None = None
        self.extremes = Extremes()

    @property
    def optimal(self) -> bool:
        return self.best is not None and self.best.gap <= self.tol

    @property
    def decided(self) -> bool:
        return bool(self.optimal or self.overlap or self.hopeless)

    def examine(self, candidate: Candidate) -> Bounds:
        found = bracket(self.program, candidate, self.tol)
        # Exact zeros, in w or in α, are worth any gap within the tolerance.
        as_good = candidate.polished and found.gap <= self.tol
        if self.best is None or as_good or _rank(found) < _rank(self.best):
            self.best = found
        self.extremes.add(found)
        self.hopeless = self.extremes.gap == np.inf and self.is_unbounded()
        if self.program.hard and not self.program.constraints and self.extremes.gap == np.inf:
            self.overlap = self._overlap(candidate)
        return found

    def seek_conflict_with_constraints(self) -> None:
        """The rows can be separated, but perhaps by no w that the constraints allow."""
        assert self.best is not None
        program = self.program
        d = program.shape[1]
        multipliers = self.extremes.dual.candidate.multipliers
        if program.in_memory or multipliers is None:
            rows = program.samples.subsample(MAX_SUBSAMPLE_CELLS // program.samples.row_cells)
        else:
            rows = program.samples.highest(multipliers, _SUSPECTS_A_FEATURE * d + _SUSPECTS)
        G, h = program.constraints.as_rows(d)
        margins = sp.csr_array(rows.X.matrix * rows.y[:, None])
        A = sp.block_array([[margins, rows.y[:, None] * program.intercept], [-G, None]])
        seconds = self.deadline - time.perf_counter()
        if (weights := farkas_weights(A, np.append(rows.offset, -h), seconds=seconds)) is not None:
            used = np.flatnonzero(weights[: len(rows.y)])
            self.overlap = Overlap(rows.take(used), weights[used], constrained=True)

    def _overlap(self, candidate: Candidate) -> Overlap | None:
        """Where no plane exists, the multipliers pile up on the rows in conflict."""
        if candidate.multipliers is None:
            return None
        samples = self.program.samples
        d = samples.shape[1]
        suspects = samples.highest(candidate.multipliers, _SUSPECTS_A_FEATURE * d + _SUSPECTS)
        heaviest = np.argsort(-candidate.multipliers(suspects))
        counts = (d * _ROWS_A_FEATURE).astype(int).clip(_FEWEST, len(heaviest))
        for count in np.unique(counts[counts > 0]):
            seconds = min(count, d) ** 2 * count / _SEARCH_SPEED
            if seconds > max(self.deadline - time.perf_counter(), 0) + 1 / 2:
                break
            rows = suspects.take(np.sort(heaviest[:count]))
            weights = find_witness(rows, self.program.intercept)
            if weights is not None:
                return Overlap(rows.take(np.flatnonzero(weights)), weights[weights > 0])
        return None


def _rank(bounds: Bounds) -> tuple[float, float, float]:
    return bounds.gap, bounds.upper, -bounds.lower
