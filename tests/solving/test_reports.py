"""A solution and its callback say truly what happened."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import svmqp
from problems.benchmarks.workloads import tall
from tests.oracles.known_answers import COURSE, objectives

SOFT = objectives()["soft standardised"][0]
RAW = objectives()["soft raw"][0]


@pytest.mark.parametrize("backend", svmqp.backends(svmqp.HardMargin(*COURSE))[:4])
@pytest.mark.parametrize("power", [-200, -50, 50, 200])
def test_a_power_of_two_changes_nothing_in_a_hard_margin(backend, power):
    X, y = COURSE
    plain, scaled = (svmqp.solve(svmqp.HardMargin(X * 2.0**k, y), backend) for k in (0, power))
    assert_array_equal([*scaled.w * 2.0**power, scaled.b], [*plain.w, plain.b])
    assert scaled.certificate.gap == pytest.approx(plain.certificate.gap, rel=0.01, abs=0)


def test_projected_gradients_own_limit_gives_way_to_max_iter(monkeypatch):
    monkeypatch.setattr("svmqp.solvers.run._DEFAULT_PASSES", 50)
    with pytest.warns(svmqp.ConvergenceWarning, match="max_iter=300"):
        assert svmqp.solve(RAW, "projected_gradient", max_iter=300).stats.iterations == 300
    with pytest.warns(svmqp.ConvergenceWarning, match="limit of 50 steps.*Set max_iter"):
        svmqp.solve(objectives()["expected raw"][0], "projected_gradient", tol=1e-12)


def test_a_solution_says_when_the_polish_reached_the_tolerance(monkeypatch):
    alone = svmqp.solve(SOFT, "projected_gradient")
    assert (alone.stats.rescued, alone.message) == (False, "")
    monkeypatch.setattr("svmqp.solvers.run._DEFAULT_PASSES", 200)
    helped = svmqp.solve(SOFT, "projected_gradient")
    assert helped.stats.rescued
    assert "the active-set polish reached it" in helped.message


def test_certify_says_when_it_rescaled_a_hard_margin():
    problem = svmqp.HardMargin(*COURSE)
    assert svmqp.certify(problem, [1, -1], -1).note == ""
    assert "y(w.x + b) = 5, so" in str(svmqp.certify(problem, [5, -5], -5))
    assert "does not separate" in svmqp.certify(problem, [1, 1], 0).note


def test_certify_refuses_an_intercept_that_the_problem_lacks():
    with pytest.raises(svmqp.InputError, match="fit_intercept=False"):
        svmqp.certify(svmqp.SoftMargin(*COURSE, fit_intercept=False), [1, -1], -1)


@pytest.mark.parametrize("n", [100, 5000])
@pytest.mark.parametrize(
    "backend", ["interior_point", "newton", "coordinate_descent", "projected_gradient"]
)
def test_a_callback_sees_the_iterates_in_the_users_units(backend, n):
    X, y = tall(n, 3)
    problem, seen = svmqp.SoftMargin(8 * X + 100, y, C=0.01), []
    solution = svmqp.solve(problem, backend, tol=1e-4, callback=seen.append)
    steps = [iterate.iteration for iterate in seen]
    assert len(steps) > 2 and steps == sorted(steps)
    assert_array_equal(seen[-1].w, solution.w)
    assert_allclose(problem.objective(seen[-2].w, seen[-2].b), solution.objective, rtol=0.05)
    assert_array_equal(svmqp.solve(problem, backend, tol=1e-4).w, solution.w)


def test_a_problem_answers_for_the_data_that_it_was_built_on():
    X, y = tall(45_000, 50)
    problem, lent = (svmqp.SoftMargin(X, y, copy=copy) for copy in (True, False))
    before = problem.objective(np.ones(50), 0)
    X[:] = 0
    assert problem.objective(np.ones(50), 0) == before
    assert lent.objective(np.ones(50), 0) == 25 + 45_000
