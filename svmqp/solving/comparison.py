"""Run several backends on one problem, and judge them all by the same certificate."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from svmqp.builders.problems import Problem
from svmqp.display.tables import Table, Tabulated
from svmqp.errors import InputError
from svmqp.runtime.compiling import compiled
from svmqp.solvers import registry
from svmqp.solving import driver
from svmqp.solving.solution import Solution, Status

if TYPE_CHECKING:
    import pandas as pd

# Each column's side and format.
_COLUMNS = {
    "status": "<", "objective": ">.9g", "gap": ">.1e", "distance": ">.1e",
    "iterations": ">,", "seconds": ">.3f", "claim": "<",
}  # fmt: skip


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Tabulated):
    """Each backend's solution by name, and in `failures` the error of any that gave none."""

    problem: Problem
    tol: float
    solutions: dict[str, Solution]
    failures: dict[str, str]

    @property
    def best(self) -> Solution | None:
        """The solution with the smallest certified gap, if any backend found a feasible point."""
        feasible = [s for s in self.solutions.values() if s.certificate.gap < np.inf]
        return min(feasible, key=lambda s: s.certificate.gap, default=None)

    def to_frame(self) -> pd.DataFrame:
        """One row a backend. `distance` is ‖w - best w‖ / ‖best w‖; `claim` is the solver's own."""
        import pandas as pd

        columns = [*_COLUMNS, "message"]
        frame = pd.DataFrame(self._records().values(), list(self._records()), columns)
        return frame.rename_axis("backend")

    def _records(self) -> dict[str, dict[str, Any]]:
        solved = {name: self._record(solution) for name, solution in self.solutions.items()}
        failed = {name: {"status": "failed", "message": why} for name, why in self.failures.items()}
        return solved | failed

    def _record(self, solution: Solution) -> dict[str, Any]:
        stats, best = solution.stats, self.best
        record: dict[str, Any] = {"status": solution.status.value, "message": solution.message}
        record |= {"iterations": stats.iterations, "seconds": stats.seconds, "claim": stats.claim}
        if solution.point is not None:
            record |= {"objective": solution.objective, "gap": solution.certificate.gap}
        if solution.point is not None and best is not None and best.point is not None:
            length, w = self.problem.program.length, best.point[0]
            record["distance"] = length(solution.point[0] - w) / (length(w) or 1.0)
        return record

    def _table(self) -> Table:
        rows = [
            [name, *(_cell(record.get(column), spec[1:]) for column, spec in _COLUMNS.items())]
            for name, record in self._records().items()
        ]
        notes = [
            "status and gap are the certificate's; claim is what an outside solver said of itself.",
            "distance is from the best w, relative to its length.",
        ]
        notes += [s.message for s in self.solutions.values() if s.status is Status.INACCURATE]
        notes += [s.message for s in self.solutions.values() if s.status is Status.INFEASIBLE][:1]
        notes += [f"{name} failed: {why}" for name, why in self.failures.items()]
        sides = "<" + "".join(spec[0] for spec in _COLUMNS.values())
        title = f"{self.problem.headline}, tol={self.tol:g}"
        return Table(title, rows, ["backend", *_COLUMNS], sides, notes)


def compare(
    problem: Problem,
    backends: Iterable[str] | str | None = None,
    *,
    tol: float = 1e-6,
    time_limit: float | None = 10.0,
) -> Comparison:
    """Solve `problem` with each of `backends`; by default, with every one that applies.

    Each gets `time_limit` seconds and no active-set finish, so the accuracy shown is its own. Times
    leave out imports and compilation. One that fails or runs out of time gets a row that says so.
    """
    tol = driver.new_run(tol, None, time_limit).tol
    solutions, failures = {}, {}
    for name, backend in _contestants(problem, backends).items():
        try:
            solutions[name] = _timed(problem, backend, tol, time_limit)
        except Exception as error:
            failures[name] = f"{type(error).__name__}: {error}"
    return Comparison(problem, tol, solutions, failures)


def _contestants(problem: Problem, names: Any) -> dict[str, registry.Backend]:
    applicable = driver.backends(problem)
    if names is None:
        names = [name for name in applicable if name != "cvxpy:CLARABEL"]  # "cvxpy" is that one
    names = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not names:
        raise InputError(f"backends is empty; leave it out, or choose among {applicable}.")
    chosen = [registry.choose(problem.program, name) for name in names]
    return dict(zip(names, chosen, strict=True))


def _timed(
    problem: Problem, backend: registry.Backend, tol: float, time_limit: float | None
) -> Solution:
    """A run during which something was imported or compiled is only a rehearsal."""
    for _ in range(3):
        loaded = _loaded()
        run = driver.new_run(tol, None, time_limit)
        run.finish = False
        solution = driver.run_backend(problem, backend, run)
        if _loaded() == loaded:
            break
    return solution


def _loaded() -> tuple[int, int]:
    return len(sys.modules), compiled.cache_info().misses


def _cell(value: Any, spec: str) -> str:
    return "-" if value is None else format(value, spec)
