"""Awkward kernel problems through every backend, judged by `tests.oracles.kernel_verdicts`.

python -m problems.benchmarks.kernel_cases
"""

import warnings
from collections import Counter

import numpy as np

import svmqp
from problems.benchmarks.measuring import heading, row
from tests.oracles.kernel_verdicts import KernelCase, verdict

OUTCOMES = ("right", "undecided", "false")
# An outside solver takes far longer to start than to solve, so it gets one case in this many.
OUTSIDE_ONE_IN = 8


def small_case(seed):
    """Up to 40 rows, in units from 1e-3 to 1e5, perhaps far from zero, repeated or on a grid."""
    rng = np.random.default_rng(seed)
    n, d = rng.choice([2, 4, 7, 15, 40]), rng.integers(1, 4)
    X = rng.standard_normal((n, d))
    y = np.sign(X[:, 0] ** 2 - 0.5 + X[:, -1] + rng.choice([0, 1]) * rng.standard_normal(n))
    y[:2] = -1, 1
    if rng.random() < 0.3:
        X = np.round(2 * X)
    if rng.random() < 0.5:
        X = (X + rng.choice([0, 3, 100], d)) * 10.0 ** rng.integers(-3, 4, d)
    C = None if rng.random() < 0.4 else 10.0 ** rng.uniform(-3, 5)
    gamma, intercept = 1 / (d * X.var() or 1), bool(rng.random() < 0.8)
    if rng.random() < 0.35:
        return KernelCase(X, y, C, gamma * 10.0 ** rng.integers(-3, 4), intercept=intercept)
    shape = rng.choice([gamma, 1.0]), int(rng.integers(1, 5)), rng.choice([0.0, 1.0])
    return KernelCase(X, y, C, *shape, intercept)


def long_case(seed):
    """One raw feature, such as an age or a price, with overlapping classes and a polynomial."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(rng.choice([450, 1500]))
    y = np.sign(x**2 - 0.7 + rng.standard_normal(len(x)))
    X = (x[:, None] + rng.choice([0, 3, 10])) * rng.choice([0.1, 1, 10])
    C = None if rng.random() < 0.2 else rng.choice([1.0, 120.0])
    shape = rng.choice([1 / X.var(), 1.0]), int(rng.integers(2, 5)), rng.choice([0.0, 1.0])
    return KernelCase(X, y, C, *shape)


def problem_of(case):
    kernel = svmqp.Kernel.rbf(case.gamma)
    if case.degree is not None:
        kernel = svmqp.Kernel.polynomial(case.degree, case.gamma, case.coef0)
    options = {"kernel": kernel, "fit_intercept": case.intercept}
    if case.C is None:
        return svmqp.HardMargin(case.X, case.y, **options)
    return svmqp.SoftMargin(case.X, case.y, C=case.C, **options)


def outcomes(small=400, long=24):
    """(backend, verdict) for each solve."""
    cases = [*map(small_case, range(small)), *map(long_case, range(long))]
    for number, case in enumerate(cases):
        problem = problem_of(case)
        by_all = number < small and number % OUTSIDE_ONE_IN == 0
        for backend in ["auto", *(svmqp.backends(problem) if by_all else [])]:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                solution = svmqp.solve(problem, backend, time_limit=5)
            yield backend, verdict(case, solution)


def verdicts(small=400, long=24):
    """Whether each solve is right, undecided or false."""
    return (outcome for _, outcome in outcomes(small, long))


if __name__ == "__main__":
    counts = Counter(outcomes())
    heading("Backend", "Right", "Undecided", "False claims")
    for name in dict.fromkeys(backend for backend, _ in counts):
        row(f"`{name}`", *(counts[name, outcome] for outcome in OUTCOMES))
