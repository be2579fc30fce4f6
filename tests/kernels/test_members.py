"""Every loss with a kernel. 60 rows go through the factor of K, and 400 through pair steps."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVR

import svmqp
from svmqp import Gaussians, Kernel, Regression, SoftMargin, solve
from svmqp.kernels import cholesky
from tests.oracles.own_parts import Logistic

MEMBERS = {
    "squared hinge": (SoftMargin, "squared_hinge", lambda f, y: cp.pos(1 - cp.multiply(y, f)) ** 2),
    "logistic": (SoftMargin, Logistic(), lambda f, y: cp.logistic(-cp.multiply(y, f))),
    "tube": (Regression, svmqp.EpsilonInsensitive(0.2), lambda f, t: cp.pos(cp.abs(t - f) - 0.2)),
    "quantile": (Regression, svmqp.Quantile(0.8), lambda f, t: cp.maximum(4 * (t - f), f - t) / 5),
    "huber": (Regression, svmqp.Huber(0.3), lambda f, t: cp.huber(t - f, 0.3) / 2),
}


def stated(moons, name, n, **options):
    (X, y), (build, loss, formula) = moons(n), MEMBERS[name]
    y = y if build is SoftMargin else y + np.sin(3 * X[:, 0])
    options = {"C": 3, "kernel": Kernel.rbf(0.5)} | options
    return build(X, y, loss=loss, **options), X, y, formula


@pytest.mark.parametrize("name", MEMBERS)
@pytest.mark.parametrize(("n", "intercept"), [(60, True), (60, False), (402, True)])
def test_the_optimum_is_cvxpys(moons, name, n, intercept):
    weight = (np.arange(n) > 1) * (1 + np.arange(n) % 3)
    problem, X, y, formula = stated(moons, name, n, sample_weight=weight, fit_intercept=intercept)
    solution = solve(problem)
    sizes, axes = np.linalg.eigh(rbf_kernel(X, X, 0.5))
    features = (axes * np.sqrt(np.abs(sizes)))[:, sizes > 1e-8]
    w, b = cp.Variable(features.shape[1]), cp.Variable()
    objective = cp.sum_squares(w) / 2 + 3 * weight @ formula(features @ w + intercept * b, y)
    optimum = cp.Problem(cp.Minimize(objective)).solve("CLARABEL")
    reached = (
        0.5 / solution.margin**2 + 3 * weight @ formula(solution.model.scores(X)[:, 0], y).value
    )
    assert solution.stats.backend in svmqp.backends(problem)
    assert [solution.objective, reached] == pytest.approx([optimum] * 2, rel=2e-6)


@pytest.mark.parametrize("name", ["squared hinge", "tube", "huber"])
@pytest.mark.parametrize("backend", ["cvxopt", "cvxpy"])
def test_outside_solvers_agree(moons, name, backend):
    problem, X, _, _ = stated(moons, name, 40)
    ours, theirs = solve(problem), solve(problem, backend)
    assert theirs.model.scores(X) == pytest.approx(ours.model.scores(X), abs=2e-3)


@pytest.mark.parametrize("name", ["squared hinge", "quantile", "huber"])
def test_second_order_steps_on_a_working_set_reach_the_same_optimum(moons, monkeypatch, name):
    problem = stated(moons, name, 450)[0]
    by_pairs = solve(problem)
    monkeypatch.setattr("svmqp.solvers.smo._CRAWLING_STEPS", 1)
    monkeypatch.setattr("svmqp.solvers.smo._CRAWLING_STEPS_AN_ENTRY", 0)
    relieved = solve(problem)
    assert relieved.stats.iterations < by_pairs.stats.iterations / 4
    assert relieved.objective == pytest.approx(by_pairs.objective, rel=1e-6)


def test_a_long_table_is_factored_in_blocks(moons, monkeypatch):
    monkeypatch.setattr(cholesky, "_BLOCK_ROWS", 40)
    problem, X, _, _ = stated(moons, "logistic", 300)
    factor = cholesky.of_points(problem.program.block.X.space, np.arange(300), 300)
    np.testing.assert_allclose(factor.high @ factor.high.T, rbf_kernel(X, X, 0.5), atol=1e-11)
    assert solve(problem).status == "optimal"


@pytest.mark.parametrize("n", [60, 600])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_predictions_are_svrs(moons, n, offset):
    X, y = moons(n)
    target = 50 * (y + X[:, 0])
    tube, kernel = svmqp.EpsilonInsensitive(5), Kernel.rbf()
    ours = svmqp.path(Regression(X, target + offset, loss=tube, kernel=kernel), C=[30, 100])[1]
    theirs = SVR(C=100, epsilon=5, tol=1e-6).fit(X, target)
    assert ours.model.predict(X) - offset == pytest.approx(theirs.predict(X), abs=0.05)


@pytest.mark.parametrize("name", MEMBERS)
def test_a_linear_kernel_with_errors_gives_the_linear_answer(moons, name):
    _, X, y, _ = stated(moons, name, 40)
    build = svmqp.ExpectedHinge if MEMBERS[name][0] is SoftMargin else svmqp.ExpectedRegression
    data, kernels = Gaussians(X, std=0.2 + 0.1 * np.abs(X)), (None, Kernel.polynomial(1, 1))
    flat, lifted = (solve(build(data, y, loss=MEMBERS[name][1], kernel=k)) for k in kernels)
    assert lifted.objective == pytest.approx(flat.objective, rel=2e-6)


@pytest.mark.parametrize("n", [60, 600])
def test_a_callback_sees_each_rows_coefficient(moons, n):
    problem, seen = stated(moons, "tube", n)[0], []
    solution = solve(problem, callback=seen.append)
    assert len(seen) > 2 and all(step.w.shape == (n,) for step in seen)
    assert problem.objective(seen[-2].w, seen[-2].b) == pytest.approx(solution.objective, 1e-2)
