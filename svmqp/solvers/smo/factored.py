"""Hand a kernel problem to the linear solvers, as the rows of K's factor."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmqp.kernels import cholesky
from svmqp.kernels.formulas import Formula
from svmqp.program import Program
from svmqp.proof.candidate import Candidate
from svmqp.solvers import interior_point, newton
from svmqp.solvers.interior_point.whole import interior_solution
from svmqp.solvers.numerics.linear_systems import MAX_SIDE
from svmqp.solvers.reductions import enter
from svmqp.solvers.reductions.kernel_factor import Factored, distinct_points
from svmqp.solvers.run import Run

# A factor holds at most this many numbers (256 MiB). One that is cut short may still be proved.
_MAX_CELLS = 2**25
# A factor in doubled precision may cost this much, in rows times its rank squared: about a second.
_MAX_DOUBLED_WORK = 10**8
# Multipliers whose plane is further than this from the solver's are not worth a certificate.
_WORTH_TRYING = 1e-6


def through_factor(program: Program, run: Run) -> Iterator[Candidate]:
    space, points = distinct_points(program)
    max_rank = min(MAX_SIDE, _MAX_CELLS // len(points))
    yield from _solve(program, run, cholesky.of_points(space, points, max_rank))


def through_doubled_factor(program: Program, run: Run) -> Iterator[Candidate]:
    """The last resort, for values that cancel by many digits, as a polynomial's of raw data do."""
    space, points = distinct_points(program)
    if isinstance(space.kernel, Formula) and not run.exhausted:
        max_rank = min(len(points), int(np.sqrt(_MAX_DOUBLED_WORK / len(points))))
        cut_short = max_rank < len(points)
        if cut_short and len(cholesky.of_points(space, points, max_rank).pivots) == max_rank:
            return  # float64 already sees too high a rank
        if (factor := cholesky.doubled_of_points(space, points, max_rank)) is not None:
            yield from _solve(program, run, factor)


def hard_multipliers(program: Program, run: Run) -> Candidate:
    """The multipliers of a hard margin on a few rows, and their Σ αᵢyᵢφ(xᵢ), however thin it is."""
    space, points = distinct_points(program)
    reduction = Factored(program, cholesky.of_points(space, points, len(points)))
    unwatched = replace(run, on_iterate=None)
    found = interior_solution(reduction.program(program), unwatched, None).candidate
    return reduction.written(found)[0].candidate


def _solve(program: Program, run: Run, factor: cholesky.Cholesky) -> Iterator[Candidate]:
    reduction = Factored(program, factor)
    backend = newton if program.quadratic is None else interior_point
    start, report = run.start, run.on_iterate
    enter(reduction, run)
    try:
        for candidate in backend.solve(reduction.program(program), run):
            *by_multipliers, by_pivots = reduction.written(candidate)
            yield from (form.candidate for form in by_multipliers if form.error <= _WORTH_TRYING)
            yield by_pivots.candidate
    finally:
        run.start, run.on_iterate = start, report
