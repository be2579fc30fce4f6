"""What is kept of many solves. It holds no training rows beyond a kernel model's own points."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Indices, Matrix, dense
from svmqp.kernels import Kernel
from svmqp.kernels.expansion import Expansion
from svmqp.solving.solution import Certificate, Solution, Stats, Status

_RESIDUALS = ("stationarity", "balance", "feasibility", "complementarity")
# One problem's figures. `lengths` is ‖w‖.
FIGURES = np.dtype(
    [(name, float) for name in ("lower", "upper", "gap", "objective", "b", "lengths", "seconds")]
    + [(name, float) for name in _RESIDUALS]
    + [("iterations", np.intp)]
)


class Report(NamedTuple):
    """The rest of what `solve` said, of a problem that was solved on its own."""

    status: Status
    certificate: Certificate
    stats: Stats
    message: str


def _figure(name: str) -> Any:
    return property(lambda batch: batch.figures[name])


@dataclass(frozen=True, eq=False, repr=False)
class Batch:
    """The answers to several problems: each array has an entry, or a row, for every problem.

    `coefficients` are the αy of the table's rows, in CSR, and their pattern is the support. `w` is
    the planes' weights. With a kernel it is None, and `expansion` has an output for each plane.
    A problem without a `reports` entry was proved optimal together with others.

    If a problem is infeasible, its coefficients are its witness. Those after it may then have been
    left unsolved, and there are no planes.
    """

    figures: Array
    coefficients: sp.csr_array
    w: Matrix | None
    expansion: Expansion | None
    reports: dict[int, Report] = field(default_factory=dict)

    lower, upper, gap = _figure("lower"), _figure("upper"), _figure("gap")
    objective, b, lengths = _figure("objective"), _figure("b"), _figure("lengths")
    iterations = _figure("iterations")

    @classmethod
    def of(cls, solutions: Sequence[Solution]) -> Batch:
        """Of feasible linear problems with the same features. Their rows are not listed."""
        figures = np.array([figures_of(solution) for solution in solutions], FIGURES)
        w, no_rows = np.array([each.w for each in solutions]), sp.csr_array((len(solutions), 0))
        return cls(figures, no_rows, w, None, dict(enumerate(map(report_of, solutions))))

    def __len__(self) -> int:
        return len(self.figures)

    @property
    def kernel(self) -> Kernel | None:
        return None if self.expansion is None else self.expansion.kernel

    def status(self, k: int) -> Status:
        return self.reports[k].status if k in self.reports else Status.OPTIMAL

    def certificate(self, k: int) -> Certificate:
        if k in self.reports:
            return self.reports[k].certificate
        own = self.figures[k]
        residuals = {name: float(own[name]) for name in _RESIDUALS}
        return Certificate(float(own["lower"]), float(own["upper"]), residuals)

    def stats(self, k: int) -> Stats:
        if k in self.reports:
            return self.reports[k].stats
        return Stats("smo", int(self.iterations[k]), float(self.figures["seconds"][k]), ())

    def message(self, k: int) -> str:
        return self.reports[k].message if k in self.reports else ""

    def take(self, which: slice | Indices | Sequence[int]) -> Batch:
        """Some of the problems. An expansion keeps only their points."""
        kept, step = np.arange(len(self))[which], self.expansion
        if step is not None:
            weights = sp.csr_array(step.weights[:, kept])
            used = np.flatnonzero(np.diff(weights.indptr)) if weights.nnz else np.arange(1)
            step = replace(
                step, points=step.points[used], weights=weights[used], lengths=step.lengths[kept]
            )
        reports = {new: self.reports[old] for new, old in enumerate(kept) if old in self.reports}
        w = None if self.w is None else self.w[kept]
        return Batch(self.figures[kept], self.coefficients[kept], w, step, reports)

    def planes(self) -> tuple[Matrix, Any, tuple[Expansion, ...]]:
        """The (w, b, steps) of a `Model`. A single plane has a vector for w, and a number for b."""
        step, count = self.expansion, len(self)
        if step is None:
            w = self.w if count > 1 else dense(self.w)[0]
        elif count > 1:
            w = sp.csr_array((step.lengths, np.arange(count), np.arange(count + 1)), (count, count))
        else:
            w, step = step.lengths, replace(step, weights=dense(step.weights))
        return w, self.b.copy() if count > 1 else float(self.b[0]), (step,) if step else ()


def figures_of(solution: Solution) -> tuple[Any, ...]:
    """The solution as one record of `FIGURES`."""
    proof, stats = solution.certificate, solution.stats
    b = length = np.nan
    if solution.point is not None:
        b, length = solution.b, solution.problem.program.length(solution.point[0])
    residuals = (proof.residuals.get(name, np.nan) for name in _RESIDUALS)
    bounds = proof.lower, proof.upper, proof.gap
    return *bounds, solution.objective, b, length, stats.seconds, *residuals, stats.iterations


def report_of(solution: Solution) -> Report:
    return Report(solution.status, solution.certificate, solution.stats, solution.message)
