"""Run a backend, and let the certificate decide."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from svmqp.builders.forms.recovery import best_intercept
from svmqp.data.arrays import EPS, Array
from svmqp.kernels.space import forget_products
from svmqp.program import Program
from svmqp.program.constraints import Constraints
from svmqp.program.losses import HINGE
from svmqp.program.penalties import L2
from svmqp.proof.candidate import Candidate, Listed
from svmqp.proof.judge import Judge
from svmqp.runtime.resources import serial_blas
from svmqp.solvers.backend import Backend, Stage
from svmqp.solvers.numerics.polish import RESCUE, TIDY, can_polish, polish, snapped
from svmqp.solvers.plan import FEW_KERNEL_ROWS
from svmqp.solvers.registry import AUTO
from svmqp.solvers.run import Run

# A native solver misses a kink only where it is degenerate, and then by about this many gaps.
_GAPS = 100
# w = 0 is tried if the scores differ by under this share of a typical shortfall, and of what they
# would if the rows' pulls on w did not cancel.
_NEARLY_CONSTANT = 1e-3
# Breaking a constraint by a rounding error can gain a point this share of its objective.
_AS_GOOD = 1e-11
# A kernel's coefficients are about 1 / margin², and below this their rounding moves every score.
_THINNEST = 1e-6


def judge_backend(
    program: Program, backend: Backend, run: Run, is_unbounded: Callable[[], object] = bool
) -> Judge:
    """Run the backend, and return the judge with the best that it has proved."""
    run.backend = backend.name
    # Whether a hard margin exists does not depend on the penalty, so the L2 problem settles it.
    if program.hard and not (backend.finds_overlap and program.ridge_only):
        scouting = Run(run.tol, time_limit=run.time_limit, began=run.began)
        judge = judge_backend(
            replace(program, penalty=L2, constraints=Constraints()), AUTO, scouting
        )
        if judge.overlap is not None:
            return judge
    # An overflow in a backend gives a poor candidate, and the certificate says so.
    with np.errstate(all="ignore"), serial_blas():
        forget_products()
        judge = Judge(program, run.tol, run.deadline, is_unbounded)
        if run.start is not None and run.start.polished:
            _examine(judge, run, run.start)  # it may need no step at all
        if _constant_may_fit(program):
            _examine(judge, run, _origin(program))
        if not _is_over(judge, run):
            programs = _programs(program, backend, run, judge)
            for near, stage in ((p, stage) for p in programs for stage in backend.stages(p)):
                _propose(near, stage, run, judge, backend.outside)
                if _is_over(judge, run):
                    break
        if not judge.decided:
            _examine(judge, run, run.start or _origin(program))
        if not judge.decided:
            judge.examine(judge.extremes.paired(program))
        if program.hard and program.constraints and judge.extremes.gap == np.inf:
            judge.seek_conflict_with_constraints()
    return judge


def _is_over(judge: Judge, run: Run) -> bool:
    return judge.decided or (judge.best is not None and (run.exhausted or _is_too_thin(judge)))


def _is_too_thin(judge: Judge) -> bool:
    """Whether a hard margin in endless dimensions is proved thinner than float64 can state.

    Of a few rows the factor in doubled precision may still find it, and costs little.
    """
    program = judge.program
    if program.explicit or judge.extremes.gap < np.inf or program.shape[0] < FEW_KERNEL_ROWS:
        return False
    is_endless = program.block.X.space.kernel.dimensions(1) == np.inf  # type: ignore[attr-defined]
    return (
        program.hard
        and is_endless
        and judge.extremes.dual.lower * program.extent.radius**2 > _THINNEST**-2 / 2
    )


def _programs(program: Program, backend: Backend, run: Run, judge: Judge) -> Iterator[Program]:
    """The program, and then others a hair away from it, in case rounding keeps the gap open.

    Their answers are judged on the user's own program, like any other candidate.
    """
    yield program
    best = judge.best
    if best is None or not run.polish or backend.outside or run.stopped:
        return
    if (program.hard and not program.constraints) or not (program.in_memory and program.explicit):
        return
    run.start = None
    tol = run.tol
    block = program.block
    point = best.candidate
    # A large C charges dearly for terms that rounding (w, b) leaves on the wrong side of a kink.
    clearance = EPS / 2 * (program.extent.reach(point.w) + abs(point.b))
    if program.piecewise_linear and 0 < clearance < tol**0.5 * abs(block.margin):
        yield replace(program, samples=replace(block, margin=block.margin + clearance))
    # A norm's multipliers lie on the edge of its dual ball, and rounding that pushes them out costs
    # its share of the whole objective. Moving them inside costs a share of the penalty.
    relief = min(0.5, np.divide(tol / 4 * best.upper, program.penalty.value(point.w)))
    is_norm = program.l1.any() or program.penalty.norms is None
    if is_norm and relief > tol and not program.hard and program.linear is None:
        yield replace(program, C=program.C / (1 - relief))


def _propose(program: Program, stage: Stage, run: Run, judge: Judge, outside: bool) -> None:
    """Put the solver's candidates before the judge, and then its best one, made exact."""
    frame = stage.reduction
    reduced = frame.program(program)

    def examine(candidate: Candidate) -> bool:
        # Made feasible among centred rows, w moves no score by more than its own rounding.
        feasible = replace(candidate, w=reduced.constraints.restored(candidate.w))
        found = frame.leave(feasible)
        if found.mu is not None and not program.hard:
            # The slopes a stand for α at the judged program's C, and μ must keep step.
            found = replace(found, mu=found.mu * (judge.program.C / program.C))
        return _examine(judge, run, found)

    def in_users_units(u: Array) -> Array:
        point = frame.leave(Candidate(u[:-1], u[-1]))
        return np.append(point.w, point.b)

    leader = None
    with run.within(run.start and frame.enter(run.start), in_users_units):
        for candidate in stage.solver(reduced, run):
            if examine(candidate) or leader is None:
                leader = candidate
            if _is_over(judge, run):
                break
    if (
        leader is None
        or judge.best is None
        or judge.overlap
        or (_is_over(judge, run) and not judge.optimal)
    ):
        return

    # The polish tidies an optimal answer, and may rescue one that stalled with time to spare.
    fell_short = not judge.optimal
    if run.polish and can_polish(reduced) and not leader.polished:
        exact = polish(reduced, leader, run, RESCUE if fell_short else TIDY)
        if exact is not None and examine(exact):
            leader = exact
        run.rescued = fell_short and judge.optimal
    # An optimum at w = 0 gives the gap no scale of its own, and no iteration lands there exactly.
    if abs(judge.best.objective - program.constant) < program.floor:
        examine(replace(leader.moved_to(0 * leader.w, leader.b, reduced.loss), polished=True))
    if judge.optimal and not ((constant := _constant(reduced, leader)) and examine(constant)):
        snap = snapped if outside else partial(snapped, reaches=(_GAPS * judge.best.gap,))
        any(map(examine, snap(reduced, leader)))


