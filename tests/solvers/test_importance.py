"""A Hessian from drawn terms, against the one from all of them."""

from functools import partial

import numpy as np
import pytest
from scipy.linalg import eigvalsh

import svmqp
from problems.benchmarks.workloads import tall
from svmqp.program.evaluation import evaluate
from svmqp.solvers.numerics import descent
from svmqp.solvers.numerics.curvature import hessian
from svmqp.solvers.numerics.importance import curving_terms
from svmqp.solvers.run import Run

N = 100_000
RNG = np.random.default_rng(0)
X, Y = tall(N, 20)
STD = 0.2 * RNG.lognormal(size=(N, 1)) * RNG.lognormal(0, 0.5, X.shape) * (RNG.random((N, 1)) < 0.8)
KINDS = [svmqp.ExpectedHinge, svmqp.ChanceConstrained]


@pytest.mark.parametrize("smoothing", [0.3, 1e-4])
@pytest.mark.parametrize("kind", KINDS)
def test_a_few_drawn_terms_have_nearly_the_whole_hessian(kind, smoothing):
    program = kind(svmqp.Gaussians(X, std=STD), Y, sample_weight=np.arange(N) % 3).program
    u = np.cos(np.arange(21)) / 3
    drawn = curving_terms(program, evaluate(program, u, smoothing).slopes)
    ratios = eigvalsh(*(hessian(each, u, smoothing) for each in (drawn, program)))
    assert drawn.samples.shape[0] < N / 10
    assert ratios.min() > 0.7 and ratios.max() < 1.3


@pytest.mark.parametrize("std", [0.0, 0.3, STD], ids=["exact", "even", "uneven"])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_thinning_the_gentle_terms_leaves_the_hessian_as_it_was(loss, std):
    program = svmqp.ExpectedHinge(svmqp.Gaussians(X, std=std), Y, loss=loss).program
    u = np.cos(np.arange(21)) / 3
    ratios = eigvalsh(hessian(program, u, 0.3, gentle=0.7), hessian(program, u, 0.3))
    assert 1e-6 < np.abs(ratios - 1).max() < 0.05


@pytest.mark.parametrize("errors", [{"std": STD[:3000]}, {"var": STD[:3000] ** 2}])
@pytest.mark.parametrize(
    "kind", [*KINDS, svmqp.ExpectedRegression, partial(svmqp.ExpectedHinge, loss="squared_hinge")]
)
def test_the_compiled_hessian_is_numpys(kind, errors):
    data, weights = svmqp.Gaussians(X[:3000], **errors), np.arange(3000) % 3
    program, u = kind(data, Y[:3000], sample_weight=weights).program, np.cos(np.arange(21)) / 3
    found, expected = hessian(program, u, 0.1, compile_it=True), hessian(program, u, 0.1)
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-9)


def test_a_drawn_hessian_serves_a_second_step_if_the_first_went_well(monkeypatch):
    draws = []
    monkeypatch.setattr(
        descent, "curving_terms", lambda *given: draws.append(1) or curving_terms(*given)
    )
    problem = svmqp.ChanceConstrained(svmqp.Gaussians(X, std=STD), Y)
    best = svmqp.solve(problem)
    for start, drawn in [(1.002, 1), (3.0, 2)]:
        draws.clear()
        steps = descent.Descent(problem.program, start * np.append(best.w, best.b), 0.01, Run(1e-6))
        assert steps.advance() and len(draws) == drawn


@pytest.mark.parametrize("kind", KINDS)
def test_rare_features_that_a_draw_misses_do_not_stall_the_descent(kind):
    rare = np.random.default_rng(1).random((N, 12)) < np.geomspace(1e-2, 5e-5, 12)
    data = svmqp.Gaussians(np.c_[X, rare], std=np.c_[STD, 0 * rare])
    assert svmqp.solve(kind(data, Y), backend="newton", max_iter=200).status == "optimal"
