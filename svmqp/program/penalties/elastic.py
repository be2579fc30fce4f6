"""The L2 and L1 penalties, and the elastic net between them."""

from __future__ import annotations

from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from svmqp.data.arrays import Array
from svmqp.display.tables import number
from svmqp.errors import InputError
from svmqp.program.penalties.penalty import Norms, Penalty


@dataclass(frozen=True, eq=False)
class Elastic(Penalty):
    """l1·‖w‖₁ + l2/2·‖w‖², inside `box`. It acts on each weight alone, so a box is only a clip."""

    l1: float
    l2: float
    box: tuple[Array, Array] | None = field(default=None, repr=False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Elastic) and self.norms == other.norms and self.box is other.box

    def __hash__(self) -> int:
        return hash(self.norms)

    def value(self, w: Array) -> float:
        return float(self.l2 / 2 * np.dot(w, w) + (self.l1 and self.l1 * np.abs(w).sum()))

    def prox(self, v: Array, step: Any) -> Array:
        """`step` may differ from weight to weight."""
        return self._clipped(self._shrunk(v, step) / (1 + step * self.l2))

    def conjugate(self, v: Array, ceiling: float) -> float:
        if (u := self.maximiser(v)) is not None:
            return float(v @ u - self.value(u))
        # From the box's point nearest to 0, a weight gains its excess for each unit that it moves.
        # It stops at the box, and all together stop where ‖u‖₁ reaches the ceiling.
        base, excess = self._clipped(np.zeros_like(v)), np.abs(self._shrunk(v, 1.0))
        room, radius = np.abs(self._clipped(np.copysign(np.inf, v)) - base), ceiling / self.l1
        boxed = room < radius
        free = excess[~boxed].max(initial=0)
        gain = excess[boxed] @ room[boxed] + (free and radius * free)
        return float(v @ base - self.value(base) + gain)

    def expression(self, w: Any) -> Any:
        import cvxpy

        parts = ((self.l1, cvxpy.norm1), (self.l2 / 2, cvxpy.sum_squares))
        return sum(weight * norm(w) for weight, norm in parts if weight)

    def formula(self, factor: str = "") -> str:
        if self.l1 and self.l2:
            both = f"{number(self.l1)}‖w‖₁ + {number(self.l2 / 2)}‖w‖²"
            return f"{factor}({both})" if factor else both
        return f"{factor}‖w‖₁" if self.l1 else f"½{factor}‖w‖²"

    @property
    def norms(self) -> Norms:
        return Norms(self.l1, self.l2)

    @property
    def ridge(self) -> float:
        return self.l2

    def nonsmooth_change(self, w: Array, step: Array) -> float:
        # A weight that keeps its sign changes by ±step, with no cancellation.
        if not self.l1:
            return 0.0
        kept = np.abs(step) < np.abs(w)
        return self.l1 * np.where(kept, np.sign(w) * step, np.abs(w + step) - np.abs(w)).sum()

    def maximiser(self, v: Array) -> Array | None:
        return self._clipped(self._shrunk(v, 1.0) / self.l2) if self.l2 else None

    def subgradient(self, w: Array) -> Array:
        return self.l1 * np.sign(w) + self.l2 * w

    def within(self, box: tuple[Array, Array] | None) -> Penalty:
        return Elastic(self.l1, self.l2, box)

    def rescaled(self, factor: float, d: int) -> tuple[Penalty, float]:
        l1, l2 = self.l1 / factor, self.l2 / factor**2
        return Elastic(l1 / (l1 + l2), l2 / (l1 + l2)), l1 + l2

    def _shrunk(self, v: Array, step: Any) -> Array:
        """Soft thresholding: v moved towards 0 by step·l1."""
        return v - np.clip(v, -step * self.l1, step * self.l1) if self.l1 else v

    def _clipped(self, w: Array) -> Array:
        return w if self.box is None else np.clip(w, *self.box)


class ElasticNet(Elastic):
    """r‖w‖₁ + (1 - r)/2 ‖w‖², for r = `l1_ratio` from 0 to 1."""

    def __init__(self, l1_ratio: float = 0.5) -> None:
        if not isinstance(l1_ratio, Real) or not 0 <= l1_ratio <= 1:
            raise InputError(f"l1_ratio must be from 0 to 1, not {l1_ratio!r}.")
        super().__init__(float(l1_ratio), 1 - float(l1_ratio))

    @property
    def l1_ratio(self) -> float:
        return self.l1

    def __repr__(self) -> str:
        return f"ElasticNet({self.l1!r})"


L1, L2 = ElasticNet(1), ElasticNet(0)
