"""The methods for wide data, against those that form the Hessian, and against HiGHS."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import LinearConstraint, linprog

import svmqp
from problems.benchmarks.workloads import tall, text
from svmqp.data.rows import SparseRows
from svmqp.program import Program
from svmqp.program.evaluation import evaluate
from svmqp.solvers.newton import dense, descent
from svmqp.solvers.newton.hessian import bounded, hessian
from svmqp.solvers.newton.wide import by_columns, by_factoring, by_rows
from svmqp.solvers.newton.wide.model import RowModel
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


def model_at(program, u, smoothing):
    return RowModel(program, evaluate(program, u, smoothing), None)


def test_sparse_errors_give_the_model_of_dense_ones():
    X, y = text(200, D, words=9)
    u = np.random.default_rng(0).normal(size=D + 1)
    sparse, full = (
        model_at(svmqp.ExpectedHinge(svmqp.Gaussians(A, std=A / 3), y).program, u, 0.1)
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


@pytest.mark.parametrize(("errors", "C", "formed"), [(0.3, 1, False), (0.003, 1e4, True)])
def test_sparse_rows_with_errors_form_the_hessian_only_if_it_is_stiff(
    monkeypatch, errors, C, formed
):
    calls = []
    monkeypatch.setattr(dense, "hessian", lambda *given: calls.append(1) or hessian(*given))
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
    return by_columns.minimum(model, by_columns.transposed(model.g.matrix), 1e8, Run(1e-6))[0].delta


def _by_rows(model):
    return by_rows.minimum(model, 1e8, Run(1e-6))[0].delta


def _by_factoring(model):
    return by_factoring.minimum(model, Run(1e-6)).delta


@pytest.mark.parametrize(
    ("method", "member"),
    [(_by_columns, member) for member in list(MEMBERS)[:3]]
    + [(_by_rows, member) for member in list(MEMBERS)[4:]]
    + [(_by_factoring, member) for member in list(MEMBERS)[4:7]],
)
def test_each_method_takes_the_step_of_the_dense_hessian(method, member, monkeypatch):
    monkeypatch.setattr("svmqp.solvers.newton.wide.by_rows._FORCING", 1e-12)
    monkeypatch.setattr("svmqp.solvers.newton.wide.by_columns._FORCING", 1e-6)
    X, y = text(200, D, words=8)
    program = svmqp.SoftMargin(X, y, C=3, loss="squared_hinge", **MEMBERS[member]).program
    w = np.random.default_rng(0).uniform(-0.3, 0.7, D)
    w[::3] *= method is _by_columns  # which leaves out weights that are held and content
    u = np.append(program.constraints.restored(w), 0.2 * program.intercept)
    here = evaluate(program, u, 0.0)
    with np.errstate(all="ignore"):
        H = bounded(program, hessian(program, u, 0.0), here)
        expected = dense.model_minimum(program, H, here, None, Run(1e-6)).delta
        found = method(RowModel(program, here, None))
    assert np.linalg.norm(found - expected) <= 1e-4 * np.linalg.norm(expected)
    np.testing.assert_array_equal(u + found == 0, u + expected == 0)


@pytest.mark.parametrize("rows", [1, 30])
def test_factoring_takes_newtons_own_step_if_the_errors_have_low_rank(rows):
    X, y = tall(30, D)
    factor = np.random.default_rng(0).normal(0, 0.3, (rows, D, 2))
    data = svmqp.Gaussians(X, factor=factor[0] if rows == 1 else factor)
    program, u = svmqp.ExpectedHinge(data, y).program, np.cos(np.arange(D + 1)) / 9
    model = model_at(program, u, 1.0)
    expected = np.linalg.solve(hessian(program, u, 1.0), -model.here.gradient)
    np.testing.assert_allclose(_by_factoring(model), expected, atol=1e-8)


@pytest.mark.parametrize("member", ["l1", "net", "positive", "a row"])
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
    monkeypatch.setattr(descent, "needs_no_hessian", lambda program: True)
    found = svmqp.solve(problem, "newton")
    assert found.status == "optimal"
    assert found.objective == pytest.approx(expected.objective, rel=2e-6)
    assert np.count_nonzero((found.w == 0) != (expected.w == 0)) <= 1


@pytest.mark.parametrize("store", [sp.csr_array, sp.csr_matrix.toarray])
@pytest.mark.parametrize("low", [None, 0])
def test_column_generation_solves_the_linear_program(low, store):
    (X, y), C = text(300, 3000, words=20), 2.0
    signed, n, d = sp.csr_array(X) * y[:, None], *X.shape
    rows = sp.hstack([signed, -signed, y[:, None], sp.eye_array(n)])
    costs = np.concatenate([np.ones(2 * d), [0], np.full(n, C)])
    bounds = [(0, None)] * d + [(0, low)] * d + [(None, None)] + [(0, None)] * n
    expected = linprog(costs, -rows, -np.ones(n), bounds=bounds)

    found = svmqp.solve(svmqp.SoftMargin(store(X), y, C=C, penalty="l1", bounds=(low, None)))
    assert found.status == "optimal"
    assert found.objective == pytest.approx(expected.fun, rel=1e-6)
    assert np.count_nonzero(found.w) <= np.count_nonzero(expected.x[: 2 * d]) + 2


@pytest.mark.parametrize(
    "build",
    [
        partial(svmqp.HardMargin, penalty="l1"),
        partial(svmqp.SoftMargin, penalty=svmqp.ElasticNet(0.9), loss="squared_hinge"),
        partial(svmqp.SoftMargin, penalty="l1", constraints=LinearConstraint(np.ones(1500), 1, 1)),
        partial(svmqp.Regression, penalty="l1", loss=svmqp.Huber(1), bounds=(0, None)),
        lambda X, y: svmqp.ExpectedHinge(svmqp.Gaussians(X, std=abs(X) / 3), y, penalty="l1"),
    ],
)
def test_a_working_set_of_columns_reaches_the_optimum_of_them_all(build, monkeypatch):
    problem, widths, narrowed = build(*tall(40, 1500)), [], Program.on_columns
    monkeypatch.setattr(
        Program, "on_columns", lambda *given: widths.append(len(given[1])) or narrowed(*given)
    )
    found = svmqp.solve(problem)
    assert found.status == "optimal" and 0 < max(widths) <= 500
    whole = svmqp.solve(problem, "interior_point" if problem.program.is_qp else "newton")
    assert found.objective == pytest.approx(whole.objective, rel=2e-6)


def test_sparse_products_treat_full_and_rare_columns_alike():
    X, weights = sp.csr_array(text(200, 3000, words=10)[0]), np.linspace(0, 2, 3000)
    rows, dense = SparseRows(X), X.toarray()
    np.testing.assert_allclose(rows.outer(weights), dense * weights @ dense.T, atol=1e-14)
    np.testing.assert_allclose(rows.scaled(weights).matrix.toarray(), dense * weights)
