"""Conic stand-ins for a loss that is averaged over errors, which close in on the current answer."""

from typing import Any

import cvxpy as cp
import numpy as np

from svmqp.builders.forms.averaged import nodes, quadrature
from svmqp.builders.forms.cvxpy_form import Pieces
from svmqp.builders.forms.planes import planes_for_each, slopes, touching_points
from svmqp.data.arrays import Array

# Enough planes all round to find the optimum to a percent, and then to keep the problem bounded.
_FIRST_PLANES = 8
_KEPT_PLANES = 3
# A fan's planes, in widths from its centre: close together there, yet reaching a term that moves.
_FAN = np.array([-9.0, -3, -1, 0, 1, 3, 9])
# The range of widths, in standard deviations. The error goes as the square of the width.
_WIDEST = 0.5
_NARROWEST = 1e-7
# Each round narrows a fan this many times, which its term's next move seldom outruns; but the
# last move must fit within this many widths.
_NARROWING = 6
_WIDTHS_MOVED = 3
# Past this many standard deviations the loss is the plain hinge to 12 digits.
_FAR = 7.0
# The quadrature starts with the first planes' cells, and doubles them up to this many.
_MOST_CELLS = 64


class Fans:
    """The expected hinge as a maximum of tangent planes.

    Each term has a few planes all round, and a fan of them `width` apart about z = `centre`.
    Plane k belongs to term `rows[k]`, and touches its loss where m/s is `z[k]`.
    """

    def __init__(self, pieces: Pieces) -> None:
        self.pieces = pieces
        n = len(pieces.program.block.y)
        self.rows, self.z = planes_for_each(n, touching_points(_FIRST_PLANES))
        self.centre = np.zeros(n)
        self.width = np.full(n, _WIDEST)
        self.centred = False

    def move_to(self, w: Array, b: float) -> None:
        """Centre each fan on (w, b). It narrows unless its term has moved out of it."""
        m, s = _shortfall_and_spread(self.pieces, w, b)
        z = np.where(s > 0, m / np.where(s > 0, s, 1), np.copysign(np.inf, m))
        near = np.flatnonzero(np.abs(z) < _FAR)
        centre = np.clip(z, -_FAR, _FAR)
        moved = np.abs(centre - self.centre) * self.centred
        narrower = np.maximum(self.width / _NARROWING, moved / _WIDTHS_MOVED)
        self.width = np.clip(narrower, _NARROWEST, _WIDEST)
        self.centre = centre
        self.centred = True
        rows, z = planes_for_each(len(m), touching_points(_KEPT_PLANES))
        self.rows = np.append(rows, np.repeat(near, len(_FAN)))
        self.z = np.append(z, centre[near, None] + self.width[near, None] * _FAN)

    def losses(self) -> tuple[Any, list[Any]]:
        """Each term's highest plane, and the constraints that make it so.

        A fan's planes are nearly parallel, which stalls solvers. So each is stated by how it
        differs from the central one, in units of the width, and in terms of u = m - centre·s.
        """
        m = self.pieces.m
        rows = self.rows
        centre = self.centre
        width = self.width
        excess, u, s = (cp.Variable(len(centre)) for _ in range(3))
        a, rho = slopes(self.z)
        central_a, central_rho = slopes(centre)
        by_u = (a - central_a[rows]) / width[rows]
        by_s = (rho - central_rho[rows]) / width[rows] + by_u * centre[rows]
        central = cp.multiply(central_a, m) + cp.multiply(central_rho, s)
        return central + cp.multiply(width, excess), [
            u == m - cp.multiply(centre, s),
            s >= self.pieces.s,
            excess[rows] >= cp.multiply(by_u, u[rows]) + cp.multiply(by_s, s[rows]),
        ]


class CorrectedQuadrature:
    """Any other loss as a quadrature, corrected to have the true slopes at the current answer.

    An answer that the corrected quadrature leaves where it is, is therefore the true optimum.
    """

    def __init__(self, pieces: Pieces) -> None:
        self.pieces = pieces
        self.cells = _FIRST_PLANES
        self.correction: Any = None

    def move_to(self, w: Array, b: float) -> None:
        loss = self.pieces.program.loss
        m, s = _shortfall_and_spread(self.pieces, w, b)
        self.cells = min(2 * self.cells, _MOST_CELLS) if self.correction else self.cells
        means, mass = nodes(self.cells)
        true = loss.derivatives(m, s, 0.0)
        seen = loss.slope(m[:, None] + s[:, None] * means)
        self.correction = true.by_m - seen @ mass, true.by_s - seen @ (mass * means)

    def losses(self) -> tuple[Any, list[Any]]:
        m, s = (cp.Variable(self.pieces.m.size) for _ in range(2))
        losses = quadrature(self.pieces.program.loss, m, s, self.cells)
        if self.correction:
            losses += cp.multiply(self.correction[0], m) + cp.multiply(self.correction[1], s)
        return losses, [m == self.pieces.m, s >= self.pieces.s]


def _shortfall_and_spread(pieces: Pieces, w: Array, b: float) -> tuple[Array, ...]:
    block = pieces.program.block
    return np.broadcast_arrays(block.shortfall(w, b), block.noise.spread(w))
