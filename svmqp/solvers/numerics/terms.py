"""A quadratic program as one list of terms, each with a multiplier α between 0 and a cap.

A term of shortfall m costs the maximum over its α of α·m - softness·α²/2. The rows' own terms come
first. A constraint G w ≤ h is then a term with m = G w - h, no cap, and no part for b.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.data.rows import Rows
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed


class Terms:
    """m = offset - y(x·w + b·ones), for the n terms of the rows and the k of the constraints."""

    def __init__(self, program: Program) -> None:
        self.program, block = program, program.block
        self.n, self.k = len(block.y), program.constraints.count
        self.y = self._with(block.y, -1.0)
        self.ones = self._with(np.full(self.n, float(program.intercept)), 0.0)
        self.offset = self._with(block.offset, -program.constraints.h if self.k else 0.0)
        self.caps = self._with(program.caps, np.inf)
        self.softness = self._with(program.softness, 0.0)

    @cached_property
    def X(self) -> Rows:
        rows = self.program.block.X
        return rows.stacked(self.program.constraints.G) if self.k else rows

    def shortfall(self, w: Array, b: float) -> Array:
        return self.offset - self.y * (self.X.scores(w) + b * self.ones)

    def candidate(self, w: Array, b: float, alpha: Array) -> Candidate:
        program, n = self.program, self.n
        a = Listed(program.block.index, program.to_slopes(alpha[:n]))
        return Candidate(w, b, a, mu=alpha[n : n + self.k].copy() if self.k else None)

    def _with(self, of_rows: Array, of_constraints: float | Array) -> Array:
        return np.append(of_rows, np.broadcast_to(of_constraints, self.k)) if self.k else of_rows


class WeightTerms(NamedTuple):
    """Terms of one weight each: m = offset - y·w[column].

    A bound is one with no cap. l1·|w| is l1·w, plus the term m = -w with a cap of 2·l1.
    """

    column: Indices
    y: Array
    offset: Array
    caps: Array

    @classmethod
    def of(cls, program: Program, l1: float) -> "WeightTerms":
        d = program.samples.shape[1]
        low, high = program.box or (np.zeros(0), np.zeros(0))
        lows, highs = np.flatnonzero(np.isfinite(low)), np.flatnonzero(np.isfinite(high))
        penalised = np.arange(d if l1 else 0)
        counts = [len(penalised), len(lows), len(highs)]
        return cls(
            np.concatenate([penalised, lows, highs]),
            np.repeat([1.0, 1.0, -1.0], counts),
            np.concatenate([np.zeros(len(penalised)), low[lows], -high[highs]]),
            np.repeat([2 * l1, np.inf, np.inf], counts),
        )

    def shortfall(self, w: Array) -> Array:
        return self.offset - self.y * w[self.column]
