"""The problems with ν, against cvxpy and scikit-learn."""

import cvxopt
import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.utils.estimator_checks import check_estimator

import svmqp
from problems.benchmarks.nu import KINDS, generate, verdict
from svmqp import Gaussians, InputError, Kernel, NuMargin, OneClass, solve
from svmqp.estimators import OneClassSVM

rng = np.random.default_rng(0)
ROWS = rng.standard_normal((700, 3)) + 2
LABELS = np.where(ROWS[:, 0] + rng.standard_normal(700) / 2 > 2.2, 1, -1)
WEIGHTS = rng.choice([0.0, 1.0, 3.0], 700)
X, y = ROWS[:50], LABELS[:50]
PROBLEMS = {
    "margin": NuMargin(X, y, sample_weight=WEIGHTS[:50]).scaled(2),
    "no intercept": NuMargin(X - 2, y, 0.7, fit_intercept=False),
    "one class": OneClass(X, 0.25),
}


@pytest.mark.parametrize("kind", KINDS)
def test_awkward_cases_are_right(kind):
    cases = (generate(kind, seed) for seed in range(10, 16))
    assert {verdict(case)[0] for case in cases if len(case.X) < 100} == {"right"}


@pytest.mark.parametrize("name", PROBLEMS)
def test_every_form_has_the_same_optimum(name):
    problem = PROBLEMS[name]
    solution = solve(problem)
    primal, dual = (
        cvxopt.solvers.qp(**qp.to_cvxopt(), options={"show_progress": 0, "abstol": 1e-11})
        for qp in (problem.qp(), problem.dual_qp())
    )
    model, w, b = problem.to_cvxpy()
    found = [primal["primal objective"], -dual["primal objective"], model.solve("CLARABEL")]
    found += [problem.objective(*solution.point), problem.objective(w.value, b.value)]
    assert solution.status == "optimal"
    assert_allclose(found, solution.objective, rtol=1e-5)
    assert svmqp.certify(problem, w.value, b.value).gap < 1e-5

    tilted = solution.w + np.linalg.norm(solution.w) * np.array([0, 0.2, 0])
    proof = svmqp.certify(problem, tilted, solution.b)
    assert proof.upper == pytest.approx(problem.objective(tilted, solution.b)) and proof.gap > 1e-3
    assert proof.lower == pytest.approx(solution.objective)


@pytest.mark.parametrize("name", ["margin", "one class"])
def test_named_backends_agree(name):
    names = ["interior_point", "coordinate_descent", "cvxopt"]
    frame = svmqp.compare(PROBLEMS[name], names).to_frame()
    assert set(frame.status) == {"optimal"}
    assert_allclose(frame.objective, solve(PROBLEMS[name]).objective, rtol=2e-6)


@pytest.mark.parametrize("n", [50, 700])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_models_are_scikit_learns(kernel, n):
    rows, labels, weights = ROWS[:n], LABELS[:n], WEIGHTS[:n] + 1
    options = {"kernel": kernel, "nu": 0.45, "tol": 1e-9}
    problem = NuMargin(rows, labels, 0.45, kernel=Kernel.rbf() if kernel == "rbf" else None)
    scores = svm.NuSVC(**options).fit(rows, labels).decision_function(rows)
    assert_allclose(solve(problem, tol=1e-9).model.decision_function(rows), scores, atol=1e-3)

    ours = OneClassSVM(**options).fit(rows, sample_weight=weights)
    theirs = svm.OneClassSVM(**options).fit(rows, sample_weight=weights)
    assert_allclose(ours.score_samples(rows), theirs.score_samples(rows), rtol=1e-4)
    assert_allclose(ours.offset_, theirs.offset_, rtol=1e-4)
    assert_array_equal(ours.support_vectors_, theirs.support_vectors_)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=0.02)


@pytest.mark.parametrize("intercept", [True, False])
def test_fixing_the_sum_agrees_with_the_search(intercept):
    options = {"sample_weight": WEIGHTS, "kernel": Kernel.rbf()}
    problem = NuMargin(ROWS, LABELS, fit_intercept=intercept, **options)
    direct, searched = solve(problem), solve(problem, "interior_point")
    assert sum(each.certified for each in direct.stats.history) == 1
    assert direct.objective == pytest.approx(searched.objective, rel=2e-6)


