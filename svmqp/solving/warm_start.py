"""Turn a Solution, a Model or a pair (w, b) into the candidate that a backend starts from."""

from typing import Any

import numpy as np

from svmqp.builders.problems import Problem
from svmqp.data.arrays import Array
from svmqp.errors import InputError
from svmqp.model import Model
from svmqp.proof.candidate import Candidate, Listed
from svmqp.solving.solution import Solution, Status


def starting_point(problem: Problem, warm_start: Any) -> Candidate | None:
    """The warm start as a candidate, marked `polished` if it may already solve this problem."""
    if warm_start is None or isinstance(warm_start, Candidate):
        return warm_start
    if getattr(warm_start, "status", None) is Status.INFEASIBLE:
        return None
    if isinstance(warm_start, Solution) and problem.kernel is not None:
        same_rows = warm_start.problem.program.samples is problem.program.samples
        warm_start = warm_start if same_rows else warm_start.model
    w, b = _point(problem, warm_start)
    if not isinstance(warm_start, Solution):
        return Candidate(w, b)
    program, earlier = problem.program, warm_start.problem.program
    if not (
        program.in_memory and earlier.in_memory and program.samples.shape == earlier.samples.shape
    ):
        return Candidate(w, b)
    same = (earlier.C, earlier.loss, earlier.penalty) == (program.C, program.loss, program.penalty)
    mu = warm_start.mu if earlier.constraints.count == program.constraints.count else None
    a = listed_slopes(warm_start.problem, warm_start.alpha)
    return Candidate(w, b, a, mu=mu, polished=same)


def listed_slopes(problem: Problem, alpha: Array) -> Listed:
    """The a that stand for the rows' α, or for the nearest that are in range."""
    program = problem.program
    cap = np.inf if program.hard or program.loss.quadratic is None else program.loss.quadratic.cap
    return Listed(program.block.index, np.clip(program.to_slopes(problem.by_term(alpha)), 0, cap))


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
