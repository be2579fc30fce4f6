"""Run a backend, and let the certificate decide."""

from dataclasses import replace
from functools import partial

import numpy as np

from svmqp.builders.problems import Problem
from svmqp.data.arrays import EPS
from svmqp.program import Program
from svmqp.program.penalties import L2
from svmqp.proof.candidate import Candidate, Listed
from svmqp.proof.judge import Judge
from svmqp.runtime.resources import serial_blas
from svmqp.solvers import registry
from svmqp.solvers.backend import Backend
from svmqp.solvers.numerics.active_set import RESCUE, TIDY, can_polish, polish
from svmqp.solvers.numerics.snapping import snapped
from svmqp.solvers.reductions import enter
from svmqp.solvers.reductions.conditioning import choose_frame
from svmqp.solvers.reductions.kernel_factor import kernel_frame
from svmqp.solvers.run import Run
from svmqp.solving.reporting import build_solution
from svmqp.solving.retries import nudged
from svmqp.solving.solution import Solution

# A warm start whose doubt is this share of the tolerance is judged before any step is taken.
_WELL_WITHIN = 0.1


def run_backend(problem: Problem, backend: Backend, run: Run) -> Solution:
    program, name = problem.program, backend.name
    judge = judge_backend(program, backend, run)
    other = None if judge.decided else registry.choose(program, "auto").name
    return build_solution(problem, judge, run, name, None if other == name else other)


def judge_backend(program: Program, backend: Backend, run: Run) -> Judge:
    """Run the backend, and return the judge with the best that it has proved."""
    # Whether a hard margin exists does not depend on the penalty, so the L2 problem settles it.
    if program.hard and not (backend.finds_overlap and program.ridge_only):
        plain = replace(program, penalty=L2)
        scouting = Run(run.tol, time_limit=run.time_limit, began=run.began)
        judge = judge_backend(plain, registry.choose(plain, "auto"), scouting)
        if judge.overlap is not None:
            return judge
    # An overflow in a backend gives a poor candidate, and the certificate says so.
    with np.errstate(all="ignore"), serial_blas():
        return _examine_candidates(program, backend, run)


def _examine_candidates(program: Program, backend: Backend, run: Run) -> Judge:
    judge, start = Judge(program, run.tol, lambda: run.out_of_time), run.start
    examine = partial(_examine, judge, run)
    if start is not None and (start.polished or start.doubt < _WELL_WITHIN * run.tol):
        examine(start)  # it may need no step at all
    if _constant_may_fit(program):
        examine(_origin(program))
    if judge.decided:
        return judge

    report = run.on_iterate
    _propose(program, backend, run, judge)
    if judge.best is not None and run.polish and not backend.outside:
        for near in nudged(program, judge.best, run.tol):
            if judge.decided or run.exhausted or run.stopped:
                break
            run.start, run.on_iterate = None, report
            _propose(near, backend, run, judge)
    if not judge.decided:
        examine(start or _origin(program))
    if not judge.decided:
        judge.combine()
    return judge


def _propose(program: Program, backend: Backend, run: Run, judge: Judge) -> None:
    """Put the backend's candidates for `program` before the judge, and then its best, polished."""
    frame = choose_frame(program) if program.explicit else kernel_frame(program, backend.kernels)
    reduced = frame.program(program)
    enter(frame, run)

    def examine(candidate: Candidate) -> bool:
        # Made feasible among centred rows, w moves no score by more than its own rounding.
        found = frame.leave(replace(candidate, w=reduced.constraints.restored(candidate.w)))
        if found.mu is not None:  # the slopes a stand for α at the judged program's C
            found = replace(found, mu=found.mu * (judge.program.C / program.C))
        return _examine(judge, run, found)

    leader = None
    for candidate in backend.candidates(reduced, run):
        if examine(candidate) or leader is None:
            leader = candidate
        if judge.decided or run.exhausted:
            break

    if leader is None:
        return
    # The polish tidies an optimal answer, and may rescue one that stalled with time to spare.
    wanted = judge.optimal or not (judge.decided or run.exhausted)
    fell_short, polishable = not judge.optimal, run.polish and can_polish(reduced)
    if wanted and polishable and not leader.polished:
        exact = polish(reduced, leader, run, RESCUE if fell_short else TIDY)
        if exact is not None and examine(exact):
            leader = exact
        run.rescued = fell_short and judge.optimal
    if judge.best is not None and judge.optimal:
        interior = backend.outside and not polishable
        for candidate in snapped(reduced, leader, None if interior else judge.best.gap):
            if examine(candidate):
                break


def _constant_may_fit(program: Program) -> bool:
    """If one tube holds every target the optimum is 0, which no iteration reaches exactly."""
    targets = program.samples.summary.targets
    middle = targets.middle * program.intercept
    return targets.farthest_from(middle) <= -program.samples.margin * (1 + 4 * EPS)


def _origin(program: Program) -> Candidate:
    """The last resort. With a kernel, a bound from every row would cost n² kernel values."""
    no_terms = None if program.explicit else Listed(np.zeros(0, np.intp), np.zeros(0))
    b = program.samples.summary.targets.middle
    return Candidate(np.zeros(program.samples.shape[1]), b, no_terms)


def _examine(judge: Judge, run: Run, candidate: Candidate) -> bool:
    """Whether the candidate is the best so far."""
    found = judge.examine(candidate)
    assert judge.best is not None
    run.log(judge.best.gap, certified=True)
    return found is judge.best
