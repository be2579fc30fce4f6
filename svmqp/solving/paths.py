"""Solve for many values of C, starting each from the one before."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from svmqp.builders.problems import Penalised, Problem
from svmqp.data.arrays import as_floats
from svmqp.data.rows import CHUNK_CELLS
from svmqp.errors import InputError
from svmqp.runtime.resources import side_by_side
from svmqp.solvers.plan import begins_by_descent
from svmqp.solving.solution import Solution
from svmqp.solving.solve import solve
from svmqp.solving.warm_start import next_on_path

# A solve on fewer cells than this is mostly Python, which two threads cannot share.
_WORTH_A_THREAD = CHUNK_CELLS // 4


def path(
    problem: Problem,
    *,
    C: Iterable[float] | None = None,
    lam: Iterable[float] | None = None,
    **options: Any,
) -> list[Solution]:
    """One warm-started solution for each value of `C` or of `lam`. `options` go to `solve`."""
    if not isinstance(problem, Penalised):
        raise InputError(
            "path needs a problem that has a C or lam to vary, such as SoftMargin. For a QP or a "
            "cvxpy model, edit it and call solve again, with warm_start."
        )
    if (C is None) == (lam is None):
        raise InputError("Give path a list of values for either C or lam.")
    name, given = ("lam", lam) if C is None else ("C", C)
    values = as_floats(list(given) if np.iterable(given) else [given], name).tolist()
    problems = {value: problem.with_penalty(**{name: value}) for value in values}
    waiting = sorted(problems, reverse=name == "lam")
    solved: dict[float, Solution] = {}
    first_start = options.pop("warm_start", None)

    def job(problem: Problem) -> Callable[[], Solution]:
        start = next_on_path(problem, list(solved.values())) if solved else first_start
        return partial(solve, problem, warm_start=start, **options)

    at_once = 2 if _worth_pairing(problem, options) else 1
    while waiting:
        now = waiting[: at_once if solved else 1]
        solved.update(zip(now, side_by_side(*(job(problems[v]) for v in now)), strict=True))
        del waiting[: len(now)]
    return [solved[value] for value in values]


def _worth_pairing(problem: Problem, options: dict[str, Any]) -> bool:
    """Coordinate descent fills one core, and gains little from a nearer start: run two at once."""
    plain = (
        options.get("backend", "auto") == "auto" and not {"progress", "callback"} & options.keys()
    )
    program = problem.program
    return plain and begins_by_descent(program) and program.block.X.cells > _WORTH_A_THREAD
