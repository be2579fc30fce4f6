"""Multipliers for an outside solver's point.

A cone solver's own multipliers, and those of an approximated loss, seldom fit the certificate's
form well enough to prove its point good. A native backend's do, and the point is left as it is.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import cached_property

import numpy as np

from svmqp.data.arrays import Array
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed
from svmqp.proof.judge import Judge
from svmqp.solvers import plan
from svmqp.solvers.run import Run

# What helps an outside solver, a native solve or a stand-in's, is done to this share of the
# tolerance. That leaves the rest to the point.
SHARE_OF_TOL = 0.01


class Lender:
    """Turns an outside solver's answers into candidates.

    The multipliers cost a solve of their own, which is made once. Where the solver's own may do, it
    is put off until they fail. Otherwise it is made now, for the solver may use up all the time.
    """

    def __init__(self, program: Program, run: Run) -> None:
        self.program = program
        self.run = run
        self.own_may_do = program.quadratic is not None and not program.constraints
        if not self.own_may_do:
            self.reference  # noqa: B018

    def candidates(self, w: Array, b: float, alpha: Array | None = None) -> Iterator[Candidate]:
        program = self.program
        if alpha is not None and self.own_may_do:
            yield Candidate(w, b, Listed.of(program, alpha))
        yield self.lent(w, b)

    def lent(self, w: Array, b: float) -> Candidate:
        return self.reference.moved_to(w, b, self.program.loss)

    @cached_property
    def reference(self) -> Candidate:
        program = self.program
        run = self.run
        aside = Run(SHARE_OF_TOL * run.tol, time_limit=run.time_limit, began=run.began)
        judge = Judge(program, aside.tol, aside.deadline)
        # A comparison, which has no polish, times the backend's own work.
        with nullcontext() if run.polish else run.off_the_clock():
            for candidate in plan.solve(program, aside):
                judge.examine(candidate)
                if judge.decided or aside.exhausted:
                    break
        if judge.best is None:
            return Candidate(np.zeros(program.block.shape[1]), 0.0)
        return judge.best.candidate
