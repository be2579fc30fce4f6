"""Turn a Solution, a Model or a pair (w, b) into the candidate that a backend starts from."""

from functools import partial
from typing import Any

import numpy as np

from svmqp.builders.presolve import Presolved
from svmqp.builders.problems import Problem
from svmqp.data.arrays import Array
from svmqp.data.samples import Block
from svmqp.errors import InputError
from svmqp.model import Model
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed
from svmqp.solving.qp_solution import QPSolution
from svmqp.solving.solution import Solution, Status

# Few shortfalls move by more than this many times the root mean square of all their moves.
_DEVIATIONS = 3
# Values of C that ask for a longer move, in multiples of the last, are too unevenly spaced.
_LONGEST_LEAP = 10


def starting_point(problem: Problem, warm_start: Any) -> Candidate | None:
    """The warm start as a candidate, marked `polished` if it may already solve this problem."""
    if warm_start is None or isinstance(warm_start, Candidate):
        return warm_start
    if getattr(warm_start, "status", None) in (Status.INFEASIBLE, Status.UNBOUNDED):
        return None
    if isinstance(problem, Presolved) and isinstance(warm_start, QPSolution):
        # An edit can change which variables are slacks, and then the old point is of no use.
        fits = problem.shape[1] == warm_start.problem.shape[1]
        return Candidate(*_point(problem, warm_start)) if fits else None
    if isinstance(warm_start, Solution) and problem.kernel is not None:
        same_rows = warm_start.problem.program.samples is problem.program.samples
        warm_start = warm_start if same_rows else warm_start.model
    w, b = _point(problem, warm_start)
    if not isinstance(warm_start, Solution):
        return Candidate(w, b)
    program = problem.program
    earlier = warm_start.problem.program
    if not (program.in_memory and earlier.in_memory and program.shape == earlier.samples.shape):
        return Candidate(w, b)
    same = (earlier.C, earlier.loss, earlier.penalty) == (program.C, program.loss, program.penalty)
    mu = warm_start.mu if earlier.constraints.count == program.constraints.count else None
    return Candidate(w, b, partial(_slopes, [warm_start], [1.0], program), mu=mu, polished=same)


def next_on_path(problem: Problem, earlier: list[Solution]) -> Candidate | Solution:
    """Extrapolate from solutions at increasing C, as Aitken's method does.

    A solution moves in proportion to C while that is small, and to 1/C once it is large. Either way
    each move is about a fixed multiple of the one before. What that misses gives the `band`.
    """
    program = problem.program
    recent = earlier[-3:]
    if len(recent) < 3 or not program.explicit:
        return recent[-1]
    points = np.array([np.append(*each.point) for each in recent if each.point])
    strides = np.diff(np.log([each.problem.program.C for each in recent] + [program.C]))
    scores = program.samples.pilot.X.scores(points[:, :-1].T).T + points[:, -1:]
    with np.errstate(all="ignore"):
        before, last = np.diff(scores, axis=0) / strides[:2, None]
        ratio = np.clip(last @ before / (before @ before), 0, 2)
        share = ratio * strides[2] / strides[1]
        missed = np.sqrt(np.mean((last - ratio * before) ** 2)) * strides[2]
    if not share < _LONGEST_LEAP:
        return recent[-1]
    u = points[2] + share * (points[2] - points[1])
    slopes = partial(_slopes, recent[1:], [-share, 1 + share], program)
    band = _DEVIATIONS * missed / program.samples.target_scale[1]
    return Candidate(u[:-1], u[-1], slopes if program.in_memory else None, band=band)


def _slopes(
    solutions: list[Solution], shares: list[float], program: Program, block: Block
) -> Array:
    """The a for a combination of the solutions' α. Terms that were at their caps stay there."""
    last = solutions[-1].problem
    alphas = np.array([last.by_term(solution.alpha) for solution in solutions])
    a = program.to_slopes(shares @ alphas).clip(0)
    if program.piecewise_linear and not program.hard:
        a[np.isclose(alphas[-1], last.program.caps, atol=0)] = 1
    return Listed(program.block.index, a)(block)


def _point(problem: Problem, warm_start: Any) -> tuple[Array, float]:
    pair = warm_start
    if isinstance(warm_start, Solution):
        pair = warm_start.point
    elif isinstance(warm_start, Model):
        pair = problem.point_of(warm_start)
    try:
        w, b = pair
        return problem.checked_point(w, b)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"warm_start must be a Solution, a Model or a pair (w, b) for this problem: {error}"
        ) from None
