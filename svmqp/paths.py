"""Solve for many values of C, predicting each solution from those before it."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from svmqp.builders.problems import Problem
from svmqp.data.arrays import Array, as_floats
from svmqp.dispatch import listed_multipliers, solve
from svmqp.errors import InputError
from svmqp.proof.candidate import Candidate
from svmqp.solution import Solution

# A solution is nearly a polynomial in C while C is small, and in 1/C once it is large.
_AXES: tuple[Callable[[Array], Array], ...] = (np.positive, np.log, np.reciprocal)
_MOST_POINTS = 3


def path(
    problem: Problem,
    *,
    C: Iterable[float] | None = None,
    lam: Iterable[float] | None = None,
    **options: Any,
) -> list[Solution]:
    """One warm-started solution for each value of `C` or of `lam`. `options` go to `solve`."""
    if not hasattr(problem, "with_penalty"):
        raise InputError("path needs a problem that has a C or lam to vary, such as SoftMargin.")
    if (C is None) == (lam is None):
        raise InputError("Give path a list of values for either C or lam.")
    name, given = ("lam", lam) if C is None else ("C", C)
    values = as_floats(list(given) if np.iterable(given) else [given], name).tolist()
    problems = {value: problem.with_penalty(**{name: value}) for value in values}
    solved: dict[float, Solution] = {}
    start = options.pop("warm_start", None)
    for value in sorted(problems, reverse=name == "lam"):
        if solved:
            start = _predicted(problems[value], list(solved.values())[-_MOST_POINTS - 1 :])
        solved[value] = solve(problems[value], warm_start=start, **options)
    return [solved[value] for value in values]


def _predicted(problem: Problem, earlier: list[Solution]) -> Candidate | Solution:
    """Extrapolate by the polynomial that would best have predicted the last solution."""
    C = np.array([each.program.C for each in (*(s.problem for s in earlier), problem)])
    points = np.array([np.append(*solution.point) for solution in earlier if solution.point])

    probe = problem.program.samples.subsample(64) if problem.program.explicit else None

    def miss(rule: tuple[Any, int]) -> float:
        """The root mean square error in the scores of a few rows."""
        axis, count = rule
        error = _lagrange(axis(C[-count - 2 : -1])) @ points[-count - 1 : -1] - points[-1]
        error = error if probe is None else probe.X.scores(error[:-1]) + error[-1]
        return float(np.nan_to_num(np.sqrt(np.mean(error**2)), nan=np.inf))

    rules = [(axis, count) for count in range(1, len(earlier)) for axis in _AXES]
    with np.errstate(all="ignore"):
        misses = {rule: miss(rule) for rule in rules}
        axis, count = best = min(rules, key=misses.__getitem__, default=(np.log, 1))
        shares = _lagrange(axis(C[-count - 1 :]))
    if not np.abs(shares).sum() < 50:  # the values are too unevenly spaced to extrapolate
        return earlier[-1]
    u = shares @ points[-count:]
    start = Candidate(u[:-1], u[-1], doubt=min(misses.get(best, np.inf), Candidate.doubt))
    if not (problem.program.in_memory and problem.program.piecewise_linear):
        return start
    alphas = [solution.alpha for solution in earlier[-count:]]
    listed = cache(lambda: listed_multipliers(problem.program, shares @ alphas))  # few backends ask
    return replace(start, multipliers=lambda block: listed()(block))


def _lagrange(nodes: Array) -> Array:
    """The weights of the values at nodes[:-1] in their polynomial's value at nodes[-1]."""
    known, others = nodes[:-1], ~np.eye(len(nodes) - 1, dtype=bool)
    return np.prod((nodes[-1] - known) / (known[:, None] - known), axis=1, where=others)
