"""The squared hinge, and one side of Huber's loss: a parabola that may turn into a line."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmqp.data.arrays import EPS, TINY, Array
from svmqp.program.losses.gaussian import tail
from svmqp.program.losses.loss import Loss
from svmqp.program.losses.records import Derivatives, Quadratic
from svmqp.program.ratios import ratio
from svmqp.records import record

# Beyond this many standard deviations a tail is too small to cancel anything.
_TAIL_WIDTH = 8


@record
class Parabolic(Loss):
    """The maximum over 0 ≤ a ≤ cap of a·m - softness·a²/2. Each is a number, or one a term."""

    cap: Any
    softness: Any

    def value(self, m: Array) -> Array:
        a = self.slope(m)
        return a * (m - self.softness / 2 * a) + 0.0

    @np.errstate(over="ignore")
    def slope(self, m: Array) -> Array:
        return np.clip(m / (self.softness + TINY), 0, self.cap)

    @property
    def quadratic(self) -> Quadratic:
        return Quadratic(self.cap, self.softness)

    def rescaled(self, unit: float) -> Loss:
        return replace(self, softness=self.softness / unit)


@dataclass(frozen=True)
class HuberHinge(Parabolic):
    """0 below m = 0, then m² / (2·softness) until its slope reaches `cap`, at m = `knee`.

    With Q(m) = E max(0, m + sZ)², its average is (Q(m) - Q(m - knee)) / (2·softness).
    """

    @property
    def knee(self) -> float:
        return self.cap * self.softness

    def expression(self, m: Any) -> Any:
        import cvxpy

        inside = cvxpy.pos(m)
        square = cvxpy.square(inside) if self.cap == np.inf else cvxpy.huber(inside, self.knee)
        return square / (2 * self.softness)

    def formula(self, m: str, s: str | None) -> str:
        if self != SQUARED_HINGE:
            return super().formula(m, s)
        return f"max(0, {m})²" if s is None else f"E max(0, {m} + {s}Z)²"

    def derivatives(self, m: Array, s: Array, smoothing: float) -> Derivatives:
        value = self.value(m)
        by_m = self.slope(m)
        on_parabola = (m > 0) & (m <= self.knee)
        scale = 1 / self.softness
        if not s.any():
            zeros = np.zeros_like(m)
            return Derivatives(value, by_m, zeros, scale * on_parabola, zeros)
        # Each end of the parabola adds what the Gaussian's tail beyond it changes.
        past = np.array([m, m - self.knee] if self.knee < np.inf else [m])
        signs = (-1.0) ** np.arange(len(past))
        z, density, mass, first = tail(past, s)
        inside = np.maximum(on_parabola + signs @ mass, 0)
        cross = signs @ density
        coupling = ratio(cross, inside)
        return Derivatives(
            value + scale / 2 * (s * s * inside + signs @ (past * first)),
            np.clip(by_m + scale * signs @ first, 0, self.cap),
            scale * s * inside,
            scale * inside,
            coupling,
            scale * np.maximum(inside - signs @ (z * density) - cross * coupling, 0),
            # The two ends' tails cancel where s is far wider than the parabola.
            4 * EPS * scale * s * s * (np.abs(m - self.knee) < _TAIL_WIDTH * s),
        )

    def kink_width(self, s: Array) -> float:
        return max(float(s.min()), self.knee)


SQUARED_HINGE = HuberHinge(cap=np.inf, softness=0.5)
