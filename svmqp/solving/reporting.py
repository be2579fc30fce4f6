"""Turn what the judge has proved into a `Solution`, in the problem's own terms."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from svmqp.builders.problems import Problem
from svmqp.data.arrays import Array, Indices, read_only
from svmqp.data.samples import Block
from svmqp.display.words import joined
from svmqp.program import Program
from svmqp.proof.bounds import Bounds
from svmqp.proof.candidate import Candidate, Listed
from svmqp.proof.judge import Judge, Overlap
from svmqp.proof.totals import TermCheck
from svmqp.solvers.run import Run
from svmqp.solving.solution import ByRow, Certificate, Solution, Stats, Status

# A row whose slope a is under this share of the largest is not counted as support.
_NEGLIGIBLE = 1e-6
# A message lists this many of the rows in conflict.
_ROWS_NAMED = 12


def build_solution(
    problem: Problem, judge: Judge, run: Run, backend: str, other: str | None = None
) -> Solution:
    """`other` is the backend to suggest if this one fell short."""
    if judge.overlap is not None:
        return _infeasible(problem, judge.overlap, _stats(run, backend))
    best = judge.best
    assert best is not None
    point = read_only(best.candidate.w + 0.0), float(best.candidate.b) + 0.0
    status = Status.OPTIMAL if judge.optimal else Status.INACCURATE
    if judge.optimal:
        message = " ".join(_remarks(problem, best, run, backend))
    else:
        message = _why_inaccurate(problem.program, best, run, backend, other)
    objective = problem.scale * best.objective if best.upper < np.inf else np.inf
    if (mu := best.candidate.mu) is not None and len(mu) and judge.optimal:
        mu = problem.program.constraints.binding(point[0], mu, best.objective)
    return Solution(
        problem, status, objective, _by_row(problem, best),
        certificate(problem, best), _stats(run, backend), message, point, mu,
    )  # fmt: skip


def certificate(problem: Problem, bounds: Bounds) -> Certificate:
    lower, upper, floor = (problem.scale * x for x in (bounds.lower, bounds.upper, bounds.floor))
    return Certificate(lower, upper, bounds.residuals, floor=floor)


def _stats(run: Run, backend: str) -> Stats:
    return Stats(backend, run.iterations, run.seconds, tuple(run.history), run.claim, run.rescued)


def _by_row(problem: Problem, best: Bounds) -> ByRow:
    """α and the support rows. In memory they come from the certificate's own pass."""
    program, samples = problem.program, problem.program.samples
    if program.in_memory:
        point = Candidate(best.candidate.w, best.candidate.b)  # lets go of the backend's arrays
        return ByRow(partial(_from_terms, problem, replace(best, candidate=point)))
    check = TermCheck.of(program, best.candidate)
    alpha = samples.per_row(partial(_row_result, 0, problem.by_row, best, check))
    holds = samples.per_row(partial(_row_result, 1, problem.any_by_row, best, check), bool)
    # The rows of a shuffled frame have no numbers, so its support is a Series that selects them.
    return ByRow((alpha, holds.nonzero()[0] if hasattr(holds, "nonzero") else holds))


def _from_terms(problem: Problem, best: Bounds) -> tuple[Array, Indices]:
    block, start = problem.program.block, 0
    alpha, holds = np.empty(len(block.y)), np.empty(len(block.y), bool)
    for weighted_a, tight in best.terms:
        span = slice(start, start := start + len(weighted_a))
        part = block.y[span], block.weight[span]
        alpha[span], holds[span] = _term_results(best, *part, weighted_a, tight)
    return read_only(problem.by_row(alpha)), read_only(np.flatnonzero(problem.any_by_row(holds)))


def _term_results(
    best: Bounds, y: Array, weight: Array, weighted_a: Array, tight: Any
) -> tuple[Array, Any]:
    """Each term's α, and whether it is in the support: on its kink, or with a multiplier."""
    alpha = weighted_a * np.where(y < 0, *best.class_scale)
    return alpha, tight | (weighted_a > _NEGLIGIBLE * best.largest_a * weight)


