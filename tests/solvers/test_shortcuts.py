"""The shortcuts that large problems take, each against the long way round."""

import dask.array as da
import numpy as np
import pytest
from dask.callbacks import Callback
from numpy.testing import assert_allclose
from scipy.optimize import LinearConstraint
from scipy.stats import norm

import svmqp
from problems.benchmarks.workloads import error_bars, tall
from svmqp.data.rows import DenseRows
from svmqp.solvers.numerics.linear_systems import newton_system, orthogonal_system
from svmqp.solvers.plan import begins_by_descent
from svmqp.solvers.run import Run
from tests.oracles.awkward import generate


@pytest.mark.parametrize("chunks", [None, 30_000])
def test_the_multipliers_of_a_large_solve_give_its_lower_bound(chunks):
    X, y = tall(200_000, 10)
    V = error_bars(X) ** 2
    mean, var = (da.from_array(a, chunks) if chunks else a for a in (X, V))
    solution = svmqp.solve(svmqp.ExpectedHinge(svmqp.Gaussians(mean, var=var), y))
    alpha, w = np.asarray(solution.alpha), solution.w
    s = np.sqrt(V @ w**2)
    z = (1 - y * (X @ w + solution.b)) / s
    slopes = norm.cdf(z)
    assert_allclose(alpha, slopes, atol=1e-5)
    balancing = np.where(y > 0, *(alpha[y == k].sum() / slopes[y == k].sum() for k in (1, -1)))
    v = (alpha * y) @ X - (balancing * norm.pdf(z) / s) @ V * w
    assert abs(alpha @ y) < 1e-8
    assert alpha.sum() - v @ v / 2 == pytest.approx(solution.certificate.lower, rel=1e-9)
    assert solution.status == "optimal"


@pytest.mark.parametrize("C", [0.01, 0.3, 30])
@pytest.mark.parametrize("shape", [(1200, 320), (150, 900)])
def test_coordinate_descent_on_long_rows_agrees_with_the_interior_point(shape, C):
    X, y = tall(*shape)
    X[:10], X[10:20], y[10:20] = 0, X[20:30], y[20:30]
    problem = svmqp.SoftMargin(X, y, C=C)
    found, exact = (svmqp.solve(problem, name) for name in ("coordinate_descent", "interior_point"))
    assert found.status == "optimal" and not found.stats.rescued
    assert found.stats.methods == ("coordinate_descent",)
    assert found.objective == pytest.approx(exact.objective, rel=1e-6)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("system", [newton_system, orthogonal_system])
@pytest.mark.parametrize("shape", [(30, 4), (5, 12)])
def test_each_factorisation_solves_the_newton_equations(shape, system, intercept):
    (n, d), rng = shape, np.random.default_rng(0)
    rows, (diagonal, r_w), (weights, g) = tall(n, d)[0], rng.random((2, d)), rng.random((2, n))
    solve = system(DenseRows(rows), np.full(n, float(intercept)), Run(1e-6))(weights, diagonal)
    dw, db, lam = solve(r_w, 0.7 * intercept, g)
    assert_allclose(diagonal * dw - lam @ rows, r_w)
    assert_allclose(rows @ dw + db + lam / weights, g)
    assert -lam.sum() == pytest.approx(0.7) if intercept else db == 0


def test_constraint_generation_does_not_go_round_in_circles():
    solution = svmqp.solve(generate("hard", 1049, "tall").problem())
    assert solution.status == "optimal"
    assert solution.stats.iterations < 200  # sixty rounds take over 350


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


def test_overlapping_classes_are_found_out_in_few_steps():
    solution = svmqp.solve(svmqp.HardMargin(*tall(150, 6)))
    assert solution.status == "infeasible"
    assert solution.stats.iterations < 30


def test_one_working_set_is_enough_for_many_ordinary_rows():
    solution = svmqp.solve(svmqp.SoftMargin(*tall(50_000, 50)))
    assert solution.status == "optimal"
    assert solution.stats.iterations < 25


def test_coordinate_descent_does_not_go_first_under_a_constraint_for_each_weight():
    X, y = tall(1200, 320)
    rising = np.eye(319, 320) - np.eye(319, 320, 1)
    for rows, first in [(3, True), (319, False)]:
        problem = svmqp.SoftMargin(X, y, constraints=LinearConstraint(rising[:rows], ub=0))
        assert begins_by_descent(problem.program) == first


def test_a_logistic_loss_of_exact_rows_needs_no_quadrature(monkeypatch):
    monkeypatch.delattr("svmqp.program.losses.loss.averaged")
    X, y = tall(5000, 5)
    X[:, 0] = 1e4 * y  # a subsample is separated, since it misses the one row that is not
    X[1, 0] *= -1
    assert svmqp.solve(svmqp.SoftMargin(X, y, loss="logistic")).status == "optimal"
