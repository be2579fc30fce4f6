"""The hard margin by constraint generation: of its many rows, only a few touch the margin.

1. Solve on a few rows. If no plane separates them, none separates all: stop.
2. Find the rows that this plane serves worst. If it serves them as well as its own, stop.
3. Drop the rows that are well clear of the margin, add those worst ones, and go back to 1.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.samples import Block, join, max_gathered_rows
from svmqp.program import Program
from svmqp.proof.candidate import Candidate
from svmqp.proof.judge import Judge
from svmqp.proof.totals import score_rounding
from svmqp.solvers.interior_point.central_path import follow_path
from svmqp.solvers.numerics.polish import NEARLY_OUTSIDE, exact_first, separates
from svmqp.solvers.run import Run

# In memory a round adds this many rows, and three for each feature: a few times the support, so
# that five to ten rounds do.
_BATCH = 400
_MAX_ROUNDS = 60


def add_violators(program: Program, run: Run) -> Iterator[Candidate]:
    samples = program.samples
    d = samples.shape[1]
    batch = 3 * d + _BATCH if program.in_memory else max_gathered_rows(d) // 8
    rows = samples.subsample(batch)
    if run.start is not None:
        rows = _union(rows, samples.highest(partial(_nearness, run.start), batch))
    for _ in range(_MAX_ROUNDS):
        rows = replace(rows, weight=np.ones(len(rows.y)))
        small = replace(program, samples=rows)
        plane = follow_path(small, run)
        candidates = exact_first(small, run, plane)
        if run.exhausted or not separates(rows, plane):
            if not (program.in_memory or run.exhausted):
                yield from _conflict_among_few(small, run)
            for plane in candidates:  # the polish may yet separate them
                yield plane
                if separates(rows, plane):
                    break
            else:
                return

        added = samples.highest(partial(_nearness, plane), batch)
        m = rows.shortfall(plane.w, plane.b)
        worst = added.shortfall(plane.w, plane.b).max(initial=-np.inf)
        if worst <= max(m.max(), 0) + score_rounding(small, plane):
            yield from candidates
            return

        keep = max(batch // 2, np.count_nonzero(m > -NEARLY_OUTSIDE))
        rows = _union(rows.take(np.sort(np.argsort(-m)[:keep])), added)
    yield plane


def _nearness(plane: Candidate, block: Block) -> Array:
    """Positive for the rows worth adding. The next plane may meet those just outside the margin."""
    return block.shortfall(plane.w, plane.b) + 1


def _conflict_among_few(gathered: Program, run: Run) -> Iterator[Candidate]:
    """A candidate that is known to lead to a witness, if the rows in memory give one.

    A witness is sought among the rows with the largest multipliers. Of thousands in conflict those
    are the most misclassified, which the opposite plane separates, so the search would fail and
    waste its passes over the partitions. A working set in memory is small enough to search whole.
    """
    judge = Judge(gathered, run.tol, run.deadline)
    for candidate in add_violators(gathered, run):
        judge.examine(candidate)
        if judge.overlap is not None:
            yield candidate
        if judge.decided or run.exhausted:
            return


def _union(first: Block, second: Block) -> Block:
    both = join([first, second])
    return both.take(np.unique(both.index, return_index=True)[1])
