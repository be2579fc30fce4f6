"""Gaussian samples with a kernel."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_wine
from sklearn.metrics.pairwise import rbf_kernel

from svmqp import ChanceConstrained, ExpectedHinge, Gaussians, Kernel, SoftMargin, solve
from svmqp.kernels import nystrom as lifting
from svmqp.kernels.nystrom import nystrom

ERRORS = {
    "scalar": lambda rng, n: {"std": 0.1},
    "per row": lambda rng, n: {"var": rng.uniform(0, 0.02, (n, 1))},
    "per cell": lambda rng, n: {"std": rng.uniform(0, 0.2, (n, 2))},
    "shared": lambda rng, n: {"cov": [[0.02, 0.01], [0.01, 0.01]]},
    "factor": lambda rng, n: {"factor": rng.normal(0, 0.1, (n, 2, 1))},
}
KERNELS = {
    "rbf": Kernel.rbf(1, landmarks=12, errors="jacobian"),
    "poly": Kernel.polynomial(3, 1, 1, errors="jacobian"),
    "function": Kernel(rbf_kernel, landmarks=12, errors="jacobian"),
}


@pytest.mark.parametrize("form", ERRORS)
@pytest.mark.parametrize("name", KERNELS)
def test_covariances_pass_through_the_jacobian(moons, rng, form, name):
    X, _ = moons(30)
    data, lift = Gaussians(X, **ERRORS[form](rng, 30)), nystrom(KERNELS[name], X)
    moved = [[lift.values(Gaussians(X + side * h)) for side in (1, -1)] for h in 1e-5 * np.eye(2)]
    J = np.stack([(ahead - behind) / 2e-5 for ahead, behind in moved], axis=2)
    expected = J @ data.covariances() @ J.swapaxes(1, 2)

    noise, (w, u), c = lift.lift(data)[1], rng.standard_normal((2, J.shape[1])), rng.random(30)
    total = np.tensordot(c, expected, 1)
    for found, wanted in [
        (lift(data).covariances(), expected),
        (noise.between(w, u), expected @ u @ w),
        (noise.times(w), expected @ w),
        (noise.sum_times(c, w), total @ w),
        (noise.sum(c), total),
    ]:
        np.testing.assert_allclose(found, wanted, atol=1e-6 * np.abs(wanted).max())


def test_enough_landmarks_give_the_kernel_itself(moons):
    X, _ = moons(150)
    features = nystrom(Kernel.rbf(1), X).values(Gaussians(X))
    np.testing.assert_allclose(features @ features.T, rbf_kernel(X, X, 1), atol=1e-8)


@pytest.mark.parametrize("build", [ExpectedHinge, ChanceConstrained])
@pytest.mark.parametrize(
    "kernel", [Kernel.polynomial(1, 1), Kernel(lambda A, B: A @ B.T)], ids=repr
)
def test_a_linear_kernel_gives_the_linear_answer(moons, rng, build, kernel):
    X, y = moons(80)
    data = Gaussians(X, std=rng.uniform(0, 0.4, X.shape))
    flat, lifted = (solve(build(data, y, kernel=k), tol=1e-9) for k in (None, kernel))
    assert lifted.objective == pytest.approx(flat.objective, rel=1e-8)
    chances = [solution.model.side_probability(data) for solution in (flat, lifted)]
    assert chances[1] == pytest.approx(chances[0], abs=1e-3)


@pytest.mark.parametrize("build", [ExpectedHinge, ChanceConstrained])
@pytest.mark.parametrize("std", [0, 1e-8])
def test_vanishing_errors_give_the_soft_margin(moons, build, std):
    X, y = moons(80)
    lifted = solve(build(Gaussians(X, std=std), y, kernel=Kernel.rbf()))
    exact = solve(SoftMargin(X, y, kernel=Kernel.rbf()))
    assert lifted.objective == pytest.approx(exact.objective, rel=1e-5)


def test_small_errors_agree_with_sampling(moons, rng):
    X, y = moons(100)
    errors = rng.uniform(0.02, 0.06, X.shape)
    data = Gaussians(X, std=errors)
    solution = solve(ExpectedHinge(data, y, C=10, kernel=Kernel.rbf(1)))
    draws = (X + errors * rng.standard_normal((4000, *X.shape))).reshape(-1, 2)
    scores = solution.model.decision_function(draws).reshape(4000, -1)
    loss = np.maximum(1 - y * scores, 0).mean(axis=0).sum()
    assert solution.objective == pytest.approx(0.5 / solution.margin**2 + 10 * loss, rel=0.01)
    assert solution.model.assess(data).spread == pytest.approx(scores.std(axis=0), abs=0.02)
    assert solution.model.side_probability(data) == pytest.approx((scores > 0).mean(0), abs=0.03)


def sampled(solution, X, errors, y, rng):
    """The objective of 1,000 draws of each row, and how often each falls on the positive side."""
    draws = (X + errors * rng.standard_normal((1000, *X.shape))).reshape(-1, X.shape[1])
    scores = solution.model.decision_function(draws).reshape(1000, -1)
    loss = np.maximum(1 - y * scores, 0).mean(axis=0).sum()
    return 0.5 / solution.margin**2 + solution.problem.C * loss, (scores > 0).mean(axis=0)


@pytest.mark.parametrize("build", [ExpectedHinge, SoftMargin])
def test_large_errors_agree_with_sampling_on_wine(rng, build):
    X, labels = load_wine(return_X_y=True)
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), np.where(labels == 1, 1, -1)
    errors = 0.4 * np.sqrt(13 / 2) * rng.uniform(0.5, 1.5, X.shape)
    data = Gaussians(X, std=errors)
    solution = solve(build(data, y, C=10, kernel=Kernel.rbf(1 / 13)))
    (objective, positive), model = sampled(solution, X, errors, y, rng), solution.model
    found = model.assess(data)
    assert found.side_probability == pytest.approx(positive, abs=0.1)
    assert found.score == pytest.approx(model.decision_function(X))
    if build is ExpectedHinge:
        assert solution.objective == pytest.approx(objective, rel=0.1)


@pytest.mark.parametrize("form", ERRORS)
def test_the_mean_of_a_cubic_is_exact(moons, rng, form):
    X, _ = moons(30)
    data, lift = Gaussians(X, **ERRORS[form](rng, 30)), nystrom(Kernel.polynomial(3, 1, 1), X)
    centre = X @ lift.points.T + 1
    variance = np.einsum("md,nde,me->nm", lift.points, data.covariances(), lift.points)
    expected = (centre**3 + 3 * centre * variance) @ lift.weights
    np.testing.assert_allclose(lift(data).mean, expected, atol=1e-9)


def test_a_table_with_room_for_few_points_still_agrees_with_sampling(rng, monkeypatch):
    monkeypatch.setattr(lifting, "_LIFTED_CELLS", 1)
    X = rng.standard_normal((800, 6))
    y, errors = np.sign(X[:, 0] + X[:, 1] ** 2 - 1), rng.uniform(0.2, 0.6, X.shape)
    solution = solve(ExpectedHinge(Gaussians(X, std=errors), y, kernel=Kernel.rbf()))
    assert solution.problem.program.block.noise.cells == 800 * 32 * 4
    assert solution.objective == pytest.approx(sampled(solution, X, errors, y, rng)[0], rel=0.05)


def test_the_isotropic_variant_takes_each_variance_in_feature_space(moons, rng):
    X, y = moons(60)
    variances = rng.uniform(0, 0.1, X.shape)
    kernel = Kernel.rbf(1, errors="isotropic")
    ours = solve(ExpectedHinge(Gaussians(X, var=variances), y, kernel=kernel))
    sizes, axes = np.linalg.eigh(rbf_kernel(X, X, 1))
    features = Gaussians(axes * np.sqrt(np.abs(sizes)), var=variances.mean(axis=1, keepdims=True))
    peer = solve(ExpectedHinge(features, y))
    assert ours.objective == pytest.approx(peer.objective, rel=1e-6)
    chances = ours.model.side_probability(Gaussians(X, var=variances))
    assert chances == pytest.approx(peer.model.side_probability(features), abs=1e-3)


def test_storage_and_order_of_the_rows_do_not_matter(moons):
    X, y = moons(80)
    X, kernel = np.pad(np.maximum(X, 0), [(0, 0), (0, 20)]), Kernel.rbf(1, landmarks=10)
    plain = solve(ExpectedHinge(Gaussians(X, std=0.1 * X), y, kernel=kernel))
    S = sp.csr_array(X[::-1])
    other = solve(ExpectedHinge(Gaussians(S, std=0.1 * S), y[::-1], kernel=kernel))
    assert other.objective == pytest.approx(plain.objective, rel=1e-6)


def test_cvxopt_solves_the_lifted_cone_program(moons):
    X, y = moons(40)
    problem = ChanceConstrained(Gaussians(X, std=0.1), y, kernel=Kernel.rbf(landmarks=8))
    assert solve(problem, "cvxopt").objective == pytest.approx(solve(problem).objective, rel=2e-6)


def test_the_first_order_lift_holds_no_jacobians(rng):
    X = rng.standard_normal((1000, 20))
    kernel = Kernel.rbf(errors="jacobian")
    problem = ExpectedHinge(Gaussians(X, std=0.1), X[:, 0] > 0, kernel=kernel)
    assert problem.shape == (1000, 256)
    assert problem.program.block.noise.cells < 1000 * 300
