"""Every loss with every penalty and kind of constraint, against cvxpy or SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

import svmqp
from problems.benchmarks.workloads import error_bars, tall, text
from tests.oracles.awkward_family import generate_member, member_verdict
from tests.oracles.family import CLASS_LOSSES, TARGET_LOSSES, Member

X, SIGNS = tall(60, 5)
rng = np.random.default_rng(0)
TARGETS = X @ [1, -0.5, 0, 0.2, 0] + 0.5 * rng.standard_t(3, 60) + 7
STD, WEIGHT, A = error_bars(X), rng.uniform(0, 2, 60), rng.standard_normal((3, 5))
SETTINGS = {"epsilon": 0.1, "quantile": 0.8, "huber": 0.7}
LIMITS = {
    "free": {},
    "bounds": {"bounds": (-0.3, np.array([0, 0, np.inf, np.inf, 0.1]))},
    "rows": {"limits": [(A, np.array([0.5, -np.inf, -0.1]), np.array([0.5, -0.2, 0.1]))]},
}
EXACT_LOSSES = [loss for loss in CLASS_LOSSES + TARGET_LOSSES if loss != "chance"]
each_penalty = pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
each_limit = pytest.mark.parametrize("limits", LIMITS)


def member_of(loss, l1_ratio, limits="free", **options):
    y = TARGETS if loss in TARGET_LOSSES else SIGNS
    options = {"C": 0.3, "weight": WEIGHT} | LIMITS[limits] | options
    return Member(X, y, loss, SETTINGS.get(loss, 0), l1_ratio, **options)


def assert_reaches(member, solution, optimum, tol=1e-6):
    assert solution.status == "optimal"
    assert member.objective(solution.w, solution.b) == pytest.approx(solution.objective, rel=1e-9)
    assert solution.objective == pytest.approx(optimum, rel=tol + 1e-7)
    assert solution.certificate.lower <= optimum * (1 + 1e-7)
    assert member.violation(solution.w) < 1e-13


def own_backends(problem):
    return [name for name in svmqp.backends(problem) if not name.startswith("cvx")]


@each_limit
@each_penalty
@pytest.mark.parametrize("loss", CLASS_LOSSES + TARGET_LOSSES)
def test_every_backend_reaches_cvxpys_optimum(loss, l1_ratio, limits):
    member = member_of(loss, l1_ratio, limits, errors={"std": STD} if loss == "chance" else {})
    problem, (optimum, w, multipliers) = member.problem(), member.by_cvxpy()
    for backend in own_backends(problem):
        tol = 1e-4 if backend == "projected_gradient" else 1e-6
        assert_reaches(member, svmqp.solve(problem, backend, tol=tol), optimum, tol)
    solution = svmqp.solve(problem, tol=1e-9)
    if l1_ratio:
        assert_array_equal(solution.w == 0, np.abs(w) < 1e-5)
    if limits == "rows":
        assert_allclose(solution.multipliers[0], multipliers[0], atol=2e-3)


def optimum_by_scipy(member):
    """SLSQP in (w⁺, w⁻, b), in which the L1 penalty is smooth."""

    def objective(u):
        w = u[:5] - u[5:10]
        return member.objective(w, u[10]) + member.l1_ratio * (u[:10].sum() - np.abs(w).sum())

    def room(u):
        w = u[:5] - u[5:10]
        sides = [[1.0]] + [
            s for A, low, high in member.all_limits for s in (A @ w - low, high - A @ w)
        ]
        return np.minimum(np.concatenate(sides), 1e3)

    start = np.append(np.linspace(0.1, 0.5, 10), member.y.mean())
    bounds, constraints = [(0, None)] * 10 + [(None, None)], {"type": "ineq", "fun": room}
    return minimize(objective, start, bounds=bounds, constraints=constraints, tol=1e-11).fun


@each_limit
@each_penalty
@pytest.mark.parametrize("loss", EXACT_LOSSES)
def test_every_backend_reaches_scipys_optimum_of_the_averaged_loss(loss, l1_ratio, limits):
    member = member_of(loss, l1_ratio, limits, errors={"std": STD})
    problem, optimum = member.problem(), optimum_by_scipy(member)
    for backend in own_backends(problem):
        assert_reaches(member, svmqp.solve(problem, backend), optimum)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("errors", [{"var": 0.1}, {"std": STD[:, :1]}, {"factor": A.T / 4}])
@pytest.mark.parametrize("loss", CLASS_LOSSES + TARGET_LOSSES)
def test_each_form_of_covariance_and_of_rows(loss, errors, sparse):
    member = member_of(loss, 1, "rows", errors=errors, sparse=sparse, intercept=not sparse)
    assert member_verdict(member, None, svmqp.solve(member.problem())) == "right"


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_a_hard_margin_with_any_penalty(l1_ratio):
    member = Member(X, np.sign(X @ [1, -2, 0, 0, 0] + 0.3), C=np.inf, l1_ratio=l1_ratio)
    assert_reaches(member, svmqp.solve(member.problem()), member.by_cvxpy()[0])
    overlapping = Member(X, SIGNS * np.resize([1, 1, -1], 60), C=np.inf, l1_ratio=l1_ratio)
    solution = svmqp.solve(overlapping.problem())
    assert (solution.status, member_verdict(overlapping, None, solution)) == ("infeasible", "right")


@pytest.mark.parametrize("errors", [{}, {"std": 0.2}])
@pytest.mark.parametrize("loss", EXACT_LOSSES)
def test_a_long_table_takes_the_subsamples_and_the_compiled_pass(loss, errors):
    rows, signs = tall(60_000, 40)
    y = rows[:, 0] + signs if loss in TARGET_LOSSES else signs
    limits = [(np.ones((1, 40)), 0.5, 0.5)]
    member = Member(rows, y, loss, SETTINGS.get(loss, 0), 1, 0.01, errors, limits=limits)
    assert member_verdict(member, None, svmqp.solve(member.problem())) == "right"


@pytest.mark.parametrize(("loss", "l1_ratio"), [("squared_hinge", 1), ("hinge", 0.5), ("huber", 0)])
def test_wide_sparse_rows(loss, l1_ratio):
    rows, y = text(1500, 8000, words=15)
    problem = Member(rows, 1.0 * y, loss, 1.0, l1_ratio, sparse=True).problem()
    solution = svmqp.solve(problem)
    assert solution.status == "optimal"
    assert problem.objective(solution.w, solution.b) == pytest.approx(solution.objective)


@pytest.mark.parametrize("seed", range(60))
def test_awkward_members(seed):
    member, plane = generate_member(seed)
    assert member_verdict(member, plane, svmqp.solve(member.problem())) == "right", member.name


@pytest.mark.parametrize("errors", [{}, {"std": STD}])
@pytest.mark.parametrize("loss", EXACT_LOSSES)
def test_an_optimum_at_zero_is_exactly_zero_and_says_so(loss, errors):
    solution = svmqp.solve(member_of(loss, 1, C=1e-3, errors=errors).problem())
    assert not solution.w.any()
    assert "The model is constant" in solution.message


@pytest.mark.parametrize("seed", range(3))
def test_large_errors_put_the_optimum_on_the_kink_at_zero(seed):
    """A kink that the errors round everywhere else."""
    rows, y = tall(150, 150)[0], np.arange(150) % 5 < 2
    std = np.random.default_rng(seed).uniform(2, 6, (150, 1))
    solution = svmqp.solve(svmqp.ExpectedHinge(svmqp.Gaussians(rows, std=std), y, C=10))
    assert solution.objective <= 2 * 10 * y.sum() * (1 + 1e-6)
    assert solution.status == "optimal"


@pytest.mark.parametrize("loss", CLASS_LOSSES[:2] + TARGET_LOSSES)
def test_a_path_is_its_cold_solves_and_certify_agrees(loss):
    problem, values = member_of(loss, 1, "rows").problem(), [0.01, 0.1, 3]
    for C, solution in zip(values, svmqp.path(problem, C=values), strict=True):
        member = member_of(loss, 1, "rows", C=C)
        optimum = member.by_cvxpy()[0]
        assert_reaches(member, solution, optimum)
        shifted = svmqp.certify(member.problem(), solution.w, solution.b + 0.2)
        assert shifted.gap == pytest.approx(1 - optimum / shifted.upper, abs=1e-6)


def test_auto_goes_on_with_newton_where_the_interior_point_falls_short(monkeypatch):
    member = member_of("huber", 1, "rows")
    monkeypatch.setattr("svmqp.solvers.interior_point.solve", lambda *_: iter(()))
    solution = svmqp.solve(member.problem())
    assert solution.stats.methods == ("newton",)
    assert_reaches(member, solution, member.by_cvxpy()[0])
