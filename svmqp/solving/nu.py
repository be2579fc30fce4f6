"""Solve a problem with ν as a few soft margins, and turn their certificates into its own.

The least objective at a fixed ρ is convex in ρ, and its slope is Σα - mass. So the search is for
the ρ at which the soft margin's multipliers have the right sum (Chang and Lin, 2001).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from svmqp.builders.problems.nu import NuProblem, OneClass
from svmqp.data.arrays import EPS, Array, read_only
from svmqp.proof.candidate import Candidate
from svmqp.proof.judge import Judge
from svmqp.proof.rounding import RELATIVE_ALLOWANCE, uncrossed
from svmqp.runtime.resources import serial_blas
from svmqp.solvers.backend import Backend
from svmqp.solvers.plan import FEW_KERNEL_ROWS
from svmqp.solvers.run import AIM, Run
from svmqp.solvers.smo import fixed_mass
from svmqp.solving.driver import judge_backend
from svmqp.solving.kkt import KKT
from svmqp.solving.reporting import build_solution, cause_and_remedy, statistics
from svmqp.solving.solution import Certificate, Solution, Status

# Bisection alone would find every digit of ρ in this many soft margins.
_MOST_TRIALS = 60
# No soft margin is asked for a smaller gap, which rounding would seldom let it prove.
_TIGHTEST = 1e-11


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NuSolution(Solution):
    """`soft` is the same answer divided by `rho`, as a solution of `problem.soft_margin(rho)`."""

    rho: float
    soft: Solution

    @property
    def message(self) -> str:
        return self.summary

    def kkt(self) -> KKT:
        """Each row's α and role. Its margin and its slack are in units of ρ."""
        return replace(self.soft.kkt(), alpha=self.alpha)


class _Trial(NamedTuple):
    """A soft margin's answer, and what it proves of the ν problem. `filled` is Σα / mass."""

    rho: float
    candidate: Candidate
    soft: Solution
    filled: float
    certificate: Certificate


@np.errstate(all="ignore")
def solve(problem: NuProblem, backend: Backend, run: Run) -> NuSolution:
    run.backend = backend.name
    trials = []
    with serial_blas():
        for trial in _trials(problem, backend, run):
            trials.append(trial)
            best = min(trials, key=lambda each: each.certificate.gap)
            run.log(best.certificate.gap, certified=True)
            if best.certificate.gap <= run.tol or run.exhausted:
                break
    return _solution(problem, best, run)


def certify(problem: NuProblem, w: Array, b: float, reference: Solution) -> Certificate:
    """The objective of the model (w, b), above the lower bound of a solution."""
    upper = max(problem.objective(w, b), 0.0)  # w = 0 and ρ = 0 cost 0, so that is always a bound
    w, b, rho = problem.unknowns(w, b)
    found = reference.certificate
    if rho > 0:
        judge = Judge(problem.soft_margin(rho).program, np.inf)
        bounds = judge.examine(Candidate(w / rho, b / rho))
        upper = problem.scale * _upper(problem, rho, bounds.upper)
    return replace(found, upper=upper, residuals={})


def _trials(problem: NuProblem, backend: Backend, run: Run) -> Iterator[_Trial]:
    """Soft margins by the secant method. With a long kernel, SMO first seeks ρ itself."""
    program = problem.program
    rho = problem.mass * problem.nu * _size(problem) ** 2 / 100 or 1.0
    start = None
    if run.start is not None:
        w, b, given = problem.unknowns(run.start.w, run.start.b)
        if given > 0:
            rho = given
            start = Candidate(w / given, b / given)
    if (
        backend.name in ("auto", "smo")
        and not program.explicit
        and program.shape[0] >= FEW_KERNEL_ROWS
    ):
        given, found = fixed_mass.solve(program, problem.mass, run)
        if given > 0:
            rho = given
            start = replace(found, polished=True)

    solved: list[_Trial] = []
    ends: dict[bool, _Trial] = {}
    depth = np.inf
    for _ in range(_MOST_TRIALS):
        # The soft margin's objective is about mass·ρ, and its gap must be small beside `depth`.
        tol = max(AIM**2 * run.tol * min(depth / (problem.mass * rho), 1), _TIGHTEST)
        inner = replace(run, tol=tol, start=start, history=[], on_checkpoint=None)
        inner.on_iterate = run.on_iterate and partial(_show, problem, rho, run)
        judge = judge_backend(problem.soft_margin(rho).program, backend, inner)
        for name in ("iterations", "last_method", "claim"):
            setattr(run, name, getattr(inner, name))
        # An outside solver always says why it ended, but only a limit ends the search.
        run.stopped = run.stopped or (inner.stopped if "limit" in str(inner.stopped) else None)
        yield (trial := _trial(problem, rho, judge, run))
        solved.append(trial)
        ends[trial.filled > 1 - RELATIVE_ALLOWANCE] = trial
        depth = min(depth, -trial.certificate.lower / problem.scale)
        start = replace(trial.candidate, polished=False, band=np.inf)
        rho = _next_rho(solved, ends)
        if run.stopped or rho == solved[-1].rho or not rho > EPS**2 * solved[0].rho:
            return


