import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.integrate import quad
from scipy.optimize import approx_fprime, minimize
from scipy.special import ndtr

import svmqp
from svmqp.builders.forms.planes import with_lower_tail
from tests.oracles.known_answers import COURSE

pytestmark = pytest.mark.filterwarnings("error")


def bell(z):
    return np.exp(-z * z / 2) / np.sqrt(2 * np.pi)


def losses(X, covariances, y, w, b):
    m, s = 1 - y * (X @ w + b), np.sqrt(covariances @ w @ w)
    return m * ndtr(m / s) + s * bell(m / s)


@pytest.mark.parametrize(("m", "s"), [(0, 1), (1.5, 0.3), (-2, 0.7), (-9, 1), (3, 20)])
def test_value_is_the_integral(m, s):
    integral = quad(lambda z: (m + s * z) * bell(z), -m / s, 40, epsabs=0, epsrel=1e-12)[0]
    assert svmqp.gaussian_hinge(m, s).value == pytest.approx(integral, rel=1e-10, abs=0)


def test_without_spread_it_is_the_hinge():
    assert svmqp.gaussian_hinge([-1, 0, 2], 0).value.tolist() == [0, 0, 2]


def test_cvxpy_knows_its_curvature_monotonicity_and_sign():
    x = cp.Variable(3)
    atom = svmqp.gaussian_hinge(cp.square(x), cp.norm(x))
    assert atom.is_convex() and not atom.is_concave() and atom.is_nonneg()
    assert atom.shape == (3,)
    assert not svmqp.gaussian_hinge(cp.sqrt(x), 1).is_dcp()
    assert not svmqp.gaussian_hinge(1, cp.sqrt(x)).is_dcp()


def test_gradient():
    m, s = cp.Variable((2, 2)), cp.Variable(nonneg=True)
    m.value, s.value = np.array([[-1, 0.5], [2, 0]]), 0.8
    gradient, z = cp.sum(svmqp.gaussian_hinge(m, s)).grad, m.value / 0.8
    assert gradient[m].toarray().ravel() == pytest.approx(ndtr(z).ravel("F"))
    assert gradient[s] == pytest.approx(bell(z).sum())


@pytest.mark.parametrize("planes", [1, 4, 64])
def test_the_conic_form_keeps_to_its_error_bound(planes):
    """This is also the test that fails if cvxpy stops consulting its table of conic forms."""
    m, t = cp.Variable((3, 67)), cp.Variable((3, 67))
    atom = svmqp.gaussian_hinge(m, 2, planes)
    given = np.linspace(-8, 8, 201).reshape(3, 67)
    cp.Problem(cp.Minimize(cp.sum(t)), [m == given, t >= atom]).solve("SCIPY")
    shortfall = (atom.value - t.value) / 2
    assert shortfall.min() > -1e-9
    assert 0.8 * atom.error_bound < shortfall.max() <= atom.error_bound + 1e-9
    assert atom.error_bound < 0.63 / planes**2
    rows = svmqp.Gaussians([[0.0], [1.0]], std=1.0)
    of_rows = svmqp.expected_hinge(cp.Variable(1), 0, rows, [-1, 1], planes=planes)
    assert of_rows.error_bound == atom.error_bound


@pytest.mark.parametrize("planes", [16, 64, 300])
def test_the_relative_error_is_bounded_down_to_six_deviations(planes):
    m = np.linspace(-6, 8, 3001)
    z = with_lower_tail(planes)
    seen = (np.outer(m, ndtr(z)) + bell(z)).max(axis=1)
    exact = m * ndtr(m) + bell(m)
    assert 25 < planes**2 * (1 - seen / exact).max() < 40


@pytest.mark.parametrize("std", [0.03, 0.1, 0.2])
@pytest.mark.parametrize("strength", [{"C": 1e3}, {"C": 1e5}, {"C": 1e7}, {"lam": 1e-8}])
def test_an_optimum_in_the_lower_tail_is_met_within_a_hundredth(std, strength):
    problem = svmqp.ExpectedHinge(svmqp.Gaussians(COURSE[0], std=std), COURSE[1], **strength)
    assert problem.to_cvxpy()[0].solve() == pytest.approx(svmqp.solve(problem).objective, rel=0.01)


@pytest.mark.parametrize("classes", [(1, 2), (0, 1), ("no", "yes"), (False, True), (-2, -1)])
def test_rows_of_one_class_have_the_losses_that_they_have_in_the_whole(noisy, classes):
    data, y = noisy[0], np.where(noisy[1] > 0, *classes[::-1])
    whole = svmqp.expected_hinge([1, 2, 3], 0.5, data, y).value
    for label in classes:
        rows = y == label
        part = svmqp.expected_hinge([1, 2, 3], 0.5, data[rows], y[rows], classes=classes)
        assert part.value == pytest.approx(whole[rows])


@pytest.mark.parametrize(("label", "loss"), [(1, 0), (-1.0, 4)])
def test_a_sign_stands_alone(label, loss):
    assert svmqp.expected_hinge([1], 0, [[3]], [label]).value == [loss]


@pytest.mark.parametrize("label", [0, 2, True, "yes", np.uint8(1)])
def test_no_other_label_stands_alone(label):
    with pytest.raises(svmqp.InputError, match="classes="):
        svmqp.expected_hinge([1], 0, [[3]], [label])


