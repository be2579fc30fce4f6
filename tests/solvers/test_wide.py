"""The methods for wide data, against those that form the Hessian, and against HiGHS."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import LinearConstraint, linprog

import svmqp
from problems.benchmarks.workloads import tall, text
from svmqp.data import sparse_loops
from svmqp.data.rows import SparseRows
from svmqp.program.evaluation import evaluate
from svmqp.solvers.interior_point import screening
from svmqp.solvers.numerics import descent, wide
from svmqp.solvers.numerics.curvature import bounded, hessian
from svmqp.solvers.numerics.model_step import model_step
from svmqp.solvers.numerics.wide.by_columns import by_columns
from svmqp.solvers.numerics.wide.by_factoring import FIRST_DAMPING, DualNewton
from svmqp.solvers.numerics.wide.by_rows import by_rows
from svmqp.solvers.numerics.wide.columns import Columns
from svmqp.solvers.numerics.wide.model import RowModel
from svmqp.solvers.run import Run

D = 60
FAIR = LinearConstraint(np.cos(np.arange(D)), -0.01, 0.01)
MEMBERS = {
    "l1": {"penalty": "l1"},
    "l1 through the origin": {"penalty": "l1", "fit_intercept": False},
    "l1 in a box": {"penalty": "l1", "bounds": (-0.3, 0.7)},
    "l1 and a row": {"penalty": "l1", "constraints": FAIR},
    "l2": {},
    "net": {"penalty": svmqp.ElasticNet(0.5)},
    "positive": {"bounds": (0, None)},
    "a row": {"constraints": FAIR},
}


@pytest.mark.parametrize("compiled_from", [1, np.inf])
def test_sparse_errors_give_the_model_of_dense_ones(monkeypatch, compiled_from):
    monkeypatch.setattr(sparse_loops, "WORTH_COMPILING", compiled_from)
    X, y = text(200, D, words=9)
    u = np.random.default_rng(0).normal(size=D + 1)
    sparse, full = (
        RowModel.at(svmqp.ExpectedHinge(svmqp.Gaussians(A, std=A / 3), y).program, u, 0.1, u, None)
        for A in (X, X.toarray())
    )
    np.testing.assert_allclose(sparse.g.matrix.toarray(), full.g.matrix, atol=1e-12)
    np.testing.assert_allclose(sparse.g.scaled(u[1:]).matrix.toarray(), full.g.matrix * u[1:])
    np.testing.assert_allclose(sparse.diagonal, full.diagonal)


@pytest.mark.parametrize(
    ("kind", "options"),
    [(svmqp.ExpectedHinge, {"loss": "squared_hinge"}), (svmqp.ExpectedRegression, {})],
)
def test_sparse_errors_give_the_hessian_of_dense_ones(kind, options):
    X, y = text(200, D, words=9)
    u = np.cos(np.arange(D + 1))
    sparse, full = (
        hessian(kind(svmqp.Gaussians(A, std=A / 3), y, **options).program, u, 0.1)
        for A in (X, X.toarray())
    )
    np.testing.assert_allclose(sparse, full, atol=1e-10)


@pytest.mark.parametrize("store", [lambda X: X, lambda X: X.toarray()], ids=["sparse", "dense"])
@pytest.mark.parametrize(
    "errors",
    [
        {"std": 0.2},
        {"std": np.linspace(0, 0.3, 200)[:, None]},
        {"var": np.linspace(0, 0.1, 30)},
        {"factor": np.cos(np.arange(90)).reshape(30, 3) / 5},
    ],
    ids=["one", "by row", "by column", "shared factor"],
)
@pytest.mark.parametrize(
    "kind",
    [
        svmqp.ChanceConstrained,
        svmqp.ExpectedRegression,
        lambda *rows: svmqp.ExpectedHinge(*rows, loss="squared_hinge"),
    ],
)
def test_the_hessian_of_parallel_errors_is_the_slope_of_the_gradient(kind, errors, store):
    X, y = text(200, 30, words=5)
    program, u = kind(svmqp.Gaussians(store(X), **errors), y).program, np.cos(np.arange(31))
    slopes = [
        (evaluate(program, u + h, 0.1).gradient - evaluate(program, u - h, 0.1).gradient) / 2e-6
        for h in 1e-6 * np.eye(31)
    ]
    np.testing.assert_allclose(hessian(program, u, 0.1), slopes, atol=1e-6)


def test_many_free_weights_on_dense_rows_go_to_the_interior_point_method(monkeypatch):
    monkeypatch.setattr(DualNewton, "minimum", lambda *_: pytest.fail("It would take far longer."))
    problem = svmqp.SoftMargin(*tall(400, 600), C=10, loss="squared_hinge", penalty="l1")
    assert svmqp.solve(problem).status == "optimal"


@pytest.mark.parametrize(("errors", "C", "formed"), [(0.3, 1, False), (0.003, 1e4, True)])
def test_sparse_rows_with_errors_form_the_hessian_only_if_it_is_stiff(
    monkeypatch, errors, C, formed
):
    calls = []
    monkeypatch.setattr(descent, "hessian", lambda *given: calls.append(1) or hessian(*given))
    X, y = text(2500, 320, words=9)
    solution = svmqp.solve(svmqp.ExpectedHinge(svmqp.Gaussians(X, std=errors * X), y, C=C))
    assert (solution.status, bool(calls)) == ("optimal", formed)


@pytest.mark.parametrize("kind", [svmqp.ExpectedHinge, svmqp.ChanceConstrained])
def test_errors_that_drown_wide_rows_give_a_constant_under_l1(kind):
    X, y = text(400, 3000, words=9)
    solution = svmqp.solve(kind(svmqp.Gaussians(X, std=0.3), y, penalty="l1"), max_iter=150)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(2 * np.unique(y, return_counts=True)[1].min())


def _by_columns(model):
    return by_columns(model, Columns(model.g.matrix), 1e-5, 1e8, Run(1e-6))[0]


def _by_rows(model):
    return by_rows(model, 1e-6, 1e8, Run(1e-6)).delta


def _by_factoring(model):
    return DualNewton(model, Run(1e-6)).minimum(FIRST_DAMPING)[0].delta


@pytest.mark.parametrize(
    ("method", "member", "within"),
    [(_by_columns, member, 1e-4) for member in list(MEMBERS)[:3]]
    + [(_by_rows, member, 1e-4) for member in list(MEMBERS)[4:]]
    + [(_by_factoring, member, 0.03) for member in MEMBERS],
)
def test_each_method_takes_the_step_of_the_dense_hessian(method, member, within):
    X, y = text(200, D, words=8)
    program = svmqp.SoftMargin(X, y, C=3, loss="squared_hinge", **MEMBERS[member]).program
    w = np.random.default_rng(0).uniform(-0.3, 0.7, D)
    w[::3] *= method is _by_columns  # which leaves out weights that are held and content
    u = np.append(program.constraints.restored(w), 0.2 * program.intercept)
    gradient = evaluate(program, u, 0.0).gradient
    with np.errstate(all="ignore"):
        H = bounded(program, hessian(program, u, 0.0), u, gradient)
        expected = model_step(program, H, u, gradient, None, Run(1e-6)).delta
        found = method(RowModel.at(program, u, 0.0, gradient, None))
    assert np.linalg.norm(found - expected) <= within * np.linalg.norm(expected)
    if within < 1e-3:
        np.testing.assert_array_equal(u + found == 0, u + expected == 0)


@pytest.mark.parametrize("member", ["l1", "l1 and a row", "net", "positive", "a row"])
@pytest.mark.parametrize("kind", ["expected", "chance", "regression"])
def test_wide_steps_reach_the_optimum_and_its_zeros(kind, member, monkeypatch):
    X, y = tall(30, D) if kind == "chance" else text(150, D, words=8)
    noisy = svmqp.Gaussians(X, std=0.3 * abs(X))
    problem = {
        "expected": lambda: svmqp.ExpectedHinge(noisy, y, **MEMBERS[member]),
        "chance": lambda: svmqp.ChanceConstrained(noisy, y, **MEMBERS[member]),
        "regression": lambda: svmqp.ExpectedRegression(
            noisy, y + X @ np.ones(D), **MEMBERS[member]
        ),
    }[kind]()
    expected = svmqp.solve(problem, "newton")
    monkeypatch.setattr(descent, "hessian_fits", lambda program: False)
    found = svmqp.solve(problem, "newton")
    assert found.status == "optimal"
    assert found.objective == pytest.approx(expected.objective, rel=2e-6)
    assert np.count_nonzero((found.w == 0) != (expected.w == 0)) <= 1


@pytest.mark.parametrize("nearly_freed", [0.8, 1.0])
@pytest.mark.parametrize("low", [None, 0])
def test_screening_solves_the_linear_program(low, nearly_freed, monkeypatch):
    (X, y), C = text(300, 800, words=20), 2.0
    signed, n, d = sp.csr_array(X) * y[:, None], *X.shape
    rows = sp.hstack([signed, -signed, y[:, None], sp.eye_array(n)])
    costs = np.concatenate([np.ones(2 * d), [0], np.full(n, C)])
    bounds = [(0, None)] * d + [(0, low)] * d + [(None, None)] + [(0, None)] * n
    expected = linprog(costs, -rows, -np.ones(n), bounds=bounds)

    monkeypatch.setattr(screening, "_LEAST_SIDE", 0)
    monkeypatch.setattr(wide, "_FACTORED_SHARE", 1.0)
    monkeypatch.setattr(screening, "_NEARLY_FREED", nearly_freed)
    monkeypatch.setattr("svmqp.solvers.interior_point.solve_whole", None)  # the last resort
    found = svmqp.solve(svmqp.SoftMargin(X, y, C=C, penalty="l1", bounds=(low, None)))
    assert found.status == "optimal"
    assert found.objective == pytest.approx(expected.fun, rel=1e-6)
    assert np.count_nonzero(found.w) <= np.count_nonzero(expected.x[: 2 * d]) + 2


def test_screening_gives_way_before_it_factors_many_free_weights(monkeypatch):
    X, y = text(300, 800, words=20)
    limit = LinearConstraint(np.cos(np.arange(800)), -1, 1)  # so every Newton step factors
    problem = svmqp.SoftMargin(X, y, C=30, penalty="l1", constraints=limit)
    whole = svmqp.solve(problem)

    monkeypatch.setattr(screening, "_LEAST_SIDE", 0)
    screened = svmqp.solve(problem)
    assert screened.status == "optimal"
    assert screened.objective == pytest.approx(whole.objective, rel=2e-6)
    assert screened.stats.iterations <= whole.stats.iterations + 3


@pytest.mark.parametrize("threaded_from", [0, np.inf])
def test_sparse_products_treat_full_and_rare_columns_alike(threaded_from, monkeypatch):
    monkeypatch.setattr("svmqp.data.rows._THREADED_FLOPS", threaded_from)
    X, weights = sp.csr_array(text(200, 3000, words=10)[0]), np.linspace(0, 2, 3000)
    rows, dense = SparseRows(X), X.toarray()
    np.testing.assert_allclose(rows.outer(weights), dense * weights @ dense.T, atol=1e-14)
    np.testing.assert_allclose(rows.scaled(weights).matrix.toarray(), dense * weights)
