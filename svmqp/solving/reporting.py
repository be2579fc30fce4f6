"""Turn what the judge has proved into a `Solution`, in the problem's own terms."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from svmqp.builders.problems import Problem
from svmqp.data.arrays import Array, Indices, read_only
from svmqp.data.samples import Block
from svmqp.display.words import MOST_NAMED, joined
from svmqp.program import Program
from svmqp.program.losses import Logistic
from svmqp.proof.bounds import Bounds, binding_multipliers
from svmqp.proof.candidate import Candidate, Listed
from svmqp.proof.judge import Judge, Overlap
from svmqp.proof.totals import TermCheck
from svmqp.solvers.run import Run
from svmqp.solving.solution import ByRow, Certificate, Solution, Stats, Status

# A row whose slope a is under this share of the largest is not counted as support.
_NEGLIGIBLE = 1e-6


def statistics(run: Run) -> Stats:
    backend = run.last_method or run.backend
    methods = tuple(run.methods)
    history = tuple(run.history)
    return Stats(backend, methods, run.iterations, run.seconds, history, run.claim, run.rescued)


def build_solution(problem: Problem, judge: Judge, run: Run) -> Solution:
    program = problem.program
    stats = statistics(run)
    backend = stats.backend
    if judge.overlap is not None:
        return _infeasible(problem, judge.overlap, stats)
    best = judge.best
    assert best is not None
    w = read_only(best.candidate.w + 0.0)
    mu = best.mu
    if judge.optimal:
        status = Status.OPTIMAL
        summary = " ".join(_remarks(problem, best, run, backend))
        if mu is not None:
            mu = binding_multipliers(program, best, mu)
    else:
        status = Status.INACCURATE
        summary = no_minimum(program, best) or _why_inaccurate(program, best, run, backend)
    objective = problem.scale * best.objective if best.upper < np.inf else np.inf
    point = w, float(best.candidate.b) + 0.0
    proof = certificate(problem, best)
    return Solution(
        problem,
        status,
        objective,
        _by_row(problem, best),
        proof,
        stats,
        summary,
        point,
        mu,
        best.pull,
    )


def certificate(problem: Problem, bounds: Bounds) -> Certificate:
    scale = problem.scale
    return Certificate(
        scale * bounds.lower, scale * bounds.upper, bounds.residuals, floor=scale * bounds.floor
    )


def _by_row(problem: Problem, best: Bounds) -> ByRow:
    """α and the support rows. In memory they come from the certificate's own pass."""
    program = problem.program
    samples = problem.program.samples
    if program.in_memory:
        point = Candidate(best.candidate.w, best.candidate.b)  # lets go of the backend's arrays
        return partial(_from_terms, problem, replace(best, candidate=point))
    check = TermCheck.of(program, best.candidate)
    alpha = samples.per_row(partial(_row_result, 0, problem.by_row, best, check))
    holds = samples.per_row(partial(_row_result, 1, problem.any_by_row, best, check), bool)
    # The rows of a shuffled frame have no numbers, so its support is a Series that selects them.
    return partial(tuple, (alpha, holds.nonzero()[0] if hasattr(holds, "nonzero") else holds))


def _from_terms(problem: Problem, best: Bounds) -> tuple[Array, Indices]:
    block = problem.program.block
    weighted_a, tight = map(np.concatenate, zip(*best.terms, strict=True))
    alpha, holds = _term_results(best, block, weighted_a, tight)
    return read_only(problem.by_row(alpha)), read_only(np.flatnonzero(problem.any_by_row(holds)))


def _term_results(best: Bounds, block: Block, weighted_a: Array, tight: Any) -> tuple[Array, Any]:
    """Each term's α, and whether it is in the support: on its kink, or with a multiplier."""
    alpha = weighted_a * np.where(block.y < 0, *best.class_scale)
    return alpha, tight | (weighted_a > _NEGLIGIBLE * best.largest_a * block.weight)


def _row_result(which: int, by_row: Any, best: Bounds, check: TermCheck, block: Block) -> Any:
    m, _, (a, _, _) = check(block)
    found = _term_results(best, block, block.weight * a, check.tight(block, m))
    return by_row(found[which])


def _remarks(problem: Problem, best: Bounds, run: Run, backend: str) -> Iterator[str]:
    """What the reader of an optimal solution should know about it."""
    w = best.candidate.w
    b = best.candidate.b
    if run.rescued:
        cause = run.stopped or "stopped making progress"
        yield f"{backend} {cause} short of tol={run.tol:g}; the active-set polish reached it."
    if len(held := problem.program.redundant):
        names = problem.data.feature_names
        listed = joined((repr(names[j]) if names else str(j) for j in held), MOST_NAMED)
        yield (
            "A column that has no penalty, and is a linear combination of earlier ones"
            f"{' and the intercept' * problem.fit_intercept}, has its weight held at 0: {listed}."
        )
    if problem.classes is None and not w.any():
        fits = best.objective <= best.floor
        advice = "That fits every target with no loss." if fits else _why_zero(problem.program)
        yield f"The model is constant: w = 0. {advice}"
    elif problem.classes is not None and (side := _only_side(problem.program, w, b)):
        label = problem.classes.tolist()[side > 0]
        advice = "Raise C, or weigh the classes equally."
        if not w.any():
            advice = f"{_why_zero(problem.program)} Weigh the classes equally, or try a kernel."
        yield f"The model is constant: it puts every row in class {label!r}. {advice}"


