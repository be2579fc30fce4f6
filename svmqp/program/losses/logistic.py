"""The logistic loss, log(1 + exp(-y·score)). Since m = 1 - y·score, that is log(1 + exp(m - 1)).

It is the maximum over 0 ≤ a ≤ 1 of a·m - k(a), where k(a) = a + a log a + (1 - a) log(1 - a).
Its average over errors has no closed form, and is left to quadrature.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from svmqp.data.arrays import TINY, Array
from svmqp.program.losses.loss import Loss
from svmqp.program.losses.quadrature import averaged
from svmqp.program.losses.records import Derivatives

# The loss is analytic within π of the real line, so Gauss-Hermite's rule of n nodes errs by at most
# (n - 1)! (s/π)²ⁿ. Up to this spread, with n = 12, that is under float64's last digit.
_NARROW = 1 / 3


@dataclass(frozen=True)
class Logistic(Loss):
    kinks = ()

    def value(self, m: Array) -> Array:
        return np.maximum(m - 1, 0) + np.log1p(np.exp(-np.abs(m - 1)))  # logaddexp is slower

    def slope(self, m: Array) -> Array:
        return expit(m - 1)

    def expression(self, m: Any) -> Any:
        import cvxpy

        return cvxpy.logistic(m - 1)

    def formula(self, m: str, s: str | None) -> str:
        return f"log(1 + exp({m} - 1))" if s is None else f"E {self.formula(f'{m} + {s}Z', None)}"

    def derivatives(self, m: Array, s: Array, smoothing: float) -> Derivatives:
        if s.any():
            return averaged(self, m, s, _NARROW)
        a = self.slope(m)
        zeros = np.zeros_like(m)
        return Derivatives(self.value(m), a, zeros, a * expit(1 - m), zeros)

    def room(self, a: Array) -> tuple[Array, Array, Array]:
        """(room, slope, curvature): k(a + δ) ≤ k(a) + slope·δ + curvature·δ²/2 for |δ| ≤ room.

        k″ = 1 / (a(1 - a)) is largest at the end of that range that is nearer to 0 or to 1.
        """
        room = np.minimum(a, 1 - a) / 2
        inside = room > TINY
        a = np.where(inside, a, 1 / 2)
        nearest = np.where(inside, room, 1 / 2)
        return room * inside, 1 + np.log(a / (1 - a)), 1 / (nearest * (1 - nearest))
