"""What must hold for any data. Hypothesis is derandomised, so every run tries the same cases."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import svmqp
from svmqp.solvers.registry import BY_NAME
from tests.oracles.awkward import generate
from tests.oracles.verdicts import verdict

KINDS = [svmqp.SoftMargin, svmqp.ExpectedHinge, svmqp.ChanceConstrained]
quickly = settings(max_examples=30, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 2**31)


def sample(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(4, 40), rng.integers(1, 7)
    X, factor = rng.normal(size=(n, d)), rng.normal(size=(n, d, 2)) * rng.choice([0.01, 0.3, 3])
    y = np.where(X[:, 0] + rng.choice([0, 1]) * rng.normal(size=n) > 0, 1, -1)
    y[:2] = -1, 1
    return rng, svmqp.Gaussians(X, factor=factor), y


@quickly
@given(seeds, st.sampled_from(["hard", "soft", "expected", "chance"]), st.sampled_from([2, 50]))
def test_every_lower_bound_is_under_every_upper_bound(seed, kind, max_iter):
    case = generate(kind, seed)
    problem = case.problem()
    names = [name for name in BY_NAME if name in svmqp.backends(problem)]
    names = names[:-1] if case.X.size > 2000 else names  # cvxopt is slow on many cones
    with warnings.catch_warnings(action="ignore", category=svmqp.ConvergenceWarning):
        solutions = [svmqp.solve(problem, name, max_iter=max_iter) for name in names]
        solutions.append(svmqp.solve(problem))
    assert "false" not in [verdict(case, solution) for solution in solutions]
    proofs = [s.certificate for s in solutions if s.status != "infeasible"]
    assert all(a.lower <= b.upper for a in proofs for b in proofs)


@quickly
@given(seeds, st.sampled_from([*KINDS, svmqp.HardMargin]))
def test_rotation_shift_order_and_label_swap_change_nothing(seed, kind):
    rng, data, y = sample(seed)
    n, d = data.shape
    rotation, order = np.linalg.qr(rng.normal(size=(d, d)))[0], rng.permutation(n)
    first = svmqp.solve(kind(data, y))
    second = svmqp.solve(kind(data.affine(rotation, 100 * rng.normal(size=d))[order], -y[order]))
    assert first.status == second.status
    assert first.objective == pytest.approx(second.objective, rel=2e-6)
    if first.status == "optimal":  # ½‖w - w*‖² is at most the gap
        assert np.linalg.norm(rotation @ first.w + second.w) <= np.sqrt(8e-6 * first.objective)


@quickly
@given(seeds, st.sampled_from(KINDS), st.sampled_from(["C", "lam"]))
def test_a_weight_is_a_number_of_repeats(seed, kind, penalty):
    rng, data, y = sample(seed)
    counts = np.append([1, 2], rng.integers(0, 4, len(y) - 2))
    rows = np.repeat(np.arange(len(y)), counts)
    weighted = svmqp.solve(kind(data, y, sample_weight=counts, **{penalty: 0.3}))
    repeated = svmqp.solve(kind(data[rows], y[rows], **{penalty: 0.3}))
    assert weighted.objective == pytest.approx(repeated.objective, rel=2e-6)


@quickly
@given(seeds, st.sampled_from(KINDS))
def test_certify_brackets_the_optimum_from_any_point(seed, kind):
    rng, data, y = sample(seed)
    problem, w, b = kind(data, y, lam=0.1), rng.normal(size=data.shape[1]), rng.normal()
    proof = svmqp.certify(problem, w, b)
    assert proof.upper == pytest.approx(problem.objective(w, b))
    assert proof.lower <= svmqp.solve(problem).objective <= proof.lower * (1 + 2e-6)
