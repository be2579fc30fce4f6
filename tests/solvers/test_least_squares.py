"""Ridge regression, the lasso and logistic regression, against scikit-learn and cvxpy."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.linear_model import Lasso, LogisticRegression, Ridge

import svmqp
from svmqp.program import form

rng = np.random.default_rng(0)
X = rng.standard_normal((300, 6)) * (rng.random((300, 6)) < 0.6)
TARGET = X @ [3, -2, 0, 0, 1, 0] + 5 + rng.standard_normal(300)
LABELS = TARGET > 6
WEIGHT = rng.integers(0, 4, 300).astype(float)
STORES = {"dense": np.array, "sparse": sp.csr_array, "dask": lambda X: da.from_array(X, (100, -1))}
MODELS = {
    "ridge": (svmqp.Regression, TARGET, {"loss": "squared", "C": 0.1}, Ridge(10)),
    "lasso": (
        svmqp.Regression,
        TARGET,
        {"loss": "squared", "lam": 0.3, "penalty": "l1"},
        Lasso(0.3, tol=1e-12),
    ),
    "logistic": (
        svmqp.SoftMargin,
        LABELS,
        {"loss": "logistic", "C": 0.5},
        LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-12),
    ),
}


@pytest.mark.parametrize("store", [*STORES, "large"])
@pytest.mark.parametrize("name", MODELS)
def test_the_answer_is_that_of_scikit_learn(name, store, monkeypatch):
    if store == "large":
        monkeypatch.setattr(form, "_COMPILED_FROM_CELLS", 0)
    kind, y, options, peer = MODELS[name]
    problem = kind(STORES.get(store, np.array)(X), y, sample_weight=WEIGHT, **options)
    ours = svmqp.solve(problem, "newton", tol=1e-10)
    peer.fit(X, y, sample_weight=WEIGHT)
    assert ours.status == "optimal"
    np.testing.assert_allclose(ours.w, peer.coef_.ravel(), atol=1e-6)
    np.testing.assert_array_equal(ours.w == 0, peer.coef_.ravel() == 0)
    assert ours.b == pytest.approx(np.ravel(peer.intercept_)[0], abs=1e-6)


@pytest.mark.parametrize(
    ("name", "errors"), [*((name, False) for name in MODELS), ("ridge", True), ("logistic", True)]
)
def test_cvxpy_finds_the_same_optimum(name, errors):
    kind, y, options, _ = MODELS[name]
    if errors:
        kind = svmqp.ExpectedHinge if name == "logistic" else svmqp.ExpectedRegression
    problem = kind(svmqp.Gaussians(X[:15], std=0.2), y[:15], **options)
    theirs = problem.to_cvxpy()[0].solve("CLARABEL")
    by_quadrature = errors and name == "logistic"
    ours = svmqp.solve(problem).objective
    assert ours == pytest.approx(theirs, rel=1e-3 if by_quadrature else 1e-6)


def test_errors_add_a_ridge_to_least_squares():
    problem = svmqp.ExpectedRegression(svmqp.Gaussians(X, std=0.5), TARGET, loss="squared")
    peer = Ridge(1 + len(X) * 0.5**2).fit(X, TARGET)
    np.testing.assert_allclose(svmqp.solve(problem, tol=1e-12).w, peer.coef_, atol=1e-6)


def test_least_squares_takes_one_step_on_a_large_table(monkeypatch):
    monkeypatch.setattr(form, "_COMPILED_FROM_CELLS", 0)
    solution = svmqp.solve(svmqp.Regression(X, TARGET, loss="squared", bounds=(0, 2)), "newton")
    assert solution.status == "optimal" and solution.stats.iterations == 1
    assert solution.w[:2].tolist() == [2, 0]
