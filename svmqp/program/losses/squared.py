"""The squared hinge, and one side of Huber's loss: a parabola that may turn into a line."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmqp.data.arrays import EPS, TINY, Array
from svmqp.program.losses.gaussian import tail
from svmqp.program.losses.loss import Loss
from svmqp.program.losses.records import Derivatives, Quadratic

# Beyond this many standard deviations a tail is too small to cancel anything.
_TAIL_WIDTH = 8


@dataclass(frozen=True, eq=False)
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
        zeros = np.zeros_like(m)
        on_parabola = (m > 0) & (m <= self.knee)
        if not s.any():
            return Derivatives(value, by_m, zeros, on_parabola / self.softness, zeros)
        # Each end of the parabola adds what the Gaussian's tail beyond it changes.
        squares = s * s * on_parabola
        inside = on_parabola
        first = cross = skew = zeros
        for sign, end in [(1, 0.0), (-1, self.knee)] if self.knee < np.inf else [(1, 0.0)]:
            beyond = tail(m - end, s)
            outward = np.where(m > end, -sign, sign)
            second = s * (s * beyond.mass - np.abs(beyond.z) * beyond.first)  # E max(0, sZ - |m|)²
            squares = squares + outward * second
            inside = inside + outward * beyond.mass
            first = first + sign * beyond.first
            cross = cross + sign * beyond.density
            skew = skew + sign * beyond.z * beyond.density
        scale = 1 / self.softness
        inside = np.maximum(inside, 0)
        coupling = cross / np.where(inside > 0, inside, np.inf)
        return Derivatives(
            value + scale / 2 * squares,
            np.clip(by_m + scale * first, 0, self.cap),
            scale * s * inside,
            scale * inside,
            coupling,
            scale * np.maximum(inside - skew - cross * coupling, 0),
            # The two ends' tails cancel where s is far wider than the parabola.
            4 * EPS * scale * s * s * (np.abs(m - self.knee) < _TAIL_WIDTH * s),
        )

    def kink_width(self, s: Array) -> float:
        return max(float(s.min()), self.knee)


SQUARED_HINGE = HuberHinge(cap=np.inf, softness=0.5)
