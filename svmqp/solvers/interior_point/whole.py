"""Solve on all of a program's rows: interior-point steps, and then the exact finish."""

from collections.abc import Iterator

from svmqp.data.rows import CHUNK_CELLS
from svmqp.data.samples import Block
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed
from svmqp.solvers.interior_point.mehrotra import Near, mehrotra
from svmqp.solvers.numerics.active_set import RESCUE, TIDY, finish
from svmqp.solvers.numerics.linear_systems import newton_system, orthogonal_system
from svmqp.solvers.run import Run

_ROUGH_GAP = 0.3

# All of these are in units of one over the rows' mean square.
# The hard margin is a soft one with this C. A careful solve has the digits for a larger one.
_HARD_C, _CAREFUL_HARD_C = 1e14, 1e26
# α falls much faster than it grows, so a soft margin's starts high.
_FIRST_HARD_ALPHA, _FIRST_SOFT_ALPHA = 1e3, 1e9


def solve_whole(program: Program, run: Run, near: Near | None) -> Iterator[Candidate]:
    """Candidates for rows in memory, the most promising first."""
    yield from finished(program, run, *interior_solution(program, run, near))


def solve_carefully(program: Program, run: Run) -> Iterator[Candidate]:
    """The last resort for a thin margin among badly scaled columns, if it is affordable."""
    n, d = program.samples.shape
    dense_or_small = n * d <= max(CHUNK_CELLS, program.block.X.cells)
    if dense_or_small and (n + d) * d * max(d, 250) <= 2e9:
        interior, converged = interior_solution(program, run, None, careful=True)
        yield from finished(program, run, interior, converged)


def interior_solution(
    program: Program, run: Run, near: Near | None, careful: bool = False, rough: bool = False
) -> tuple[Candidate, bool]:
    """The interior-point method's answer, and whether it converged.

    A `rough` one may stop early, if it separates the rows.
    """
    block = program.block
    unit = 1 / (block.X.squared_norms().mean() or 1.0)
    system, hard_C = (orthogonal_system, _CAREFUL_HARD_C) if careful else (newton_system, _HARD_C)
    cost = (hard_C * unit if program.hard else program.C) * block.weight
    start = near or unit * (_FIRST_HARD_ALPHA if program.hard else _FIRST_SOFT_ALPHA)
    # Two more steps show plainly which rows are on the margin.
    target = max(1e-13, min(run.tol / 10, 1e-9) if run.finish else run.tol / 10)
    (w, b, alpha), converged = mehrotra(
        block, cost, program.intercept, target, run, start, system, _ROUGH_GAP * rough
    )
    a = alpha / (program.alpha_scale * block.weight)
    return Candidate(w, b, Listed(block.index, a)), converged


def separates(rows: Block, plane: Candidate) -> bool:
    """Whether every row is outside the margin, or nearly."""
    return bool(rows.shortfall(plane.w, plane.b).max() < 1e-3)


def finished(
    program: Program, run: Run, interior: Candidate, converged: bool, spare_flops: float = 0.0
) -> Iterator[Candidate]:
    """The interior point, and the exact solution that it leads to."""
    doubtful = program.hard and not separates(program.block, interior)
    if doubtful or run.exhausted or not run.finish:
        yield interior
    if run.finish and not run.exhausted:
        flops = spare_flops + (TIDY if converged and not doubtful else RESCUE)
        exact = finish(program, interior, run, flops)
        ranked = [exact, interior] if exact and exact.finished else [interior, exact]
        yield from filter(None, ranked)
