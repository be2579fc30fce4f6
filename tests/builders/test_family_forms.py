"""Each member of the family, written out, has the optimum that the certificate proves."""

import itertools

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.optimize import LinearConstraint
from scipy.special import expit

import svmqp

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
X = RNG.standard_normal((14, 3))
TARGET = 5 + X @ [1.0, -1.0, 0.0] + 0.7 * RNG.standard_normal(14)
DATA = svmqp.Gaussians(X, std=RNG.uniform(0.1, 0.5, X.shape))


class Logistic(svmqp.Loss):
    kinks = ()

    def value(self, m):
        return np.logaddexp(0, m - 1)

    def slope(self, m):
        return expit(m - 1)


class ConicLogistic(Logistic):
    def expression(self, m):
        return cp.logistic(m - 1)


class Length(svmqp.Penalty):
    def value(self, w):
        return np.linalg.norm(w)

    def prox(self, v, step):
        return v * (1 - step / max(np.linalg.norm(v), step))

    def conjugate(self, v, ceiling):
        return ceiling * max(0, np.linalg.norm(v) - 1)

    def expression(self, w):
        return cp.norm(w)


LOSSES = {
    "hinge": "hinge",
    "squared": "squared_hinge",
    "tube": svmqp.EpsilonInsensitive(0.3),
    "quantile": svmqp.Quantile(0.8),
    "huber": svmqp.Huber(0.5),
}
ROWS = [LinearConstraint([1, 1, 1], 0.2, 0.2), LinearConstraint([[1, 0, -1], [0, 1, 2]], -1, 0.3)]
OPTIONS = {
    "l2": {"C": 2},
    "l1": {"penalty": "l1", "lam": 0.1, "sample_weight": np.arange(14) % 3},
    "net": {"penalty": svmqp.ElasticNet(0.4), "fit_intercept": False},
    "constrained": {"constraints": [*ROWS, ROWS[0]], "bounds": (-0.5, None), "lam": 0.3},
}
GRID = list(itertools.product(LOSSES, OPTIONS))


def member(loss, options, errors=False, rows=X):
    loss, options = (
        LOSSES.get(loss, loss),
        OPTIONS[options] if isinstance(options, str) else options,
    )
    if isinstance(loss, str | svmqp.Loss):
        kind, y = svmqp.ExpectedHinge if errors else svmqp.SoftMargin, TARGET > 5
    else:
        kind, y = svmqp.ExpectedRegression if errors else svmqp.Regression, TARGET
    return kind(DATA if errors else rows, y, loss=loss, **options)


def optimum(problem):
    return svmqp.solve(problem, tol=1e-8).objective


def minimised(qp):
    u = cp.Variable(len(qp.p))
    constraints = [qp.A @ u >= qp.c] + ([] if qp.A_eq is None else [qp.A_eq @ u == qp.c_eq])
    objective = cp.quad_form(u, cp.psd_wrap(qp.Q)) / 2 + qp.p @ u
    return cp.Problem(cp.Minimize(objective), constraints).solve("CLARABEL"), u.value, constraints


@pytest.mark.parametrize(("loss", "options"), GRID)
def test_the_qp_its_dual_and_the_cvxpy_form(loss, options):
    problem = member(loss, options, rows=sp.csr_array(X) if options == "net" else X)
    best = pytest.approx(optimum(problem), rel=1e-6)
    assert minimised(problem.qp())[0] == best
    assert problem.to_cvxpy()[0].solve("CLARABEL") == best
    assert problem.qp()._repr_latex_().isascii() and problem._repr_latex_().isascii()
    if options in ("l2", "l1"):
        assert -minimised(problem.dual_qp())[0] == best
    else:
        with pytest.raises(svmqp.InputError, match=r"use qp\(\)"):
            problem.dual_qp()


@pytest.mark.parametrize("loss", LOSSES)
def test_a_kernels_dual(loss):
    problem = member(loss, {"kernel": svmqp.Kernel.rbf()})
    certified = svmqp.solve(problem, "cvxopt").objective
    assert -minimised(problem.dual_qp())[0] == pytest.approx(certified, rel=2e-6)
    assert "w·φ(xᵢ) + b" in str(problem)


def test_the_lam_forms_multipliers_are_lam_times_alpha():
    problem = member("hinge", {"lam": 0.3})
    multipliers = minimised(problem.qp())[2][0].dual_value[:14]
    assert multipliers == pytest.approx(0.3 * svmqp.solve(problem).alpha, abs=1e-6)
    assert minimised(problem.dual_qp())[1] == pytest.approx(svmqp.solve(problem).alpha, abs=1e-5)


