"""What `solve` returns."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from svmqp.builders.problems import Problem
from svmqp.data.arrays import Array
from svmqp.display.tables import Table, Tabulated, listing, number
from svmqp.display.words import counted
from svmqp.errors import InputError, NotSeparableError, NoWeightsError
from svmqp.model import Model
from svmqp.proof.rounding import relative_gap
from svmqp.solvers.run import Checkpoint
from svmqp.solving.kkt import KKT, dependent_rows, kkt_rows


class Status(StrEnum):
    """What is proved. Each is equal to its name in lower case.

    - `OPTIMAL`: the certificate's gap is at most `tol`.
    - `INFEASIBLE`: no point meets the constraints, as the witness shows.
    - `UNBOUNDED`: the objective falls for ever along the witness.
    - `INACCURATE`: none of those. You get the best point, its true gap and a warning.
    """

    OPTIMAL = "optimal"
    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"
    INACCURATE = "inaccurate"


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Tabulated):
    """lower ≤ optimum ≤ upper, recomputed from the problem as it was stated.

    `residuals` are the relative errors in the KKT conditions. If no hyperplane separates the
    classes, `witness` weighs the rows so that both have the same mean. A QP's is Farkas's weights,
    or a direction of endless descent. An optimum can be 0, so the gap is measured against at least
    `floor`. `note` says if `certify` rescaled an answer, or why it proves nothing.
    """

    lower: float
    upper: float
    residuals: dict[str, float]
    witness: Any = None
    floor: float = 0.0
    note: str = ""

    @property
    def gap(self) -> float:
        """(upper - lower) / max(|upper|, floor). Infinite where there is no feasible point."""
        return relative_gap(self.lower, self.upper, self.floor)

    def _table(self) -> Table:
        residuals = [(f"{name} residual", f"{size:.1e}") for name, size in self.residuals.items()]
        if self.witness is None:
            bounds = [("lower", number(self.lower, 12)), ("upper", number(self.upper, 12))]
            rows = [*bounds, ("gap", f"{self.gap:.1e}"), *residuals]
            return Table(
                "Certificate: lower ≤ optimum ≤ upper", rows, notes=[self.note] * bool(self.note)
            )
        rows = [("witness", "on Dask")]
        if isinstance(self.witness, np.ndarray):
            used = np.flatnonzero(self.witness)
            names = ("rows", "weights") if self.lower > 0 else ("variables", "direction")
            rows = list(zip(names, [listing(used), listing(self.witness[used])], strict=True))
        return Table(
            f"Certificate: {self.note or 'no hyperplane separates the classes'}", rows + residuals
        )


@dataclass(frozen=True)
class Stats:
    """`methods` are the algorithms that took steps, in order. `backend` took the last step.

    If none took a step, `backend` is the name that was asked for. `claim` is what an outside solver
    said of its own answer, and decides nothing. `rescued` says that the backend fell short of the
    tolerance, and the polish reached it. `history` is the gap over time.
    """

    backend: str
    methods: tuple[str, ...]
    iterations: int
    seconds: float
    history: tuple[Checkpoint, ...] = field(repr=False)
    claim: str | None = None
    rescued: bool = False


# Gives α and the support. Many callers never ask for either.
ByRow: TypeAlias = Callable[[], tuple[Any, ...]]


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Tabulated):
    """One problem's answer, the same in form from every backend.

    - `status`, `objective`, `certificate` and `stats` say how the solve went.
    - `model`, `w` and `b` are the hyperplane. They raise if the problem is infeasible.
    - `alpha` has one multiplier per row, from 0 to C times its weight. For exact rows, the L2
      penalty and no constraints, w = Σ αᵢyᵢxᵢ. In a regression it has the sign of the residual.
    - `support` lists the support vectors: the rows with a multiplier, and any others on the margin.
    - `rho` is the margin ρ of a `NuMargin` or a `OneClass`.
    """

    problem: Problem
    status: Status
    objective: float
    by_row: ByRow
    certificate: Certificate
    stats: Stats
    summary: str
    point: tuple[Array, float] | None
    mu: Array | None = None
    pull: Array | None = None

    @cached_property
    def message(self) -> str:
        """Why the status is not optimal; or if it is, what to know of the answer."""
        if self.status is Status.OPTIMAL and self.objective and (count := dependent_rows(self)):
            return (
                f"{self.summary} α is not unique, unless its bounds pin it: the {count:,} rows on "
                "the margin are linearly dependent."
            ).strip()
        return self.summary

    @cached_property
    def _alpha_and_support(self) -> tuple[Any, ...]:
        return self.by_row()

    @property
    def alpha(self) -> Any:
        return self._alpha_and_support[0]

    @property
    def support(self) -> Any:
        return self._alpha_and_support[1]

    @property
    def multipliers(self) -> list[Array]:
        """For each of the `constraints`, one multiplier a row, in the scale of `objective`.

        It is what the objective would fall by for each unit that the row's limits rose: positive at
        an upper limit, negative at a lower one, and 0 between them.
        """
        problem = self.problem
        mu = np.zeros(problem.program.constraints.count) if self.mu is None else self.mu
        return problem.by_constraint(problem.scale * mu)

    @property
    def model(self) -> Model:
        return self.problem.model(*self._plane())

    @property
    def w(self) -> Array:
        w = self._plane()[0]
        if self.problem.kernel is not None:
            raise NoWeightsError(
                "With a kernel there is no w: the hyperplane is in the kernel's feature space, and "
                "gives the columns of X no weights. Use model.decision_function(X); on exact rows "
                "it is b + the sum over the support vectors of alpha[i] y[i] k(X[i], x)."
            )
        return w

    @property
    def b(self) -> float:
        return self._plane()[1]

    @property
    def margin(self) -> float:
        """1/‖w‖, the distance from the plane to either edge of its band.

        NaN if a hard margin was stopped before any plane separated the classes.
        """
        length = self.problem.program.length(self._plane()[0])
        if self.certificate.upper == np.inf:
            return np.nan
        return 1 / length if length else np.inf

    def kkt(self) -> KKT:
        """Each row's α, functional margin, slack and role."""
        if not self.problem.program.in_memory:
            raise InputError("kkt() needs the rows in memory; on Dask use alpha and support.")
        return kkt_rows(self, *self._plane())

    def _table(self) -> Table:
        stats = self.stats
        rows = [("status", self.status.value)]
        if self.point is not None:
            rows.append(("objective", number(self.objective, 9)))
            rows.append(("gap", f"{self.certificate.gap:.1e}"))
            rows += self._answer()
        effort = f"{counted(stats.iterations, 'iteration')}, {stats.seconds:.3f} s"
        if backend := " then ".join(stats.methods) or stats.backend:
            rows.append(("backend", f"{backend}, {effort}"))
        return Table(
            f"Solution of {self.problem.headline}", rows, notes=[self.message] * bool(self.message)
        )

    def _answer(self) -> Iterator[tuple[str, str]]:
        kernel = self.problem.kernel
        yield ("w", listing(self.w)) if kernel is None else ("kernel", str(kernel))
        yield "b", number(self.b)
        if self.problem.classes is not None:
            yield "margin", number(self.margin)
        if multipliers := self.multipliers:
            yield "multipliers", listing(np.concatenate(multipliers))
        if isinstance(self.support, np.ndarray):  # on Dask, listing it would take a pass
            yield "support vectors", listing(self.support)

    def _plane(self) -> tuple[Array, float]:
        if self.point is None:
            raise NotSeparableError(self.message)
        return self.point
