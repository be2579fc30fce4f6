"""The expected hinge as a maximum of tangent planes, which close in on the current answer."""

from typing import Any

import cvxpy as cp
import numpy as np

from svmqp.builders.forms.cvxpy_form import Pieces
from svmqp.builders.forms.planes import planes_for_each, slopes, touching_points
from svmqp.data.arrays import Array

_FIRST_PLANES, _KEPT_PLANES = 8, 3
_FAN = np.array([-9.0, -3, -1, 0, 1, 3, 9])
_WIDEST, _NARROWEST, _NARROWING = 0.5, 1e-7, 6
# Past this many standard deviations the loss is the plain hinge to 12 digits.
_FAR = 7.0


class Fans:
    """Each sample has a few planes all round, and a fan of them `width` apart about z = `centre`.

    Plane k belongs to sample `rows[k]`, and touches its loss where m/s is `z[k]`.
    """

    def __init__(self, pieces: Pieces) -> None:
        self.pieces, n = pieces, len(pieces.program.block.y)
        self.rows, self.z = planes_for_each(n, touching_points(_FIRST_PLANES))
        self.centre, self.width = np.zeros(n), np.full(n, _WIDEST)
        self.centred = False

    @property
    def accuracy(self) -> float:
        """More digits than this of the planes' optimum would say nothing about the loss's."""
        return 1e-4 * float(self.width.min()) ** 2

    def move_to(self, w: Array, b: float) -> None:
        """Centre each fan on (w, b). It narrows unless its sample has moved out of it."""
        block = self.pieces.program.block
        m, s = np.broadcast_arrays(block.shortfall(w, b), block.noise.spread(w))
        z = np.where(s > 0, m / np.where(s > 0, s, 1), np.copysign(np.inf, m))
        near, centre = np.flatnonzero(np.abs(z) < _FAR), np.clip(z, -_FAR, _FAR)
        moved = np.abs(centre - self.centre) * self.centred
        self.width = np.clip(np.maximum(self.width / _NARROWING, moved / 3), _NARROWEST, _WIDEST)
        self.centre, self.centred = centre, True
        rows, z = planes_for_each(len(m), touching_points(_KEPT_PLANES))
        self.rows = np.append(rows, np.repeat(near, len(_FAN)))
        self.z = np.append(z, centre[near, None] + self.width[near, None] * _FAN)

    def losses(self) -> tuple[Any, list[Any]]:
        """Each sample's highest plane, and the constraints that make it so.

        A fan's planes are nearly parallel, which stalls solvers. So each is stated by how it
        differs from the central one, in units of the width, and in terms of u = m - centre·s.
        """
        m, rows, centre, width = self.pieces.m, self.rows, self.centre, self.width
        excess, u, s = (cp.Variable(len(centre)) for _ in range(3))
        (a, rho), (central_a, central_rho) = slopes(self.z), slopes(centre)
        by_u = (a - central_a[rows]) / width[rows]
        by_s = (rho - central_rho[rows]) / width[rows] + by_u * centre[rows]
        central = cp.multiply(central_a, m) + cp.multiply(central_rho, s)
        return central + cp.multiply(width, excess), [
            u == m - cp.multiply(centre, s),
            s >= self.pieces.s,
            excess[rows] >= cp.multiply(by_u, u[rows]) + cp.multiply(by_s, s[rows]),
        ]
