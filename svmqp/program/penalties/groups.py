"""The group lasso (Yuan and Lin, 2006), which keeps or drops whole groups of weights."""

from __future__ import annotations

from typing import Any

import numpy as np

from svmqp.data.arrays import TINY, Array, Indices
from svmqp.errors import InputError
from svmqp.program.penalties.penalty import Penalty
from svmqp.records import record


@record
class GroupNorms(Penalty):
    """Σ costs[g]·‖w_g‖₂, where `member` numbers each weight's group. A cost of 0 leaves it free."""

    member: Indices
    costs: Array

    def value(self, w: Array) -> float:
        return float(self.costs @ self.lengths(w))

    def prox(self, v: Array, step: float) -> Array:
        lengths = self.lengths(v)
        kept = np.maximum(lengths - step * self.costs, 0) / (lengths + TINY)
        return v * kept[self.member]

    def conjugate(self, v: Array, ceiling: float) -> float:
        lengths = self.lengths(v)
        over = lengths > self.costs
        return ceiling * (lengths[over] / self.costs[over] - 1).max() if over.any() else 0.0

    def expression(self, w: Any) -> Any:
        import cvxpy

        return sum(
            cost * cvxpy.norm(w[np.flatnonzero(self.member == group)])
            for group, cost in enumerate(self.costs)
        )

    def formula(self, factor: str = "") -> str:
        return f"{factor}∑ {'' if (self.costs == 1).all() else 'p_g'}‖w_g‖₂"

    def free(self, d: int) -> Indices:
        return np.flatnonzero(self.costs[self.member] == 0)

    def on_columns(self, columns: Indices) -> Penalty:
        return GroupNorms(self.member[columns], self.costs)

    def rescaled(self, factor: float, d: int) -> tuple[Penalty, float]:
        largest = self.costs.max() or 1.0
        return GroupNorms(self.member, self.costs / largest), largest / factor

    def lengths(self, w: Array) -> Array:
        return np.sqrt(np.bincount(self.member, w * w, len(self.costs)))


class GroupLasso(GroupNorms):
    """Σ ‖w_g‖₂, where `groups` has a label for each feature, by position or by name.

    One group gives the unsquared norm ‖w‖₂.
    """

    groups: Any

    def __init__(self, groups: Any) -> None:
        labels = np.asarray(list(groups.values()) if isinstance(groups, dict) else groups, object)
        if labels.ndim != 1 or not len(labels):
            raise InputError(
                f"groups must have one label for each feature, such as [0, 0, 1], not {groups!r}."
            )
        numbers: dict[Any, int] = {}
        member = np.array([numbers.setdefault(label, len(numbers)) for label in labels])
        super().__init__(member, np.ones(len(numbers)))
        vars(self)["groups"] = groups

    def __repr__(self) -> str:
        return f"GroupLasso({self.groups!r})"
