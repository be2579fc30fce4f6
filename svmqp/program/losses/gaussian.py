"""The hinge and its square, averaged over a Gaussian shortfall m + s·Z, in closed form.

With z = m/s, and φ and Φ the standard normal density and distribution,

    E max(0, m + sZ) = m Φ(z) + s φ(z)        E max(0, m + sZ)² = (m² + s²) Φ(z) + m s φ(z)

Far from z = 0 those terms cancel. So each is computed as its value at s = 0 plus a small excess,
with φ factored out of the excess.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import erfcx, ndtr

from svmqp.data.arrays import Array
from svmqp.program.losses.records import Derivatives
from svmqp.program.ratios import ratio

# Past this many standard deviations the density underflows, and the excess is zero.
_FAR = 40.0


class Tail(NamedTuple):
    """The Gaussian beyond the kink, on the side away from its mean."""

    z: Array
    density: Array  # φ(z)
    mass: Array  # Φ(z) - (z > 0), which is ±Φ(-|z|)
    first: Array  # E max(0, sZ - |m|)


def density(z: Array) -> Array:
    """φ(z), the standard normal density."""
    return np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi)


def tail(m: Any, s: Any) -> Tail:
    z = _standardised(m, s)
    phi = density(z)
    distance = np.abs(z)
    mills = np.sqrt(np.pi / 2) * erfcx(distance / np.sqrt(2))  # Φ(-|z|) / φ(z)
    return Tail(z, phi, phi * np.where(z > 0, -mills, mills), s * phi * (1 - distance * mills))


def gaussian_hinge_derivatives(m: Any, s: Any) -> Derivatives:
    """E max(0, m + sZ), with slopes Φ(z) and φ(z), and the Hessian φ(z)/s · [1, -z]ᵀ[1, -z]."""
    z, phi, mass, first = tail(m, s)
    return Derivatives(np.maximum(m, 0) + first, (z > 0) + mass, phi, ratio(phi, s), -z)


def side_probability(score: Array, s: Array) -> Array:
    """Φ(score / s). An exact point on the plane gets one half."""
    return ndtr(_standardised(score, s))


@np.errstate(all="ignore")
def _standardised(m: Any, s: Any) -> Array:
    """m / s, where 0 / 0 is 0."""
    return np.clip(np.where(m == 0, 0.0, np.divide(m, s)), -_FAR, _FAR)
