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
from svmqp.proof.many import RESIDUALS
from svmqp.solving.solution import Certificate, Solution, Stats, Status

# One problem's figures. `lengths` is ‖w‖, and `residuals` are in the order of `RESIDUALS`.
FIGURES = np.dtype(
    [(name, float) for name in ("lower", "upper", "gap", "objective", "b", "lengths", "seconds")]
    + [("iterations", np.intp), ("residuals", float, len(RESIDUALS))]
)


class Report(NamedTuple):
    """The rest of what `solve` would say of a problem."""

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
    """

    figures: Array
    coefficients: sp.csr_array
    w: Matrix | None
    expansion: Expansion | None
    reports: dict[int, Report] = field(default_factory=dict)

    upper = _figure("upper")
    gap = _figure("gap")
    objective = _figure("objective")
    b = _figure("b")
    lengths = _figure("lengths")
    iterations = _figure("iterations")

    @classmethod
    def of(cls, solutions: Sequence[Solution]) -> Batch:
        """Of feasible linear problems with the same features. Their rows are not listed."""
        figures = np.array([figures_of(solution) for solution in solutions], FIGURES)
        w = np.array([each.w for each in solutions])
        no_rows = sp.csr_array((len(solutions), 0))
        return cls(figures, no_rows, w, None, dict(enumerate(map(report_of, solutions))))

    def __len__(self) -> int:
        return len(self.figures)

    @property
    def kernel(self) -> Kernel | None:
        return None if self.expansion is None else self.expansion.kernel

    def report(self, k: int) -> Report:
        if k in self.reports:
            return self.reports[k]
        lower, upper, *_, seconds, steps, residuals = self.figures[k].item()
        proof = Certificate(lower, upper, dict(zip(RESIDUALS, residuals.tolist(), strict=True)))
        stats = Stats("smo", ("smo",) * (steps > 0), steps, seconds, ())
        return Report(Status.OPTIMAL, proof, stats, "")

    def take(self, which: slice | Indices | Sequence[int]) -> Batch:
        """Some of the problems. An expansion keeps only their points."""
        kept = np.arange(len(self))[which]
        step = self.expansion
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
        step = self.expansion
        count = len(self)
        if step is None:
            w = self.w if count > 1 else dense(self.w)[0]
        elif count > 1:
            w = sp.diags_array(step.lengths, format="csr")
        else:
            w = step.lengths
            step = replace(step, weights=dense(step.weights))
        return w, self.b.copy() if count > 1 else float(self.b[0]), (step,) if step else ()


def figures_of(solution: Solution) -> tuple[Any, ...]:
    """The solution as one record of `FIGURES`. Its residuals are left to its report."""
    proof = solution.certificate
    stats = solution.stats
    b = length = np.nan
    if solution.point is not None:
        b = solution.b
        length = solution.problem.program.length(solution.point[0])
    return (
        proof.lower,
        proof.upper,
        proof.gap,
        solution.objective,
        b,
        length,
        stats.seconds,
        stats.iterations,
        np.nan,
    )


def report_of(solution: Solution) -> Report:
    return Report(solution.status, solution.certificate, solution.stats, solution.summary)
