"""A user's loss averaged over errors, against closed forms and SciPy's integration."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.optimize import minimize_scalar
from scipy.special import expit, factorial2, ndtr
from scipy.stats import norm

import svmqp
from svmqp.program.losses import HuberHinge, gaussian_hinge_derivatives


@dataclass(frozen=True)
class Exponential(svmqp.Loss):
    rate: float = 1.0
    kinks = ()

    def value(self, m):
        return np.exp(self.rate * (m - 1))

    def slope(self, m):
        return self.rate * self.value(m)

    def truth(self, m, s):
        return np.exp(self.rate * (m - 1) + (self.rate * s) ** 2 / 2)


@dataclass(frozen=True)
class Softplus(svmqp.Loss):
    """The hinge at `place`, averaged over logistic noise of scale `width`."""

    place: float = 0.0
    width: float = 0.002

    def value(self, m):
        return self.width * np.logaddexp(0, (m - self.place) / self.width)

    def slope(self, m):
        return expit((m - self.place) / self.width)

    def truth(self, m, s):
        """The Gaussian's mean hinge, plus the mean of the narrow bump by which this exceeds it."""
        m, width = m - self.place, self.width
        low, high = max(-12, (-50 * width - m) / s), min(12, (50 * width - m) / s)

        def bump(z):
            return width * np.log1p(np.exp(-abs(m + s * z) / width)) * np.exp(-z * z / 2)

        top = np.clip(-m / s, low, high)
        halves = [(low, top), (top, high)] if low < high else []
        extra = sum(quad(bump, *half, epsabs=1e-17, epsrel=1e-13)[0] for half in halves)
        return gaussian_hinge_derivatives(m, s).value + extra / np.sqrt(2 * np.pi)


@dataclass(frozen=True)
class Unlisted(svmqp.Loss):
    """One side of Huber's loss from `place`, which lists neither jump in its curvature."""

    place: float
    knee: float
    kinks = ()

    def value(self, m):
        return HuberHinge(1.0, self.knee).value(m - self.place)

    def slope(self, m):
        return HuberHinge(1.0, self.knee).slope(m - self.place)

    def truth(self, m, s):
        """The mean hinge, averaged over a kink that is uniform along the parabola."""
        m -= self.place
        ends = np.clip(m + s * np.array([-8, 0, 8]), 0, self.knee)

        def hinge(kink):
            return gaussian_hinge_derivatives(m - kink, s).value

        return quad(hinge, 0, self.knee, points=ends, epsabs=1e-17, epsrel=1e-13)[0] / self.knee


@dataclass(frozen=True)
class Power(svmqp.Loss):
    degree: int

    def value(self, m):
        return np.maximum(m, 0) ** self.degree

    def slope(self, m):
        return self.degree * np.maximum(m, 0) ** (self.degree - 1)


class Explosive(svmqp.Loss):
    """Its average is infinite from s² = 5."""

    def value(self, m):
        return np.exp(np.maximum(m, 0) ** 2 / 10)

    def slope(self, m):
        return np.maximum(m, 0) / 5 * self.value(m)


def average(loss, m, s):
    m, s = np.array([m], float), np.array([s], float)
    at = loss.derivatives(m, s, 0.0)
    return at.value[0], at.error[0]


def assert_bracketed(loss, m, s, truth):
    value, error = average(loss, m, s)
    assert abs(value - truth) <= error + 1e-16
    assert error <= 1e-9 * truth + 1e-13


def powers_of_ten(low, high):
    return st.floats(low, high).map(lambda exponent: 10**exponent)


@pytest.mark.parametrize("s", [1e-8, 0.09, 1.0, 9.0, 20.0])
@pytest.mark.parametrize("rate", [1.0, 3.0])
def test_an_exponential_whose_mass_is_far_out(rate, s):
    loss, s = Exponential(rate), s / rate
    for m in (-26.0, 0.0, 7.0):
        truth = loss.truth(m, s)
        assert_bracketed(loss, m, s, truth)
        assert_bracketed(loss.rescaled(8.0), m / 8, s / 8, truth / 8)
        at = loss.derivatives(np.array([m]), np.array([s]), 0.0)
        assert at.by_m == pytest.approx(rate * truth, rel=1e-11, abs=0)
        assert at.by_s == pytest.approx(rate**2 * s * truth, rel=1e-11, abs=1e-13 * truth)


