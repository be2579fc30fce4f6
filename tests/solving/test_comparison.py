import sys

import numpy as np
import pytest

import svmqp
from svmqp.solvers import interior_point
from tests.oracles.known_answers import COURSE, XOR

pytestmark = pytest.mark.filterwarnings("error")

FOUR_POINTS = svmqp.HardMargin(*COURSE)


def test_every_backend_gets_a_row_with_its_own_accuracy():
    comparison = svmqp.compare(FOUR_POINTS)
    frame = comparison.to_frame()
    assert set(frame.index) == set(svmqp.backends(FOUR_POINTS)) - {"cvxpy:CLARABEL"}
    assert (frame.status == "optimal").all() and frame.claim["cvxopt"] == "optimal"
    for name, solution in comparison.solutions.items():
        true_distance = np.linalg.norm(solution.w - [1, -1]) / np.sqrt(2)
        assert frame.distance[name] == pytest.approx(true_distance, abs=1e-9)
        assert name in str(comparison) and name in comparison._repr_html_()
    assert frame.gap["cvxopt"] > 100 * svmqp.solve(FOUR_POINTS, "cvxopt").certificate.gap


def test_a_backend_that_fails_gets_a_row(monkeypatch):
    monkeypatch.setattr(interior_point, "solve", lambda *_: 1 / 0)
    comparison = svmqp.compare(svmqp.SoftMargin(*COURSE), ["interior_point", "newton"])
    assert comparison.to_frame().status.to_dict() == {
        "newton": "optimal",
        "interior_point": "failed",
    }
    assert "ZeroDivisionError" in str(comparison)


def test_a_backend_out_of_time_gets_a_row(noisy):
    comparison = svmqp.compare(svmqp.ExpectedHinge(*noisy), time_limit=0)
    assert (comparison.to_frame().status == "inaccurate").all()
    assert "time_limit" in str(comparison)


def test_a_run_that_imports_something_is_not_the_one_timed(monkeypatch):
    runs, real = [], interior_point.solve

    def importing(program, run):
        runs.append(run)
        run.claim = f"run {len(runs)}"
        monkeypatch.setitem(sys.modules, "slow_to_import", sys)
        return real(program, run)

    svmqp.solve(FOUR_POINTS, "interior_point")
    monkeypatch.setattr(interior_point, "solve", importing)
    assert svmqp.compare(FOUR_POINTS, "interior_point").to_frame().claim.item() == "run 2"


def test_infeasible_data():
    comparison = svmqp.compare(svmqp.HardMargin(*XOR))
    assert (comparison.to_frame().status == "infeasible").all() and comparison.best is None
    assert str(comparison).count("No plane separates") == 1


@pytest.mark.parametrize("backends", [[], ["nonesuch"], "smo", 3])
def test_bad_backends(backends):
    with pytest.raises(svmqp.InputError, match="interior_point"):
        svmqp.compare(FOUR_POINTS, backends)
