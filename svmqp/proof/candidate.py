"""What a backend hands in: a point, and multipliers that may prove it good."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.data.samples import Block
from svmqp.program import Program
from svmqp.program.evaluation import term_derivatives
from svmqp.program.losses import Loss
from svmqp.records import record

# A number for each term. It is a function, so that on Dask no array of length n need exist.
PerTerm: TypeAlias = Callable[[Block], Array]


@record
class Candidate:
    """A primal point (w, b), and the dual point (a, t, ε, μ) of the bound in `lower`.

    Without `multipliers`, a is the loss's own slope at (w, b). t is `direction`, or the sum of
    its rows, or else w. ε is `smoothing`. Nothing here is trusted.

    - `polished`: the point is already exact, as far as its backend can make it.
    - `band`: the terms within this of their kinks may yet change sides. It is a share of a typical
      shortfall, and infinite if it is not known.
    """

    w: Array
    b: float
    multipliers: PerTerm | None = None
    direction: Array | None = None
    smoothing: float = 0.0
    mu: Array | None = None
    polished: bool = False
    band: float = np.inf

    def moved_to(self, w: Array, b: float, loss: Loss) -> Candidate:
        """Another primal point, with this dual point."""
        direction = self.w if self.direction is None else self.direction
        return Candidate(w, b, self.slopes(loss), direction, self.smoothing, self.mu)

    def slopes(self, loss: Loss) -> PerTerm:
        return self.multipliers or Predicted(loss, np.append(self.w, self.b), 0.0)


@record
class Listed:
    """Values given by increasing term number. Other terms get those of `rest`, or 0."""

    index: Indices
    a: Array
    rest: PerTerm | None = None

    @classmethod
    def of(cls, program: Program, alpha: Array) -> Listed:
        """The slopes a that stand for the α of all the program's terms."""
        return cls(program.block.index, program.to_slopes(alpha))

    def __call__(self, block: Block) -> Array:
        if block.index is self.index or not len(block.index):
            return self.a[: len(block.index)]
        start, stop = np.searchsorted(self.index, [block.index[0], block.index[-1] + 1])
        index = self.index[start:stop]
        a = np.zeros(len(block.index)) if self.rest is None else self.rest(block)
        places = np.searchsorted(block.index, index)
        present = block.index[places] == index
        a[places[present]] = self.a[start:stop][present]
        return a


@record
class Predicted:
    """Each term's slope a at u = (w, b), carried along `step` to first order: a + h·(Δm + q·Δs)."""

    loss: Loss
    u: Array
    smoothing: float
    step: Array | None = None

    def __call__(self, block: Block) -> Array:
        rows, inverse_s = term_derivatives(self.loss, self.u, self.smoothing, block)
        if self.step is None:
            return rows.by_m
        dm = -block.y * (block.X.scores(self.step[:-1]) + self.step[-1])
        ds = block.noise.between(self.u[:-1], self.step[:-1]) * inverse_s
        return rows.by_m + rows.curvature * (dm + rows.coupling * ds)
