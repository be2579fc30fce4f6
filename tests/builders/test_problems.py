"""Stating a problem: its matrices, its objective, and what it accepts."""

import subprocess
import sys

import cvxopt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import svmqp
from problems.benchmarks.workloads import error_bars, tall
from tests.oracles.known_answers import COURSE

X, y = tall(40, 3)
DATA = svmqp.Gaussians(X, std=error_bars(X))
WEIGHT = np.linspace(0.5, 3, 40)
PENALISED = [svmqp.SoftMargin, svmqp.ExpectedHinge, svmqp.ChanceConstrained]


def test_the_hard_margin_qp_is_the_textbook_one():
    qp = svmqp.HardMargin(*COURSE).qp()
    assert_array_equal(qp.Q, np.diag([0, 1, 1]))
    assert_array_equal(qp.p, np.zeros(3))
    assert_array_equal(qp.A, [[-1, 0, 0], [-1, -2, -2], [1, 2, 0], [1, 3, 0]])
    assert_array_equal(qp.c, np.ones(4))


@pytest.mark.parametrize(
    "problem",
    [
        svmqp.HardMargin(*COURSE),
        svmqp.HardMargin(COURSE[0] - [1, 0.5], COURSE[1], fit_intercept=False),
        svmqp.SoftMargin(X, y, C=3, sample_weight=WEIGHT),
        svmqp.SoftMargin(sp.csr_array(X), y, lam=0.1, sample_weight=WEIGHT, fit_intercept=False),
    ],
)
def test_cvxopt_alone_finds_our_optimum_in_both_qps(problem):
    optimum = svmqp.solve(problem).objective
    for qp, sign in ((problem.qp(), 1), (problem.dual_qp(), -1)):
        result = cvxopt.solvers.qp(**qp.to_cvxopt(), options={"show_progress": False})
        assert sign * result["primal objective"] == pytest.approx(optimum, rel=1e-5)


def test_the_objective_in_both_forms():
    w, b = np.array([1.0, -2, 0.5]), 0.3
    total = WEIGHT @ np.maximum(1 - y * (X @ w + b), 0)
    by_C, by_lam = (
        svmqp.SoftMargin(X, y, sample_weight=WEIGHT, **k) for k in ({"C": 3}, {"lam": 3})
    )
    assert by_C.objective(w, b) == pytest.approx(w @ w / 2 + 3 * total)
    assert by_lam.objective(w, b) == pytest.approx(3 * w @ w / 2 + total / WEIGHT.sum())


@pytest.mark.parametrize("kind", PENALISED)
@pytest.mark.parametrize("options", [{"C": 2}, {"lam": 0.1}, {"fit_intercept": False}])
def test_the_gradient_against_finite_differences(kind, options):
    problem, u = kind(DATA, y, sample_weight=WEIGHT, **options), np.array([1.0, -2, 0.5, 0.3])
    up, down = ([problem.objective(v[:3], v[3]) for v in u + h * np.eye(4)] for h in (1e-6, -1e-6))
    assert_allclose(np.append(*problem.gradient(u[:3], u[3])), np.subtract(up, down) / 2e-6, 1e-6)


@pytest.mark.parametrize("labels", [("no", "yes"), (False, True), (2, 10), (-0.5, 0.25)])
def test_the_larger_label_is_positive(labels):
    named = [labels[int(sign > 0)] for sign in COURSE[1]]
    solution = svmqp.solve(svmqp.HardMargin(COURSE[0], named))
    assert_allclose(solution.w, [1, -1])
    assert solution.model.predict(COURSE[0]).tolist() == named


def memory_mapped(array, folder):
    np.save(folder / "X.npy", array)
    return np.load(folder / "X.npy", mmap_mode="r")


@pytest.mark.parametrize(
    "convert",
    [
        lambda A, _: A.astype(np.float32),
        lambda A, _: A.astype(np.int8),
        lambda A, _: np.asfortranarray(A),
        lambda A, _: np.broadcast_to(A, A.shape),
        lambda A, _: np.repeat(A, 2, axis=1)[:, ::2],
        lambda A, _: A.tolist(),
        lambda A, _: pd.DataFrame(A).astype({0: "Int64"}),
        lambda A, _: sp.csc_matrix(A),
        lambda A, _: sp.coo_array(A.astype(int)),
        memory_mapped,
    ],
)
def test_any_container_gives_the_clean_result(convert, tmp_path):
    whole = np.round(20 * X)
    clean, other = (svmqp.solve(svmqp.SoftMargin(A, y)) for A in (whole, convert(whole, tmp_path)))
    assert_allclose(other.w, clean.w, atol=1e-10)
    assert_array_equal(other.support, clean.support)


