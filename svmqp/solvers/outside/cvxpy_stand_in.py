"""A conic stand-in for a loss that is averaged over errors, which closes in on the current answer.

The line of Z is cut into cells, and each cell's probability is put at its mean. Each term has a few
cells all round, and a fan of narrow ones where its loss begins, so that for the hinge this is the
maximum of tangent planes. A linear correction gives any other loss its true slopes at the current
answer. An answer that the stand-in leaves where it is, is therefore the true optimum.
"""

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.special import ndtr

from svmqp.builders.forms.cvxpy_form import Pieces
from svmqp.builders.forms.planes import touching_points
from svmqp.data.arrays import EPS, TINY, Array
from svmqp.program.losses import density

# Enough cells all round to keep the problem bounded, and to catch a term that leaves its fan.
_CELLS = 4
# A fan's edges, in widths from its centre: close together there, yet reaching a term that moves.
_FAN = np.array([-9.0, -3, -1, 0, 1, 3, 9])
# The range of widths, in standard deviations. The error goes as the square of the width.
_WIDEST = 0.25
_NARROWEST = 1e-7
# Each round narrows a fan this many times, which its term's next move seldom outruns; but the
# last move must fit within this many widths.
_NARROWING = 6
_WIDTHS_MOVED = 3
# Past this many standard deviations the tail has no probability, to 12 digits.
_FAR = 7.0


class StandIn:
    """Each term's fan is `width` apart about m/s = `centre`. `means` and `mass` are its cells'."""

    def __init__(self, pieces: Pieces) -> None:
        self.pieces = pieces
        self.centre = np.zeros((pieces.m.size, 1))
        self.width = np.full_like(self.centre, _WIDEST)
        self.correction: tuple[Any, Any] = 0.0, 0.0
        self._cut()

    def move_to(self, w: Array, b: float) -> None:
        """Centre each fan on (w, b). It narrows unless its term has moved out of it."""
        block = self.pieces.program.block
        loss = self.pieces.program.loss
        m, s = np.broadcast_arrays(block.shortfall(w, b), block.noise.spread(w))
        centre = np.clip(m / (s + TINY), -_FAR, _FAR)[:, None]
        moved = np.abs(centre - self.centre)
        narrower = np.maximum(self.width / _NARROWING, moved / _WIDTHS_MOVED)
        self.width = np.clip(narrower, _NARROWEST, _WIDEST)
        self.centre = centre
        self._cut()
        true = loss.derivatives(m, s, 0.0)
        seen = self.mass * loss.slope(m[:, None] + s[:, None] * self.means)
        self.correction = true.by_m - seen.sum(axis=1), true.by_s - np.vecdot(seen, self.means)

    def losses(self) -> tuple[Any, list[Any]]:
        """Each term's loss, and the constraints that define it."""
        m, s = (cp.Variable(len(self.mass)) for _ in range(2))
        used = self.mass > EPS
        terms = np.nonzero(used)[0]
        at_means = m[terms] + cp.multiply(self.means[used], s[terms])
        average = sp.csr_array((self.mass[used], (terms, np.arange(len(terms)))))
        losses = average @ self.pieces.program.loss.expression(at_means)
        losses += cp.multiply(self.correction[0], m) + cp.multiply(self.correction[1], s)
        return losses, [m == self.pieces.m, s >= self.pieces.s]

    def _cut(self) -> None:
        """The edges are those of -Z. Rounding must not take a mean out of its cell."""
        all_round = np.tile(touching_points(_CELLS), (len(self.centre), 1))
        edges = np.sort(np.hstack([all_round, self.centre + self.width * _FAN]))
        self.mass = np.diff(ndtr(edges))
        means = np.diff(density(edges)) / (self.mass + TINY)
        self.means = np.clip(means, -edges[:, 1:], -edges[:, :-1])
