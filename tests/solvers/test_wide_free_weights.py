"""Wide problems with a few free weights or the logistic loss, against independent solvers."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import LinearConstraint
from sklearn.linear_model import Lasso, LogisticRegression

import svmqp
from problems.benchmarks.workloads import text, wide
from svmqp.program import Program
from svmqp.solvers import plan

X, Y = text(300, 400, words=12)
SOME_FREE = np.where(np.isin(np.arange(400), [0, 3, 40]), 0.0, np.linspace(0.5, 2, 400))


@pytest.mark.parametrize("C", [1e-3, 10])
def test_descent_on_the_logistic_dual_finds_scikit_learns_model(C):
    found = svmqp.solve(svmqp.SoftMargin(X, Y, C=C, loss="logistic"), tol=1e-10, max_iter=40)
    assert (found.status, found.stats.methods) == ("optimal", ("coordinate_descent",))
    expected = LogisticRegression(C=C, solver="newton-cg", tol=1e-12).fit(X, Y)
    assert np.linalg.norm(found.w - expected.coef_[0]) <= 1e-3 * np.linalg.norm(found.w)
    assert found.b == pytest.approx(expected.intercept_[0], abs=1e-4)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "logistic"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fit_intercept": False},
        {"penalty": svmqp.ElasticNet(0.3), "bounds": (-0.5, 1)},
        {"constraints": LinearConstraint(np.eye(400)[:2].sum(axis=0), 1, np.inf)},
    ],
    ids=["plain", "origin", "net in a box", "a row"],
)
def test_descent_leaves_a_few_weights_free(loss, options, monkeypatch):
    monkeypatch.setattr(plan, "_cost_to_finish", lambda *_: np.inf)
    problem = svmqp.SoftMargin(X, Y, loss=loss, penalty_weights=SOME_FREE, **options)
    found = svmqp.solve(problem, max_iter=1000)
    assert (found.status, found.stats.methods) == ("optimal", ("coordinate_descent",))
    stated, *_ = problem.to_cvxpy()
    assert found.objective == pytest.approx(stated.solve("CLARABEL"), rel=2e-6)


def test_descent_is_not_chosen_with_a_linear_term_or_many_free_weights():
    program = svmqp.SoftMargin(X, Y).program
    assert plan.begins_by_descent(program)
    assert not plan.begins_by_descent(replace(program, linear=np.ones(400)))
    half_free = svmqp.SoftMargin(X, Y, penalty_weights=np.arange(400) % 2)
    assert not plan.begins_by_descent(half_free.program)


def test_wide_ridge_with_free_weights_solves_the_normal_equations():
    A, target = wide(40, 400)
    found = svmqp.solve(svmqp.Regression(A, target, loss="squared", penalty_weights=SOME_FREE))
    A = np.column_stack([A, np.ones(40)])
    expected = np.linalg.solve(A.T @ A + np.diag(np.append(SOME_FREE, 0)), A.T @ target)
    assert (found.status, found.stats.methods) == ("optimal", ("newton",))
    np.testing.assert_allclose(np.append(found.w, found.b), expected, atol=1e-5)


def test_sparse_rows_with_errors_leave_a_few_weights_free():
    problem = svmqp.ExpectedHinge(svmqp.Gaussians(X, std=X / 3), Y, penalty_weights=SOME_FREE)
    assert svmqp.solve(problem, max_iter=30).status == "optimal"


@pytest.mark.parametrize(("lam", "method"), [(0.2, "newton"), (1e-3, "interior_point")])
def test_the_lasso_keeps_its_free_columns_in_every_working_set(lam, method, monkeypatch):
    A, target = wide(30, 1500)
    sets, narrowed = [], Program.on_columns
    monkeypatch.setattr(
        Program, "on_columns", lambda *given: sets.append(given[1]) or narrowed(*given)
    )
    weights = np.arange(1500) < 1498
    problem = svmqp.Regression(
        A, target, loss="squared", penalty="l1", lam=lam, penalty_weights=weights * 1.0
    )
    found = svmqp.solve(problem)
    assert (found.status, found.stats.methods) == ("optimal", (method,))
    assert sets and all(len(each) <= 500 and {1498, 1499} <= set(each) for each in sets)

    # Projecting the free columns out leaves a plain lasso.
    basis = np.linalg.qr(np.column_stack([A[:, ~weights], np.ones(30)]), "complete")[0][:, 3:]
    rest, left = basis.T @ A[:, weights], basis.T @ target
    peer = Lasso(lam * 30 / 27, fit_intercept=False, tol=1e-8, warm_start=True)
    peer.coef_ = found.w[weights].copy()
    w = peer.fit(rest, left).coef_
    expected = np.sum((left - rest @ w) ** 2) / 60 + lam * np.abs(w).sum()
    assert found.objective == pytest.approx(expected, rel=2e-6)


def test_a_wide_group_lasso_takes_proximal_steps():
    A, target = wide(30, 600)
    groups = svmqp.GroupLasso(np.arange(600) // 4)
    found = svmqp.solve(svmqp.Regression(A, target, loss="squared", penalty=groups, lam=1))
    assert (found.status, found.stats.methods) == ("optimal", ("projected_gradient",))
