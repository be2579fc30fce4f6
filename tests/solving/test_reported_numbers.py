"""The numbers beside the proof: multipliers, support, roles, w = 0 and the methods' names."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import LinearConstraint

import svmqp
from problems.benchmarks.workloads import tall, text
from svmqp.estimators import SVMClassifier
from tests.oracles.known_answers import COURSE, objectives

WDBC = objectives()["soft standardised"][0]
X, Y = WDBC.data.mean, WDBC.program.block.y
NATIVE = ["interior_point", "newton", "coordinate_descent", "projected_gradient"]


@pytest.mark.parametrize("backend", ["auto", "newton", "cvxopt", "cvxpy"])
@pytest.mark.parametrize("C", [1e-5, 1])
@pytest.mark.parametrize("A", [np.eye(30), -np.eye(30), np.diff(np.eye(30), axis=0)])
def test_the_multipliers_of_constraints_at_zero_make_the_lagrangian_stationary(A, C, backend):
    problem = svmqp.SoftMargin(X, Y, C=C, constraints=LinearConstraint(A, 0, np.inf))
    found = svmqp.solve(problem, backend)
    (mu,) = found.multipliers
    assert (mu <= 0).all() and mu.any()
    assert_allclose(found.w + mu @ A, (found.alpha * Y) @ X, atol=3e-3 * abs(mu).max())


def test_a_cvxpy_constraint_at_zero_gets_clarabels_dual():
    w, b, duals = cp.Variable(30), cp.Variable(), []
    loss = cp.sum(svmqp.expected_hinge(w, b, svmqp.Gaussians(X), Y))
    model = cp.Problem(
        cp.Minimize(cp.sum_squares(w) / 2 + loss), [w[:5] >= w[5:10], w[10:15] + w[15:20] >= 0]
    )
    for solve in (svmqp.solve, lambda model: model.solve("CLARABEL")):
        solve(model)
        duals.append(np.concatenate([each.dual_value for each in model.constraints]))
    assert_allclose(*duals, atol=1e-4 * duals[1].max())


def overlapping(n=3000):
    rng = np.random.default_rng(0)
    y = np.where(np.arange(n) < n // 6, 1, -1)
    return rng.standard_normal((n, 4)) + 1.5 * (y[:, None] > 0), y


@pytest.mark.parametrize("backend", ["auto", "coordinate_descent", "newton", "cvxopt"])
@pytest.mark.parametrize("C", [1e-7, 1e-12, 1e-30])
def test_the_roles_at_a_very_small_c_are_those_of_a_small_one(C, backend):
    """Once the rarer class is all inside the margin, w and α are proportional to C."""
    X, y = overlapping()
    plain, tiny = svmqp.solve(svmqp.SoftMargin(X, y, C=1e-4)), svmqp.SoftMargin(X, y, C=C)
    found = svmqp.solve(tiny, backend)
    assert 1000 <= len(plain.support) <= 1005
    assert_array_equal(found.support, plain.support)
    assert_array_equal(found.kkt().role, plain.kkt().role)
    assert_allclose(found.w / C, plain.w / 1e-4, rtol=1e-6)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_an_estimator_counts_its_support_vectors_at_a_very_small_c(kernel):
    X, y = overlapping(600)
    plain, tiny = (SVMClassifier(C=C, kernel=kernel).fit(X, y) for C in (1e-5, 1e-11))
    assert 200 <= len(tiny.support_) <= 230
    assert len(np.setxor1d(plain.support_, tiny.support_)) <= 2


def test_balanced_classes_keep_their_plane_in_the_middle_at_a_very_small_c():
    X, y = overlapping()
    weights = np.where(y > 0, 0.3, 0.06)
    found = svmqp.solve(svmqp.SoftMargin(X, y, C=1e-9, sample_weight=weights))
    assert 0.1 < np.mean(found.model.predict(X) == 1) < 0.5


@pytest.mark.parametrize("backend", ["auto", *NATIVE, "cvxopt", "cvxpy"])
@pytest.mark.parametrize("C", [1e-6, 1, 30])
def test_where_no_plane_beats_a_constant_w_is_zero(C, backend):
    rng = np.random.default_rng(0)
    found = svmqp.solve(
        svmqp.SoftMargin(rng.normal(size=(200, 3)), np.arange(200) < 30, C=C), backend
    )
    assert (found.w.tolist(), found.b, found.margin) == ([0, 0, 0], -1, np.inf)
    assert "At any C" in found.message and "Raise C" not in found.message
    assert "α is not unique" in found.message


@pytest.mark.parametrize("kind", [svmqp.ExpectedHinge, svmqp.ChanceConstrained])
def test_errors_that_drown_the_signal_give_zero_too(kind):
    data = svmqp.Gaussians(np.random.default_rng(0).normal(size=(200, 3)), std=1.0)
    assert not svmqp.solve(kind(data, np.arange(200) < 30)).w.any()


def test_a_regression_on_mostly_tied_targets_is_constant():
    rng = np.random.default_rng(0)
    target = np.where(np.arange(300) < 30, rng.normal(size=300), 2.5)
    found = svmqp.solve(
        svmqp.Regression(rng.normal(size=(300, 3)), target, loss=svmqp.Quantile(0.5))
    )
    assert (found.w.tolist(), found.b) == ([0, 0, 0], 2.5)


def test_alpha_is_called_not_unique_only_where_it_is():
    square = svmqp.HardMargin([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 1, 1])
    twice = svmqp.HardMargin([[0, 0, 0], [0, 0, 0], [1, 1, 1]], [0, 0, 1])
    assert all("α is not unique" in svmqp.solve(each).message for each in (square, twice))
    assert all(svmqp.solve(each).message == "" for each in (svmqp.HardMargin(*COURSE), WDBC))


@pytest.mark.filterwarnings("ignore::svmqp.ConvergenceWarning")
@pytest.mark.parametrize(
    "problem",
    [
        svmqp.SoftMargin(*tall(5000, 3), C=100),
        svmqp.SoftMargin(*tall(100, 3), C=1e5, loss="squared_hinge", penalty=svmqp.ElasticNet()),
        svmqp.SoftMargin(*tall(100, 3), C=1e3, kernel=svmqp.Kernel.rbf()),
        svmqp.SoftMargin(*tall(30, 600), penalty="l1"),
    ],
)
def test_a_named_backend_runs_alone(problem):
    for name in {*NATIVE, "smo"} & set(svmqp.backends(problem)):
        stats = svmqp.solve(problem, name, max_iter=2000).stats
        assert (stats.backend, stats.methods) == (name, (name,))


def test_auto_lists_and_prints_the_methods_that_it_chained():
    found = svmqp.solve(svmqp.SoftMargin(*tall(5000, 3)))
    assert (found.stats.backend, found.stats.methods) == (
        "interior_point",
        ("newton", "interior_point"),
    )
    assert "newton then interior_point" in str(found)
    assert svmqp.solve(found.problem, warm_start=found).stats.methods == ()


def test_a_linear_program_that_is_stopped_has_a_bound_and_offers_the_squared_hinge():
    problem = svmqp.SoftMargin(*text(600, 3000, words=20), C=100, penalty="l1")
    optimum = svmqp.solve(problem).objective
    with pytest.warns(svmqp.ConvergenceWarning, match="squared_hinge"):
        proof = svmqp.solve(problem, max_iter=25).certificate
    assert optimum / 3 < proof.lower <= optimum <= proof.upper


def test_a_feasible_start_is_found_among_thousands_of_bounded_weights():
    row = np.cos(np.arange(2500))
    constraint = LinearConstraint(row, 3, 3)
    problem = svmqp.SoftMargin(*tall(300, 2500), bounds=(0.001, 1), constraints=constraint)
    with pytest.warns(svmqp.ConvergenceWarning):
        w = svmqp.solve(problem, max_iter=0).w
    assert row @ w == pytest.approx(3, abs=1e-12) and w.min() >= 0.001 and w.max() <= 1
