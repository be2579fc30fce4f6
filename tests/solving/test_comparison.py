import sys
import time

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
    assert str(comparison).count("No hyperplane separates") == 1


@pytest.mark.parametrize("backends", [[], ["nonesuch"], "smo", 3])
def test_bad_backends(backends):
    with pytest.raises(svmqp.InputError, match="interior_point"):
        svmqp.compare(FOUR_POINTS, backends)


@pytest.fixture(scope="module")
def several(noisy):
    problems = {"hard": FOUR_POINTS, "xor": svmqp.HardMargin(*XOR)}
    problems["errors"] = svmqp.ExpectedHinge(*noisy)
    return svmqp.compare(problems, ["projected_gradient", "cvxopt"], time_limit=5)


def test_several_problems_get_a_row_for_each_pairing(several):
    status = several.to_frame().status
    assert status["hard"].tolist() == ["optimal"] * 2
    assert status["xor"].tolist() == ["infeasible"] * 2
    assert status["errors"].tolist() == ["optimal", "refused"]
    assert several["hard"].solutions["cvxopt"] is several.solutions["hard", "cvxopt"]
    assert "errors: cvxopt refused" in str(several)
    with pytest.raises(svmqp.InputError, match=r"comparison\['hard'\]"):
        svmqp.plot.convergence(several)


def test_the_summary_charges_an_unsolved_problem_the_limit(several):
    summary, seconds = several.summary(), several.to_frame().seconds.xs("cvxopt", level=1)
    assert summary.solved.tolist() == [3, 2] and summary.false_claims.tolist() == [0, 0]
    expected = np.prod(seconds.fillna(5) + 0.01) ** (1 / 3) - 0.01
    assert summary.seconds["cvxopt"] == pytest.approx(expected)


def test_a_profile_starts_at_the_wins_and_ends_at_the_share_solved(several):
    lines = svmqp.plot.profile(several).lines
    assert sum(line.get_ydata()[0] for line in lines) == pytest.approx(1)
    assert [line.get_ydata()[-1] for line in lines] == pytest.approx([1, 2 / 3])


def test_a_false_claim_is_counted(monkeypatch):
    def boastful(program, run):
        run.claim = "optimal"
        return iter(())

    monkeypatch.setattr(interior_point, "solve", boastful)
    comparison = svmqp.compare([svmqp.SoftMargin(*COURSE)] * 2, ["interior_point", "newton"])
    assert comparison.summary().false_claims.tolist() == [2, 0]


def test_repeats_keep_the_median_run(monkeypatch):
    real, delays = interior_point.solve, iter([300.0, 100.0, 200.0])

    def delayed(program, run):
        run.began = time.perf_counter() - next(delays)
        return real(program, run)

    svmqp.compare(FOUR_POINTS, "interior_point")
    monkeypatch.setattr(interior_point, "solve", delayed)
    comparison = svmqp.compare(FOUR_POINTS, "interior_point", repeats=3, time_limit=None)
    assert 200 < comparison.best.stats.seconds < 300


@pytest.mark.parametrize(("problem", "repeats"), [([], 1), ([COURSE], 1), (FOUR_POINTS, 0)])
def test_bad_problems_and_repeats(problem, repeats):
    with pytest.raises(svmqp.InputError):
        svmqp.compare(problem, repeats=repeats)
