"""A Hessian from drawn terms, against the one from all of them."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import eigvalsh

import svmqp
from problems.benchmarks.workloads import tall
from svmqp.program.evaluation import evaluate
from svmqp.solvers.newton.hessian import drawn_terms, hessian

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
    drawn = replace(program, samples=drawn_terms(program, evaluate(program, u, smoothing)))
    ratios = eigvalsh(*(hessian(each, u, smoothing) for each in (drawn, program)))
    assert drawn.samples.shape[0] < N / 10
    assert ratios.min() > 0.7 and ratios.max() < 1.3


@pytest.mark.parametrize("kind", KINDS)
def test_rare_features_that_a_draw_misses_do_not_stall_the_descent(kind):
    rare = np.random.default_rng(1).random((N, 12)) < np.geomspace(1e-2, 5e-5, 12)
    data = svmqp.Gaussians(np.c_[X, rare], std=np.c_[STD, 0 * rare])
    assert svmqp.solve(kind(data, Y), backend="newton", max_iter=200).status == "optimal"
