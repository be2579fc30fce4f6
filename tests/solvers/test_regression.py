"""Regression against scikit-learn, and at the edges: exact fits and huge targets."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import QuantileRegressor, Ridge
from sklearn.svm import SVR

import svmqp
from problems.benchmarks.workloads import tall

X = tall(200, 4)[0]
TRUE_W = np.array([1, -0.5, 0, 0.25])
TARGETS = X @ TRUE_W + 0.5 * np.random.default_rng(1).standard_t(3, 200) + 7
LOSSES = [svmqp.EpsilonInsensitive(0.2), svmqp.Quantile(0.9), svmqp.Huber(0.5)]


def plane(solution):
    return np.append(solution.w, solution.b)


def test_the_default_is_svr():
    theirs = SVR(kernel="linear", C=0.5, tol=1e-9).fit(X, TARGETS)
    ours = svmqp.solve(svmqp.Regression(X, TARGETS, C=0.5))
    assert_allclose(plane(ours), np.append(theirs.coef_, theirs.intercept_), atol=1e-5)
    assert_array_equal(ours.support, np.sort(theirs.support_))
    assert_allclose(ours.alpha[theirs.support_], theirs.dual_coef_[0], atol=1e-4)
    assert_allclose(ours.model.predict(X), theirs.predict(X), atol=1e-4)


def test_a_quantile_with_l1_is_scikit_learns():
    theirs = QuantileRegressor(quantile=0.8, alpha=0.03).fit(X, TARGETS)
    problem = svmqp.Regression(X, TARGETS, lam=0.03, loss=svmqp.Quantile(0.8), penalty="l1")
    ours = svmqp.solve(problem)
    assert_allclose(plane(ours), np.append(theirs.coef_, theirs.intercept_), atol=1e-7)


def test_a_wide_huber_loss_is_ridge_regression_and_errors_add_to_the_ridge():
    """E (r + sZ)² = r² + s², and here s² = 0.09‖w‖² in each of 200 rows."""
    problem = svmqp.ExpectedRegression(svmqp.Gaussians(X, std=0.3), TARGETS, loss=svmqp.Huber(1e3))
    theirs = Ridge(alpha=1 + 200 * 0.09).fit(X, TARGETS)
    ours = svmqp.solve(problem, tol=1e-10)
    assert_allclose(plane(ours), np.append(theirs.coef_, theirs.intercept_), atol=1e-6)


@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize("loss", LOSSES)
def test_targets_near_1e9_give_the_same_weights(loss, penalty):
    rounded = TARGETS + 1e9 - 1e9
    near, far = (
        svmqp.solve(svmqp.Regression(X, rounded + shift, loss=loss, penalty=penalty))
        for shift in (0, 1e9)
    )
    assert far.objective == pytest.approx(near.objective, rel=2e-6)
    assert_allclose(plane(far) - [0, 0, 0, 0, 1e9], plane(near), atol=1e-3)


@pytest.mark.parametrize("loss", [svmqp.EpsilonInsensitive(0), svmqp.Quantile(0.3)])
def test_an_exact_fit(loss):
    solution = svmqp.solve(svmqp.Regression(X, X @ TRUE_W + 3, C=100, loss=loss, penalty="l1"))
    assert_allclose(plane(solution), [*TRUE_W, 3], atol=1e-9)
    assert solution.w[2] == 0


@pytest.mark.parametrize("loss", LOSSES)
def test_an_optimum_of_zero_is_optimal(loss):
    solution = svmqp.solve(svmqp.Regression(X, np.full(200, 0.1), loss=loss))
    assert (solution.status, solution.b) == ("optimal", pytest.approx(0.1))
    assert solution.objective <= 1e-6 * solution.certificate.floor
    assert solution.message.endswith("fits every target with no loss.")


@pytest.mark.parametrize("loss", LOSSES)
def test_the_multipliers_and_the_kkt_table(loss):
    solution = svmqp.solve(svmqp.Regression(X, TARGETS, loss=loss), tol=1e-10)
    residual = TARGETS - solution.model.predict(X)
    assert_allclose(solution.alpha @ X, solution.w, atol=1e-5)
    assert (solution.alpha * residual > -1e-7).all()
    assert_allclose(solution.kkt().to_frame()["residual"], residual, atol=1e-9)
    assert svmqp.solve(solution.problem, warm_start=solution).stats.iterations <= 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": TARGETS[1:]}, "200"),
        ({"target": np.where(np.arange(200) == 5, np.nan, TARGETS)}, "target has NaN at index 5"),
        ({"target": ["a"] * 200}, "'a'"),
        ({"loss": "hinge"}, "loss must be"),
        ({"penalty": "l3"}, "penalty must be"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(svmqp.InputError, match=message):
        svmqp.Regression(**{"X": X, "target": TARGETS} | arguments)
