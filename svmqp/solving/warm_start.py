"""Turn a Solution, a Model or a pair (w, b) into the candidate that a backend starts from."""

from functools import partial
from typing import Any

from svmqp.builders.presolve import Presolved
from svmqp.builders.problems import Problem
from svmqp.data.arrays import Array
from svmqp.data.samples import Block
from svmqp.errors import InputError
from svmqp.model import Model
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed
from svmqp.solving.qp_solution import QPSolution
from svmqp.solving.solution import Solution


def starting_point(problem: Problem, warm_start: Any) -> Candidate | None:
    """The warm start as a candidate, marked `polished` if it may already solve this problem."""
    if isinstance(warm_start, Candidate | None):
        return warm_start
    if isinstance(warm_start, Solution) and warm_start.point is None:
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
    return Candidate(w, b, partial(_slopes, warm_start, program), mu=mu, polished=same)


def _slopes(earlier: Solution, program: Program, block: Block) -> Array:
    """The a that stands for the earlier α."""
    return Listed.of(program, earlier.problem.by_term(earlier.alpha))(block)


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
