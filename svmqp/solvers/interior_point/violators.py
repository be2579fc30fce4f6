"""The hard margin on many rows, of which only a few touch the margin."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmqp.data.samples import Block, join
from svmqp.program import Program
from svmqp.proof.candidate import Candidate
from svmqp.proof.totals import score_rounding
from svmqp.solvers.interior_point.splitting import Shortfall, max_gathered_rows
from svmqp.solvers.interior_point.whole import finished, interior_solution, separates
from svmqp.solvers.run import Run

_MAX_ROUNDS = 60
# While some row falls this far short, a rough plane finds the next rows as well as an exact one.
_BADLY_SERVED = 0.2
# But it may drop rows that matter, and go round in circles. So that shortfall must keep shrinking.
_IMPROVEMENT = 0.7


def add_violators(program: Program, run: Run) -> Iterator[Candidate]:
    """Solve on a few rows, add the rows that this plane serves worst, and repeat."""
    samples, d = program.samples, program.samples.shape[1]
    batch = 3 * d + 400 if program.in_memory else max_gathered_rows(d) // 8
    rows = samples.subsample(batch)
    if run.start is not None:
        rows = _union(rows, samples.highest(Shortfall(run.start.w, run.start.b, 0.1), batch))
    rough = run.start is None and program.in_memory  # on Dask, one more pass would cost too much
    worst = np.inf
    for _ in range(_MAX_ROUNDS):
        rows = replace(rows, weight=np.ones(len(rows.y)))
        small = replace(program, samples=rows)
        interior, converged = interior_solution(small, run, None, rough=rough)
        candidates = finished(small, run, interior, converged)
        # The finish can wait for the last round, unless it is needed to separate these rows.
        separated = separates(rows, interior) and not run.exhausted
        for candidate in [interior] if separated else candidates:
            if separates(rows, candidate) and not run.exhausted:
                break
            yield candidate  # if these rows cannot be separated, neither can all
        else:
            return
        # Rows just outside the margin come too: the next plane is likely to meet them.
        added = samples.highest(Shortfall(candidate.w, candidate.b, 1.0), batch)
        m = rows.shortfall(candidate.w, candidate.b)
        allowed = max(m.max(), 0) + score_rounding(small, candidate)
        before, worst = worst, added.shortfall(candidate.w, candidate.b).max(initial=-np.inf)
        if worst <= allowed and not rough:
            yield from [] if separated else [candidate]
            yield from candidates
            return
        keep = max(batch // 2, np.count_nonzero(m > -1e-3))
        rough = rough and _BADLY_SERVED < worst < _IMPROVEMENT * before
        rows = _union(rows.take(np.sort(np.argsort(-m)[:keep])), added)
    yield candidate


def _union(first: Block, second: Block) -> Block:
    both = join([first, second])
    return both.take(np.unique(both.index, return_index=True)[1])
