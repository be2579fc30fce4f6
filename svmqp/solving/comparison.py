"""What `compare` returns: each backend's outcome on each problem, and a summary."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.linalg import norm

from svmqp.builders.problems import Problem
from svmqp.data.arrays import Array
from svmqp.display.tables import Table, Tabulated
from svmqp.display.words import MOST_NAMED, counted
from svmqp.errors import InputError
from svmqp.solving.qp_solution import QPSolution
from svmqp.solving.solution import Solution, Status

if TYPE_CHECKING:
    import pandas as pd

# Added to each time before the geometric mean, so that a millisecond's noise does not sway it.
SHIFT_SECONDS = 0.01
# Each column's side and format.
_COLUMNS = {
    "status": "<",
    "objective": ">.9g",
    "gap": ">.1e",
    "distance": ">.1e",
    "iterations": ">,",
    "seconds": ">.3f",
    "claim": "<",
}
_SUMMARY_COLUMNS = {"solved": ">,", "false_claims": ">,", "seconds": ">.3f", "relative": ">.1f"}


class Failure(NamedTuple):
    """Why a backend gave no solution. It "failed" if it tried, and "refused" if it could not."""

    status: str
    message: str


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Tabulated):
    """`outcomes[name][backend]` is how that backend fared on `problems[name]`.

    If one problem was given bare, its name is None. Of several, `comparison[name]` is one's own
    comparison.
    """

    problems: dict[Any, Problem]
    outcomes: dict[Any, dict[str, Solution | Failure]]
    tol: float
    time_limit: float | None

    def __getitem__(self, name: Any) -> Comparison:
        return replace(
            self, problems={None: self.problems[name]}, outcomes={None: self.outcomes[name]}
        )

    @property
    def backends(self) -> list[str]:
        return list(next(iter(self.outcomes.values())))

    @property
    def problem(self) -> Problem:
        if len(self.problems) > 1:
            raise InputError(
                f"This comparison has {len(self.problems)} problems; "
                f"choose one, as in comparison[{next(iter(self.problems))!r}]."
            )
        return next(iter(self.problems.values()))

    @property
    def solutions(self) -> dict[Any, Solution]:
        """By backend; or with named problems, by (problem, backend)."""
        return {key: each for key, each in self._keyed().items() if isinstance(each, Solution)}

    @property
    def failures(self) -> dict[Any, str]:
        """The error or the refusal of each backend that gave no solution, keyed as `solutions`."""
        return {k: each.message for k, each in self._keyed().items() if isinstance(each, Failure)}

    @property
    def best(self) -> Solution | None:
        """The solution with the smallest certified gap, if any backend found a feasible point."""
        mine = [each for each in self.solutions.values() if each.problem is self.problem]
        feasible = [each for each in mine if each.point and each.certificate.gap < np.inf]
        return min(feasible, key=lambda each: each.certificate.gap, default=None)

    def to_frame(self) -> pd.DataFrame:
        """A row an outcome. `distance` is ‖w - best w‖ / ‖best w‖; `claim` is the solver's own."""
        import pandas as pd

        records = [record for name in self.problems for record in self[name]._records().values()]
        levels = "backend" if None in self.problems else ("problem", "backend")
        index = pd.Index(list(self._keyed()), name=levels)
        return pd.DataFrame(records, index, [*_COLUMNS, "message"])

    def seconds_to_solve(self) -> Array:
        """Shape (problems, backends). Infinite where the certificate did not decide."""
        rows: Any = self.outcomes.values()
        return np.array(
            [
                [each.stats.seconds if _decided(each) else np.inf for each in row.values()]
                for row in rows
            ]
        )

    def summary(self) -> pd.DataFrame:
        """For each backend: the problems `solved`, its `false_claims`, and its mean `seconds`.

        The mean is geometric, of the times plus 0.01 s, less 0.01 s. A problem that it did not
        solve counts as `time_limit`, or without one as twice the longest run of all.
        `relative` is that mean over the least.
        """
        import pandas as pd

        seconds = self.seconds_to_solve()
        longest = max((each.stats.seconds for each in self.solutions.values()), default=0.0)
        limit = 2 * longest if self.time_limit in (None, np.inf) else self.time_limit
        charged = np.where(seconds < np.inf, seconds, limit)
        mean = SHIFT_SECONDS * np.expm1(np.log1p(charged / SHIFT_SECONDS).mean(axis=0))
        runs = zip(*map(dict.values, self.outcomes.values()), strict=True)
        columns = {
            "solved": (seconds < np.inf).sum(axis=0),
            "false_claims": [sum(map(self._claims_falsely, own)) for own in runs],
            "seconds": mean,
            "relative": mean / (mean.min() or np.nan),
        }
        return pd.DataFrame(columns, pd.Index(self.backends, name="backend"))

    def _claims_falsely(self, outcome: Solution | Failure) -> bool:
        """Whether a solver called its answer optimal, or the problem hopeless, and was wrong."""
        if isinstance(outcome, Failure) or _decided(outcome):
            return False
        if self.time_limit is not None and outcome.stats.seconds >= self.time_limit:
            return False  # it had no time to be asked for more digits
        claim = outcome.stats.claim
        return claim == "optimal" or (
            claim in ("infeasible", "unbounded") and not outcome.problem.program.hard
        )

    def _keyed(self) -> dict[Any, Solution | Failure]:
        if None in self.outcomes:
            return self.outcomes[None]
        return {(name, b): each for name, row in self.outcomes.items() for b, each in row.items()}

    def _records(self) -> dict[str, dict[str, Any]]:
        best = self.best
        return {backend: _record(each, best) for backend, each in self.outcomes[None].items()}

    def _table(self) -> Table:
        if None not in self.problems:
            return self._table_of_several()
        notes = [
            "status and gap are the certificate's; claim is what an outside solver said of itself.",
            "distance is from the best w, or a QP's best u, relative to its length.",
        ]
        notes += [s.message for s in self.solutions.values() if s.point is None][:1]
        title = f"{self.problem.headline}, tol={self.tol:g}"
        return _tabulated(title, self._records(), _COLUMNS, notes + self._shortfalls())

    def _table_of_several(self) -> Table:
        notes = [
            "seconds is a shifted geometric mean, in which an unsolved problem costs the limit.",
            "A false claim is a solver's own 'optimal' that the certificate does not bear out.",
        ]
        shortfalls = [
            f"{name}: {why}" for name in self.problems for why in self[name]._shortfalls()
        ]
        notes += [*shortfalls[:MOST_NAMED], "to_frame() has every run, with its message."]
        title = f"{counted(len(self.problems), 'problem')}, tol={self.tol:g}"
        return _tabulated(title, self.summary().to_dict("index"), _SUMMARY_COLUMNS, notes)

    def _shortfalls(self) -> list[str]:
        return [
            each.message if isinstance(each, Solution) else f"{name} {each.status}: {each.message}"
            for name, each in self.outcomes[None].items()
            if not _decided(each)
        ]


