"""Chance constraints and bounds on w, against sampling and against SciPy."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import ndtr, ndtri

import svmqp

DRAWS = 50_000


def share_clearing_the_margin(solution, data, y, rows, noise):
    """`noise` is (draws, d), with zero mean and unit covariance."""
    std = np.sqrt(np.einsum("nii->ni", data.covariances()))
    scores = [(data.mean[i] + std[i] * noise) @ solution.w + solution.b for i in rows]
    return np.mean(y[rows, None] * scores >= 1, axis=1)


@pytest.mark.parametrize("backend", ["auto", "cvxopt", "cvxpy"])
def test_rows_without_slack_clear_the_margin_as_often_as_stated(noisy, backend):
    solution = svmqp.solve(svmqp.ChanceConstrained(*noisy, confidence=0.9), backend)
    kkt, noise = solution.kkt(), np.random.default_rng(0).standard_normal((DRAWS, 3))
    share = share_clearing_the_margin(solution, *noisy, np.arange(30), noise)
    doubt = 4 * np.sqrt(0.9 * 0.1 / DRAWS)
    assert share[kkt.slack == 0].min() > 0.9 - doubt
    assert share[kkt.slack > 0.01].max() < 0.9
    assert np.abs(share[kkt.role == "on the margin"] - 0.9).max() < doubt


@pytest.mark.parametrize("backend", ["auto", "cvxopt", "cvxpy"])
def test_chebyshev_holds_for_noise_that_breaks_the_gaussian_bound(noisy, backend):
    rare = np.random.default_rng(0).random((DRAWS, 3)) < 0.12
    noise = (rare - 0.12) / np.sqrt(0.12 * 0.88)
    least = {}
    for bound in ("gaussian", "chebyshev"):
        solution = svmqp.solve(svmqp.ChanceConstrained(*noisy, 0.9, bound), backend)
        rows = np.flatnonzero(solution.kkt().slack < 1e-4)
        least[bound] = share_clearing_the_margin(solution, *noisy, rows, noise).min()
    assert least["gaussian"] < 0.9 < least["chebyshev"]


def optimum_by_scipy(kind, data, y, box):
    """SLSQP in (w, b, ξ), with each ξ at least its row's loss."""

    def room(u):
        m, s = 1 - y * (data.mean @ u[:3] + u[3]), np.sqrt(data.covariances() @ u[:3] @ u[:3])
        if kind is svmqp.ExpectedHinge:
            return u[4:] - m * ndtr(m / s) - s * np.exp(-((m / s) ** 2) / 2) / np.sqrt(2 * np.pi)
        return u[4:] - m - (kind is svmqp.ChanceConstrained) * ndtri(0.9) * s

    return minimize(
        lambda u: u[:3] @ u[:3] / 2 + u[4:].sum(),
        np.full(34, 0.3),
        bounds=[*box, (None, None)] + [(0, None)] * 30,
        constraints={"type": "ineq", "fun": room},
        tol=1e-11,
    ).fun


@pytest.mark.parametrize("kind", [svmqp.SoftMargin, svmqp.ExpectedHinge, svmqp.ChanceConstrained])
@pytest.mark.parametrize("bounds", [(0, np.inf), ([-np.inf, -0.2, 0.3], [0.5, np.inf, 0.3])])
def test_bounds(noisy, kind, bounds):
    low, high = (np.broadcast_to(side, 3) for side in bounds)
    optimum = optimum_by_scipy(kind, *noisy, zip(low, high, strict=True))
    assert optimum > 1.05 * svmqp.solve(kind(*noisy)).objective
    for backend in ["projected_gradient", "cvxpy"] + ["cvxopt"] * (kind is not svmqp.ExpectedHinge):
        solution = svmqp.solve(kind(*noisy, bounds=bounds), backend)
        assert (low <= solution.w).all() and (solution.w <= high).all()
        assert solution.objective == pytest.approx(optimum, rel=1e-6)
        assert solution.certificate.lower <= optimum * (1 + 1e-9)
