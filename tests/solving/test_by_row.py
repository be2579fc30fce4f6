"""`alpha` and `support` are worked out when they are first read."""

import pickle

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtr

import svmqp
from problems.benchmarks.workloads import tall
from svmqp.data import samples


def test_they_outlast_a_pickle_and_a_change_to_the_callers_arrays():
    X, y = tall(300, 4)
    weights = 1.0 + np.arange(300) % 3
    expected = svmqp.solve(svmqp.SoftMargin(X, y, sample_weight=weights))
    solution = svmqp.solve(svmqp.SoftMargin(X, y, sample_weight=weights))
    assert_allclose((expected.alpha * y) @ X, expected.w, atol=1e-6)
    y *= -1
    weights[:] = 1e9
    for each in (pickle.loads(pickle.dumps(solution)), solution):
        assert_array_equal(each.alpha, expected.alpha)
        assert_array_equal(each.support, expected.support)


def test_they_are_in_row_order_after_a_proof_in_chunks(monkeypatch):
    monkeypatch.setattr(samples, "CHUNK_CELLS", 2**16)
    X, y = tall(200_000, 10)
    data = svmqp.Gaussians(X, std=np.full(X.shape, 0.4))
    solution = svmqp.solve(svmqp.ExpectedHinge(data, y))
    assert len(solution.problem.program.block.chunks) > 1
    slopes = ndtr((1 - y * (X @ solution.w + solution.b)) / data.spread(solution.w))
    assert_allclose(solution.alpha, slopes, atol=0.02)