def test_a_hard_margin_with_l1_is_a_linear_program():
    problem = svmqp.HardMargin(X, X[:, 0] > 0, penalty="l1")
    assert not problem.qp().Q.any()
    best = pytest.approx(optimum(problem), rel=1e-6)
    assert minimised(problem.qp())[0] == best and -minimised(problem.dual_qp())[0] == best


@pytest.mark.parametrize("loss", [*LOSSES, ConicLogistic()], ids=[*LOSSES, "own"])
def test_the_cvxpy_form_of_rows_with_errors(loss):
    problem = member(loss, "constrained", errors=True)
    stated, w, b = problem.to_cvxpy(planes=16)
    assert stated.solve() == pytest.approx(optimum(problem), rel=2e-3)
    assert stated.value == pytest.approx(problem.objective(w.value, b.value), rel=1e-8)


@pytest.mark.parametrize(("loss", "options"), GRID)
def test_outside_solvers_reach_the_optimum_by_themselves(loss, options):
    problem = member(loss, options)
    frame = svmqp.compare(problem, ["cvxopt", "cvxpy", "cvxpy:OSQP"]).to_frame()
    assert frame.status.tolist() == ["optimal"] * 3, frame.message.tolist()
    assert frame.objective.tolist() == pytest.approx([optimum(problem)] * 3, rel=2e-6)


@pytest.mark.parametrize(
    ("loss", "options"),
    [*zip(LOSSES, itertools.cycle(OPTIONS)), (ConicLogistic(), {"penalty": Length()})],
    ids=lambda part: part if isinstance(part, str) else "own",
)
def test_cvxpy_reaches_the_optimum_of_rows_with_errors(loss, options):
    problem = member(loss, options, errors=True)
    assert svmqp.solve(problem, "cvxpy").objective == pytest.approx(optimum(problem), rel=2e-6)


@pytest.mark.parametrize("backend", ["cvxopt", "cvxpy"])
def test_a_chance_constraint_with_l1_and_constraints(backend):
    problem = svmqp.ChanceConstrained(DATA, TARGET > 5, 0.7, penalty="l1", constraints=ROWS)
    assert svmqp.solve(problem, backend).objective == pytest.approx(optimum(problem), rel=2e-6)


@pytest.mark.parametrize("backend", ["cvxopt", "cvxpy"])
def test_a_weight_that_l1_removes_is_zero_from_an_outside_solver_too(backend):
    w = svmqp.solve(member("squared", {"penalty": "l1", "C": 0.2}), backend).w
    assert w[2] == 0 and w[0] > 0


@pytest.mark.parametrize(
    ("problem", "backend", "reason"),
    [
        (member(Logistic(), {}), "cvxpy", r"expression\(\)"),
        (member(ConicLogistic(), {}), "cvxopt", "neither a QP nor"),
        (member(ConicLogistic(), {}), "cvxpy:OSQP", "built-in losses"),
        (member(ConicLogistic(), {}), "cvxpy:CVXOPT", "lacks the cones"),
        (member("hinge", {"penalty": Length()}), "cvxopt", "neither a QP nor"),
        (member("huber", {}, errors=True), "cvxopt", "neither a QP nor"),
    ],
)
def test_a_pairing_that_cannot_work_is_refused_with_the_reason(problem, backend, reason):
    assert backend not in svmqp.backends(problem)
    with pytest.raises(svmqp.InputError, match=reason):
        svmqp.solve(problem, backend)
    with pytest.raises(svmqp.InputError, match="not a QP"):
        problem.qp()


@pytest.mark.parametrize(
    ("problem", "shown"),
    [
        (member("squared", "l1"), "λ‖w‖₁ + ∑ cᵢ max(0, mᵢ)² / ∑ cᵢ"),
        (member("tube", "net"), "0.4‖w‖₁ + 0.3‖w‖² + C ∑ max(0, |rᵢ| - ε)"),
        (member("quantile", "l2"), "C ∑ max(q rᵢ, (q - 1) rᵢ)"),
        (member("huber", "l2", errors=True), "∑ E huber(rᵢ + sᵢZ, δ)"),
        (member("hinge", "constrained"), "-0.5 ≤ w ≤ ∞,  G w ≤ h (4 rows),  A w = a (1 row)"),
        (member(Logistic(), {"penalty": Length()}), "the loss Logistic and the penalty Length"),
    ],
)
def test_the_formula(problem, shown):
    assert shown in str(problem)


def test_a_qp_uses_a_frames_names_as_text():
    frame = pd.DataFrame(X, columns=["dose", r"$\bad_{", "b"])
    qp = member("tube", {"bounds": (0, None)}, rows=frame).qp()
    assert "w[dose] ≥ 0" in str(qp) and "w[b]" in str(qp) and "sample 14 above" in str(qp)
    source = qp._repr_latex_()
    assert r"\bad" not in source and source.count("{") == source.count("}")
    svmqp.plot.matrices(qp).figure.draw_without_rendering()
