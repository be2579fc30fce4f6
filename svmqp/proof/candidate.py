"""What a backend hands in: a point, and multipliers that may prove it good."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.data.samples import Block
from svmqp.program.evaluation import term_derivatives
from svmqp.program.losses import Loss

# A number for each term. It is a function, so that on Dask no array of length n need exist.
PerTerm: TypeAlias = Callable[[Block], Array]


@dataclass(frozen=True, eq=False)
class Candidate:
    """A primal point (w, b), and the dual point (a, t, ε, μ) of the bound in `lower`.

    Without `multipliers`, a is the loss's own slope at (w, b). t is `direction`, or the sum of
    its rows, or else w. ε is `smoothing`. Nothing here is trusted.

    - `polished`: the point is already exact, as far as its backend can make it.
    - `doubt`: how far a typical shortfall may be from its final value, as a share of its size.
    - `repair_stride`: asks the proof to improve on the loss's slopes, among terms that far apart.
    """

    w: Array
    b: float
    multipliers: PerTerm | None = None
    direction: Array | None = None
    smoothing: float = 0.0
    mu: Array | None = None
    polished: bool = False
    doubt: float = 0.3
    repair_stride: int = 0

    def moved_to(self, w: Array, b: float, loss: Loss) -> Candidate:
        """Another primal point, with this dual point."""
        direction = self.w if self.direction is None else self.direction
        multipliers = self.multipliers or Predicted(loss, np.append(self.w, self.b), 0.0)
        return Candidate(w, b, multipliers, direction, self.smoothing, self.mu)


@dataclass(frozen=True, eq=False)
class Listed:
    """Values given by increasing term number. Other terms get those of `rest`, or 0."""

    index: Indices
    a: Array
    rest: PerTerm | None = None

    def __call__(self, block: Block) -> Array:
        if block.index is self.index or not len(block.index):
            return self.a[: len(block.index)]
        start, stop = np.searchsorted(self.index, [block.index[0], block.index[-1] + 1])
        index, listed = self.index[start:stop], self.a[start:stop]
        if len(index) == block.index[-1] + 1 - block.index[0] == len(block.index):
            return listed  # both have every row of the range
        a = np.zeros(len(block.index)) if self.rest is None else self.rest(block)
        places = np.searchsorted(block.index, index)
        present = block.index[places] == index
        a[places[present]] = listed[present]
        return a


@dataclass(frozen=True, eq=False)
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
        return rows.by_m + rows.curvature * (dm + rows.tilt * ds)