def _why_zero(program: Program) -> str:
    """A ridge has no slope at 0, so it is never what holds w there."""
    if program.penalty.norms is not None and not program.l1.any() and not program.constraints:
        return "At any C, w = 0 is best: no hyperplane has less loss than a constant."
    return "The penalty holds w at 0. A larger C frees it if any hyperplane beats a constant."


def _only_side(program: Program, w: Array, b: float) -> int:
    """The side of the plane that holds the whole extent of the rows, or 0 if neither does."""
    extent = program.extent
    if program.explicit:
        middle = b + (extent.low + extent.high) @ w / 2
        reach = (extent.high - extent.low) @ abs(w) / 2
    else:
        middle = b
        reach = extent.radius * program.length(w)
    return int(middle > reach) - int(middle <= -reach)


def _infeasible(problem: Problem, overlap: Overlap, stats: Stats) -> Solution:
    assert problem.classes is not None
    rows, weights, constrained = overlap
    witness = problem.program.samples.per_row(Listed(rows.index, weights))
    sides = [
        f"{named_rows(rows.index[rows.y == sign])} ({label!r})"
        for sign, label in zip((-1, 1), problem.classes.tolist(), strict=True)
        if sign in rows.y
    ]
    if constrained:
        conflict = (
            "No hyperplane within the bounds and constraints separates the classes: "
            f"{' and '.join(sides)} conflict with them."
        )
    elif problem.fit_intercept:
        conflict = (
            "No hyperplane separates the classes: "
            f"a weighted mean of {sides[0]} is also one of {sides[1]}."
        )
    else:
        conflict = (
            "No hyperplane through the origin separates the classes: "
            f"{' and '.join(sides)} conflict."
        )
    if problem.kernel is not None:
        conflict = f"In the feature space of {problem.kernel}, n{conflict[1:]}"
    message = (
        f"{conflict} The weights are in certificate.witness. Use SoftMargin to allow violations."
    )
    mismatch = problem.program.length(rows.X.combine(weights * rows.y))
    proof = Certificate(
        np.inf, np.inf, {} if constrained else {"witness": float(mismatch)}, witness
    )
    by_row = partial(tuple, (None, read_only(rows.index)))
    return Solution(problem, Status.INFEASIBLE, np.inf, by_row, proof, stats, message, None)


def named_rows(index: Indices) -> str:
    """row 3; or rows 3, 5, 8 and 20 more."""
    return f"row{'s' * (len(index) > 1)} {joined(map(str, index), MOST_NAMED)}"


def no_minimum(program: Program, best: Bounds) -> str:
    """Under the logistic loss, free weights that separate some rows gain by growing for ever."""
    if not (isinstance(program.loss, Logistic) and len(program.free)):
        return ""
    w = best.candidate.w
    b = best.candidate.b
    free = np.zeros_like(w)
    free[program.free] = w[program.free]
    remedy = "Give those weights a penalty, such as penalty='l2'."
    if not program.constraints and not program.samples.reduce(partial(_beyond, 1.0, free, b)):
        return (
            "The unpenalised weights separate the classes, so the logistic loss has no "
            f"minimum: it falls for ever as they grow. {remedy} HardMargin finds the widest margin."
        )
    counted = program.samples.summary.counts.sum()
    if sure := int(counted - program.samples.reduce(partial(_beyond, np.log(_NEGLIGIBLE), w, b))):
        return (
            f"No minimum was proved, and {sure:,} rows are fitted with a probability of nearly 1. "
            "If the weights that have no penalty can separate such rows from the rest, the "
            f"logistic loss has no minimum. {remedy}"
        )
    return ""


def _beyond(limit: float, w: Array, b: float, block: Block) -> int:
    """How many terms have at least this shortfall."""
    return int(np.count_nonzero((block.shortfall(w, b) >= limit) & (block.weight > 0)))


def cause_and_remedy(run: Run, if_stalled: str) -> tuple[str, str]:
    """Why a run fell short, and what to do about it."""
    if run.iterations >= run.max_iter:
        return f"reached max_iter={run.max_iter:g}", "Raise max_iter"
    if run.out_of_time:
        return f"reached time_limit={run.time_limit:g} s", "Raise time_limit"
    cause = run.stopped or "stopped making progress"
    return cause, "Set max_iter or time_limit" if "limit" in cause else if_stalled


def _why_inaccurate(program: Program, best: Bounds, run: Run, backend: str) -> str:
    cause, remedy = cause_and_remedy(run, "Standardise the features, raise tol")
    if best.upper < np.inf:
        state = f"at a gap of {best.gap:.2g}, above tol={run.tol:g}"
    elif not program.hard:
        state = "at a point where the loss, or its average over the errors, overflows"
    else:
        state = "with neither a separating hyperplane nor a proof that there is none"
    if program.hard and program.ridge_only and best.lower > 0:
        least = f"at least {(2 * best.upper) ** -0.5:.6g} and " if best.upper < np.inf else ""
        state += f". The margin is proved to be {least}at most {(2 * best.lower) ** -0.5:.6g}"
    if run.backend != "auto":
        alternative = "try backend 'auto'"
    elif program.hard:
        alternative = "use SoftMargin"
    elif run.exhausted and program.piecewise_linear and not program.l2.any():
        smooth = "loss='squared_hinge'" if program.samples.margin > 0 else "Huber's loss"
        alternative = f"use {smooth}: this is a linear program, which is slow to solve"
    else:
        alternative = "lower C"
    return f"{backend} {cause} {state}. {remedy}, or {alternative}."
