"""The squared loss of exact rows is its own quadratic model, so one Newton step minimises it.

That step solves the normal equations, which square the condition number. More steps with the same
Hessian win the digits back: this is iterative refinement (Björck, 1996).
"""

from collections.abc import Iterator

import numpy as np

from svmqp.program import Program
from svmqp.program.evaluation import evaluate
from svmqp.proof.candidate import Candidate
from svmqp.solvers.newton.dense import model_minimum
from svmqp.solvers.newton.wide import needs_no_hessian
from svmqp.solvers.numerics.linear_systems import bordered_gram
from svmqp.solvers.run import Run

# Each step gains the digits that the Hessian's condition number leaves of float64's sixteen.
_STEPS = 4
# After a step that changes each weight by under this share, the next would be only rounding.
_SETTLED = 1e-9


def is_squared(program: Program) -> bool:
    """Whether each row's two terms make one parabola."""
    shape = None if program.mixed else program.quadratic
    paired = not (program.in_memory and program.explicit) or program.block.X.copies == 2
    return shape is not None and shape.cap == np.inf and paired and not program.samples.margin


def applies(program: Program) -> bool:
    return is_squared(program) and not needs_no_hessian(program)


def solve(program: Program, run: Run) -> Iterator[Candidate]:
    """A small problem settles before it offers a candidate, since steps cost so little."""
    assert program.quadratic is not None
    gram = program.samples.reduce(lambda block: bordered_gram(block.X, block.weight))
    curvature = program.C / program.quadratic.softness / 2  # one of a row's terms is curved
    H = curvature * gram + np.diag(np.append(program.l2, 0))
    u = np.append(program.constraints.restored(np.zeros(len(H) - 1)), 0)
    mu = None
    for left in reversed(range(_STEPS)):
        if run.exhausted:
            return
        run.count("newton", u)
        delta, mu, _ = model_minimum(program, H, evaluate(program, u, 0.0), mu, run)
        u = u + delta
        if program.is_large or not left or (np.abs(delta) <= _SETTLED * np.abs(u)).all():
            yield Candidate(u[:-1], u[-1], mu=mu)
