"""What a loss must answer, and how it is all worked out from its value and its slope."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.errors import InputError
from svmqp.program.losses.quadrature import averaged
from svmqp.program.losses.records import Derivatives, Plane, Quadratic
from svmqp.program.losses.tangents import plane_of_slope, tangent

# Looking this far to each side of a kink, a smooth slope changes by under `_JUMP`.
_BESIDE = 1e-9
_JUMP = 1e-6


class Loss(ABC):
    """A convex, non-negative, non-decreasing function of the shortfall m = 1 - y(w·x + b).

    A loss of your own defines `value` and `slope`, and lists in `kinks` the shortfalls at which
    its formula changes. For cvxpy it also defines `expression`. Everything else here follows from
    those, by quadrature where rows have errors; the built-in losses put closed forms in its place.
    """

    kinks: tuple[float, ...] = (0.0,)

    @abstractmethod
    def value(self, m: Array) -> Array:
        """The loss at each shortfall, for an array of any shape."""

    @abstractmethod
    def slope(self, m: Array) -> Array:
        """Its derivative. At a kink, the slope of either side."""

    def expression(self, m: Any) -> Any:
        """`value` of a cvxpy expression."""
        raise InputError(f"For cvxpy, {self.name} needs a method expression(m).")

    @property
    def name(self) -> str:
        return type(self).__name__

    def formula(self, m: str, s: str | None) -> str:
        """The loss in symbols. `s` is None for exact rows."""
        return f"ℓ({m})" if s is None else f"E ℓ({m} + {s}Z)"

    @property
    def quadratic(self) -> Quadratic | None:
        """The loss of an exact term as data, if it makes a quadratic program."""
        return None

    @property
    def kappa(self) -> float | None:
        """None if the loss is averaged over the errors. Otherwise it is taken at m + κs."""
        return None

    @np.errstate(over="ignore")
    def __call__(self, m: Array, s: Array) -> Array:
        """The loss of terms with errors, E value(m + sZ), or a tight upper bound on it."""
        if not s.any():
            return self.value(m)
        at = self.derivatives(m, s, 0.0)
        return at.value + at.error

    def derivatives(self, m: Array, s: Array, smoothing: float) -> Derivatives:
        """The loss with its kinks rounded over a width `smoothing`.

        `s` is already widened to sqrt(s² + smoothing²). At a kink the gradient is a subgradient.
        """
        return averaged(self, m, s)

    def plane(self, a: Array | None, m: Array, s: Array) -> Plane:
        """A plane under the loss that comes close to it near (m, s). The proof is made of these.

        Its slope in m is as near to `a` as can be. Without `a` it is the tangent at (m, s).
        """
        return tangent(self, m, s) if a is None else plane_of_slope(self, a, m, s)

    def kink_width(self, s: Array) -> float:
        """The range of m over which the slope changes fastest, among terms of spreads s."""
        kinks = np.array(self.kinks, float)
        jumps = self.slope(kinks + _BESIDE) - self.slope(kinks - _BESIDE)
        return float(s.min()) if (jumps > _JUMP).any() else np.inf

    def of_terms(self, index: Indices) -> Loss:
        """The loss of the terms with these numbers."""
        return self

    def rescaled(self, unit: float) -> Loss:
        """m ↦ loss(unit·m) / unit, which has the same slopes."""
        return self if unit == 1 else _Rescaled(self, unit, tuple(k / unit for k in self.kinks))


@dataclass(frozen=True)
class _Rescaled(Loss):
    inner: Loss
    unit: float
    kinks: tuple[float, ...] = ()

    def value(self, m: Array) -> Array:
        return self.inner.value(self.unit * m) / self.unit

    def slope(self, m: Array) -> Array:
        return self.inner.slope(self.unit * m)

    def expression(self, m: Any) -> Any:
        return self.inner.expression(self.unit * m) / self.unit
