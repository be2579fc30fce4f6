"""An l1 and an l2 for each weight, against cvxpy."""

from dataclasses import replace

import cvxpy
import numpy as np
import pytest
from numpy.testing import assert_allclose

import svmqp
from problems.benchmarks.workloads import tall
from svmqp.program.penalties import L2, Elastic
from svmqp.solvers.registry import choose
from svmqp.solvers.run import Run
from svmqp.solving.driver import judge_backend

X, y = tall(80, 6)
SIZES = np.array([0.1, 3.0, 1.0, 0.5, 8.0, 2.0])
EVEN = np.arange(6) % 2 == 0
PENALTIES = {
    "ridge": Elastic(0.0, SIZES),
    "lasso": Elastic(SIZES, 0.0),
    "net": Elastic(SIZES * EVEN, SIZES[::-1]),
    "mixed": Elastic(SIZES * EVEN, SIZES * ~EVEN),
}
BACKENDS = ["auto", "interior_point", "newton", "coordinate_descent", "projected_gradient"]


def stated(penalty, w):
    return cvxpy.sum(
        cvxpy.multiply(penalty.l1, cvxpy.abs(w)) + cvxpy.multiply(penalty.l2 / 2, cvxpy.square(w))
    )


def require_cvxpys_optimum(rows, labels, penalty, backend, power=1, low=None):
    w = cvxpy.Variable(rows.shape[1])
    losses = cvxpy.pos(1 - cvxpy.multiply(labels, rows @ w + cvxpy.Variable())) ** power
    objective = cvxpy.Minimize(stated(penalty, w) + cvxpy.sum(losses))
    optimum = cvxpy.Problem(objective, [] if low is None else [w >= low]).solve("CLARABEL")

    loss = "hinge" if power == 1 else "squared_hinge"
    bounds = None if low is None else (low, None)
    problem = svmqp.SoftMargin(rows, labels, C=1, loss=loss, bounds=bounds)
    program = replace(problem.program, penalty=penalty)
    tol = 1e-3 if backend == "projected_gradient" else 1e-6
    judge = judge_backend(program, choose(program, backend), Run(tol, time_limit=20))
    assert judge.optimal
    assert judge.best.lower <= optimum * (1 + 1e-7)
    assert judge.best.upper == pytest.approx(optimum, rel=2 * tol)


@pytest.mark.parametrize("low", [None, -0.1])
@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize(
    ("name", "backend"),
    [
        (name, backend)
        for name, penalty in PENALTIES.items()
        for backend in BACKENDS
        if backend != "coordinate_descent" or np.all(penalty.l2)
    ],
)
def test_the_optimum_is_cvxpys(name, backend, power, low):
    require_cvxpys_optimum(X, y, PENALTIES[name], backend, power, low)


@pytest.mark.parametrize("ridged", [0, 5])
def test_a_working_set_takes_the_penalties_of_its_columns(ridged):
    rows, labels = tall(40, 1000)
    sizes = np.linspace(1, 4, 1000)
    has_ridge = np.arange(1000) < ridged
    require_cvxpys_optimum(rows, labels, Elastic(sizes * ~has_ridge, sizes * has_ridge), "auto")


@pytest.mark.parametrize("box", [None, (np.full(6, -0.4), np.array([0.2, np.inf] * 3)[::-1])])
@pytest.mark.parametrize("name", PENALTIES)
def test_the_methods_agree_with_cvxpy(name, box):
    penalty = PENALTIES[name].within(box)
    v = np.array([2.0, -4.0, -3.0, 0.2, 9.0, 5.0])
    u = cvxpy.Variable(6)
    R = stated(penalty, u)
    inside = [] if box is None else [u >= box[0], u[1::2] <= 0.2]
    cvxpy.Problem(cvxpy.Minimize(0.3 * R + cvxpy.sum_squares(u - v) / 2), inside).solve("CLARABEL")
    assert_allclose(penalty.prox(v, 0.3), u.value, atol=1e-4)
    assert_allclose([penalty.value(u.value), penalty.expression(u).value], R.value)
    l1_change = np.sum(penalty.l1 * (np.abs(v + SIZES) - np.abs(v)))
    assert penalty.nonsmooth_change(v, SIZES) == pytest.approx(l1_change)
    rescaled, weight = penalty.rescaled(4.0, 6)
    assert weight * rescaled.value(4 * v) == pytest.approx(penalty.value(v))

    # The ceiling binds only the weights without a ridge, which can only raise the maximum.
    capped = (penalty.l1 * (penalty.l2 == 0) * np.ones(6)) @ cvxpy.abs(u) <= 500
    most = cvxpy.Problem(cvxpy.Maximize(v @ u - R), [*inside, capped]).solve("CLARABEL")
    assert most * (1 - 1e-6) <= penalty.conjugate(v, 500) <= 1.1 * most
    assert (penalty.maximiser(v) is not None) == np.all(penalty.l2)


def test_equal_vectors_make_equal_penalties():
    assert len({Elastic(SIZES, 1.0), Elastic(SIZES.copy(), 1.0), Elastic(1.0, SIZES), L2}) == 3
    assert Elastic(0.0, SIZES) != L2
