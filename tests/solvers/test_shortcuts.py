"""The shortcuts that large problems take, each against the long way round."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from dask.callbacks import Callback
from numpy.testing import assert_allclose
from scipy.stats import norm

import svmqp
from problems.benchmarks.workloads import error_bars, separable, tall
from svmqp.data.rows import DenseRows
from svmqp.proof.bounds import bracket
from svmqp.proof.candidate import Candidate
from svmqp.solvers.interior_point.violators import add_violators
from svmqp.solvers.numerics.dual_epoch import triangular
from svmqp.solvers.numerics.linear_systems import newton_system, orthogonal_system
from svmqp.solvers.run import Run
from tests.oracles.awkward import generate

X, Y = tall(12_000, 4)
STD = error_bars(X)
FACTORS = np.random.default_rng(0).normal(0, 0.2, (len(X), 4, 4))
ERRORS = {
    "per cell": lambda: svmqp.Gaussians(X, std=STD),
    "shared": lambda: svmqp.Gaussians(X, std=0.3),
    "full": lambda: svmqp.Gaussians(X, cov=FACTORS @ FACTORS.transpose(0, 2, 1)),
    "sparse": lambda: svmqp.Gaussians(sp.csr_array(X), std=sp.csr_array(STD)),
    "far from zero": lambda: svmqp.Gaussians(X + 20, std=STD),
    "dask": lambda: svmqp.Gaussians(da.from_array(X, 5000), std=da.from_array(STD, 5000)),
}


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("errors", ERRORS)
def test_repaired_multipliers_prove_more_but_never_too_much(errors, intercept):
    weights = np.arange(len(Y)) % 3
    problem = svmqp.ExpectedHinge(
        ERRORS[errors](), Y, sample_weight=weights, fit_intercept=intercept
    )
    best = svmqp.solve(problem, tol=1e-11)

    def bounds(error, stride):
        w = best.w + error * np.array([1, -1, 0, 0])
        with np.errstate(all="ignore"):  # as in `solve`
            return bracket(problem.program, Candidate(w, best.b, repair_stride=stride), 1e-6)

    plain, repaired = bounds(1e-3, 0), bounds(1e-3, 7)
    assert repaired.objective == pytest.approx(plain.objective, rel=1e-13)
    assert repaired.gap < plain.gap / 10
    assert bracket(problem.program, repaired.candidate, 1e-6).lower == pytest.approx(
        repaired.lower, rel=1e-12
    )
    for error in (0, 1e-3, 1, 1e3):
        for stride in (7, 10**6):
            assert bounds(error, stride).lower <= best.certificate.upper


@pytest.mark.parametrize("chunks", [None, 30_000])
def test_the_multipliers_of_a_large_solve_give_its_lower_bound(chunks):
    X, y = tall(200_000, 10)
    V = error_bars(X) ** 2
    mean, var = (da.from_array(a, chunks) if chunks else a for a in (X, V))
    solution = svmqp.solve(svmqp.ExpectedHinge(svmqp.Gaussians(mean, var=var), y))
    alpha, w = np.asarray(solution.alpha), solution.w
    s = np.sqrt(V @ w**2)
    slopes = norm.cdf((1 - y * (X @ w + solution.b)) / s)
    assert 0 < np.mean(np.abs(alpha - slopes) > 1e-5) < 0.01  # a few were repaired
    v = (alpha * y) @ X - (norm.pdf(norm.ppf(alpha)) / s) @ V * w
    assert abs(alpha @ y) < 1e-8
    assert alpha.sum() - v @ v / 2 == pytest.approx(solution.certificate.lower, rel=1e-9)
    assert solution.status == "optimal"


def test_triangular_rows_keep_their_scores_and_products_even_if_they_repeat():
    rows, wide = np.array([0, 2, 3, 5]), tall(6, 9)[0]
    wide[5], w = wide[2], np.arange(9.0)
    layout, short_w = triangular(wide, rows, w)
    assert np.diff(layout.starts).tolist() == [1, 0, 2, 3, 0, 4]
    L = np.zeros((4, 4))
    L[np.tril_indices(4)] = layout.values
    assert_allclose(L @ L.T, wide[rows] @ wide[rows].T, rtol=1e-9)
    assert_allclose(L @ short_w, wide[rows] @ w, rtol=1e-9)


@pytest.mark.parametrize("C", [0.01, 0.3, 30])
@pytest.mark.parametrize("shape", [(1200, 320), (150, 900)])
def test_coordinate_descent_on_long_rows_agrees_with_the_interior_point(shape, C):
    X, y = tall(*shape)
    X[:10], X[10:20], y[10:20] = 0, X[20:30], y[20:30]
    problem = svmqp.SoftMargin(X, y, C=C)
    found, exact = (svmqp.solve(problem, name) for name in ("coordinate_descent", "interior_point"))
    assert found.status == "optimal"
    assert found.objective == pytest.approx(exact.objective, rel=1e-6)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("system", [newton_system, orthogonal_system])
@pytest.mark.parametrize("shape", [(30, 4), (5, 12)])
def test_each_factorisation_solves_the_newton_equations(shape, system, intercept):
    (n, d), rng = shape, np.random.default_rng(0)
    rows, (diagonal, r_w), (weights, g) = tall(n, d)[0], rng.random((2, d)), rng.random((2, n))
    solve = system(DenseRows(rows), np.full(n, float(intercept)))(weights, diagonal)
    dw, db, lam = solve(r_w, 0.7 * intercept, g)
    assert_allclose(diagonal * dw - lam @ rows, r_w)
    assert_allclose(rows @ dw + db + lam / weights, g)
    assert -lam.sum() == pytest.approx(0.7) if intercept else db == 0


def test_an_inexact_plane_is_never_the_last_even_if_it_serves_every_row():
    X, y = (np.repeat(a, 75, axis=0) for a in separable(40, 5))  # a subsample holds every row
    problem = svmqp.HardMargin(X, y)
    plane = next(add_violators(problem.program, Run(1e-6, polish=False)))
    assert_allclose(plane.w, svmqp.solve(problem, "cvxopt").w, atol=1e-4)


def test_inexact_planes_do_not_go_round_in_circles():
    solution = svmqp.solve(generate("hard", 1049, "tall").problem())
    assert solution.status == "optimal"
    assert solution.stats.iterations < 200  # sixty inexact rounds take over 350


@pytest.mark.parametrize("seed", range(3))
def test_overlap_among_partitions_is_proved_from_the_first_candidate(seed):
    rng, passes = np.random.default_rng(seed), []
    X = rng.standard_normal((200_000, 5))
    y = X[:, 0] + 1 + rng.standard_normal(len(X)) > 0
    problem = svmqp.HardMargin(da.from_array(X, (50_000, 5)), da.from_array(y, 50_000))
    with Callback(start=passes.append):
        solution = svmqp.solve(problem)
    assert solution.status == "infeasible"
    assert len(passes) == 3  # the subsample, the bounds, and the rows of the witness
