"""The hard and soft margins by an interior-point method, on a working set if rows are many."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmqp.builders.program import Program
from svmqp.data.samples import Block, join
from svmqp.losses import SoftenedHinge
from svmqp.proof.candidate import Candidate, Listed
from svmqp.proof.totals import score_rounding
from svmqp.solvers.active_set import RESCUE, TIDY, finish
from svmqp.solvers.mehrotra import Near, mehrotra
from svmqp.solvers.multilevel import approach, levels, settle
from svmqp.solvers.run import Run
from svmqp.solvers.working_set import Crossing, Shortfall, max_gathered_rows, nearest_band, split

_MAX_ROUNDS = 60
# The hard margin is solved as a soft one whose C is this over the rows' mean square. A margin
# too thin for that is left to the active-set method.
_HARD_C = 1e14


def solve(program: Program, run: Run) -> Iterator[Candidate]:
    n, d = program.samples.shape
    few_rows = program.in_memory and n <= (4 if program.hard else 10) * d + 1000
    if not few_rows:
        yield from (_add_violators if program.hard else _fold_the_rest)(program, run)
    if few_rows and (start := run.start) is not None and not program.hard:
        yield from _solve_whole(program, run, Near(start.w, start.b, max(start.doubt, 1e-3)))
    # The shortcuts above can fail, and a cold start on all the rows is the sturdiest way.
    if few_rows or (program.in_memory and not program.hard):
        yield from _solve_whole(program, run, None)


def _solve_whole(program: Program, run: Run, near: Near | None) -> Iterator[Candidate]:
    """Candidates for rows in memory, the most promising first."""
    yield from _finished(program, run, *_interior(program, run, near))


def _interior(program: Program, run: Run, near: Near | None) -> tuple[Candidate, bool]:
    """The interior-point method's answer, and whether it converged."""
    block = program.block
    C = _HARD_C / (block.X.squared_norms().mean() or 1.0) if program.hard else program.C
    # Two more steps show plainly which rows are on the margin.
    target = max(1e-13, min(run.tol / 10, 1e-9) if run.finish else run.tol / 10)
    cost = C * block.weight
    (w, b, alpha), converged = mehrotra(block, cost, program.intercept, target, run, near)
    a = alpha / (program.alpha_scale * block.weight)
    return Candidate(w, b, Listed(block.index, a)), converged


def _finished(
    program: Program, run: Run, interior: Candidate, converged: bool
) -> Iterator[Candidate]:
    doubtful = program.hard and program.block.shortfall(interior.w, interior.b).max() > 1e-3
    if doubtful or run.exhausted or not run.finish:
        yield interior
    if run.finish and not run.exhausted:
        exact = finish(program, interior, run, TIDY if converged and not doubtful else RESCUE)
        ranked = [exact, interior] if exact and exact.finished else [interior, exact]
        yield from filter(None, ranked)


def _add_violators(program: Program, run: Run) -> Iterator[Candidate]:
    """Solve on a few rows, add the rows that this plane serves worst, and repeat."""
    samples, d = program.samples, program.samples.shape[1]
    batch = 3 * d + 400 if program.in_memory else max_gathered_rows(d) // 8
    rows = samples.subsample(batch)
    if run.start is not None:
        rows = _union(rows, samples.highest(Shortfall(run.start.w, run.start.b, 0.1), batch))
    for _ in range(_MAX_ROUNDS):
        rows = replace(rows, weight=np.ones(len(rows.y)))
        small = replace(program, samples=rows)
        interior, converged = _interior(small, run, None)
        candidates = _finished(small, run, interior, converged)
        # The finish can wait for the last round, unless it is needed to separate these rows.
        separated = rows.shortfall(interior.w, interior.b).max() < 1e-3 and not run.exhausted
        for candidate in [interior] if separated else candidates:
            m = rows.shortfall(candidate.w, candidate.b)
            if m.max() < 1e-3 and not run.exhausted:
                break
            yield candidate  # if these rows cannot be separated, neither can all
        else:
            return
        # Rows just outside the margin come too: the next plane is likely to meet them.
        added = samples.highest(Shortfall(candidate.w, candidate.b, 1.0), batch)
        allowed = max(m.max(), 0) + score_rounding(small, candidate)
        violated = added.shortfall(candidate.w, candidate.b) > allowed
        if not violated.any():
            yield from [] if separated else [candidate]
            yield from candidates
            return
        keep = max(batch // 2, np.count_nonzero(m > -1e-3))
        rows = _union(rows.take(np.sort(np.argsort(-m)[:keep])), added)
    yield candidate


def _union(first: Block, second: Block) -> Block:
    both = join([first, second])
    return both.take(np.unique(both.index, return_index=True)[1])


def _fold_the_rest(program: Program, run: Run) -> Iterator[Candidate]:
    """Keep the rows nearest the margin of a rough solution, and fold up the others.

    The loss of the folded rows is never overstated, so this small problem's multipliers bound the
    whole one. If no folded row has changed sides, its solution is the whole one's too.
    """
    samples, (n, d), start = program.samples, program.samples.shape, run.start
    size = int(4 * d + 0.4 * np.sqrt(n * d)) + 300
    if not program.in_memory:
        size = min(4 * size, max_gathered_rows(d) // 4)
    if start is not None and start.doubt * n < 1.5 * size:
        plane = Shortfall(start.w, start.b)
        size = int(np.clip(2.5 * start.doubt * n, 3 * d + 200, 3 * size))
    else:
        descent = approach(replace(program, loss=SoftenedHinge()), run)
        settle(descent, n)
        if run.exhausted:
            yield descent.candidate()
            return
        plane = Shortfall(descent.minimiser[:-1], descent.minimiser[-1])
    band = nearest_band(plane((levels(program) or [samples.subsample(20 * size)])[-1]), size / n)
    tried: list[Crossing] = []
    for _ in range(_MAX_ROUNDS):
        parts = split(program, plane, band, tried)
        if parts is None:
            return
        small = replace(program, samples=parts.with_means)
        interior, converged = _interior(small, run, Near(plane.w, plane.b, min(band, 1.0)))
        reach = samples.summary.extent.reach(interior.w - plane.w) + abs(interior.b - plane.b)
        crossing = Crossing(parts.reference, Shortfall(interior.w, interior.b), reach)
        # On Dask the count would cost a pass, as the certificate does, so that comes first.
        crossed = parts.count(program, crossing) if program.in_memory and reach > band else 0
        if not crossed or run.exhausted:
            for candidate in _finished(small, run, interior, converged):
                yield replace(candidate, multipliers=parts.multipliers(candidate))
                if crossed := parts.count(program, crossing):
                    break
        if not crossed or run.exhausted:
            return
        if crossed <= len(parts.rows.y) + size:
            tried.append(crossing)
        if crossed > size / 20:
            band *= 2
