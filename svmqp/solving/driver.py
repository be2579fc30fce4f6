"""Choose a backend, run it, and let the certificate decide."""

import warnings
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from svmqp.builders.problems import Problem
from svmqp.data.arrays import Array, as_positive
from svmqp.errors import ConvergenceWarning, InputError
from svmqp.model import Model
from svmqp.program import Program
from svmqp.proof.bounds import bracket
from svmqp.proof.candidate import Candidate, Listed
from svmqp.proof.judge import Judge
from svmqp.runtime.resources import serial_blas
from svmqp.solvers import registry
from svmqp.solvers.numerics.active_set import RESCUE, TIDY, finish
from svmqp.solvers.reductions.conditioning import choose_frame
from svmqp.solvers.reductions.kernel_factor import kernel_frame
from svmqp.solvers.registry import Backend
from svmqp.solvers.run import Run
from svmqp.solving.reporting import build_solution, certificate
from svmqp.solving.solution import Certificate, Solution, Status


def backends(problem: Problem) -> list[str]:
    """The names of the backends that can solve `problem`."""
    return registry.applicable(_program_of(problem))


def solve(
    problem: Problem,
    backend: str = "auto",
    *,
    tol: float = 1e-6,
    max_iter: int | None = None,
    time_limit: float | None = None,
    warm_start: Any = None,
    progress: bool = False,
) -> Solution:
    """Solve `problem` until its certified relative gap is at most `tol`.

    `time_limit` is in seconds. `warm_start` is a Solution, a Model or a pair (w, b). `progress`
    shows the gap on stderr. If a limit is hit or progress stops, the best point is returned as
    `inaccurate`, with a ConvergenceWarning.
    """
    chosen = registry.choose(_program_of(problem), backend)
    run = new_run(tol, max_iter, time_limit)
    run.start = _starting_point(problem, warm_start)
    with ExitStack() as stack:
        if progress:
            from svmqp.solving.progress import gap_display

            run.observer = stack.enter_context(gap_display(chosen.name, run.tol))
        solution = run_backend(problem, chosen, run)
    if solution.status is Status.INACCURATE:
        warnings.warn(solution.message, ConvergenceWarning, stacklevel=2)
    return solution


def certify(problem: Problem, w: Any, b: Any = 0.0) -> Certificate:
    """The certificate of anybody's answer.

    `upper` is the objective at (w, b); for the hard margin, once it is scaled to be feasible.
    `lower` comes from solving the problem, so the gap is how far from optimal the answer is.
    """
    program = _program_of(problem)
    w, b = problem.checked_point(w, b)
    if b and not program.intercept:
        raise InputError(f"b is {b:g}, and the problem has fit_intercept=False; pass b=0.")
    run = Run(1e-10, start=Candidate(w, b))
    judge = _judge_backend(program, registry.choose(program, "auto"), run)
    if judge.overlap is not None:
        return build_solution(problem, judge, run, "auto", []).certificate
    assert judge.best is not None
    theirs = judge.best.candidate.moved_to(w, b, program.loss)
    with np.errstate(all="ignore"):
        found = bracket(program, theirs, run.tol, adjust=False)
        # `bracket` moves a point into the box, and drops one that overflows. Theirs may be worse.
        moved = not np.isfinite(w @ w) or (w != program.clip(w)).any()
        stated = problem.objective(w, b) / problem.scale if moved else 0.0
    upper = max(found.upper, np.nan_to_num(stated, nan=np.inf, posinf=np.inf))
    found = replace(found, lower=max(found.lower, judge.best.lower), upper=upper)
    outside = float(np.abs(w - program.clip(w)).max())
    if outside > 1e-9 * np.abs(w).max():
        found = replace(found, upper=np.inf, residuals=found.residuals | {"feasibility": outside})
    return certificate(problem, found)


def new_run(tol: float, max_iter: int | None, time_limit: float | None) -> Run:
    """A run with checked settings."""
    run = Run(as_positive(tol, "tol"))
    if max_iter is not None:
        if not isinstance(max_iter, Integral) or max_iter < 0:
            raise InputError(f"max_iter must be a whole number ≥ 0 or None, not {max_iter!r}.")
        run.max_iter = max_iter
    if time_limit is not None:
        run.time_limit = (
            time_limit if time_limit in (0, np.inf) else as_positive(time_limit, "time_limit")
        )
    return run


