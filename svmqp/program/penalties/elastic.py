"""The L2 and L1 penalties, and the elastic net between them."""

from __future__ import annotations

from dataclasses import field
from numbers import Real
from typing import Any

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.display.tables import number
from svmqp.errors import InputError
from svmqp.program.penalties.penalty import Norms, Penalty
from svmqp.program.ratios import ratio
from svmqp.records import record


@record
class Elastic(Penalty):
    """Σ l1·|w| + l2·w²/2, inside `box`. It acts on each weight alone, so a box is only a clip.

    l1 and l2 are numbers, or arrays of shape (d,). A weight with neither is free.
    """

    l1: Any
    l2: Any
    box: tuple[Array, Array] | None = field(default=None, repr=False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Elastic) and self._key == other._key and self.box is other.box

    def __hash__(self) -> int:
        return hash(self._key)

    def value(self, w: Array) -> float:
        size = np.abs(w)
        return float(np.dot(self.l1 + self.l2 / 2 * size, size))

    def prox(self, v: Array, step: Any) -> Array:
        """`step` may differ from weight to weight."""
        return self._clipped(self._shrunk(v, step) / (1 + step * self.l2))

    def conjugate(self, v: Array, ceiling: float) -> float:
        # A weight with a ridge goes to its own maximum. Any other starts at the box's point nearest
        # to 0, and gains its excess for each unit of l1·|u|. It stops at the box, and all
        # together stop where Σ l1·|u| reaches the ceiling.
        shrunk = self._shrunk(v, 1.0)
        base = self._clipped(ratio(shrunk, self.l2))
        pulled = (shrunk != 0) & (self.l2 == 0)
        excess = np.abs(shrunk[pulled])
        l1 = np.broadcast_to(self.l1, len(v))[pulled]
        room = np.abs(self._clipped(np.copysign(np.inf, v)) - base)[pulled]
        with np.errstate(all="ignore"):
            boxed = room * l1 < ceiling
            gain = excess[boxed] @ room[boxed]
            gain += 0.0 if boxed.all() else ceiling * (excess / l1)[~boxed].max()
        # `Elastic.value`, since a subclass that redefines `value` may build on this method too.
        return float(v @ base - Elastic.value(self, base) + gain)

    def expression(self, w: Any) -> Any:
        import cvxpy

        parts = ((self.l1, cvxpy.norm1, 1), (self.l2 / 2, cvxpy.sum_squares, 1 / 2))
        return sum(
            norm(cvxpy.multiply(weight**power, w)) if np.ndim(weight) else weight * norm(w)
            for weight, norm, power in parts
            if np.any(weight)
        )

    def formula(self, factor: str = "") -> str:
        if not np.any(self.l1 + self.l2):
            return "0"
        if np.ndim(self.l1 + self.l2):
            share = np.max(self.l1) / np.max(self.l1 + self.l2)
            each = Elastic(share, 1 - share).formula().replace("‖w‖₁", "|wⱼ|").replace("‖w‖", "wⱼ")
            return f"{factor}∑ pⱼ ({each})" if 0 < share < 1 else f"{factor}∑ pⱼ {each}"
        if self.l1 and self.l2:
            both = f"{number(self.l1)}‖w‖₁ + {number(self.l2 / 2)}‖w‖²"
            return f"{factor}({both})" if factor else both
        return f"{factor}‖w‖₁" if self.l1 else f"½{factor}‖w‖²"

    @property
    def norms(self) -> Norms:
        return Norms(self.l1, self.l2)

    def free(self, d: int) -> Indices:
        return np.flatnonzero(np.full(d, self.l1 + self.l2 == 0))

    def nonsmooth_change(self, w: Array, step: Array) -> float:
        # A weight that keeps its sign changes by ±step, with no cancellation.
        kept = np.abs(step) < np.abs(w)
        growth = np.where(kept, np.sign(w) * step, np.abs(w + step) - np.abs(w))
        return (self.l1 * growth).sum()

    def maximiser(self, v: Array) -> Array | None:
        return self._clipped(self._shrunk(v, 1.0) / self.l2) if np.all(self.l2) else None

    def subgradient(self, w: Array) -> Array:
        return self.l1 * np.sign(w) + self.l2 * w

    def within(self, box: tuple[Array, Array] | None) -> Penalty:
        return Elastic(self.l1, self.l2, box)

    def rescaled(self, factor: float, d: int) -> tuple[Penalty, float]:
        l1 = self.l1 / factor
        l2 = self.l2 / factor**2
        weight = float(np.max(l1 + l2)) or 1.0
        return Elastic(l1 / weight, l2 / weight), weight

    def on_columns(self, columns: Indices) -> Penalty:
        return Elastic(*(part[columns] if np.ndim(part) else part for part in self.norms))

    @property
    def _key(self) -> tuple[Any, ...]:
        return tuple(np.ravel(self.l1)), tuple(np.ravel(self.l2))

    def _shrunk(self, v: Array, step: Any) -> Array:
        """Soft thresholding: v moved towards 0 by step·l1."""
        return v - np.clip(v, -step * self.l1, step * self.l1)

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


L1 = ElasticNet(1)
L2 = ElasticNet(0)
NO_PENALTY = Elastic(0.0, 0.0)
