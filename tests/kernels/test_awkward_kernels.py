"""Kernels whose values cancel by many digits, judged in decimal arithmetic."""

from dataclasses import replace

import numpy as np
import pytest

from problems.benchmarks.kernel_cases import problem_of, verdicts
from problems.benchmarks.workloads import tall
from svmqp import ConvergenceWarning, HardMargin, Kernel, SoftMargin, solve
from tests.oracles.kernel_verdicts import KernelCase, verdict

SEVEN = np.array([[1.0, 0], [0, 1], [0, -1], [-1, 0], [0, 2], [0, -2], [-2, 0]])
SEVEN_SIGNS = np.array([-1.0, -1, -1, 1, 1, 1, 1])


@pytest.mark.parametrize("backend", ["smo", "cvxopt", "cvxpy", "projected_gradient"])
@pytest.mark.parametrize("unit", [1, 4, 1 / 8])
def test_every_backend_returns_the_hard_margin_in_the_users_units(backend, unit):
    case = KernelCase(SEVEN * unit, SEVEN_SIGNS, None, 1.0, 2, unit**2)
    solution = solve(problem_of(case), backend)
    assert verdict(case, solution) == "right"
    assert solution.objective * unit**4 == pytest.approx(38 / 27)


def test_the_oracle_refuses_a_kernel_term_that_is_off():
    case = KernelCase(SEVEN, SEVEN_SIGNS, None, 1.0, 2, 1.0)
    solution = solve(problem_of(case))
    w, b = solution.point
    assert verdict(case, replace(solution, point=(w * 1.001, b))) == "false"


@pytest.mark.parametrize("C", [None, 1.0])
@pytest.mark.parametrize("gamma", [1.0, 3e-10])
def test_two_raw_rows(C, gamma):
    case = KernelCase(np.array([[3, 8e4], [5, 8e4]]), np.array([-1.0, 1]), C, gamma, 2, 1.0)
    assert verdict(case, solve(problem_of(case))) == "right"


@pytest.mark.parametrize(("centre", "spread", "gamma"), [(0, 3, 1), (50, 15, 1 / 225), (20, 5, 1)])
def test_one_raw_feature_at_degree_four(rng, centre, spread, gamma):
    x = rng.standard_normal(1500)
    y = np.sign(x**2 - 0.7 + rng.standard_normal(len(x)))
    case = KernelCase(centre + spread * x[:, None], y, 120.0, gamma, 4, 1.0)
    assert verdict(case, solve(problem_of(case))) == "right"


def test_no_generated_case_is_false():
    found = list(verdicts(small=8, long=0))
    assert "false" not in found and found.count("right") >= len(found) - 1


def test_a_margin_too_thin_to_prove_is_bounded_and_given_up(rng):
    X = rng.standard_normal((1500, 2))
    problem = HardMargin(X, X[:, 0] > rng.standard_normal(1500), kernel=Kernel.rbf())
    with pytest.warns(ConvergenceWarning, match="at most.*SoftMargin"):
        solution = solve(problem, max_iter=200_000)
    assert solution.stats.iterations < 200_000 and (2 * solution.certificate.lower) ** -0.5 < 1e-5


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_a_working_set_on_which_pair_steps_crawl_is_relieved(loss, intercept):
    X, y = tall(600, 3)
    problem = SoftMargin(X, y, C=1e4, loss=loss, fit_intercept=intercept, kernel=Kernel.rbf())
    found = solve(problem)
    assert (found.status, found.stats.methods) == ("optimal", ("smo",))
    assert found.stats.iterations < 300_000
    assert found.objective == pytest.approx(solve(problem, "interior_point").objective, rel=2e-6)
