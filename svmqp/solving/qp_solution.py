"""What `solve` returns for a QP: its variables and multipliers, under its own labels."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from svmqp.builders.presolve import Presolved
from svmqp.data.arrays import Array
from svmqp.display.matrices import Panel, Runs, name_at, run_length
from svmqp.display.tables import MOST_ROWS, Table, Tabulated, listing, number
from svmqp.errors import NoSolutionError
from svmqp.solving.solution import Solution

# A point is feasible if it breaks no row by more than this share of that row's size.
FEASIBLE = 1e-9
# In a row's size, each variable counts as at least this share of what it could be beside others.
SMALLEST = 1e-5


@dataclass(frozen=True, eq=False, repr=False)
class ConstraintTable(Tabulated):
    """One entry for each row of A and then of A_eq. At the optimum, surplus · multiplier = 0.

    `surplus` is A u - c. A row is active if it is an equality, has a multiplier, or has no surplus.
    """

    limits: Panel
    surplus: Array
    multiplier: Array
    active: Array

    def to_frame(self) -> Any:
        import pandas as pd

        names = [str(name_at(self.limits.rows, row)) for row in range(len(self.surplus))]
        columns = {name: getattr(self, name) for name in ("surplus", "multiplier", "active")}
        return pd.DataFrame(columns, names)

    def _table(self) -> Table:
        """A long one shows only its first rows, active ones first."""
        count = len(self.surplus)
        shown = np.sort(np.argsort(~self.active, kind="stable")[:MOST_ROWS])
        rows = [
            (
                str(self.limits.row_name(row)),
                number(self.surplus[row], 4),
                number(self.multiplier[row], 4),
                "active" if self.active[row] else "inactive",
            )
            for row in shown
        ]
        title = f"KKT conditions: {self.active.sum():,} active, {(~self.active).sum():,} inactive"
        notes = [f"to_frame() has all {count:,}."] * (count > MOST_ROWS)
        return Table(title, rows, ("row", "A u - c", "multiplier", "role"), "<>><", notes)


@dataclass(frozen=True, eq=False, repr=False)
class QPSolution(Solution):
    """`u` and `multipliers`, [λ, ν], have λ ≥ 0 and Q u + p = Aᵀλ + A_eqᵀν.

    w, b and alpha are those of the problem without its slacks.
    """

    problem: Presolved
    answer: tuple[Array, Array] | None = None

    @property
    def message(self) -> str:
        return self.summary

    @property
    def u(self) -> Array:
        return (self.answer or self._no_point())[0]

    @property
    def multipliers(self) -> list[Array]:
        return np.split(self._duals, [len(self.problem.stated.c)])

    @property
    def _duals(self) -> Array:
        return (self.answer or self._no_point())[1]

    def kkt(self) -> ConstraintTable:  # type: ignore[override]
        """Each constraint's surplus and multiplier."""
        limits = self.problem.limits
        multiplier = self._duals
        surplus = limits.matrix @ self.u - limits.vector
        sizes = abs(limits.matrix) @ (abs(self.u) + SMALLEST * abs(self.u).max())
        surplus[abs(surplus) <= FEASIBLE * sizes] = 0
        objective = max(abs(self.objective), self.certificate.floor)
        # As in `Constraints.binding`: of surplus and multiplier, the relatively smaller one is 0.
        with np.errstate(invalid="ignore"):
            active = (surplus <= 0) | (surplus * objective < multiplier * sizes**2)
        active[len(self.problem.stated.c) :] = True
        return ConstraintTable(limits, surplus, multiplier, active)

    def _tables(self) -> list[Table]:
        """Where the KKT table fits, it shows the multipliers."""
        return [self._table(), self.kkt()._table()] if self._shows_kkt else [self._table()]

    @property
    def _shows_kkt(self) -> bool:
        if self.answer is None or self.problem.is_compiled:
            return False
        return 0 < len(self._duals) <= MOST_ROWS

    def _answer(self) -> Iterator[tuple[str, str]]:
        if self.problem.is_compiled:
            yield "values", "in the model's variables"
            return
        limits = self.problem.limits
        yield from _by_run(limits.columns, self.u, "")
        if not self._shows_kkt:
            yield from _by_run(limits.rows, self._duals, "multipliers: ")

    def _plane(self) -> tuple[Array, float]:
        return self.point or self._no_point()

    def _no_point(self) -> NoReturn:
        raise NoSolutionError(self.message)


def _by_run(runs: Runs, values: Array, prefix: str) -> Iterator[tuple[str, str]]:
    """A line for each run; or if its few members have names of their own, for each of them."""
    parts = np.split(values, np.cumsum(list(map(run_length, runs))))
    for (name, members), part in zip(runs, parts, strict=False):
        if isinstance(members, int) or len(part) > MOST_ROWS:
            yield prefix + name.replace("#", "").removesuffix(" of side"), listing(part)
        else:
            for place, value in enumerate(part):
                yield f"{prefix}{name_at([(name, members)], place)}", number(value)
