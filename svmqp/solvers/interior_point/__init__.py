"""The hard and soft margins by an interior-point method, on a working set if rows are many."""

from collections.abc import Iterator

from svmqp.program import Program
from svmqp.proof.candidate import Candidate
from svmqp.solvers.interior_point.folding import approach_and_fold, fold, near_warm_start
from svmqp.solvers.interior_point.mehrotra import Near
from svmqp.solvers.interior_point.violators import add_violators
from svmqp.solvers.interior_point.whole import solve_carefully, solve_whole
from svmqp.solvers.run import Run


def solve(program: Program, run: Run) -> Iterator[Candidate]:
    (n, d), start = program.samples.shape, run.start
    few_rows = program.in_memory and n <= (4 if program.hard else 10) * d + 1000
    if program.hard:
        yield from solve_whole(program, run, None) if few_rows else add_violators(program, run)
    elif start is not None and (near := near_warm_start(program, start)):
        yield from fold(program, run, near)
    elif not few_rows:
        yield from approach_and_fold(program, run)
    elif start is not None:
        yield from solve_whole(program, run, Near(start.w, start.b, max(start.doubt, 1e-3)))
    # The shortcuts above can fail, and a cold start on all the rows is the sturdiest way.
    if program.in_memory and not program.hard:
        yield from solve_whole(program, run, None)
    if program.in_memory:
        yield from solve_carefully(program, run)
