"""The hard margin by constraint generation: of its many rows, only a few touch the margin."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmqp.data.samples import Block, join
from svmqp.program import Program
from svmqp.proof.candidate import Candidate
from svmqp.proof.judge import Judge
from svmqp.proof.totals import score_rounding
from svmqp.solvers.interior_point.splitting import Shortfall, max_gathered_rows
from svmqp.solvers.interior_point.whole import (
    NEARLY_OUTSIDE,
    interior_solution,
    polished,
    separates,
)
from svmqp.solvers.run import Run

# A round adds this many rows: a few times the support, so that five to ten rounds do.
_BATCH, _BATCH_A_FEATURE, _MAX_ROUNDS = 400, 3, 60
# The first round has the rows within this of a warm start's margin.
_WARM_LEAD = 0.1
# While some row falls this far short, an inexact plane finds the next rows as well as an exact one.
_BADLY_SERVED = 0.2
# But it may drop rows that matter, and go round in circles. So that shortfall must keep shrinking.
_IMPROVEMENT = 0.7


def add_violators(program: Program, run: Run) -> Iterator[Candidate]:
    """Solve on a few rows, add the rows that this plane serves worst, and repeat."""
    samples, d = program.samples, program.samples.shape[1]
    batch = _BATCH_A_FEATURE * d + _BATCH if program.in_memory else max_gathered_rows(d) // 8
    rows = samples.subsample(batch)
    if run.start is not None:
        rows = _union(rows, samples.highest(Shortfall(run.start.w, run.start.b, _WARM_LEAD), batch))
    inexact = run.start is None and program.in_memory  # on Dask, one more pass would cost too much
    worst = np.inf
    for _ in range(_MAX_ROUNDS):
        rows = replace(rows, weight=np.ones(len(rows.y)))
        small = replace(program, samples=rows)
        found = interior_solution(small, run, None, inexact=inexact)
        interior, candidates = found.candidate, polished(small, run, found)
        # The polish can wait for the last round, unless it is needed to separate these rows.
        separated = separates(rows, interior) and not run.exhausted
        if not (separated or program.in_memory or run.exhausted):
            yield from _conflict_among_few(small, run)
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
        if worst <= allowed and not inexact:
            yield from [] if separated else [candidate]
            yield from candidates
            return
        keep = max(batch // 2, np.count_nonzero(m > -NEARLY_OUTSIDE))
        inexact = inexact and _BADLY_SERVED < worst < _IMPROVEMENT * before
        rows = _union(rows.take(np.sort(np.argsort(-m)[:keep])), added)
    yield candidate


def _conflict_among_few(gathered: Program, run: Run) -> Iterator[Candidate]:
    """A candidate that is known to lead to a witness, if the rows in memory give one.

    A witness is sought among the rows with the largest multipliers. Of thousands in conflict those
    are the most misclassified, which the opposite plane separates, so the search would fail and
    waste its passes over the partitions. A working set in memory is small enough to search whole.
    """
    judge = Judge(gathered, run.tol, lambda: run.out_of_time)
    for candidate in add_violators(gathered, run):
        judge.examine(candidate)
        if judge.overlap is not None:
            yield candidate
        if judge.decided or run.exhausted:
            return


def _union(first: Block, second: Block) -> Block:
    both = join([first, second])
    return both.take(np.unique(both.index, return_index=True)[1])
