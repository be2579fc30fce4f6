"""A kernel given as its matrix of values."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics.pairwise import rbf_kernel

from svmqp import ExpectedHinge, Gaussians, HardMargin, Kernel, Model, SoftMargin, SvmqpError, solve


@pytest.mark.parametrize("n", [60, 600])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_it_gives_the_answer_of_the_kernel_itself(moons, rng, tmp_path, n, store):
    (X, y), fresh = moons(n), rng.standard_normal((700, 2))
    named = solve(SoftMargin(X, y, kernel=Kernel.rbf(1)), tol=1e-9)
    given = solve(SoftMargin(store(rbf_kernel(X, X, 1)), y, kernel=Kernel.precomputed()), tol=1e-9)
    assert (given.objective, given.margin) == pytest.approx((named.objective, named.margin), 1e-4)
    given.model.save(tmp_path / "model.json")
    for model in (given.model, Model.load(tmp_path / "model.json")):
        distance = model.distance(store(rbf_kernel(fresh, X, 1)))
        assert distance == pytest.approx(named.model.distance(fresh), abs=1e-4)


def test_a_hard_margin_has_a_witness():
    X = np.array([[-1.0, -1], [1, 1], [-1, 1], [1, -1]])
    solution = solve(HardMargin(X @ X.T, [0, 0, 1, 1], kernel=Kernel.precomputed()))
    assert solution.certificate.witness == pytest.approx([0.5] * 4)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.ones((2, 3)), "square"),
        (np.array([[1.0, 2], [2, 1]]), "not positive semidefinite"),
        (Gaussians(np.eye(2), std=0.1), "Give the rows themselves"),
    ],
)
def test_what_is_no_gram_matrix_is_refused(data, message):
    with pytest.raises(SvmqpError, match=message):
        ExpectedHinge(data, [0, 1], kernel=Kernel.precomputed())
