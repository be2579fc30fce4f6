"""Exact rows with a kernel. Under `auto`, fewer than 400 rows go through the factor of K."""

import numpy as np
import pytest
import scipy.sparse as sp
from cvxopt.solvers import qp
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.svm import SVC

import svmqp
from svmqp import ConvergenceWarning, Kernel, SoftMargin, solve
from svmqp.solvers import smo

BOTH_METHODS = pytest.mark.parametrize("n", [120, 1300])
PEERS = {
    "rbf": (Kernel.rbf(), {}),
    "poly": (Kernel.polynomial(), {"kernel": "poly"}),
    "shifted poly": (Kernel.polynomial(coef0=1), {"kernel": "poly", "coef0": 1}),
    "function": (Kernel(laplacian_kernel), {"kernel": laplacian_kernel}),
}


def assert_proved(solution, K, X, y, cost):
    """Redo the duality gap from the kernel matrix, the multipliers and the model's own scores."""
    alpha, model = solution.alpha, solution.model
    assert solution.status == "optimal"
    assert (alpha >= 0).all() and (alpha <= cost * (1 + 1e-12)).all()
    if solution.problem.fit_intercept:
        assert abs(alpha @ y) <= 1e-12 * alpha.sum()
    lower = alpha.sum() - 0.5 * (alpha * y) @ K @ (alpha * y)
    loss = np.sum(cost * np.maximum(1 - y * model.decision_function(X), 0))
    assert 0.5 / solution.margin**2 + loss == pytest.approx(lower, rel=1e-6, abs=0)


@BOTH_METHODS
@pytest.mark.parametrize("name", PEERS)
@pytest.mark.parametrize("weighted", [False, True])
def test_decision_values_are_svcs(moons, rng, n, name, weighted):
    (X, y), (kernel, options) = moons(n), PEERS[name]
    weight = rng.uniform(0.1, 3, n) if weighted else None
    ours = solve(SoftMargin(X, y, C=2, sample_weight=weight, kernel=kernel), "smo", tol=1e-9)
    theirs = SVC(C=2, tol=1e-6, **options).fit(X, y, weight)
    assert (ours.status, ours.stats.methods) == ("optimal", ("smo",))
    fresh = rng.uniform(-1, 2, (50, 2))
    scores = ours.model.decision_function(fresh)
    assert scores == pytest.approx(theirs.decision_function(fresh), abs=2e-3, rel=1e-3)


AWKWARD = {
    "repeated rows": lambda X: {"X": X.round(1)},
    "one point": lambda X: {"X": np.ones_like(X)},
    "far from the origin": lambda X: {"X": X + 1e8},
    "an outlier": lambda X: {"X": np.vstack([X[:-1], [1e7, 0]])},
    "sparse": lambda X: {"X": sp.csr_array(np.pad(np.maximum(X, 0), [(0, 0), (0, 40)]))},
    "tiny gamma": lambda X: {"gamma": 1e-12},
    "huge gamma": lambda X: {"gamma": 1e12},
    "tiny C": lambda X: {"C": 1e-12},
    "large C": lambda X: {"C": 1e4},
    "no intercept": lambda X: {"fit_intercept": False},
    "zero weights": lambda X: {"sample_weight": np.arange(len(X)) % 3},
    "wild weights": lambda X: {"sample_weight": np.logspace(-6, 3, len(X))},
}


@pytest.mark.parametrize("n", [120, 600])
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_problems_are_proved(moons, n, case):
    X, y = moons(n)
    options = {"X": X, "gamma": 1.0, "C": 1.0} | AWKWARD[case](X)
    X, gamma = options.pop("X"), options.pop("gamma")
    solution = solve(SoftMargin(X, y, kernel=Kernel.rbf(gamma), **options))
    rows = X.toarray() if sp.issparse(X) else X
    K = np.exp(-gamma * cdist(rows, rows, "sqeuclidean"))
    assert_proved(solution, K, X, y, options["C"] * options.get("sample_weight", 1))


@BOTH_METHODS
def test_rows_that_a_polynomial_maps_to_zero(moons, n):
    X, y = moons(n)
    X = X.round()
    solution = solve(SoftMargin(X, y, kernel=Kernel.polynomial(2, 1)))
    assert_proved(solution, (X @ X.T) ** 2, X, y, 1)


def test_a_rare_class_that_the_first_batches_miss(rng):
    X, y = rng.standard_normal((3000, 2)), np.where(np.arange(3000) == 1234, 1.0, -1.0)
    assert_proved(solve(SoftMargin(X, y, kernel=Kernel.rbf(3))), rbf_kernel(X, X, 3), X, y, 1)


@pytest.mark.parametrize("gamma", [3, 1e4])
def test_more_rows_on_the_margin_than_the_cache_holds(rng, monkeypatch, gamma):
    monkeypatch.setattr(smo, "MAX_MEMBERS", 512)
    X, y = rng.standard_normal((1000, 6)), rng.choice([-1.0, 1.0], 1000)
    solution = solve(SoftMargin(X, y, C=10, kernel=Kernel.rbf(gamma)))
    assert np.sum((solution.alpha > 0) & (solution.alpha < 9.9)) > 900
    assert_proved(solution, rbf_kernel(X, X, gamma), X, y, 10)


