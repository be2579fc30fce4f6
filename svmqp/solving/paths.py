"""Solve for many values of C, starting each from the one before."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.builders.problems import Penalised, Problem
from svmqp.data.arrays import TINY, as_floats
from svmqp.errors import InputError
from svmqp.proof.candidate import Candidate
from svmqp.solving.solution import Solution
from svmqp.solving.solve import solve
from svmqp.solving.warm_start import starting_point

# Few shortfalls are out by more than this many deviations of all their errors.
_DEVIATIONS = 3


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
    solved: dict[float, Solution] = {}
    for value in sorted(problems, reverse=name == "lam"):
        if len(solved) >= 3 and problem.program.explicit:
            options["warm_start"] = _extrapolated(problems[value], list(solved.values())[-3:])
        options["warm_start"] = solved[value] = solve(problems[value], **options)
    return [solved[value] for value in values]


def _extrapolated(problem: Problem, recent: list[Any]) -> Candidate:
    """A start that goes on from three solutions, as Aitken's method does.

    A solution moves in proportion to C while that is small, and to 1/C once it is large. Either way
    each move is about a fixed multiple of the one before. What that misses gives the `band`.
    """
    pilot = problem.program.samples.pilot
    before, last = np.diff([pilot.shortfall(*each.point) for each in recent], axis=0)
    ratio = np.clip(last @ before / (before @ before + TINY), 0, 2)
    start: Any = starting_point(problem, recent[2])
    w, b = recent[1].point
    return replace(
        start,
        w=start.w + ratio * (start.w - w),
        b=start.b + ratio * (start.b - b),
        band=_DEVIATIONS * np.std(last - ratio * before),
    )
