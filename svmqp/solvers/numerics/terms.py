"""A quadratic program as one list of terms, each with a multiplier α between 0 and a cap.

A term of shortfall m costs the maximum over its α of α·m - softness·α²/2. Each has its own offset,
cap and softness. The rows' own terms come first. A constraint G w ≤ h is then a term with
m = G w - h, no cap, and no part for b.
"""

import numpy as np

from svmqp.data.arrays import Array
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed


class Terms:
    """m = offset - y(x·w + b·ones), for the n terms of the rows and the k of the constraints."""

    def __init__(self, program: Program) -> None:
        block = program.block
        self.program = program
        self.n = len(block.y)
        self.k = program.constraints.count
        self.X = block.X.stacked(program.constraints.G) if self.k else block.X
        self.y = self._with(block.y, -1.0)
        self.ones = self._with(np.full(self.n, float(program.intercept)), 0.0)
        self.offset = self._with(block.offset, -program.constraints.h if self.k else 0.0)
        self.caps = self._with(program.caps, np.inf)
        self.softness = self._with(program.softness, 0.0)

    def shortfall(self, w: Array, b: float) -> Array:
        return self.offset - self.y * (self.X.scores(w) + b * self.ones)

    def candidate(self, w: Array, b: float, alpha: Array) -> Candidate:
        slopes = Listed.of(self.program, alpha[: self.n])
        return Candidate(w, b, slopes, mu=alpha[self.n :][: self.k].copy() if self.k else None)

    def _with(self, of_rows: Array, of_constraints: float | Array) -> Array:
        return np.append(of_rows, np.broadcast_to(of_constraints, self.k)) if self.k else of_rows


def starting_multipliers(program: Program, start: Candidate | None) -> Array:
    """A warm start's α for the rows' terms, or zero."""
    if start is None or start.multipliers is None:
        return np.zeros(len(program.block.y))
    alpha = program.to_alpha(start.multipliers(program.block))
    if program.hard and alpha.any():  # at the optimum, Σα = w·∇R
        image = program.extent.image(program.penalty.subgradient(start.w))
        alpha *= start.w @ image.vector / alpha.sum()
    return np.clip(alpha, 0, program.caps)