def run_backend(problem: Problem, backend: Backend, run: Run) -> Solution:
    program = problem.program
    judge = _judge_backend(program, backend, run)
    others = set() if judge.decided else {registry.choose(program, "auto").name} - {backend.name}
    return build_solution(problem, judge, run, backend.name, list(others))


def _judge_backend(program: Program, backend: Backend, run: Run) -> Judge:
    if program.hard and not backend.finds_overlap:
        scouting = Run(run.tol, time_limit=run.time_limit, began=run.began)
        judge = _judge_backend(program, registry.choose(program, "auto"), scouting)
        if judge.overlap is not None:
            return judge
    # An overflow in a backend gives a poor candidate, and the certificate says so.
    with np.errstate(all="ignore"), serial_blas():
        return _examine_candidates(program, backend, run)


def _examine_candidates(program: Program, backend: Backend, run: Run) -> Judge:
    judge, start = Judge(program, run.tol), run.start
    examine = partial(_examine, judge, run)
    if start is not None and (start.finished or start.doubt < run.tol / 10):
        examine(start)  # it may need no step at all
        if judge.decided:
            return judge
    frame = choose_frame(program) if program.explicit else kernel_frame(program, backend.kernels)
    tame = frame.program(program)
    run.start = start and frame.enter(start)

    leader = None
    for candidate in backend.candidates(tame, run):
        if examine(frame.leave(candidate)) or leader is None:
            leader = candidate
        if judge.decided or run.exhausted:
            break
    can_finish = run.finish and program.piecewise_linear and program.in_memory and not program.box
    wanted = judge.optimal or not (judge.decided or run.exhausted)
    if can_finish and tame.explicit and wanted and leader is not None and not leader.finished:
        exact = finish(tame, leader, run, TIDY if judge.optimal else RESCUE)
        if exact is not None:
            examine(frame.leave(exact))
    if not judge.decided:
        examine(start or _origin(program))
    if not judge.decided:
        judge.combine()
    return judge


def _origin(program: Program) -> Candidate:
    """The last resort. With a kernel, a bound from every row would cost n² kernel values."""
    no_rows = Listed(np.zeros(0, np.intp), np.zeros(0))
    return Candidate(np.zeros(program.samples.shape[1]), 0.0, None if program.explicit else no_rows)


def _examine(judge: Judge, run: Run, candidate: Candidate) -> bool:
    """Whether the candidate is the best so far."""
    found = judge.examine(candidate)
    assert judge.best is not None
    run.log(judge.best.gap, certified=True)
    return found is judge.best


def _program_of(problem: Problem) -> Program:
    if not isinstance(problem, Problem):
        raise InputError(
            "problem must be built first, as in svmqp.SoftMargin(X, y), "
            f"not a {type(problem).__name__}."
        )
    return problem.program


def _starting_point(problem: Problem, warm_start: Any) -> Candidate | None:
    """The warm start as a candidate, marked `finished` if it may already solve this problem."""
    if warm_start is None or isinstance(warm_start, Candidate):
        return warm_start
    if getattr(warm_start, "status", None) is Status.INFEASIBLE:
        return None
    if isinstance(warm_start, Solution) and problem.kernel is not None:
        same_rows = warm_start.problem.program.samples is problem.program.samples
        warm_start = warm_start if same_rows else warm_start.model
    pair = warm_start
    if isinstance(warm_start, Solution):
        pair = warm_start.point
    elif isinstance(warm_start, Model):
        pair = problem.point_of(warm_start)
    try:
        w, b = pair
        w, b = problem.checked_point(w, b)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"warm_start must be a Solution, a Model or a pair (w, b) for this problem: {error}"
        ) from None
    if not isinstance(warm_start, Solution):
        return Candidate(w, b)
    program, earlier = problem.program, warm_start.problem.program
    if not (program.in_memory and earlier.in_memory and problem.shape == warm_start.problem.shape):
        return Candidate(w, b)
    a = listed_multipliers(earlier, warm_start.alpha)
    return Candidate(w, b, a, finished=earlier.C == program.C and earlier.loss == program.loss)


def listed_multipliers(program: Program, alpha: Array) -> Listed:
    """The a that stand for these α, or for the nearest that are in range."""
    scale = program.alpha_scale * program.block.weight
    a = alpha / np.where(scale > 0, scale, np.inf)
    return Listed(program.block.index, np.clip(a, 0, None if program.hard else 1))
