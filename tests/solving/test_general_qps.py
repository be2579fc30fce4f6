"""General QPs: most are proved, and nothing false is claimed of any."""

from dataclasses import replace

import numpy as np
import pytest

import svmqp
from tests.oracles.general_qps import faults, generate_qp, hock_schittkowski

pytestmark = pytest.mark.filterwarnings("ignore::svmqp.ConvergenceWarning")


@pytest.mark.parametrize("case", list(hock_schittkowski()), ids=lambda case: case.name)
@pytest.mark.parametrize("cost", [1e-15, 1, 1e15])
def test_a_published_optimum_is_found_at_any_scale(case, cost):
    qp = replace(case.qp, Q=cost * case.qp.Q, p=cost * case.qp.p)
    solution = svmqp.solve(qp)
    assert solution.status == "optimal"
    assert not faults(replace(case, qp=qp, optimum=cost * case.optimum), solution)


def test_generated_qps_are_proved_and_none_falsely():
    cases = [generate_qp(seed, most=20) for seed in range(40)]
    solutions = [svmqp.solve(case.qp, max_iter=400) for case in cases]
    for case, solution in zip(cases, solutions, strict=True):
        assert not faults(case, solution), case.name
    statuses = [solution.status for solution in solutions]
    assert {"optimal", "infeasible", "unbounded"} <= set(statuses)
    assert statuses.count("inaccurate") <= 2


@pytest.mark.parametrize(
    ("seed", "most"),
    [(73, 30), (81, 30), (192, 30), (1048, 150), (1076, 150), (5129, 150), (5343, 150)],
)
def test_points_that_drift_and_optima_of_zero_mislead_no_proof(seed, most):
    case = generate_qp(seed, most)
    assert not faults(case, svmqp.solve(case.qp, max_iter=400))


def test_a_huge_limit_loosens_no_other():
    A = [[1, 1], [1, -1], [-1, -2]]
    solution = svmqp.solve(svmqp.QP(np.eye(2), [1, 1], A, [2, -1, -1e20]))
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(3)


def test_a_small_optimum_beside_a_huge_cost_keeps_its_digits():
    A = np.vstack([[[1, 1, 1], [1, 2, 1], [2, 1, 1]], np.eye(3)])
    qp = svmqp.QP(np.zeros((3, 3)), [1e-3, 2e-3, 1e6], A, [1, 1, 1, 0, 0, 0])
    proof = svmqp.solve(qp).certificate
    assert 1e-3 - 1e-9 <= proof.lower <= 1e-3 <= proof.upper <= 1e-3 + 1e-9


def test_max_iter_is_obeyed_and_named():
    *_, case = hock_schittkowski()
    solution = svmqp.solve(case.qp, max_iter=2)
    assert (solution.status, solution.stats.iterations) == ("inaccurate", 2)
    assert "max_iter=2" in solution.message
    assert not faults(case, solution)


@pytest.mark.parametrize("seed", range(8))
def test_rows_that_cancel_but_for_rounding_leave_no_constraint(seed):
    """u₁ is in only two rows, which are one equality. So u₂ is free to reach its own best."""
    row, scale = np.random.default_rng(seed).normal(size=2), 0.1 * (seed + 3)
    for pull in (-1, 1):
        qp = svmqp.QP(np.diag([0, 1]), [0, pull], [row, -scale * row], [0, 0])
        solution = svmqp.solve(qp)
        assert solution.status == "optimal"
        assert solution.objective == pytest.approx(-0.5)


@pytest.mark.parametrize("seed", [6499, 6736, 6930])
def test_a_row_whose_variables_are_zero_but_for_rounding_is_active(seed):
    case = generate_qp(seed, most=40)
    table = svmqp.solve(case.qp).kkt()
    rows = len(case.qp.c)
    forces = table.multiplier[:rows] * (abs(case.qp.A) @ case.u)
    assert table.active[:rows][forces > 1e-3 * abs(case.qp.p) @ case.u].all()
