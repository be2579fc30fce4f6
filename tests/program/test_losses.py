"""The closed forms against quadrature, sampling, finite differences and the erf formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.integrate import quad
from scipy.special import erf

import svmqp
from svmqp.program.evaluation import evaluate
from svmqp.program.losses import (
    SQUARED_HINGE,
    Hinge,
    HuberHinge,
    RobustHinge,
    StudentHinge,
    gaussian_hinge_derivatives,
)
from tests.oracles.own_parts import Logistic, TwoKinks

AVERAGED = [Hinge(), SQUARED_HINGE, HuberHinge(0.7, 1.0), Logistic(), TwoKinks()]
M, S = (a.ravel() for a in np.meshgrid([-3.0, -0.4, 0.0, 0.3, 2.5], [0.5, 1.0, 7.0]))


@pytest.mark.parametrize("z", [-35, -20, -8, -2, -0.1, 0, 1, 6])
def test_relative_accuracy_against_quadrature_far_into_the_tail(z):
    s = 0.7
    # With t = Z + z, the integrand is t·φ(t - z), and exp(-z²/2) comes out of it.
    integral = quad(lambda t: t * np.exp(t * z - t * t / 2), 0, 30, epsabs=0, epsrel=1e-13)[0]
    expected = s * np.exp(-z * z / 2) / np.sqrt(2 * np.pi) * integral
    assert gaussian_hinge_derivatives(z * s, s).value == pytest.approx(expected, rel=1e-11, abs=0)


def test_it_equals_the_erf_formula():
    width = np.sqrt(2) * S
    expected = M / 2 * (erf(M / width) + 1) + width / (2 * np.pi**0.5) * np.exp(-((M / width) ** 2))
    assert_allclose(Hinge()(M, S), expected, atol=1e-14)


@pytest.mark.parametrize("s", [0.0, 1e-300, 1e-20])
def test_without_spread_it_is_the_hinge(s):
    found = gaussian_hinge_derivatives(np.array([-1e300, -2.0, 2.0, 1e300]), np.full(4, s))
    assert_array_equal(found.value, [0, 0, 2, 1e300])
    assert_array_equal(found.by_m, [0, 0, 1, 1])


@pytest.mark.parametrize("s", [1e-6, 0.05, 0.5, 7.0, 300.0])
@pytest.mark.parametrize("loss", AVERAGED)
def test_each_average_against_adaptive_quadrature(loss, s):
    def integral(m):
        ends = np.clip((np.array([-20, 0, 0.7, 1, 20]) - m) / s, -12, 12)
        weighted = lambda z: loss.value(np.array(m + s * z)) * stats.norm.pdf(z)  # noqa: E731
        return quad(weighted, -12, 12, points=ends, epsabs=1e-14, epsrel=1e-12)[0]

    m = M[:5]
    assert_allclose(loss(m, np.full(5, s)), [integral(each) for each in m], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("loss", [*AVERAGED, RobustHinge(1.3)])
def test_derivatives_against_finite_differences(loss):
    h, at = 1e-6, loss.derivatives(M, S, 0.3)
    hessian = at.curvature * np.array(
        [[at.coupling**0, at.coupling], [at.coupling, at.coupling**2]]
    )
    hessian[1, 1] += at.across
    for (dm, ds), slope, row in zip(h * np.eye(2), (at.by_m, at.by_s), hessian, strict=True):
        up, down = loss.derivatives(M + dm, S + ds, 0.3), loss.derivatives(M - dm, S - ds, 0.3)
        change = (np.array(up[:3]) - down[:3]) / (2 * h)
        assert_allclose(change, [slope, *row], atol=1e-7)


def test_the_softened_hinge_is_the_mean_hinge_under_students_t():
    noise = stats.t(4, scale=0.4 * stats.t(4).pdf(0) / stats.norm.pdf(0))
    at, wider, narrower = (StudentHinge().derivatives(M, s, s) for s in (0.4, 0.4001, 0.3999))
    means = [quad(noise.sf, -m, np.inf)[0] for m in M]
    assert_allclose(at[:2], [means, noise.cdf(M)], atol=1e-9)
    assert_allclose(at.curvature, noise.pdf(M), atol=1e-12)
    assert_allclose((wider.value - narrower.value) / 2e-4, at.by_s, atol=1e-7)


@pytest.mark.parametrize("loss", [Hinge(), RobustHinge(1.3)])
def test_each_loss_is_the_maximum_of_its_planes(loss):
    a = np.linspace(0, 1, 20_001)[:, None]
    assert_allclose((a * M + loss.plane(a, M, S).r * S).max(0), loss(M, S), atol=1e-6)


@pytest.mark.parametrize("spread", [0.0, 1.0])
@pytest.mark.parametrize("loss", AVERAGED)
def test_a_plane_is_never_above_its_loss_and_a_tangent_touches_it(loss, spread):
    s = spread * S
    tangent, values = loss.plane(None, M, s), loss(M, s)
    assert_allclose(tangent.a * M + tangent.r * s - tangent.k, values, atol=1e-8)
    for a, r, k in (tangent, loss.plane(np.linspace(-1, 4, len(M)), M, s)):
        assert (a * M[:, None] + r * s[:, None] - k <= values[:, None] + 1e-12).all()


def test_the_objective_is_the_mean_hinge_of_sampled_points():
    rng = np.random.default_rng(0)
    mean, factor = rng.normal(size=(4, 5)), rng.normal(size=(4, 5, 5)) / 2
    y, w, b = np.array([1, -1, 1, -1]), rng.normal(size=5), 0.2
    points = mean + np.einsum("ndk,snk->snd", factor, rng.normal(size=(100_000, 4, 5)))
    totals = np.maximum(1 - y * (points @ w + b), 0).sum(axis=1)
    problem = svmqp.ExpectedHinge(svmqp.Gaussians(mean, cov=factor @ factor.swapaxes(1, 2)), y)
    assert (
        abs(problem.objective(w, b) - w @ w / 2 - totals.mean()) < 4 * totals.std() / 100_000**0.5
    )


@pytest.mark.parametrize("smoothing", [0.0, 0.2])
@pytest.mark.parametrize("form", ["std", "var"])
@pytest.mark.parametrize("shape", [(), (7,), (90, 1), (90, 7)])
def test_the_compiled_pass_equals_the_plain_one(shape, form, smoothing):
    rng = np.random.default_rng(1)
    data = svmqp.Gaussians(3 * rng.normal(size=(90, 7)), **{form: rng.lognormal(-2, 2, shape)})
    program = svmqp.ExpectedHinge(data, rng.random(90) < 0.4, sample_weight=rng.random(90)).program
    u = rng.normal(size=8)
    fused, plain = (evaluate(program, u, smoothing, compiled) for compiled in (True, False))
    assert_allclose(np.hstack(fused[:4]), np.hstack(plain[:4]), rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize(
    "errors",
    [("std", shape) for shape in [(), (301, 7)]]
    + [("factor", shape) for shape in [(7, 3), (301, 7, 1), (301, 7, 9)]],
    ids=str,
)
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (svmqp.ExpectedHinge, {"loss": "squared_hinge"}),
        (svmqp.ChanceConstrained, {}),
        (svmqp.ExpectedRegression, {"loss": svmqp.EpsilonInsensitive(0.3)}),
        (svmqp.ExpectedRegression, {"loss": svmqp.Quantile(0.2)}),
        (svmqp.ExpectedRegression, {"loss": svmqp.Huber(0.5)}),
    ],
)
def test_the_compiled_pass_equals_the_plain_one_for_every_loss(kind, options, errors):
    rng, (form, shape) = np.random.default_rng(2), errors
    sizes = 0.4 * rng.random(shape) * bool(shape)
    data = svmqp.Gaussians(rng.normal(size=(301, 7)), **{form: sizes})
    y = rng.normal(size=301) if "Regression" in kind.__name__ else rng.random(301) < 0.4
    program, u = kind(data, y, sample_weight=rng.random(301), **options).program, rng.normal(size=8)
    fused, plain = (evaluate(program, u / 3, 0.2, compiled) for compiled in (True, False))
    assert_allclose(np.hstack(fused[:4]), np.hstack(plain[:4]), rtol=1e-11, atol=1e-13)
