"""Multipliers for an outside solver's point.

A cone solver's own multipliers, and those of an approximated loss, seldom fit the certificate's
form well enough to prove its point good. Newton's do, and the point itself is left as it is.
"""

from collections.abc import Callable
from functools import partial

from svmqp.data.arrays import Array
from svmqp.program import Program
from svmqp.proof.candidate import Candidate
from svmqp.proof.judge import Judge
from svmqp.solvers import newton
from svmqp.solvers.run import Run


def borrow_multipliers(program: Program, run: Run) -> Callable[[Array, float], Candidate]:
    """(w, b) ↦ that point, with multipliers close to the optimal ones."""
    aside = Run(run.tol / 10, time_limit=run.time_limit, began=run.began)
    judge = Judge(program, aside.tol)
    for candidate in newton.solve(program, aside):
        judge.examine(candidate)
        if judge.optimal:
            break
    assert judge.best is not None
    return partial(judge.best.candidate.moved_to, loss=program.loss)
