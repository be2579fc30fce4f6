"""Kernel ridge and kernel logistic regression, by Newton's method on the coefficients."""

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel

import svmqp
from svmqp.solvers.backend import Backend
from svmqp.solvers.newton import kernel
from svmqp.solving.solve import attempt, new_run

rng = np.random.default_rng(0)
X = rng.standard_normal((120, 3))
TARGET = np.sin(2 * X[:, 0]) + X[:, 1] ** 2 + 0.3 * rng.standard_normal(120)
WEIGHT = rng.integers(0, 4, 120).astype(float)
RBF = svmqp.Kernel.rbf(gamma=0.5)


@pytest.fixture(params=[0, 120], ids=["products", "matrix"])
def solve(request, monkeypatch):
    """With a factor so short that conjugate gradients have work to do."""
    monkeypatch.setattr(kernel, "_RANK", 10)
    monkeypatch.setattr(kernel, "MAX_SIDE", request.param)
    backend = Backend("newton", kernel.__name__, kernels=True)
    return lambda problem: attempt(problem, backend, new_run(1e-10, None, None))


def test_the_squared_loss_is_kernel_ridge(solve):
    options = {"sample_weight": WEIGHT, "fit_intercept": False, "kernel": RBF}
    ours = solve(svmqp.Regression(X, TARGET, C=50, loss="squared", **options))
    peer = KernelRidge(1 / 50, kernel="rbf", gamma=0.5).fit(X, TARGET, WEIGHT)
    assert ours.status == "optimal"
    np.testing.assert_allclose(ours.model.predict(X + 0.1), peer.predict(X + 0.1), atol=1e-5)


def test_the_logistic_loss_is_logistic_regression_on_a_root_of_the_kernel(solve):
    y = TARGET > 1
    ours = solve(svmqp.SoftMargin(X, y, C=50, loss="logistic", sample_weight=WEIGHT, kernel=RBF))
    root = np.linalg.cholesky(rbf_kernel(X, gamma=0.5))
    peer = LogisticRegression(C=50, solver="newton-cholesky", tol=1e-12).fit(root, y, WEIGHT)
    assert ours.status == "optimal"
    scores = ours.model.decision_function(X)
    np.testing.assert_allclose(scores, peer.decision_function(root), atol=1e-4)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_auto_takes_these_steps_on_a_longer_table(loss):
    rows = np.random.default_rng(1).standard_normal((500, 8))
    kind, y = (
        (svmqp.Regression, rows[:, 0]) if loss == "squared" else (svmqp.SoftMargin, rows[:, 0] > 0)
    )
    solution = svmqp.solve(kind(rows, y, C=100, loss=loss, kernel=RBF))
    assert solution.status == "optimal" and solution.stats.methods == ("newton",)
