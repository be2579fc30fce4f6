"""Values that were established outside svmqp, and agreement with scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.svm import SVC

import svmqp
from problems.benchmarks.workloads import error_bars, tall
from svmqp.solvers.registry import BY_NAME
from tests.oracles.known_answers import COURSE, hard_margins, objectives

HARD, OBJECTIVES = hard_margins(), objectives()
SEPARABLE = [name for name, case in HARD.items() if case[2]]


@pytest.mark.parametrize("backend", svmqp.backends(svmqp.HardMargin(*COURSE)))
def test_the_four_points_are_exact_from_every_backend(backend):
    solution = svmqp.solve(svmqp.HardMargin(*COURSE), backend)
    assert_allclose([*solution.w, solution.b], [1, -1, -1], atol=1e-9, rtol=0)
    assert_allclose(solution.alpha, [0.5, 0.5, 1, 0], atol=1e-9)
    assert solution.support.tolist() == [0, 1, 2]


@pytest.mark.parametrize("backend", ["auto", "cvxopt"])
@pytest.mark.parametrize("name", SEPARABLE)
def test_hard_margins(name, backend):
    X, y, margin = HARD[name]
    solution = svmqp.solve(svmqp.HardMargin(X, y), backend)
    assert solution.status == "optimal"
    assert solution.margin == pytest.approx(margin, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("name", "count"), [("setosa", 3), ("digits", 29), ("wdbc standardised", 29), ("wdbc raw", 31)]
)
def test_the_support_ignores_units_shifts_and_order(name, count):
    X, y, _ = HARD[name]
    support = svmqp.solve(svmqp.HardMargin(X, y)).support
    order = np.random.default_rng(0).permutation(len(y))
    other = svmqp.solve(svmqp.HardMargin(1e-5 * (X[order] + 100), y[order])).support
    assert len(support) == count
    assert_array_equal(np.sort(order[other]), support)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_objectives(name):
    problem, optimum = OBJECTIVES[name]
    solution = svmqp.solve(problem)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(optimum, rel=1e-6)
    assert (
        solution.certificate.lower <= optimum + 5e-8
        and optimum - 5e-8 <= solution.certificate.upper
    )


@pytest.mark.parametrize(
    ("name", "backend"),
    [
        (name, backend)
        for name in ("soft standardised", "expected standardised")
        for backend in svmqp.backends(OBJECTIVES[name][0])
        if backend in BY_NAME
    ],
)
def test_every_backend_agrees_on_standardised_data(name, backend):
    problem, optimum = OBJECTIVES[name]
    tol = 1e-6 if backend == "projected_gradient" else 1e-9
    solution = svmqp.solve(problem, backend, tol=tol)
    assert solution.certificate.gap <= tol
    assert solution.objective == pytest.approx(optimum, rel=tol + 2e-9)


@pytest.mark.parametrize("n", [200, 2000])
def test_the_soft_margin_is_scikit_learns_svc(n):
    X, y = tall(n, 5)
    weight = np.random.default_rng(0).uniform(0.5, 2, n)
    theirs = SVC(kernel="linear", C=0.5, tol=1e-8).fit(X, y, sample_weight=weight)
    problem = svmqp.SoftMargin(X, y, C=0.5, sample_weight=weight)
    ours = svmqp.solve(problem)
    assert_allclose([*ours.w, ours.b], [*theirs.coef_[0], *theirs.intercept_], atol=1e-4)
    assert_allclose((ours.alpha * y) @ X, ours.w, atol=1e-9)
    assert_array_equal(ours.support, np.sort(theirs.support_))
    assert 0 <= svmqp.certify(problem, theirs.coef_, theirs.intercept_).gap < 1e-6


def test_the_expected_hinge_tends_to_the_soft_margin():
    X, y = tall(200, 5)
    soft = svmqp.solve(svmqp.SoftMargin(X, y)).objective
    for size in (1e-1, 1e-3, 1e-5, 1e-7):
        problem = svmqp.ExpectedHinge(svmqp.Gaussians(X, std=size * error_bars(X)), y)
        assert 0 < svmqp.solve(problem, tol=1e-10).objective / soft - 1 < size
