"""Kinks, extremes, and the paths that only large or wide data takes."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import ndtr

import svmqp
from problems.benchmarks.workloads import error_bars, separable, tall, text
from tests.oracles.awkward import generate
from tests.oracles.verdicts import verdict

X, y = tall(300, 6)
STD = error_bars(X)
RAW = 10.0 ** np.arange(-3, 3)
# name: (mean, errors, the problem's other arguments)
CASES = {
    "exact rows": (X, {"std": STD * (np.arange(300) % 2)[:, None]}, {}),
    "exact columns": (X, {"std": STD * [0, 1, 0, 1, 0, 0]}, {}),
    "no errors": (X, {"std": 0 * STD}, {}),
    "rank one": (X, {"cov": STD[:, :, None] * STD[:, None, :]}, {}),
    "tiny variance": (X, {"var": 1e-14}, {}),
    "huge variance": (X, {"var": 1e8}, {}),
    "tiny C": (X, {"std": STD}, {"C": 1e-6}),
    "huge C": (X, {"std": STD}, {"C": 1e6}),
    "raw columns": (X * RAW + 1000, {"std": STD * RAW}, {}),
    "twin and constant": (np.column_stack([X, X[:, 0], np.ones(300)]), {"std": 0.1}, {}),
    "zero weights": (X, {"std": STD}, {"sample_weight": np.arange(300) % 3}),
}


def assert_proved(problem, backend="auto"):
    """Optimal, at the objective that the problem itself gives, and no nearby point is lower."""
    solution = svmqp.solve(problem, backend)
    assert solution.status == "optimal"
    assert problem.objective(solution.w, solution.b) == pytest.approx(solution.objective, rel=1e-9)
    for k in (0.999, 1.001):
        assert problem.objective(k * solution.w, k * solution.b) >= solution.certificate.lower
    return solution


@pytest.mark.parametrize("kind", [svmqp.SoftMargin, svmqp.ExpectedHinge, svmqp.ChanceConstrained])
@pytest.mark.parametrize("name", CASES)
def test_kinks_and_extremes(name, kind):
    mean, errors, options = CASES[name]
    assert_proved(kind(svmqp.Gaussians(mean, **errors), y, **options))


@pytest.mark.parametrize("kind", [svmqp.SoftMargin, svmqp.ExpectedHinge])
@pytest.mark.parametrize("n", [300, 8000])
def test_an_optimum_at_zero(kind, n):
    """Each positive row has nine negative twins, so nothing beats w = 0, b = -1."""
    mean, labels = np.repeat(tall(n // 10, 3)[0], 10, axis=0), np.arange(n) % 10 == 0
    solution = assert_proved(kind(svmqp.Gaussians(mean, std=1.0), labels))
    assert solution.objective == pytest.approx(2 * labels.sum(), rel=1e-6)


@pytest.mark.parametrize("kind", [svmqp.SoftMargin, svmqp.ExpectedHinge])
def test_one_positive_in_ten_thousand(kind):
    mean = tall(10_000, 5)[0]
    assert_proved(kind(svmqp.Gaussians(mean, std=0.1), mean[:, 0] == mean[:, 0].max()))


def test_the_compiled_path_on_rows_sorted_by_class():
    mean, labels = tall(100_000, 20)
    mean, labels = mean[np.argsort(labels)], np.sort(labels)
    std = error_bars(mean)
    solution = assert_proved(svmqp.ExpectedHinge(svmqp.Gaussians(mean, std=std), labels))
    m, s = 1 - labels * (mean @ solution.w + solution.b), np.sqrt(std**2 @ solution.w**2)
    loss = m * ndtr(m / s) + s * np.exp(-0.5 * (m / s) ** 2) / np.sqrt(2 * np.pi)
    assert solution.objective == pytest.approx(solution.w @ solution.w / 2 + loss.sum(), rel=1e-10)

    soft = assert_proved(svmqp.SoftMargin(mean, labels))
    np.testing.assert_allclose((soft.alpha * labels) @ mean, soft.w, atol=1e-7)


def test_the_hard_margin_on_a_working_set():
    points, labels = separable(20_000, 10)
    solution = svmqp.solve(svmqp.HardMargin(points, labels))
    assert (labels * (points @ solution.w + solution.b)).min() == pytest.approx(1, abs=1e-9)
    alone = svmqp.HardMargin(points[solution.support], labels[solution.support])
    assert svmqp.solve(alone, "cvxopt").margin == pytest.approx(solution.margin, rel=1e-9)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("form", "shape"),
    [("std", ()), ("std", (30, 3000)), ("factor", (3000, 2)), ("factor", (30, 3000, 1))],
)
def test_far_more_features_than_rows(form, shape, storage):
    mean, labels = tall(30, 3000)
    errors = {form: np.random.default_rng(0).random(shape)}
    assert_proved(svmqp.ExpectedHinge(svmqp.Gaussians(storage(mean), **errors), labels))


@pytest.mark.parametrize("C", [1e-6, 1e-3])
def test_coordinate_descent_finds_the_intercept_at_a_tiny_c(C):
    solution = assert_proved(svmqp.SoftMargin(*text(3000, 20_000), C=C), "coordinate_descent")
    assert all(point.gap < 1e-6 for point in solution.stats.history if point.certified)


@pytest.mark.parametrize("variances", ["none", "per row", "sparse"])
def test_sparse_text(variances):
    mean, labels = text(3000, 100_000, words=20)
    var = {"none": 0, "per row": np.full((3000, 1), 1e-4), "sparse": sp.csr_array(mean) ** 2 / 9}
    assert_proved(svmqp.ExpectedHinge(svmqp.Gaussians(mean, var=var[variances]), labels))


@pytest.mark.parametrize("shape", [(4000, 400), (2000, 6100)])
def test_auto_goes_on_where_coordinate_descent_crawls(shape):
    mean, labels = text(*shape, words=5)
    mean = sp.csr_array(mean) * np.where(np.arange(shape[1]) < 3, 100, 1)
    methods = assert_proved(svmqp.SoftMargin(mean, labels, C=100)).stats.methods
    assert (methods[0], methods[-1]) == ("coordinate_descent", "interior_point")


@pytest.mark.parametrize(
    ("kind", "seed", "size"),
    [("soft", seed, "tall") for seed in (1, 38, 53)]
    + [
        ("soft", 22, "fairly wide"),
        ("soft", 66, "fairly wide"),
        ("hard", 19, "small"),
        ("hard", 47, "small"),
    ],
)
def test_generated_cases_that_need_each_safeguard(kind, seed, size):
    case = generate(kind, seed, size)
    assert verdict(case, svmqp.solve(case.problem())) == "right"
