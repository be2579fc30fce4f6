"""What a penalty must answer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.errors import InputError

# A proximal step this short, in units of w, moves along a subgradient to about eight digits.
_SHORT_STEP = 1e-8


class Norms(NamedTuple):
    """The penalty Σ l1·|w| + l2·w²/2. Each is a number, or an array of shape (d,)."""

    l1: Any
    l2: Any


class Penalty(ABC):
    """A convex, non-negative function R(w), with R(0) = 0.

    A penalty of your own defines `value`, `prox` and `conjugate`, and for cvxpy `expression`.
    """

    @abstractmethod
    def value(self, w: Array) -> float:
        """R(w), for w of shape (d,)."""

    @abstractmethod
    def prox(self, v: Array, step: float) -> Array:
        """The u that minimises step·R(u) + ½‖u - v‖²."""

    @abstractmethod
    def conjugate(self, v: Array, ceiling: float) -> float:
        """The most that v·u - R(u) can be, over the u with R(u) ≤ ceiling. More is safe.

        For a norm that is ceiling · max(0, dual norm of v - 1).
        """

    def expression(self, w: Any) -> Any:
        """`value` of a cvxpy expression."""
        raise InputError(f"For cvxpy, {self.name} needs a method expression(w).")

    @property
    def name(self) -> str:
        return type(self).__name__

    def formula(self, factor: str = "") -> str:
        """`factor` times the penalty, in symbols."""
        return f"{factor}R(w)"

    @property
    def norms(self) -> Norms | None:
        """The penalty as data, if it is made of the two usual norms."""
        return None

    def free(self, d: int) -> Indices:
        """Which of the d weights it does not depend on."""
        return np.zeros(0, np.intp)

    def nonsmooth_change(self, w: Array, step: Array) -> float:
        """How much the penalty, less the l2 part of its `norms`, grows from w to w + step."""
        return self.value(w + step) - self.value(w)

    def maximiser(self, v: Array) -> Array | None:
        """The u that maximises v·u - R(u), if a ridge on every weight makes it unique."""
        return None

    def subgradient(self, w: Array) -> Array:
        step = _SHORT_STEP * (np.abs(w).max() or 1.0)
        return (w - self.prox(w, step)) / step

    def within(self, box: tuple[Array, Array] | None) -> Penalty:
        """The penalty that is infinite outside the box. Only one with `norms` is given a box."""
        assert box is None
        return self

    def on_columns(self, columns: Indices) -> Penalty:
        """The penalty of these weights alone. Only a built-in one is asked."""
        raise NotImplementedError

    def rescaled(self, factor: float, d: int) -> tuple[Penalty, float]:
        """(R', weight), with R(w) = weight · R'(factor·w), and R' of about 1 at unit length."""
        weight = self.value(np.full(d, d**-0.5 / factor)) or 1.0
        return _Rescaled(self, factor, weight), weight


@dataclass(frozen=True)
class _Rescaled(Penalty):
    inner: Penalty
    factor: float
    weight: float

    def value(self, w: Array) -> float:
        return self.inner.value(w / self.factor) / self.weight

    def prox(self, v: Array, step: float) -> Array:
        return self.factor * self.inner.prox(v / self.factor, step / self.weight / self.factor**2)

    def conjugate(self, v: Array, ceiling: float) -> float:
        weight = self.weight
        return self.inner.conjugate(weight * self.factor * v, weight * ceiling) / weight

    def expression(self, w: Any) -> Any:
        return self.inner.expression(w / self.factor) / self.weight


@dataclass(frozen=True)
class Redefined(_Rescaled):
    """A built-in penalty's subclass, as a user's own: none of its parent's closed forms is seen."""

    overridden: frozenset[str]

    def expression(self, w: Any) -> Any:
        own = "expression" in self.overridden
        return self.inner.expression(w) if own else Penalty.expression(self, w)

    @property
    def name(self) -> str:
        return self.inner.name

    def formula(self, factor: str = "") -> str:
        own = "formula" in self.overridden
        return self.inner.formula(factor) if own else Penalty.formula(self, factor)