def with_cell(value):
    return np.where(X == X[7, 2], value, X)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": X[:, 0]}, r"shape \(rows, features\)"),
        ({"X": with_cell(np.nan)}, "NaN in row 7, column 2.*Deconvolver"),
        ({"X": sp.csr_array(with_cell(np.nan))}, "NaN in row 7, column 2"),
        ({"X": with_cell(-np.inf)}, "infinity in row 7, column 2"),
        ({"X": X * 1e200}, "Change the units"),
        ({"X": X * 1j}, "real numbers"),
        ({"X": [[1, 2], [3]], "y": [0, 1]}, "rectangular"),
        ({"X": pd.DataFrame({"a": [1, "b"]}), "y": [0, 1]}, "'b' in row 1, column 'a'"),
        ({"X": np.empty((0, 2)), "y": []}, "no rows"),
        ({"y": y[1:]}, "one label per row"),
        ({"y": np.ones(40)}, "only one class"),
        ({"y": np.arange(40) % 3}, "3 classes.*SVMClassifier"),
        ({"y": np.where(np.arange(40) == 5, np.nan, y)}, "no label in row 5"),
        ({"lam": 1, "C": 1}, "not both"),
        ({"C": 0}, "C must be a positive"),
        ({"lam": 1e-320}, "makes C .* inf"),
        ({"lam": np.nan}, "lam must be a positive"),
        ({"sample_weight": -WEIGHT}, "cannot be negative"),
        ({"sample_weight": 1.0 * (y > 0)}, "leaves one class"),
        ({"bounds": (1, 0)}, "no value for feature 0"),
        ({"fit_intercept": "no"}, "True or False"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(svmqp.InputError, match=message):
        svmqp.SoftMargin(**{"X": X, "y": y} | arguments)


def test_a_problem_is_immutable():
    with pytest.raises(AttributeError, match="immutable"):
        svmqp.SoftMargin(X, y).lam = 3


def test_the_callers_arrays_and_the_result_are_independent():
    given = [X.copy(), y.copy(), error_bars(X), WEIGHT.copy()]
    mean, labels, std, weight = given
    problem = svmqp.ExpectedHinge(svmqp.Gaussians(mean, std=std), labels, sample_weight=weight)
    solution = svmqp.solve(problem)
    for array, original in zip(given, [X, y, error_bars(X), WEIGHT], strict=True):
        assert_array_equal(array, original)
        array *= 2
    assert problem.objective(solution.w, solution.b) == pytest.approx(solution.objective)


def test_what_cannot_fit_is_refused_with_its_size():
    n = 1_000_000
    with pytest.raises(svmqp.TooLargeError, match=r"7,450\.6 GiB.*qp\(\)"):
        svmqp.SoftMargin(np.arange(n)[:, None], np.arange(n) % 2).dual_qp()
    with pytest.raises(svmqp.TooLargeError, match=r"GiB.*spread"):
        svmqp.Gaussians(sp.csr_array((n, 100)), std=1.0).covariances()


def test_a_small_problem_loads_no_heavy_library():
    script = (
        "import sys, svmqp;"
        "svmqp.solve(svmqp.HardMargin([[0, 0], [2, 2], [2, 0], [3, 0]], [-1, -1, 1, 1]));"
        "print({'cvxpy', 'cvxopt', 'numba', 'pandas', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize("kernel", [None, svmqp.Kernel.polynomial(2)])
def test_a_result_outlives_changes_to_an_array_that_was_not_copied(kernel):
    given = X.copy()
    solution = svmqp.solve(svmqp.SoftMargin(svmqp.Gaussians(given, copy=False), y, kernel=kernel))
    scores, margin = solution.model.decision_function(X), solution.margin
    given *= 3
    assert_array_equal(solution.model.decision_function(X), scores)
    assert solution.margin == margin