def test_a_users_function_is_never_asked_for_the_whole_matrix(moons):
    sizes = []

    def function(A, B):
        sizes.append(A.shape[0] * B.shape[0])
        return rbf_kernel(A, B)

    X, y = moons(1300)
    solve(SoftMargin(X, y, kernel=Kernel(function))).model.predict(X)
    assert max(sizes) < 1300**2 / 10


def test_a_linear_kernel_gives_the_linear_answer(moons):
    X, y = moons(120)
    flat = solve(SoftMargin(X, y, lam=0.01), tol=1e-10)
    through = solve(SoftMargin(X, y, lam=0.01, kernel=Kernel.polynomial(1, 1)), tol=1e-10)
    assert (through.objective, through.margin) == pytest.approx((flat.objective, flat.margin))
    assert through.support.tolist() == flat.support.tolist()


def test_the_dual_qp_shows_the_gram_matrix_and_cvxopt_solves_it(moons):
    X, y = moons(60)
    problem = SoftMargin(X, y, C=3, kernel=Kernel.rbf(2))
    dual = problem.dual_qp()
    np.testing.assert_allclose(dual.Q, np.outer(y, y) * rbf_kernel(X, X, 2), atol=1e-13)
    peer = qp(**dual.to_cvxopt(), options={"show_progress": False})
    assert solve(problem).objective == pytest.approx(-peer["primal objective"], rel=1e-5)


def test_every_kind_of_backend_agrees(moons):
    problem = SoftMargin(*moons(40), sample_weight=np.arange(40) % 3, kernel=Kernel.rbf())
    found = svmqp.compare(problem, ["smo", "interior_point", "cvxopt", "cvxpy"]).solutions
    for solution in found.values():
        assert solution.status == "optimal"
        assert solution.alpha == pytest.approx(found["smo"].alpha, abs=1e-4)
    with pytest.raises(svmqp.SvmqpError, match="smo"):
        solve(problem, "coordinate_descent")


@BOTH_METHODS
@pytest.mark.parametrize("limit", [{"max_iter": 0}, {"max_iter": 3}, {"time_limit": 0}])
def test_a_limit_leaves_true_bounds(moons, n, limit):
    problem = SoftMargin(*moons(n), C=10, kernel=Kernel.rbf())
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
        early = solve(problem, **limit)
    assert early.status == "inaccurate"
    assert early.stats.iterations <= limit.get("max_iter", 0)
    assert early.certificate.lower <= solve(problem).objective <= early.certificate.upper


def test_an_interrupt_leaves_the_problem_as_it_was(moons):
    calls_left = [np.inf]

    def function(A, B):
        calls_left[0] -= 1
        if calls_left[0] == 0:
            raise KeyboardInterrupt
        return (A @ B.T + 1) ** 3

    problem = SoftMargin(*moons(700), kernel=Kernel(function))
    whole = solve(problem)
    calls_left[0] = 8
    with pytest.raises(KeyboardInterrupt):
        solve(problem)
    assert solve(problem).objective == whole.objective


def test_warm_starts_save_steps(moons):
    X, y = moons(1300)
    problem = SoftMargin(X, y, kernel=Kernel.rbf(1))
    cold = solve(problem)
    assert solve(problem, warm_start=cold).stats.iterations == 0
    reordered = solve(SoftMargin(X[::-1], y[::-1], kernel=Kernel.rbf(1)), warm_start=cold.model)
    assert reordered.stats.iterations < cold.stats.iterations / 2
    assert reordered.objective == pytest.approx(cold.objective, rel=1e-6)


@BOTH_METHODS
def test_a_path_is_proved_at_every_c(moons, n):
    X, y = moons(n)
    values = [10, 0.01, 1, 1.1]
    solutions = svmqp.path(SoftMargin(X, y, kernel=Kernel.rbf(1)), C=values)
    for C, solution in zip(values, solutions, strict=True):
        assert_proved(solution, rbf_kernel(X, X, 1), X, y, C)


def test_certify_measures_svcs_answer(moons):
    X, y = moons(200)
    problem, gaps = SoftMargin(X, y, C=10, kernel=Kernel.rbf()), []
    for tol in (0.5, 1e-6):
        peer = SVC(C=10, tol=tol).fit(X, y)
        coefficients = np.bincount(peer.support_, peer.dual_coef_[0], len(y))
        gaps.append(svmqp.certify(problem, coefficients, peer.intercept_).gap)
    assert gaps[0] > 1e-3 > 1e-5 > gaps[1] >= 0


def test_a_c_beyond_float64_is_reported_and_not_claimed(moons):
    X, y = moons(40)
    with pytest.warns(ConvergenceWarning):
        solution = solve(SoftMargin(X.round(), y, C=1e99, kernel=Kernel.rbf()))
    assert solution.status == "inaccurate"
