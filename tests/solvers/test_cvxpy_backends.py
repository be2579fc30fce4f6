import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from cvxpy.reductions.solvers.solving_chain import SolvingChain

import svmqp
from svmqp.solvers.outside.cvxpy_calls import _DIALECTS
from tests.oracles.known_answers import COURSE, XOR, hard_margins, objectives

pytestmark = pytest.mark.filterwarnings("error")

FOUR_POINTS = svmqp.HardMargin(*COURSE)
SOLVERS = [name for name in svmqp.backends(FOUR_POINTS) if name.startswith("cvxpy:")]
MARGINS, OBJECTIVES = hard_margins(), objectives()


def test_the_other_backends_never_import_cvxpy():
    script = """
import sys, svmqp
problem = svmqp.SoftMargin([[0], [1], [3]], [0, 1, 1])
for name in "auto interior_point newton coordinate_descent projected_gradient cvxopt".split():
    repr(svmqp.solve(problem, name))
svmqp.solve(svmqp.ExpectedHinge(svmqp.Gaussians([[0], [1], [3]], std=0.1), [0, 1, 1]))
sys.exit("cvxpy" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", ["cvxpy:osqp", "CVXPY:Osqp", "cvxpy:OSQP"])
def test_letter_case_does_not_matter(name):
    assert svmqp.solve(FOUR_POINTS, name).stats.backend == "cvxpy:OSQP"


def test_a_solver_without_cones_is_refused_with_the_alternatives(noisy):
    with pytest.raises(svmqp.InputError, match=r"without errors.*cvxpy:SCS"):
        svmqp.solve(svmqp.ExpectedHinge(*noisy), "cvxpy:OSQP")


@pytest.mark.parametrize("solver", SOLVERS)
def test_each_solver_in_silence(solver, capfd):
    solution = svmqp.solve(FOUR_POINTS, solver)
    assert [*solution.w, solution.b] == pytest.approx([1, -1, -1], abs=1e-9)
    assert solution.support.tolist() == [0, 1, 2]

    X, y, margin = MARGINS["wide"]
    assert svmqp.solve(svmqp.HardMargin(X, y), solver).margin == pytest.approx(margin, rel=1e-9)

    refusal = svmqp.solve(svmqp.HardMargin(*XOR), solver)
    assert refusal.status == "infeasible"
    assert refusal.certificate.witness == pytest.approx([0.5] * 4)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("case", MARGINS)
def test_known_margins(case):
    X, y, margin = MARGINS[case]
    solution = svmqp.solve(svmqp.HardMargin(X, y), "cvxpy")
    if margin is None:
        assert solution.status == "infeasible"
    else:
        assert solution.margin == pytest.approx(margin, rel=1e-6, abs=0)


@pytest.mark.parametrize("case", OBJECTIVES)
def test_known_objectives(case):
    problem, optimum = OBJECTIVES[case]
    tol = 1e-9 if "standardised" in case else 1e-6
    solution = svmqp.solve(problem, "cvxpy", tol=tol)
    assert solution.objective == pytest.approx(optimum, abs=tol * optimum + 5e-8)


def test_the_planes_reach_an_optimum_at_zero():
    data = svmqp.Gaussians(np.arange(8.0)[:, None], std=50)
    solution = svmqp.solve(svmqp.ExpectedHinge(data, [0, 0, 0, 0, 0, 0, 1, 1]), "cvxpy")
    assert solution.objective == pytest.approx(4, rel=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
def test_limits(noisy, solver):
    problem = svmqp.SoftMargin(*noisy)
    with pytest.warns(svmqp.ConvergenceWarning, match="max_iter=2"):
        assert svmqp.solve(problem, solver, max_iter=2).stats.iterations == 2
    with pytest.warns(svmqp.ConvergenceWarning, match="time_limit"):
        assert svmqp.solve(problem, solver, time_limit=0).stats.iterations == 0


@pytest.mark.parametrize("kind", [svmqp.SoftMargin, svmqp.ExpectedHinge, svmqp.ChanceConstrained])
def test_a_warm_start_at_the_answer_needs_no_solver(noisy, kind):
    problem = kind(*noisy)
    best = svmqp.solve(problem, tol=1e-9)
    assert svmqp.solve(problem, "cvxpy", warm_start=(best.w, best.b)).stats.iterations == 0
    from_afar = svmqp.solve(problem, "cvxpy", warm_start=(-9 * best.w, 5))
    assert from_afar.objective == pytest.approx(best.objective, rel=1e-6)


def test_a_solver_of_many_steps_has_a_clock_by_default(noisy, monkeypatch):
    monkeypatch.setattr("svmqp.solvers.outside.cvxpy_calls._DEFAULT_SECONDS", 1e-9)
    problem = svmqp.SoftMargin(*noisy)
    assert svmqp.compare(problem, "cvxpy:OSQP", time_limit=None).to_frame().gap.item() > 1e-3
    assert svmqp.compare(problem, "cvxpy:OSQP", time_limit=60).to_frame().gap.item() < 1e-6


def test_a_solver_that_raises_gives_an_inaccurate_answer(monkeypatch):
    monkeypatch.setattr(SolvingChain, "solve_via_data", lambda *_, **__: 1 / 0)
    with pytest.warns(svmqp.ConvergenceWarning):
        solution = svmqp.solve(svmqp.SoftMargin(*COURSE), "cvxpy")
    assert (solution.status, solution.stats.claim) == ("inaccurate", "error: ZeroDivisionError")


@pytest.mark.parametrize("solver", ["HIGHS", "OSQP", "CLARABEL"])
def test_the_stated_soft_margin_is_right_for_solvers_that_use_inferred_bounds(solver):
    stated, w, _ = svmqp.SoftMargin([[0, 0], [2, 2], [2, 0], [3, 0]], [-1, -1, 1, 1]).to_cvxpy()
    assert stated.solve(solver) == pytest.approx(1, abs=1e-4)
    np.testing.assert_allclose(w.value, [1, -1], atol=1e-2)


def test_a_solver_is_asked_only_for_about_the_accuracy_wanted():
    problem = OBJECTIVES["soft standardised"][0]
    rough, fine = (svmqp.compare(problem, "cvxpy:OSQP", tol=tol).best for tol in (1e-2, 1e-4))
    assert 1e-4 < rough.certificate.gap <= 1e-2 and 1e-7 < fine.certificate.gap <= 1e-4


@pytest.mark.parametrize(
    ("backend", "limit"),
    [("cvxpy", "max_iter"), ("cvxpy:SCS", "max_iters"), ("cvxopt", "maxiters")],
)
def test_options_reach_the_solver_and_its_own_limit_is_named(noisy, backend, limit):
    problem = svmqp.ChanceConstrained(*noisy)
    with pytest.warns(svmqp.ConvergenceWarning, match="reached its own limit of 3 steps"):
        svmqp.solve(problem, backend, options={limit: 3})
    with pytest.raises(svmqp.InputError, match="nonesuch"):
        svmqp.solve(problem, backend, options={"nonesuch": 1})


def test_a_comparison_tells_of_a_limit_that_svmqp_set(noisy, monkeypatch):
    monkeypatch.setitem(_DIALECTS, "OSQP", replace(_DIALECTS["OSQP"], most_steps=10))
    comparison = svmqp.compare(svmqp.SoftMargin(*noisy), "cvxpy:OSQP", time_limit=None)
    assert "OSQP reached its own limit of 10 steps" in str(comparison)
    assert comparison.summary().false_claims.item() == 0
