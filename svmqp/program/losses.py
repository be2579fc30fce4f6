"""The loss of one sample, from its shortfall m = 1 - y(w·x + b) and spread s = sqrt(wᵀΣw).

Each loss is the maximum over a in [0, 1] of a·m + ρ(a)·s. The plain hinge is either at s = 0.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import erfcx, ndtr, ndtri

from svmqp.data.arrays import Array

# Past this many standard deviations the density underflows, and the loss is the plain hinge.
_FAR = 40.0


class Derivatives(NamedTuple):
    """A loss with its gradient (by_m, by_s) and its Hessian, curvature · [1, tilt]ᵀ[1, tilt]."""

    value: Array
    by_m: Array
    by_s: Array
    curvature: Array
    tilt: Array


class Loss(Protocol):
    def value(self, m: Array, s: Array) -> Array:
        """The loss itself."""

    def derivatives(self, m: Array, s: Array, smoothing: float) -> Derivatives:
        """The loss with its kinks rounded over a width `smoothing`.

        `s` is already widened to sqrt(s² + smoothing²). At a kink the gradient is a subgradient.
        """

    def rho(self, a: Array) -> Array:
        """ρ(a), the weight of s in the plane whose slope in m is a. Concave, with ρ(0) = 0."""


def density(z: Array) -> Array:
    """φ(z), the standard normal density."""
    return np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi)


def gaussian_hinge_derivatives(m: Any, s: Any) -> Derivatives:
    """E max(0, m + s·Z) = m Φ(z) + s φ(z) for standard normal Z, where z = m/s."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        z = np.clip(np.where(m == 0, 0.0, np.divide(m, s)), -_FAR, _FAR)
        phi = density(z)
        curvature = np.where(s > 0, phi / s, 0.0)
    # Written as the hinge plus an excess, and with φ factored out, the tails do not cancel.
    distance = np.abs(z)
    mills = np.sqrt(np.pi / 2) * erfcx(distance / np.sqrt(2))  # Φ(-|z|) / φ(z)
    value = np.maximum(m, 0) + s * phi * (1 - distance * mills)
    tail = phi * mills
    return Derivatives(value, np.where(z > 0, 1 - tail, tail), phi, curvature, -z)


@dataclass(frozen=True)
class GaussianHinge:
    """The expected hinge, m Φ(m/s) + s φ(m/s), with ρ(a) = φ(Φ⁻¹(a))."""

    def value(self, m: Array, s: Array) -> Array:
        return gaussian_hinge_derivatives(m, s).value if np.any(s) else np.maximum(m + s, 0)

    def derivatives(self, m: Array, s: Array, smoothing: float) -> Derivatives:
        return gaussian_hinge_derivatives(m, s)

    def rho(self, a: Array) -> Array:
        return density(ndtri(a))


@dataclass(frozen=True)
class GuardedHinge:
    """The hinge of a point κ standard deviations worse, max(0, m + κs), with ρ(a) = κa."""

    kappa: float

    def value(self, m: Array, s: Array) -> Array:
        return np.maximum(m + self.kappa * s, 0)

    def derivatives(self, m: Array, s: Array, smoothing: float) -> Derivatives:
        hinge = gaussian_hinge_derivatives(m + self.kappa * s, smoothing)
        return hinge._replace(by_s=self.rho(hinge.by_m), tilt=np.full_like(m, self.kappa))

    def rho(self, a: Array) -> Array:
        return self.kappa * a


class SoftenedHinge(GaussianHinge):
    """The hinge of exact rows, rounded by Student's t noise, which costs only a square root.

    With z = m/t and r = 1/sqrt(1 + z²), its density is ¾r⁵/t. The width t makes that as high at the
    kink as a Gaussian's, which the compiled pass puts in its place.
    """

    def derivatives(self, m: Array, s: Array, smoothing: float) -> Derivatives:
        stretch = 0.75 * np.sqrt(2 * np.pi)  # t / smoothing
        z = m / (stretch * smoothing)
        r_squared = 1 / (1 + z * z)
        r = np.sqrt(r_squared)
        sine, by_s = z * r, r * r_squared * (stretch / 4)
        a = (1 + sine) ** 2 * (0.5 - 0.25 * sine)
        curvature = by_s * r_squared * (3 / stretch**2 / smoothing)
        return Derivatives(m * a + smoothing * by_s, a, by_s, curvature, z * -stretch)


def side_probability(score: Array, s: Array) -> Array:
    """Φ(score / s). An exact point on the plane gets one half."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return ndtr(np.where(score == 0, 0.0, score / s))