def _decided(outcome: Any) -> bool:
    return outcome.status in (Status.OPTIMAL, Status.INFEASIBLE, Status.UNBOUNDED)


def _record(outcome: Solution | Failure, best: Solution | None) -> dict[str, Any]:
    if isinstance(outcome, Failure):
        return outcome._asdict()
    record: dict[str, Any] = {
        "status": outcome.status.value,
        "message": outcome.message,
        "iterations": outcome.stats.iterations,
        "seconds": outcome.stats.seconds,
        "claim": outcome.stats.claim,
    }
    if outcome.point is not None:
        record |= {"objective": outcome.objective, "gap": outcome.certificate.gap}
        if isinstance(outcome, QPSolution) and isinstance(best, QPSolution):
            record["distance"] = norm(outcome.u - best.u) / (norm(best.u) or 1.0)
        elif best and best.point:
            length = outcome.problem.program.length
            w = best.point[0]
            record["distance"] = length(outcome.point[0] - w) / (length(w) or 1.0)
    return record


def _tabulated(
    title: str, records: dict[str, dict[str, Any]], columns: dict[str, str], notes: list[str]
) -> Table:
    rows = [
        [name, *(_cell(record.get(column), spec[1:]) for column, spec in columns.items())]
        for name, record in records.items()
    ]
    sides = "<" + "".join(spec[0] for spec in columns.values())
    return Table(title, rows, ["backend", *(c.replace("_", " ") for c in columns)], sides, notes)


def _cell(value: Any, spec: str) -> str:
    return "-" if value is None else format(value, spec)
