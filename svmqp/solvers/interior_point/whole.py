"""Solve on all of a program's terms: interior-point steps, and then the polish."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from svmqp.data.rows import CHUNK_CELLS
from svmqp.data.samples import Block
from svmqp.program import Program
from svmqp.proof.candidate import Candidate
from svmqp.solvers.interior_point.central_path import Near, follow_path, vertex
from svmqp.solvers.interior_point.kkt_system import KKTSystem
from svmqp.solvers.numerics.active_set import RESCUE, TIDY, can_polish, polish
from svmqp.solvers.numerics.linear_systems import newton_system, orthogonal_system
from svmqp.solvers.numerics.snapping import snapped
from svmqp.solvers.run import Run

# An inexact plane that separates its rows, and is within this gap, shows which rows to add next.
_INEXACT_GAP = 0.3
# Two steps past the usual tolerance show plainly which terms are at their kinks.
_CLEAR_GAP = 1e-9
# Rounding stops the method about here.
_LEAST_GAP = 1e-13
# The hard margin is a soft one with this C, over the rows' mean squared length. A careful solve
# has the digits for a larger one.
_HARD_C, _CAREFUL_HARD_C = 1e14, 1e26
# The first α, in the same unit. It falls much faster than it grows, so a soft margin's is high.
_FIRST_HARD_ALPHA, _FIRST_SOFT_ALPHA = 1e3, 1e9
# A QR factor may cost this many flops a step. A narrow one runs no faster than one of this width.
_CAREFUL_FLOPS, _EFFICIENT_WIDTH = 2e9, 250
# A row this near the margin counts as outside it, while the plane is still an interior point.
NEARLY_OUTSIDE = 1e-3


class Interior(NamedTuple):
    """The method's answer; and if weights have kinks or bounds, its point moved onto them."""

    candidate: Candidate
    converged: bool
    vertex: Candidate | None


def solve_whole(program: Program, run: Run, near: Near | None = None) -> Iterator[Candidate]:
    """Candidates for terms in memory, the most promising first."""
    yield from polished(program, run, interior_solution(program, run, near))


def solve_carefully(program: Program, run: Run) -> Iterator[Candidate]:
    """The last resort for a thin margin among badly scaled columns, if it is affordable."""
    n, d = program.samples.shape
    dense_or_small = n * d <= max(CHUNK_CELLS, program.block.X.cells * program.block.X.copies)
    if dense_or_small and (n + d) * d * max(d, _EFFICIENT_WIDTH) <= _CAREFUL_FLOPS:
        yield from polished(program, run, interior_solution(program, run, None, careful=True))


def interior_solution(
    program: Program, run: Run, near: Near | None, careful: bool = False, inexact: bool = False
) -> Interior:
    """A `careful` solve uses QR factors. An `inexact` one may stop once it separates the rows."""
    unit = 1 / (program.block.X.squared_norms().mean() or 1.0)
    linear, hard_C = (orthogonal_system, _CAREFUL_HARD_C) if careful else (newton_system, _HARD_C)
    system = KKTSystem(program, linear, hard_C * unit)
    start = near or unit * (_FIRST_HARD_ALPHA if program.hard else _FIRST_SOFT_ALPHA)
    target = max(_LEAST_GAP, min(run.tol / 10, _CLEAR_GAP if run.polish or system.l1 else 1.0))
    best = follow_path(system, start, target, _INEXACT_GAP * inexact, run)
    found = system.terms.candidate(best.u[:-1], best.u[-1], best.positive[0])
    if not len(system.of_weights.y) or best.gap > NEARLY_OUTSIDE:
        return Interior(found, best.gap <= target, None)
    u = vertex(system, best)
    return Interior(found, best.gap <= target, replace(found, w=u[:-1], b=u[-1], polished=True))


def separates(rows: Block, plane: Candidate) -> bool:
    return bool(rows.shortfall(plane.w, plane.b).max() < NEARLY_OUTSIDE)


def polished(
    program: Program, run: Run, interior: Interior, spare_flops: float = 0.0
) -> Iterator[Candidate]:
    """The interior point, and the exact solution that it leads to."""
    found = interior.candidate
    if not can_polish(program):
        if interior.vertex is not None:
            yield interior.vertex
            yield from snapped(program, found)
        yield found
        return
    doubtful = program.hard and not separates(program.block, found)
    if doubtful or run.exhausted or not run.polish:
        yield found
    if run.polish and not run.exhausted:
        flops = spare_flops + (TIDY if interior.converged and not doubtful else RESCUE)
        exact = polish(program, found, run, flops)
        best_first = [exact, found] if exact and exact.polished else [found, exact]
        yield from filter(None, best_first)