@pytest.mark.parametrize("errors", [{}, {"std": 0.4}, {"std": np.full((30, 3), 0.2)}])
def test_the_rows_losses_have_their_gradient(noisy, errors):
    u = cp.Variable(4)
    total = np.arange(30) @ svmqp.expected_hinge(
        u[:3], -u[3], svmqp.Gaussians(noisy[0].mean, **errors), noisy[1]
    )

    def value(at):
        u.value = at
        return total.value

    at = np.array([0.3, -0.2, 0.5, 0.1])
    differences = approx_fprime(at, value)
    u.value = at
    assert total.grad[u].toarray().ravel() == pytest.approx(differences, rel=1e-5)


def test_a_solver_without_cones_refuses_rows_with_errors(noisy):
    stated = svmqp.expected_hinge(cp.Variable(3), 0, *noisy)
    with pytest.raises(cp.SolverError):
        cp.Problem(cp.Minimize(cp.sum(stated))).solve("HIGHS")


def test_parameters_follow_the_dpp_rules():
    x, shift, s = cp.Variable(), cp.Parameter(), cp.Parameter(nonneg=True)
    problem = cp.Problem(cp.Minimize(svmqp.gaussian_hinge(x + shift, s) - x / 2))
    for shift.value, s.value in ((1, 1), (-3, 0.2)):
        value = problem.solve(enforce_dpp=True)
        assert value == pytest.approx(s.value * bell(0) + shift.value / 2, abs=2e-4)


RNG = np.random.default_rng(1)
FACTORS = RNG.normal(0, 0.3, (30, 3, 2))
FULL = FACTORS @ FACTORS.transpose(0, 2, 1)
FORMS = {
    "scalar": {"std": 0.3},
    "by column": {"std": [0.1, 0.5, 0]},
    "by row": {"var": RNG.random((30, 1))},
    "by cell": {"std": RNG.random((30, 3))},
    "sparse": {"std": sp.csr_array(RNG.random((30, 3)) * np.eye(3)[np.arange(30) % 3])},
    "shared": {"cov": FULL[0]},
    "full": {"cov": FULL},
    "shared factor": {"factor": FACTORS[0]},
    "factor": {"factor": FACTORS},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_covariance_form(noisy, form):
    X, y = noisy[0].mean, noisy[1]
    data = svmqp.Gaussians(sp.csr_array(X) if form == "sparse" else X, **FORMS[form])
    w, b = cp.Variable(3), cp.Variable()
    loss = svmqp.expected_hinge(w, b, data, y)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(loss)))
    problem.solve()
    assert loss.value == pytest.approx(losses(X, data.covariances(), y, w.value, b.value))
    assert problem.value == pytest.approx(svmqp.solve(svmqp.ExpectedHinge(data, y)).objective, 1e-4)


def test_a_users_own_penalty_and_fairness_constraint(noisy):
    data, y = noisy
    between_groups = data.mean[:10].mean(0) - data.mean[10:].mean(0)
    w, b = cp.Variable(3), cp.Variable()
    objective = cp.mean(svmqp.expected_hinge(w, b, data, y)) + 0.05 * cp.norm1(w)
    value = cp.Problem(cp.Minimize(objective), [between_groups @ w == 0]).solve()

    def split(u):
        at = losses(data.mean, data.covariances(), y, u[:3] - u[3:6], u[6])
        return at.mean() + 0.05 * u[:6].sum()

    fair = {"type": "eq", "fun": lambda u: between_groups @ (u[:3] - u[3:6])}
    bounds = [(0, None)] * 6 + [(None, None)]
    peer = minimize(split, np.arange(7) / 7, bounds=bounds, constraints=fair, tol=1e-12)
    assert value == pytest.approx(peer.fun, rel=1e-4)
    assert between_groups @ w.value == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (svmqp.SoftMargin, {"lam": 0.1, "sample_weight": np.arange(30) % 3}),
        (svmqp.ExpectedHinge, {"C": 3, "bounds": (0, 0.5)}),
        (svmqp.ChanceConstrained, {"fit_intercept": False}),
    ],
)
def test_to_cvxpy_states_the_same_problem(noisy, kind, options):
    problem = kind(*noisy, **options)
    stated, w, b = problem.to_cvxpy()
    assert stated.solve() == pytest.approx(svmqp.solve(problem).objective, rel=1e-4)
    assert stated.value == pytest.approx(problem.objective(w.value, b.value), rel=1e-9)


def test_to_cvxpy_on_the_four_points():
    stated, w, b = svmqp.HardMargin(*COURSE).to_cvxpy()
    stated.solve("CLARABEL")
    assert [*w.value, b.value] == pytest.approx([1, -1, -1], abs=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: svmqp.gaussian_hinge(1, cp.Variable()), "s must be known to be non-negative"),
        (lambda: svmqp.gaussian_hinge([1, 2], [1, 2, 3]), "broadcast"),
        (lambda: svmqp.gaussian_hinge(np.nan, 1), "m"),
        (lambda: svmqp.gaussian_hinge(1, 1, planes=0), "planes"),
        (lambda: svmqp.gaussian_hinge(cp.Variable(10**7), 1), "fewer planes"),
        (lambda: svmqp.expected_hinge(cp.Variable(3), 0, *COURSE), "one entry per feature"),
        (lambda: svmqp.expected_hinge(cp.Variable(2), cp.Variable(2), *COURSE), "b must be"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(svmqp.InputError, match=message):
        call()