def _row_result(which: int, by_row: Any, best: Bounds, check: TermCheck, block: Block) -> Any:
    m, _, (a, _, _) = check(block)
    found = _term_results(best, block.y, block.weight, block.weight * a, check.tight(block, m))
    return by_row(found[which])


def _remarks(problem: Problem, best: Bounds, run: Run, backend: str) -> Iterator[str]:
    """What the reader of an optimal solution should know about it."""
    w, b = best.candidate.w, best.candidate.b
    if run.rescued:
        cause = run.stopped or "stopped making progress"
        yield f"{backend} {cause} short of tol={run.tol:g}; the active-set polish reached it."
    if problem.classes is None:
        if not w.any():
            fits = best.objective <= best.floor
            advice = "That fits every target with no loss." if fits else "Raise C to fit more."
            yield f"The model is constant: w = 0. {advice}"
    elif side := _only_side(problem.program, w, b):
        label = problem.classes.tolist()[side > 0]
        yield (
            f"The model is constant: it puts every row in class {label!r}. "
            "Raise C, or weigh the classes equally."
        )


def _only_side(program: Program, w: Array, b: float) -> int:
    """The side of the plane that holds the whole extent of the rows, or 0 if neither does."""
    extent = program.samples.summary.extent
    if program.explicit:
        middle = b + (extent.low + extent.high) @ w / 2
        reach = (extent.high - extent.low) @ abs(w) / 2
    else:
        middle, reach = b, extent.radius * program.length(w)
    return int(middle > reach) - int(middle <= -reach)


def _infeasible(problem: Problem, overlap: Overlap, stats: Stats) -> Solution:
    assert problem.classes is not None
    rows, weights = overlap
    witness = problem.program.samples.per_row(Listed(rows.index, weights))
    sides = [
        f"{named_rows(rows.index[rows.y == sign])} ({label!r})"
        for sign, label in zip((-1, 1), problem.classes.tolist(), strict=True)
        if sign in rows.y
    ]
    if problem.fit_intercept:
        conflict = (
            "No plane separates the classes: "
            f"a weighted mean of {sides[0]} is also one of {sides[1]}."
        )
    else:
        conflict = (
            f"No plane through the origin separates the classes: {' and '.join(sides)} conflict."
        )
    if problem.kernel is not None:
        conflict = f"In the feature space of {problem.kernel}, n{conflict[1:]}"
    message = (
        f"{conflict} The weights are in certificate.witness. Use SoftMargin to allow violations."
    )
    mismatch = problem.program.length(rows.X.combine(weights * rows.y))
    proof = Certificate(np.inf, np.inf, {"witness": float(mismatch)}, witness)
    by_row = ByRow((None, read_only(rows.index)))
    return Solution(problem, Status.INFEASIBLE, np.inf, by_row, proof, stats, message, None)


def named_rows(index: Indices) -> str:
    """row 3; or rows 3, 5, 8 and 20 more."""
    return f"row{'s' * (len(index) > 1)} {joined(map(str, index), _ROWS_NAMED)}"


def _why_inaccurate(
    program: Program, best: Bounds, run: Run, backend: str, other: str | None
) -> str:
    if run.iterations >= run.max_iter:
        cause, remedy = f"reached max_iter={run.max_iter:g}", "Raise max_iter"
    elif run.out_of_time:
        cause, remedy = f"reached time_limit={run.time_limit:g} s", "Raise time_limit"
    elif run.stopped:
        cause = run.stopped
        remedy = "Set max_iter or time_limit" if "limit" in cause else "Standardise the features"
    else:
        cause, remedy = "stopped making progress", "Standardise the features, raise tol"
    if best.upper < np.inf:
        state = f"at a gap of {best.gap:.2g}, above tol={run.tol:g}"
    else:
        state = "with neither a separating plane nor a proof that there is none"
    if program.hard and program.ridge_only and best.lower > 0:
        least = f"at least {(2 * best.upper) ** -0.5:.6g} and " if best.upper < np.inf else ""
        state += f". The margin is proved to be {least}at most {(2 * best.lower) ** -0.5:.6g}"
    easier = "use SoftMargin" if program.hard else "lower C"
    alternative = f"try backend {other!r}" if other else easier
    return f"{backend} {cause} {state}. {remedy}, or {alternative}."