@pytest.mark.parametrize(("degree", "s"), [(4, 1e-8), (30, 50.0), (90, 0.05), (90, 50.0)])
def test_a_high_power(degree, s):
    truth = float(factorial2(degree - 1, exact=True)) * s**degree / 2
    value, error = average(Power(degree), 0.0, s)
    assert abs(value - truth) <= error <= 1e-9 * truth


@pytest.mark.parametrize("s", [1e-5, 0.09, 2.0])
def test_a_sharp_bend_wherever_it_lies_among_the_nodes(s):
    loss, m = Softplus(0.7, 1e-9 * s), 0.7 + s * np.linspace(-10, 10, 1501)
    spread = np.full_like(m, s)
    at, truth = loss.derivatives(m, spread, 0.0), gaussian_hinge_derivatives(m - 0.7, s)
    assert (np.abs(at.value - truth.value) <= at.error).all()
    assert at.by_m == pytest.approx(ndtr((m - 0.7) / s), abs=1e-11 + 1e-13 / s)
    assert at.by_s == pytest.approx(norm.pdf((m - 0.7) / s), abs=1e-11 + 1e-13 / s)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    kind=st.sampled_from([Softplus, Unlisted]),
    place=st.floats(-20, 20),
    width=powers_of_ten(-4, 0),
    z=st.floats(-10, 10),
    s=powers_of_ten(-8, 1.7),
    move=st.tuples(st.floats(-3, 3), powers_of_ten(-1, 1), powers_of_ten(-6, 1)),
)
def test_the_error_brackets_and_the_planes_stay_under(kind, place, width, z, s, move):
    loss, m = kind(place, width), place + z * s
    assert_bracketed(loss, m, s, loss.truth(m, s))
    sideways, wider, distance = move
    for slope in (None, np.array([0.4])):
        a, r, k = loss.plane(slope, np.array([m]), np.array([s]))
        for there, spread in [(m + sideways * s, wider * s), (m + sideways * distance, distance)]:
            assert a * there + r * spread - k <= loss.truth(there, spread) + 1e-15


def forced(loss, least):
    """Two rows, ±3 with errors of 1, whose weight must be at least `least`."""
    data = svmqp.Gaussians([[3.0], [-3.0]], std=1.0)
    return svmqp.ExpectedHinge(data, [1, -1], loss=loss, bounds=(least, None))


@pytest.mark.parametrize(
    ("loss", "least"), [(Exponential(), 9.0), (Softplus(), 0.0), (Softplus(-0.3), 0.0)]
)
def test_the_certificate_holds_the_true_optimum(loss, least):
    def objective(w):
        return w * w / 2 + 2 * loss.truth(1 - 3 * w, w)

    inside = minimize_scalar(objective, bounds=(least, 10), options={"xatol": 1e-10}).fun
    optimum, problem = min(inside, objective(least or 10)), forced(loss, least)
    solution = svmqp.solve(problem)
    assert solution.status == "optimal"
    assert solution.certificate.lower <= optimum <= solution.certificate.upper
    assert problem.objective([9.0], 0.0) == pytest.approx(objective(9.0), rel=1e-10)


def test_a_regression_with_a_fast_growing_loss():
    x, target = np.array([-1.0, 0.5, 2.0]), np.array([-9.0, 5.0, 17.0])
    data, loss = svmqp.Gaussians(x[:, None], std=1.0), Exponential()
    problem = svmqp.ExpectedRegression(data, target, loss=loss, bounds=(9, None))
    # At w = 9 the two sides cost A e⁻ᵇ + B eᵇ, whose least is 2 sqrt(AB).
    sides = [loss.truth(sign * (target - 9 * x), 9.0).sum() for sign in (1, -1)]
    solution = svmqp.solve(problem)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(40.5 + 2 * np.sqrt(np.prod(sides)), rel=1e-6)


@pytest.mark.parametrize("backend", ["auto", "projected_gradient"])
@pytest.mark.parametrize(
    ("loss", "least"), [(Exponential(), 30.0), (Exponential(3.0), 50.0), (Explosive(), 2.5)]
)
def test_an_average_that_overflows_or_is_infinite_proves_nothing(loss, least, backend):
    problem = forced(loss, least)
    assert problem.objective([least], 0.0) == np.inf
    with pytest.warns(svmqp.ConvergenceWarning):
        solution = svmqp.solve(problem, backend, max_iter=60)
    assert solution.status == "inaccurate"
    assert solution.certificate.upper == np.inf
    assert "inaccurate" in str(solution)
