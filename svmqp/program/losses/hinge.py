"""The hinge, max(0, m), and the ways in which errors enter it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from svmqp.data.arrays import Array
from svmqp.program.losses.gaussian import density, gaussian_hinge_derivatives
from svmqp.program.losses.loss import Loss
from svmqp.program.losses.records import HINGE, Derivatives, Plane, Quadratic


@dataclass(frozen=True)
class Hinge(Loss):
    """Averaged over errors it is m Φ(m/s) + s φ(m/s), the maximum of a·m + φ(Φ⁻¹(a))·s."""

    def value(self, m: Array) -> Array:
        return np.maximum(m, 0)

    def slope(self, m: Array) -> Array:
        return (np.sign(m) + 1) / 2

    def expression(self, m: Any) -> Any:
        import cvxpy

        return cvxpy.pos(m)

    def formula(self, m: str, s: str | None) -> str:
        return f"max(0, {m})" if s is None else f"[{m} Φ({m}/{s}) + {s} φ({m}/{s})]"

    @property
    def quadratic(self) -> Quadratic:
        return HINGE

    def derivatives(self, m: Array, s: Array, smoothing: float) -> Derivatives:
        return gaussian_hinge_derivatives(m, s)

    def plane(self, a: Array | None, m: Array, s: Array) -> Plane:
        a = self.derivatives(m, s, 0.0).by_m if a is None else np.clip(a, 0, 1)
        return Plane(a, density(ndtri(a)), 0.0)

    def rescaled(self, unit: float) -> Loss:
        return self


@dataclass(frozen=True)
class RobustHinge(Hinge):
    """The loss of a point that is κ standard deviations worse than its mean: max(0, m + κs).

    A solver may have `derivatives` differentiate a smooth `stand_in` for the hinge.
    """

    deviations: float
    stand_in: Loss = Hinge()

    def formula(self, m: str, s: str | None) -> str:
        return super().formula(f"{m} + κ{s or 0}", None)

    @property
    def quadratic(self) -> Any:
        return self.stand_in.quadratic

    @property
    def kappa(self) -> float:
        return self.deviations

    def __call__(self, m: Array, s: Array) -> Array:
        return self.value(m + self.kappa * s)

    def derivatives(self, m: Array, s: Array, smoothing: float) -> Derivatives:
        at = self.stand_in.derivatives(m + self.kappa * s, np.full(1, smoothing), smoothing)
        return Derivatives(
            at.value, at.by_m, self.kappa * at.by_m, at.curvature, np.full_like(m, self.kappa)
        )

    def plane(self, a: Array | None, m: Array, s: Array) -> Plane:
        a = self.slope(m + self.kappa * s) if a is None else np.clip(a, 0, 1)
        return Plane(a, self.kappa * a, 0.0)

    def kink_width(self, s: Array) -> float:
        return 0.0


class StudentHinge(Hinge):
    """The hinge of exact terms, rounded by Student's t noise, which costs only a square root.

    With z = m/t and r = 1/sqrt(1 + z²), its density is ¾r⁵/t. The width t makes that as high at the
    kink as a Gaussian's.
    """

    def derivatives(self, m: Array, s: Array, smoothing: float) -> Derivatives:
        stretch = 0.75 * np.sqrt(2 * np.pi)  # t / smoothing
        z = m / (stretch * smoothing)
        r_squared = 1 / (1 + z * z)
        r = np.sqrt(r_squared)
        sine = z * r
        by_s = r * r_squared * (stretch / 4)
        a = (1 + sine) ** 2 * (0.5 - 0.25 * sine)
        curvature = by_s * r_squared * (3 / stretch**2 / smoothing)
        return Derivatives(m * a + smoothing * by_s, a, by_s, curvature, z * -stretch)
