"""Solve on all of a program's rows: interior-point steps, and then the exact finish."""

from collections.abc import Iterator

from svmqp.builders.program import Program
from svmqp.proof.candidate import Candidate, Listed
from svmqp.solvers.active_set import RESCUE, TIDY, finish
from svmqp.solvers.interior_point.mehrotra import Near, mehrotra
from svmqp.solvers.run import Run

# The hard margin is solved as a soft one whose C is this over the rows' mean square. A margin
# too thin for that is left to the active-set method.
_HARD_C = 1e14


def solve_whole(program: Program, run: Run, near: Near | None) -> Iterator[Candidate]:
    """Candidates for rows in memory, the most promising first."""
    yield from finished(program, run, *interior_solution(program, run, near))


def interior_solution(program: Program, run: Run, near: Near | None) -> tuple[Candidate, bool]:
    """The interior-point method's answer, and whether it converged."""
    block = program.block
    C = _HARD_C / (block.X.squared_norms().mean() or 1.0) if program.hard else program.C
    # Two more steps show plainly which rows are on the margin.
    target = max(1e-13, min(run.tol / 10, 1e-9) if run.finish else run.tol / 10)
    cost = C * block.weight
    (w, b, alpha), converged = mehrotra(block, cost, program.intercept, target, run, near)
    a = alpha / (program.alpha_scale * block.weight)
    return Candidate(w, b, Listed(block.index, a)), converged


def finished(
    program: Program, run: Run, interior: Candidate, converged: bool
) -> Iterator[Candidate]:
    doubtful = program.hard and program.block.shortfall(interior.w, interior.b).max() > 1e-3
    if doubtful or run.exhausted or not run.finish:
        yield interior
    if run.finish and not run.exhausted:
        factoring = 4 * min(*program.samples.shape, 1000) ** 3  # as much as was spent getting here
        flops = factoring + (TIDY if converged and not doubtful else RESCUE)
        exact = finish(program, interior, run, flops)
        ranked = [exact, interior] if exact and exact.finished else [interior, exact]
        yield from filter(None, ranked)