def _constant(program: Program, point: Candidate) -> Candidate | None:
    """w = 0, with the same multipliers, if the point is nearly that and is no better.

    A very small C makes w small too, but in proportion to the multipliers.
    """
    summary = program.samples.summary
    spread = summary.extent.spread(point.w)
    gross = program.C * summary.weights.sum() * summary.extent.diameter**2
    zero = np.zeros_like(point.w)
    if not spread < _NEARLY_CONSTANT * min(gross, 1) or program.hard or not point.w.any():
        return None
    b = point.b
    # The hinge's best b is at a kink.
    if not program.mixed and program.loss.quadratic == HINGE and program.intercept:
        negative, positive = summary.weights
        if program.samples.margin > 0 and not np.isclose(negative, positive):
            b = np.sign(positive - negative)
        elif program.samples.margin <= 0 and program.in_memory:
            b = best_intercept(program, program.block.offset, program.block.weight)
    best = program.objective(point.w, point.b)
    as_good = program.objective(zero, b) <= best + _AS_GOOD * abs(best)
    if not as_good or program.constraints.violation(zero) > 0:
        return None
    return replace(point.moved_to(zero, b, program.loss), polished=True)


def _constant_may_fit(program: Program) -> bool:
    """If one tube holds every target the optimum is 0, which no iteration reaches exactly."""
    targets = program.samples.summary.targets
    middle = targets.middle * program.intercept
    return targets.farthest_from(middle) <= -program.samples.margin * (1 + 4 * EPS)


def _origin(program: Program) -> Candidate:
    """The last resort. With a kernel, a bound from every row would cost n² kernel values."""
    no_terms = None if program.explicit else Listed(np.zeros(0, np.intp), np.zeros(0))
    b = program.samples.summary.targets.middle
    return Candidate(np.zeros(program.shape[1]), b, no_terms)


def _examine(judge: Judge, run: Run, candidate: Candidate) -> bool:
    """Whether the candidate is the best so far."""
    found = judge.examine(candidate)
    assert judge.best is not None
    run.log(judge.best.gap, certified=True)
    return found is judge.best