def _next_rho(solved: list[_Trial], ends: dict[bool, _Trial]) -> float:
    """The secant in logarithms, if it stays in the bracket. An open bracket grows ever faster."""
    x, y = np.log([(each.rho, each.filled) for each in solved[-2:]]).T
    secant = np.exp(x[-1] - y[-1] * (x[-1] - x[0]) / (y[-1] - y[0]))
    if len(ends) == 2:
        low = ends[False].rho
        high = ends[True].rho
        return secant if low < secant < high else np.sqrt(low) * np.sqrt(high)
    last = solved[-1].rho
    furthest = last * 3.0 ** (len(solved) * (-1 if True in ends else 1))
    return secant if (secant - last) * (furthest - secant) > 0 else furthest


def _show(problem: NuProblem, rho: float, run: Any, u: Array) -> None:
    run.on_iterate(np.append(*problem.point(u[:-1], u[-1], rho)))


def _trial(problem: NuProblem, rho: float, judge: Judge, run: Run) -> _Trial:
    """The dual is max -½‖v‖² over the soft margin's α that have Σα = mass.

    The soft margin's bound is at most Σα - ½‖v‖², which bounds ‖v‖. An α that is too heavy is
    scaled down. One that is too light is filled up, which moves v by at most `_size` for each unit.
    """
    assert judge.best is not None
    soft = build_solution(problem.soft_margin(rho), judge, run)
    proved = soft.certificate
    total = float(soft.alpha.sum())
    filled = rho * total / problem.mass
    least = filled * (1 - RELATIVE_ALLOWANCE)
    length = rho * np.sqrt(2 * (total * (1 + RELATIVE_ALLOWANCE) - proved.lower))
    if not proved.lower > 0:  # a bound of 0 comes from α = 0
        least = length = 0.0
    # Rows with errors are filled by mixing with a = 1 for all of them, which has no part for s.
    room = 1 if problem.program.samples.exact else 1 - problem.nu
    widest = problem.mass * _size(problem)
    length = length / max(least, 1) + max(1 - least, 0) * widest / room
    upper = min(0.0, _upper(problem, rho, proved.upper))
    # Any α that has the right sum bounds ‖v‖ too, and takes the place of one that overflowed.
    lower = uncrossed(-(np.fmin(length, 2 * widest) ** 2) / 2 * (1 + RELATIVE_ALLOWANCE), upper)
    scale = problem.scale
    residuals = proved.residuals | {"nu": abs(filled - 1)}
    floor = scale * EPS * widest**2
    certificate = Certificate(scale * float(lower), scale * upper, residuals, floor=floor)
    return _Trial(rho, judge.best.candidate, soft, filled, certificate)


def _upper(problem: NuProblem, rho: float, soft_upper: float) -> float:
    """The allowance is for C and for these products. The soft margin's bound has its own."""
    return float(rho * (rho * soft_upper * (1 + RELATIVE_ALLOWANCE) - problem.mass))


def _size(problem: NuProblem) -> float:
    """A bound on ‖Σαyx‖ / Σα. With an intercept each class has half of Σα."""
    extent = problem.program.extent
    return extent.diameter / 2 if problem.fit_intercept else extent.radius


def _solution(problem: NuProblem, best: _Trial, run: Run) -> NuSolution:
    rho, candidate, soft, _, certificate = best
    optimal = certificate.gap <= run.tol
    summary = "" if optimal else _why_inaccurate(problem, certificate, run)
    w = candidate.w
    b = candidate.b
    objective = problem.scale * rho * (rho * soft.objective - problem.mass)
    by_alpha = rho if isinstance(problem, OneClass) else 1.0
    if certificate.upper == 0:  # no plane that was tried does better than none
        w = np.zeros_like(w)
        b = 0.0
        rho = 0.0
        objective = 0.0
        summary = summary or _why_zero(problem, best)
    w, b = problem.point(w, b, rho)
    return NuSolution(
        problem,
        Status.OPTIMAL if optimal else Status.INACCURATE,
        float(objective),
        partial(_by_row, soft, by_alpha),
        certificate,
        statistics(run),
        summary,
        (read_only(w), float(b)),
        rho=float(rho),
        soft=soft,
    )


def _by_row(soft: Solution, factor: float) -> tuple[Any, Any]:
    return factor * soft.alpha, soft.support


def _why_zero(problem: NuProblem, best: _Trial) -> str:
    cause = "the classes overlap too much"
    remedy = "use a more flexible kernel"
    if isinstance(problem, OneClass):
        cause = "the rows surround the origin"
        remedy = "use Kernel.rbf()"
    return (
        f"The model is constant: w = 0 and rho = 0, since {cause} for any nu up to about "
        f"{best.filled * problem.nu:.3g}. Raise nu, or {remedy}."
    )


def _why_inaccurate(problem: NuProblem, certificate: Certificate, run: Run) -> str:
    cause, remedy = cause_and_remedy(run, "Standardise the features, or raise nu or tol")
    state = f"at a gap of {certificate.gap:.2g}, above tol={run.tol:g}"
    if certificate.upper == 0:
        state = f"with no hyperplane better than w = 0, which may be the best for nu={problem.nu:g}"
    return f"{run.last_method or run.backend} {cause} {state}. {remedy}."
