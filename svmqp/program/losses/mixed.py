"""Terms of different kinds side by side: hinges, squares and Huber's, each with its own shape."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from svmqp.data.arrays import TINY, Array, Indices
from svmqp.program.losses.loss import Loss
from svmqp.program.losses.records import Quadratic


@dataclass(frozen=True, eq=False)
class Mixed(Loss):
    """Term i costs the maximum over 0 ≤ a ≤ caps[i] of a·m - softness[i]·a²/2."""

    caps: Array
    softness: Array

    def value(self, m: Array) -> Array:
        a = self.slope(m)
        return a * (m - self.softness / 2 * a)

    @np.errstate(over="ignore")
    def slope(self, m: Array) -> Array:
        return np.clip(m / (self.softness + TINY), 0, self.caps)

    @property
    def quadratic(self) -> Quadratic:
        return Quadratic(self.caps, self.softness)

    def of_terms(self, index: Indices) -> Loss:
        return Mixed(self.caps[index], self.softness[index])

    def kink_width(self, s: Array) -> float:
        return 0.0

    def rescaled(self, unit: float) -> Loss:
        return replace(self, softness=self.softness / unit)
