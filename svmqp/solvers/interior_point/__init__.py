"""A primal-dual interior-point method, for quadratic and linear programs.

`central_path` is the method itself, and `kkt_system` has its equations. A step costs the rows times
the square of the features, so on many rows it is given a working set: by `constraint_generation`
for a hard margin, and by `aggregation` for a hinge. This file chooses among those.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmqp.data.samples import MAX_SUBSAMPLE_CELLS
from svmqp.program import Program
from svmqp.proof.candidate import Candidate
from svmqp.solvers.interior_point.aggregation import aggregate, is_near, working_size
from svmqp.solvers.interior_point.central_path import follow_path
from svmqp.solvers.interior_point.constraint_generation import add_violators
from svmqp.solvers.numerics.polish import exact_first
from svmqp.solvers.run import Run

__all__ = ["has_few_terms", "is_near", "solve"]

# A working set pays if there are this many times as many terms as it would hold.
_THINNING = 2
# A QR factor may cost this many flops a step.
_CAREFUL_FLOPS = 2e9


def solve(program: Program, run: Run) -> Iterator[Candidate]:
    few = has_few_terms(program)
    if program.hard and not few:
        yield from add_violators(program, run)
    elif program.piecewise_linear and not program.hard and (not few or is_near(program, run.start)):
        yield from aggregate(program, run, run.start or _on_a_subsample(program, run))
    # A working set or a warm start can fail, and a cold start on all the terms is the sturdiest.
    if program.in_memory and (few or not program.hard):
        yield from exact_first(program, run, follow_path(program, run))
    # The last resort, for a thin margin among badly scaled columns.
    n, d = program.shape
    if program.in_memory and (n + d) * d**2 <= _CAREFUL_FLOPS and n * d <= MAX_SUBSAMPLE_CELLS:
        yield from exact_first(program, run, follow_path(program, run, careful=True))


def has_few_terms(program: Program) -> bool:
    return program.in_memory and program.shape[0] <= _THINNING * working_size(program)


def _on_a_subsample(program: Program, run: Run) -> Candidate:
    """Its band is unknown, since the path's says nothing of the rows that were left out."""
    rows = program.samples.subsample(_THINNING * working_size(program))
    return replace(follow_path(replace(program, samples=rows), run), band=np.inf)
