"""Limits, warm starts, threads and the choice of backend."""

import _thread
import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import svmqp
from problems.benchmarks.workloads import error_bars, separable, tall
from svmqp.solvers.run import Run
from tests.oracles.known_answers import COURSE, objectives

OBJECTIVES = objectives()
SOFT, EXPECTED = OBJECTIVES["soft standardised"], OBJECTIVES["expected standardised"]
each_pairing = pytest.mark.parametrize(
    ("problem", "optimum", "backend"),
    [(*SOFT, name) for name in ("interior_point", "coordinate_descent", "cvxopt")]
    + [(*case, name) for case in (SOFT, EXPECTED) for name in ("newton", "projected_gradient")],
)


@each_pairing
@pytest.mark.parametrize("limit", [{"max_iter": 0}, {"max_iter": 2}, {"time_limit": 1e-9}])
def test_a_limit_returns_the_best_point_and_its_true_gap(problem, optimum, backend, limit):
    with pytest.warns(svmqp.ConvergenceWarning, match=f"Raise {next(iter(limit))}"):
        solution = svmqp.solve(problem, backend, **limit)
    assert solution.status == "inaccurate"
    assert solution.stats.iterations <= limit.get("max_iter", 0)
    assert solution.certificate.lower <= optimum <= solution.certificate.upper
    assert solution.objective == pytest.approx(problem.objective(solution.w, solution.b))


@each_pairing
def test_warm_starts(problem, optimum, backend):
    first = svmqp.solve(problem)
    assert svmqp.solve(problem, backend, warm_start=first).stats.iterations <= 1
    for start in (first.model, (-first.w, 5.0), svmqp.solve(problem.with_penalty(C=3))):
        again = svmqp.solve(problem, backend, warm_start=start)
        assert again.objective == pytest.approx(optimum, rel=1e-6)


def test_certify_scales_a_hard_margin_answer():
    problem = svmqp.HardMargin(*COURSE)
    assert svmqp.certify(problem, [5, -5], -5).gap < 1e-12
    assert svmqp.certify(problem, [1, -1], -0.5).gap == pytest.approx(0.75)
    assert svmqp.certify(problem, [1, 1], 0).upper == np.inf


def test_threads_and_repeats_give_the_same_bits():
    X, y = tall(50_000, 40)
    problems = [
        svmqp.ExpectedHinge(svmqp.Gaussians(X, std=error_bars(X)), y),
        svmqp.SoftMargin(X, y),
        svmqp.SoftMargin(*tall(400, 400)),
        svmqp.HardMargin(*separable(5000, 5)),
    ]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(svmqp.solve, problems * 2))
    for solution, alone in zip(together, [svmqp.solve(p) for p in problems] * 2, strict=True):
        assert_array_equal(solution.w, alone.w)


def solve_large(_):
    return svmqp.solve(svmqp.SoftMargin(*tall(100_000, 30))).objective


@pytest.mark.skipif(sys.platform != "linux", reason="forking is unsafe elsewhere")
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_a_forked_process_gets_threads_of_its_own():
    before = solve_large(None)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(solve_large, [None]).get(timeout=60) == [before]


@each_pairing
def test_an_interrupt_gets_through(problem, optimum, backend, monkeypatch):
    monkeypatch.setattr(Run, "count", lambda *_, **__: _thread.interrupt_main())
    with pytest.raises(KeyboardInterrupt):
        svmqp.solve(problem, backend)


def test_progress_follows_the_gap_on_stderr(capsys):
    solution = svmqp.solve(EXPECTED[0], progress=True)
    printed = capsys.readouterr()
    assert printed.out == ""
    assert f"gap {solution.certificate.gap:.1e}" in printed.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"backend": "interior_point"}, r"without errors.*\['newton', 'projected_gradient'"),
        ({"backend": "simplex"}, "no such backend"),
        ({"tol": 0}, "tol must be"),
        ({"max_iter": 1.5}, "max_iter must be"),
        ({"time_limit": -1}, "time_limit must be"),
        ({"warm_start": ([1, 2], 0)}, "warm_start must be"),
    ],
)
def test_bad_settings_are_named(arguments, message):
    with pytest.raises(svmqp.InputError, match=message):
        svmqp.solve(EXPECTED[0], **arguments)


def test_certify_grades_the_very_point_that_it_is_given():
    X, y = [[1e-3, 1e7], [-1e-3, 1e7], [1e-3, -1e7], [-1e-3, -1e7]], [1, -1, 1, -1]
    problem, just_outside = svmqp.SoftMargin(X, y, C=1e6, bounds=(0, None)), [1000, -5e-7]
    assert svmqp.certify(problem, just_outside).upper == pytest.approx(1.05e7)
    assert svmqp.certify(svmqp.SoftMargin([[0.0]] * 4, y), [1e160]).upper == np.inf


def test_a_hard_margin_stopped_before_it_separates_claims_no_margin():
    with pytest.warns(svmqp.ConvergenceWarning, match="neither a separating hyperplane"):
        solution = svmqp.solve(svmqp.HardMargin(*COURSE), max_iter=0)
    assert solution.objective == np.inf
    assert np.isnan(solution.margin)
