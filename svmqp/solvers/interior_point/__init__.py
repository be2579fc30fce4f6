"""Quadratic and linear programs by an interior-point method, on a working set if rows are many."""

from collections.abc import Iterator

from svmqp.program import Program
from svmqp.proof.candidate import Candidate
from svmqp.solvers.interior_point.aggregation import aggregate, near_by_newton, near_warm_start
from svmqp.solvers.interior_point.central_path import Near
from svmqp.solvers.interior_point.screening import screen, worth_screening
from svmqp.solvers.interior_point.violators import add_violators
from svmqp.solvers.interior_point.whole import solve_carefully, solve_whole
from svmqp.solvers.run import Run

# A working set pays from this many terms, plus so many per feature for a hard and a soft margin.
_FEW_TERMS, _PER_FEATURE_HARD, _PER_FEATURE_SOFT = 1000, 4, 10
# A warm start's doubt is raised to this. Any less would put it too near the central path's end.
_LEAST_DOUBT = 1e-3


def has_few_terms(program: Program) -> bool:
    n, d = program.samples.shape
    per_feature = _PER_FEATURE_HARD if program.hard else _PER_FEATURE_SOFT
    return program.in_memory and n <= per_feature * d + _FEW_TERMS


def solve(program: Program, run: Run) -> Iterator[Candidate]:
    start, few = run.start, has_few_terms(program)
    if program.hard:
        yield from solve_whole(program, run) if few else add_violators(program, run)
    elif worth_screening(program):
        yield from screen(program, run)
    elif program.piecewise_linear:
        near = None if start is None else near_warm_start(program, start)
        if near or not few:
            yield from aggregate(program, run, near or near_by_newton(program, run))
        elif start is not None:
            near = Near(start.w, start.b, max(start.doubt, _LEAST_DOUBT), start.mu)
            yield from solve_whole(program, run, near)
    # The shortcuts above can fail, and a cold start on all the terms is the sturdiest way.
    if program.in_memory and not program.hard:
        yield from solve_whole(program, run)
    if program.in_memory:
        yield from solve_carefully(program, run)
