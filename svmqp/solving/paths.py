"""Solve for many values of C, starting each from the one before."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from svmqp.builders.problems import Penalised, Problem
from svmqp.data.arrays import as_floats
from svmqp.errors import InputError
from svmqp.solving.solution import Solution
from svmqp.solving.solve import solve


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
    solved = {}
    for value in sorted(problems, reverse=name == "lam"):
        options["warm_start"] = solved[value] = solve(problems[value], **options)
    return [solved[value] for value in values]
