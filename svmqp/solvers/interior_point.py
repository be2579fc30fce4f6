"""The hard and soft margins by an interior-point method, on a working set if there are many rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmqp.builders.program import Program
from svmqp.data.arrays import Array
from svmqp.data.samples import Block, join
from svmqp.proof.bounds import score_rounding
from svmqp.proof.candidate import Candidate, Listed
from svmqp.solvers.active_set import RESCUE, TIDY, finish
from svmqp.solvers.mehrotra import mehrotra
from svmqp.solvers.multilevel import approach, settle
from svmqp.solvers.run import Run
from svmqp.solvers.working_set import Inside, Shortfall, max_gathered_rows, nearest_band, split

_MAX_ROUNDS = 60
# The hard margin is solved as a soft one whose C is this over the rows' mean square. A margin
# too thin for that is left to the active-set method.
_HARD_C = 1e14


def solve(program: Program, run: Run) -> Iterator[Candidate]:
    n, d = program.samples.shape
    if program.in_memory and n <= (4 if program.hard else 10) * d + 1000:
        yield from _solve_whole(program, run, _near(run.start, program))
    elif program.hard:
        yield from _add_violators(program, run)
    else:
        yield from _fold_the_rest(program, run)


def _near(start: Candidate | None, program: Program) -> tuple[Array, float, float] | None:
    return None if start is None or program.hard else (start.w, start.b, 0.3)


def _solve_whole(
    program: Program, run: Run, near: tuple[Array, float, float] | None
) -> Iterator[Candidate]:
    """Candidates for rows in memory, the most promising first."""
    block = program.block
    C = _HARD_C / (block.X.squared_norms().mean() or 1.0) if program.hard else program.C
    # Two more steps show plainly which rows are on the margin.
    target = max(1e-13, min(run.tol / 10, 1e-9) if run.finish else run.tol / 10)
    (w, b, alpha), converged = mehrotra(
        block, C * block.weight, program.intercept, target, run, near
    )
    interior = Candidate(w, b, Listed(block.index, alpha / (program.alpha_scale * block.weight)))
    doubtful = program.hard and block.shortfall(w, b).max() > 1e-3
    if doubtful or run.exhausted or not run.finish:
        yield interior
    if run.finish and not run.exhausted:
        exact = finish(program, interior, run, TIDY if converged and not doubtful else RESCUE)
        ranked = [exact, interior] if exact and exact.finished else [interior, exact]
        yield from filter(None, ranked)


def _add_violators(program: Program, run: Run) -> Iterator[Candidate]:
    """Solve on a few rows, add the rows that this plane serves worst, and repeat."""
    samples, d = program.samples, program.samples.shape[1]
    batch = 3 * d + 100 if program.in_memory else max_gathered_rows(d) // 8
    rows = samples.subsample(batch)
    if run.start is not None:
        rows = _union(rows, samples.highest(Shortfall(run.start.w, run.start.b, 0.1), batch))
    for _ in range(_MAX_ROUNDS):
        rows = replace(rows, weight=np.ones(len(rows.y)))
        candidates = _solve_whole(replace(program, samples=rows), run, None)
        for candidate in candidates:
            m = rows.shortfall(candidate.w, candidate.b)
            if m.max() < 1e-3 and not run.exhausted:
                break
            yield candidate  # if these rows cannot be separated, neither can all
        else:
            return
        allowed = max(m.max(), 0) + score_rounding(replace(program, samples=rows), candidate)
        # Rows just outside the margin come too: the next plane is likely to meet them.
        added = samples.highest(Shortfall(candidate.w, candidate.b, 0.5), batch)
        if added.shortfall(candidate.w, candidate.b).max(initial=0) <= allowed:
            yield candidate
            yield from candidates
            return
        keep = max(batch, np.count_nonzero(m > -1e-3))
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
    samples, (n, d) = program.samples, program.samples.shape
    descent = approach(program, run)
    settle(descent, n)
    u = descent.minimiser
    if run.exhausted:
        yield descent.candidate()
        return
    reference = Inside(u[:-1], u[-1])
    size = int(4 * d + 0.4 * np.sqrt(n * d)) + 100
    size = size if program.in_memory else min(4 * size, max_gathered_rows(d) // 4)
    band, tried = (
        nearest_band(descent.guide or samples.subsample(20 * size), reference, size / n),
        [],
    )
    for _ in range(_MAX_ROUNDS):
        parts = split(
            samples, reference, band, tried, n if program.in_memory else max_gathered_rows(d)
        )
        if parts is None:
            return
        near = (reference.w, reference.b, min(band, 1.0))
        for found in _solve_whole(replace(program, samples=parts.with_means), run, near):
            candidate = replace(found, multipliers=parts.multipliers(found, reference))
            crossed = parts.crossed(program, reference, found) if program.in_memory else None
            if crossed and not run.exhausted:
                break
            yield candidate
            if crossed is None:
                crossed = parts.crossed(program, reference, found)
            if crossed:
                break
        if not crossed or run.exhausted:
            return
        if crossed <= len(parts.rows.y) + size:
            tried.append(Inside(found.w, found.b))
        if crossed > size / 20:
            band *= 2
    yield candidate