@pytest.mark.parametrize("form", [sp.csr_array, lambda X: da.from_array(X, (400, 3))])
def test_sparse_rows_and_dask(form):
    for build in (lambda X: NuMargin(X, LABELS), lambda X: OneClass(X, sample_weight=WEIGHTS)):
        with dask.config.set(scheduler="synchronous"):
            solution = solve(build(form(ROWS)))
        assert solution.objective == pytest.approx(solve(build(ROWS)).objective, rel=2e-6)


def test_one_class_of_many_rows_leaves_out_the_share_nu():
    rows = np.random.default_rng(1).standard_normal((20_000, 3)) + 2
    solution = solve(OneClass(rows, 0.2))
    assert np.mean(solution.model.predict(rows) < 0) == pytest.approx(0.2, abs=1e-3)
    assert solution.alpha.sum() == pytest.approx(1, abs=1e-3) and solution.b == -solution.rho


def test_a_badly_measured_row_is_not_surely_an_outlier():
    rows = np.vstack([X, [[-1, -1, -1]] * 2])
    data = Gaussians(rows, std=np.append(np.full(51, 0.05), 10)[:, None] * np.ones(3))
    inside = OneClassSVM(kernel="linear", nu=0.3).fit(data).side_probability(data)
    assert inside[-2] < 1e-6 and inside[-1] > 0.25


@pytest.mark.parametrize("errors", [[0.0, 0, 9], [1.0, 1, 1], [30.0, 30, 30]])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_errors_alone_do_not_make_an_outlier(kernel, errors):
    """The true positions are in two clumps, whose middle is outside."""
    true = ROWS / 4 + 2 + np.outer(LABELS, [2, -2, 0])
    fitted = OneClassSVM(kernel=kernel, nu=0.1).fit(true[:300])
    measured = true[300:] + errors * np.random.default_rng(1).standard_normal((400, 3))
    assert np.mean(fitted.predict(measured) < 0) > 0.3
    assert np.mean(fitted.predict(Gaussians(measured, std=errors)) < 0) < 0.13
    far = Gaussians(np.array([[-150.0, -150, 2]]), std=errors)
    assert fitted.predict(far) == -1
    barely = Gaussians(measured, std=1e-9)
    assert_array_equal(fitted.predict(barely), fitted.predict(measured))


def test_a_nu_that_no_model_meets_gets_a_reason():
    with pytest.raises(InputError, match=r"0\.6 is above 0\.5, .* smaller class\. Lower nu"):
        NuMargin(X[:4], list("abbb"), 0.6)
    with pytest.raises(InputError, match="nu must be above 0"):
        OneClass(X, 0)
    solution = solve(NuMargin(X, y, 0.01))
    assert solution.status == "optimal" and not solution.w.any() and solution.rho == 0
    least = float(solution.message.split("about ")[1].split(". ")[0])
    assert solve(NuMargin(X, y, least - 0.01)).objective == 0
    assert solve(NuMargin(X, y, least + 0.01)).objective < 0
    with pytest.warns(UserWarning, match="surround the origin"):
        OneClassSVM(kernel="linear").fit(X - 2)


@pytest.mark.parametrize("limit", [0, 3])
@pytest.mark.parametrize("kernel", [None, Kernel.rbf()])
def test_a_limit_leaves_a_true_bracket(kernel, limit):
    for problem in NuMargin(ROWS, LABELS, kernel=kernel), OneClass(ROWS, kernel=kernel):
        with pytest.warns(svmqp.ConvergenceWarning, match="Raise max_iter"):
            proof = solve(problem, max_iter=limit).certificate
        assert proof.lower <= solve(problem).objective <= proof.upper


def test_the_formulas_print_and_the_model_saves(tmp_path):
    assert "2 × [½‖w‖² - νρ + ∑ cᵢ max(0, mᵢ) / ∑ cᵢ]" in repr(PROBLEMS["margin"])
    problem = OneClass(X, kernel=Kernel.rbf())
    assert "½‖w‖² - ρ + ∑ max(0, mᵢ) / (ν n)" in repr(problem) and "ρ - w·φ(xᵢ)" in repr(problem)
    solution = solve(problem)
    solution.model.save(tmp_path / "model.json")
    loaded = svmqp.Model.load(tmp_path / "model.json")
    assert_array_equal(loaded.predict(ROWS), solution.model.predict(ROWS))
    assert solution.kkt().alpha.sum() == pytest.approx(1, abs=1e-3)


@pytest.mark.filterwarnings("ignore")
def test_the_estimator_keeps_scikit_learns_conventions():
    results = check_estimator(OneClassSVM(gamma=0.1), on_fail=None)
    assert not [each["check_name"] for each in results if each["status"] == "failed"]
