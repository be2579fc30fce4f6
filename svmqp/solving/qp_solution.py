"""What `solve` returns for a QP: its variables and multipliers, under its own labels."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from svmqp.builders.presolve import Presolved
from svmqp.data.arrays import Array
from svmqp.display.matrices import Runs, name_at, run_length
from svmqp.display.tables import Table, Tabulated, listing, number
from svmqp.errors import NoSolutionError
from svmqp.solving.solution import Solution

# A longer table shows only its first rows, active ones first.
_MOST_ROWS = 24


@dataclass(frozen=True, eq=False, repr=False)
class ConstraintTable(Tabulated):
    """One entry for each row of A and then of A_eq. At the optimum, surplus · multiplier = 0.

    `surplus` is A u - c. A row is active if it is an equality, has a multiplier, or has no surplus.
    """

    labels: Runs
    surplus: Array
    multiplier: Array
    active: Array

    def to_frame(self) -> Any:
        import pandas as pd

        names = [str(name_at(self.labels, row)) for row in range(len(self.surplus))]
        columns = {name: getattr(self, name) for name in ("surplus", "multiplier", "active")}
        return pd.DataFrame(columns, names)

    def _table(self) -> Table:
        count = len(self.surplus)
        shown = np.sort(np.argsort(~self.active, kind="stable")[:_MOST_ROWS])
        rows = [
            (
                str(name_at(self.labels, row)),
                number(self.surplus[row], 4),
                number(self.multiplier[row], 4),
                "active" if self.active[row] else "slack",
            )
            for row in shown
        ]
        title = f"KKT conditions: {self.active.sum():,} active, {(~self.active).sum():,} slack"
        notes = [f"to_frame() has all {count:,}."] * (count > _MOST_ROWS)
        return Table(title, rows, ("row", "A u - c", "multiplier", "role"), "<>><", notes)


@dataclass(frozen=True, eq=False, repr=False)
class QPSolution(Solution):
    """`u` and `multipliers`, [λ, ν], have λ ≥ 0 and Q u + p = Aᵀλ + A_eqᵀν.

    w, b and alpha are those of the problem without its slacks.
    """

    problem: Presolved
    answer: tuple[Array, list[Array]] | None = None

    @property
    def message(self) -> str:  # type: ignore[override]
        return self.summary

    @property
    def u(self) -> Array:
        return (self.answer or self._plane())[0]

    @property
    def multipliers(self) -> list[Array]:
        return (self.answer or self._no_point())[1]

    def kkt(self) -> ConstraintTable:  # type: ignore[override]
        """Each constraint's surplus and multiplier."""
        qp = self.problem.stated
        surplus = np.append(qp.A @ self.u - qp.c, qp.A_eq @ self.u - qp.c_eq)
        sizes = np.append(abs(qp.A) @ np.abs(self.u), np.full(len(qp.c_eq), np.inf))
        multiplier = np.concatenate(self.multipliers)
        objective = max(abs(self.objective), self.certificate.floor)
        # As in `Constraints.binding`: of surplus and multiplier, the relatively smaller one is 0.
        exact = surplus <= 8 * np.finfo(float).eps * sizes
        with np.errstate(invalid="ignore"):
            active = exact | (surplus * objective < multiplier * sizes**2)
        labels = [run for panel in qp.panels()[1:] for run in panel.rows]
        return ConstraintTable(
            labels,
            np.where(exact & (multiplier >= 0) & (sizes < np.inf), np.minimum(surplus, 0), surplus),
            multiplier,
            active,
        )

    def _answer(self) -> Iterator[tuple[str, str]]:
        variables, *constraints = self.problem.stated.panels()
        yield from _by_run(variables.columns, self.u, "{}")
        for panel in constraints:
            is_equality = panel.names[0] == "A_eq"
            yield from _by_run(
                panel.rows, self.multipliers[is_equality], f"{'λν'[is_equality]} of {{}}"
            )

    def _plane(self) -> tuple[Array, float]:
        return self.point or self._no_point()

    def _no_point(self) -> NoReturn:
        raise NoSolutionError(self.message)


def _by_run(runs: Runs, values: Array, pattern: str) -> Iterator[tuple[str, str]]:
    parts = np.split(values, np.cumsum(list(map(run_length, runs))))
    for (name, members), part in zip(runs, parts, strict=False):
        yield (
            pattern.format(name.replace("#", "")),
            number(part[0]) if members is None else listing(part),
        )
