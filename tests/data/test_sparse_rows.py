"""Large sparse rows go through compiled loops, and must agree with their dense form."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import svmqp
from svmqp.data.rows import CHUNK_CELLS, DenseRows, SparseRows
from svmqp.data.tables.matching import largest_errors


def table(n):
    """Column 0 is full and positive, 1 is full only for 200 rows, and 2 is empty."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 400)) * (rng.random((n, 400)) < 0.5)
    X[:, 0], X[:, 1], X[:, 2] = 5 + rng.random(n), -3.0 * (np.arange(n) < 200), 0
    return X


@pytest.mark.parametrize("n", [300, CHUNK_CELLS // 200])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_sparse_rows_agree_with_dense_ones(n, index_type):
    X, rng = table(n), np.random.default_rng(1)
    matrix = sp.csr_array(X)
    matrix.indices, matrix.indptr = (a.astype(index_type) for a in (matrix.indices, matrix.indptr))
    sparse, dense = (rows.take(slice(7, n)) for rows in (SparseRows(matrix), DenseRows(X)))
    found, right = sparse.extent(), dense.extent()
    assert_array_equal([found.low, found.high], [right.low, right.high])
    assert_allclose(found.radius, right.radius)
    assert_allclose(sparse.squared_norms(), dense.squared_norms())
    coefficients = rng.standard_normal((2, n - 7)).clip(0)
    for each in (coefficients, coefficients[0]):
        assert_allclose(sparse.combine(each), each @ X[7:], atol=1e-10)
    assert_array_equal(sparse.scaled(X[0]).matrix.toarray(), X[7:] * X[0])


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_cell_that_is_no_number_is_found_among_many(bad):
    X = table(CHUNK_CELLS // 200)
    X[1000, 30] = bad
    with pytest.raises(svmqp.InputError, match="row 1000"):
        svmqp.SoftMargin(sp.csr_array(X), np.arange(len(X)) % 2)


def test_the_sparse_errors_of_one_row_can_be_repeated_and_stacked():
    std = np.array([[1.0, 0, 2], [0, 3, 0], [4, 0, 0]])
    data = svmqp.Gaussians(sp.csr_array(std), std=sp.csr_array(std))
    assert_array_equal(data[[1]][[0, 0]].std.toarray(), std[[1, 1]])
    assert_array_equal(data[:1].noise.stacked([data[1:].noise], [1, 2]).values.toarray(), std)


def test_named_sparse_features_have_their_largest_errors():
    std = sp.csr_array([[1.0, 0, 2], [0, 0, 3]])
    data = svmqp.Gaussians(std, std=std).affine(1, names=["a", "b", "c"])
    assert largest_errors(data) == {"a": 1, "c": 3}
