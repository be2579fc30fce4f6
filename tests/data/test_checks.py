"""Covariances and sparse rows are checked and summarised as NumPy would."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import svmqp
from svmqp.data.arrays import first_copies
from svmqp.data.rows import SparseRows


def covariances(d=5):
    F = np.random.default_rng(d).normal(size=(75, d, d))
    cov = F @ F.mT + np.eye(d)
    return (cov + cov.mT) / 2


def gaussians(cov):
    return svmqp.Gaussians(np.zeros(cov.shape[:2]), cov=cov)


@pytest.mark.parametrize("d", [1, 2, 7, 32])
def test_definite_covariances_get_lapacks_factors(d):
    cov = covariances(d)
    assert_allclose(gaussians(cov).noise.values, np.linalg.cholesky(cov), atol=1e-12)


@pytest.mark.parametrize("last", [np.zeros((5, 5)), np.ones((5, 5)), np.diag([1.0, 0, 2, 0, 3])])
def test_a_singular_covariance_among_definite_ones_is_kept(last):
    cov = covariances()
    cov[-1] = last
    assert_allclose(gaussians(cov).covariances(), cov, atol=1e-12)


@pytest.mark.parametrize(
    ("cell", "value", "fault"),
    [
        ((0, 3), 9.0, "row 70 is not symmetric"),
        ((2, 2), -1.0, "row 70 is not positive semidefinite"),
        ((0, 3), np.nan, "70"),
        ((4, 4), np.inf, "70"),
    ],
)
def test_a_bad_covariance_is_refused_by_its_row(cell, value, fault):
    cov = covariances()
    cov[70][cell] = value
    with pytest.raises(svmqp.InputError, match=fault):
        gaussians(cov)


@pytest.mark.parametrize("full_column", [False, True])
@pytest.mark.parametrize("shift", [0, 0.5])
def test_the_extent_of_sparse_rows_is_their_columns_range(shift, full_column):
    X = sp.random_array((60, 9), density=0.3, rng=0).toarray()
    X -= shift * (X > 0)
    X[:, 4] += 2 * full_column
    extent = SparseRows(sp.csr_array(X)).extent()
    assert_array_equal([extent.low, extent.high], [X.min(axis=0), X.max(axis=0)])


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_sparse_row_that_is_not_finite_is_refused(value):
    X = sp.random_array((60, 9), density=0.3, rng=0, format="csr")
    X.data[7] = value
    with pytest.raises(svmqp.InputError, match="row"):
        svmqp.SoftMargin(X, np.arange(60) % 2)


@pytest.mark.parametrize("stored", [np.asfortranarray, sp.csr_array])
def test_each_row_is_traced_to_its_first_copy(stored):
    X = np.array([[1.0, 0], [0, 0], [0, 1], [1, -0.0], [0, 0], [0, 1]])
    assert_array_equal(first_copies(stored(X)), [0, 1, 2, 0, 1, 2])
