"""Newton's method and projected gradient where weights are free, or a term is linear."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from scipy.linalg import solve_triangular
from sklearn.linear_model import LogisticRegression
from statsmodels.datasets import longley

import svmqp
from svmqp.solvers.registry import BY_NAME
from svmqp.solvers.run import Run
from svmqp.solving.driver import judge_backend

POWERS = np.arange(21.0)[:, None] ** np.arange(1, 6)
# Wampler's (1970) third table less his first. It is orthogonal to every power up to the fifth.
RESIDUAL = np.array([759, -2048, 2048, -2048, 2523, -2048, 2048, -2048, 1838, -2048, 2048])
RESIDUAL = np.append(RESIDUAL, RESIDUAL[-2::-1])
LONGLEY = longley.load_pandas()
# The rows, the targets, and NIST's certified intercept and coefficients.
CERTIFIED = {
    "Longley": (
        LONGLEY.exog.to_numpy(),
        LONGLEY.endog.to_numpy(),
        [
            -3482258.63459582,
            15.0618722713733,
            -0.358191792925910e-01,
            -2.02022980381683,
            -1.03322686717359,
            -0.511041056535807e-01,
            1829.15146461355,
        ],
    ),
    "Wampler 2": (POWERS, (1e5 + POWERS @ [1e4, 1e3, 100, 10, 1]) / 1e5, 0.1 ** np.arange(6)),
    **{
        f"Wampler {number}": (POWERS, 1 + POWERS.sum(axis=1) + size * RESIDUAL, np.ones(6))
        for number, size in [(1, 0), (3, 1), (4, 100), (5, 10_000)]
    },
}


@pytest.mark.parametrize("name", CERTIFIED)
def test_least_squares_has_as_many_certified_digits_as_qr(name):
    """Either method's last digit is luck, so this takes the median over orders of the rows."""
    X, target, certified = CERTIFIED[name]
    errors = []
    for seed in range(9):
        order = np.random.default_rng(seed).permutation(len(X))
        problem = svmqp.Regression(X[order], target[order], loss="squared", penalty=None)
        ours = svmqp.solve(problem)
        assert ours.status == "optimal"
        Q, R = np.linalg.qr(np.column_stack([np.ones(len(X)), X[order]]))
        found = np.array([np.append(ours.b, ours.w), solve_triangular(R, target[order] @ Q)])
        errors.append(np.abs(found / certified - 1).max(axis=1))
    ours, by_qr = -np.log10(np.median(errors, axis=0))
    assert ours > by_qr - 1 / 2


def separable(n):
    X = np.random.default_rng(0).standard_normal((n, 3))
    return X, X @ [1, -2, 0.5] > 0.3


def test_a_separable_subsample_does_not_mislead():
    X, y = separable(6000)
    y[[5, 3000]] ^= True
    ours = svmqp.solve(svmqp.SoftMargin(X, y, loss="logistic", penalty=None), tol=1e-10)
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert ours.status == "optimal" and ours.stats.iterations < 40
    np.testing.assert_allclose(ours.w, peer.coef_[0], rtol=1e-4)


@pytest.mark.parametrize("n", [100, 6000])
def test_newton_soon_gives_up_on_separable_classes(n):
    with pytest.warns(svmqp.ConvergenceWarning, match="separate the classes"):
        solution = svmqp.solve(svmqp.SoftMargin(*separable(n), loss="logistic", penalty=None))
    assert solution.stats.iterations < 60


@pytest.mark.parametrize(
    ("backend", "n"), [("newton", 60), ("newton", 4000), ("projected_gradient", 60)]
)
@pytest.mark.parametrize("penalty", [None, "l1", "l2"])
@pytest.mark.parametrize("loss", ["logistic", "squared_hinge", "hinge"])
def test_a_linear_term_may_make_the_optimum_negative(loss, penalty, backend, n):
    """A long table is copies of the short one, each with its share of the weight."""
    X, y = separable(20)
    y[::4] ^= True
    linear, constant = np.array([1.0, -0.5, 0.2]), -40.0
    theirs, w, _ = svmqp.SoftMargin(X, y, loss=loss, penalty=penalty).to_cvxpy()
    best = cp.Problem(cp.Minimize(theirs.objective.expr + linear @ w + constant)).solve("CLARABEL")
    long = np.tile(X, (n // 20, 1)), np.tile(y, n // 20)
    program = svmqp.SoftMargin(*long, C=20 / n, loss=loss, penalty=penalty).program
    program = replace(program, linear=linear, constant=constant)
    judge = judge_backend(program, BY_NAME[backend], Run(1e-6, max_iter=5000))
    assert judge.optimal and best < 0
    assert judge.best.objective == pytest.approx(best, rel=2e-6)
