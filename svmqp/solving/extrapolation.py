"""Predict the solution at a larger C, by whichever polynomial best predicted the last one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from svmqp.builders.problems import Problem
from svmqp.data.arrays import Array
from svmqp.proof.candidate import Candidate, Listed
from svmqp.solving.solution import Solution
from svmqp.solving.warm_start import listed_slopes

# A solution is nearly a polynomial in C while C is small, and in 1/C once it is large.
_AXES: tuple[Callable[[float], float], ...] = (float, math.log, lambda C: 1 / C)
# A higher degree would fit the solutions' own error.
_MOST_POINTS = 3
# Weights larger than this in all mean that the values of C are too unevenly spaced to extrapolate.
_MOST_LEVERAGE = 100


class _Rule(NamedTuple):
    """The polynomial in axis(C) through the last few solutions."""

    axis: Callable[[float], float]
    points: int

    def shares(self, C: Sequence[float]) -> Array:
        """Lagrange's weights of the solutions at C[:-1] in the one at C[-1]."""
        *nodes, target = map(self.axis, C[-self.points - 1 :])
        if len(set(nodes)) < len(nodes):
            return np.full(len(C) - 1, np.inf)
        weights = [math.prod((target - b) / (a - b) for b in nodes if b != a) for a in nodes]
        return np.array([0.0] * (len(C) - 1 - self.points) + weights)

    def stretch(self, C: Sequence[float]) -> float:
        """What the error at C[-1] is proportional to."""
        return math.prod(math.log(C[-1] / node) for node in C[-self.points - 1 : -1])


def predicted(problem: Problem, earlier: list[Solution]) -> Candidate | Solution:
    """A warm start for `problem`, from solutions in order of increasing C."""
    earlier, program = earlier[-_MOST_POINTS - 1 :], problem.program
    C = [solution.problem.program.C for solution in earlier] + [program.C]
    points = np.array([np.append(*solution.point) for solution in earlier if solution.point])
    rule, doubt = _Rule(float, 1), Candidate.doubt
    with np.errstate(all="ignore"):
        if len(earlier) > 1:
            rule, miss = _best_rule(problem, C[:-1], points)
            doubt = min(doubt, miss * np.divide(rule.stretch(C), rule.stretch(C[:-1])))
        shares = rule.shares(C)
    if not np.abs(shares).sum() < _MOST_LEVERAGE:
        return earlier[-1]
    u = shares @ points
    start = Candidate(u[:-1], u[-1], doubt=doubt)
    if not (program.in_memory and program.quadratic):
        return start
    listed = cache(partial(_multipliers, problem, earlier, rule, C))  # few backends ask
    return replace(start, multipliers=lambda block: listed()(block))


def _best_rule(problem: Problem, C: list[float], points: Array) -> tuple[_Rule, float]:
    """The rule that best gives the last point from the others, and its error in a typical score."""
    program = problem.program
    if program.explicit:
        points = program.samples.pilot.X.scores(points[:, :-1].T).T + points[:, -1:]
    rules = [_Rule(float, 1)] + [_Rule(axis, k) for k in range(2, len(C)) for axis in _AXES]
    errors = np.array([rule.shares(C) for rule in rules]) @ points[:-1] - points[-1]
    misses = np.fmin(np.sqrt(np.mean(errors**2, axis=1)), np.inf)
    return rules[misses.argmin()], float(misses.min()) / program.samples.target_scale[1]


def _multipliers(problem: Problem, earlier: list[Solution], rule: _Rule, C: list[float]) -> Listed:
    """Predict α by the rule, if the rule predicted the last α well.

    Otherwise the last α is scaled in proportion to C, which keeps capped rows at their cap.
    """
    alphas = np.array([solution.alpha for solution in earlier])
    alpha = alphas[-1] * (C[-1] / C[-2])
    if len(earlier) > 1:
        guesses = [rule.shares(C[:-1]) @ alphas[:-1], alphas[-2] * (C[-2] / C[-3])]
        by_rule, by_growth = np.abs(guesses - alphas[-1]).sum(axis=1)
        if by_rule < by_growth / 2:
            alpha = rule.shares(C) @ alphas
    return listed_slopes(problem, alpha)
