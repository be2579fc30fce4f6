"""The hard margin with a kernel: a boundary, or a witness."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.svm import SVC

from svmqp import ConvergenceWarning, HardMargin, Kernel, NotSeparableError, solve

X_XOR, Y_XOR = np.array([[-1.0, -1], [1, 1], [-1, 1], [1, -1]]), np.array([-1, -1, 1, 1])


@pytest.mark.parametrize("backend", ["smo", "cvxopt", "cvxpy"])
def test_xor_has_the_textbook_answer(backend, rng):
    solution = solve(HardMargin(X_XOR, Y_XOR, kernel=Kernel.polynomial(2, 1, 1)), backend)
    assert solution.alpha == pytest.approx([1 / 8] * 4)
    assert solution.margin == pytest.approx(np.sqrt(2))
    fresh = rng.standard_normal((9, 2))
    assert solution.model.decision_function(fresh) == pytest.approx(-fresh.prod(axis=1), abs=1e-6)


@pytest.mark.parametrize("gamma", [1e-3, 0.5, 100])
def test_rbf_separates_xor(gamma):
    solution = solve(HardMargin(X_XOR, Y_XOR, kernel=Kernel.rbf(gamma)))
    assert solution.alpha == pytest.approx([np.expm1(-4 * gamma) ** -2] * 4, rel=1e-6)


def test_many_separable_rows(moons):
    X, y = moons(1500, noise=0.08)
    solution, peer = solve(HardMargin(X, y, kernel=Kernel.rbf())), SVC(C=1e9, tol=1e-6).fit(X, y)
    assert solution.model.margin(X, y) == pytest.approx(solution.margin)
    assert solution.model.decision_function(X) == pytest.approx(peer.decision_function(X), abs=1e-2)


@pytest.mark.parametrize("n", [80, 450])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kernel", [Kernel.polynomial(2, 1, 1), Kernel.polynomial(3, 1)], ids=repr)
def test_a_witness_puts_both_classes_at_one_point(moons, n, intercept, kernel):
    X, y = moons(n, noise=0.4)
    solution = solve(HardMargin(X, y, kernel=kernel, fit_intercept=intercept))
    witness = solution.certificate.witness
    assert solution.status == "infeasible" and (witness >= 0).all()
    assert witness.sum() == pytest.approx(1 + intercept)
    assert (X @ X.T + kernel.coef0) ** kernel.degree @ (witness * y) == pytest.approx(0, abs=1e-10)


def test_a_witness_among_monomials_that_only_rounding_keeps_independent(rng):
    X, y = rng.standard_normal((80, 3)), rng.choice([-1, 1], 80)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    witness = solve(HardMargin(X, y, kernel=Kernel.polynomial(2, 1, 1))).certificate.witness
    assert (X @ X.T + 1) ** 2 @ (witness * y) == pytest.approx(0, abs=1e-14)
    assert witness.sum() == pytest.approx(2) and (witness >= 0).all()


def test_a_users_function_has_witnesses_too():
    solution = solve(HardMargin(X_XOR, Y_XOR, kernel=Kernel(lambda A, B: A @ B.T)))
    assert solution.certificate.witness == pytest.approx([0.5] * 4)


@pytest.mark.parametrize("backend", ["smo", "cvxopt"])
def test_one_point_with_both_labels_is_named(moons, backend):
    X, y = moons(50)
    solution = solve(HardMargin([*X, X[7]], [*y, -y[7]], kernel=Kernel.rbf()), backend)
    assert np.flatnonzero(solution.certificate.witness).tolist() == [7, 50]
    with pytest.raises(NotSeparableError, match="feature space"):
        solution.model.predict(X)


def test_distinct_points_are_never_called_inseparable_by_rbf():
    with pytest.warns(ConvergenceWarning):
        solution = solve(HardMargin([[0], [1e-12], [1]], [0, 1, 0], kernel=Kernel.rbf(1)))
    assert solution.status == "inaccurate"


def test_the_catalogues_rings(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "argv", ["kernel_rings", str(tmp_path / "rings.png")])
    found = runpy.run_path(str(Path(__file__).parents[2] / "problems" / "kernel_rings.py"))
    assert (found["exact"].margin, found["exact"].b) == pytest.approx((np.sqrt(8), -5 / 4))
    assert found["right"] < found["left"] - 0.1
    assert (tmp_path / "rings.png").exists()
