"""What samples tell of their terms, against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from svmqp.data.covariance import no_errors
from svmqp.data.rows import as_rows
from svmqp.data.samples import Block


@pytest.mark.parametrize("shape", [(31, 3), (1024, 1), (777, 5), (40, 300)])
def test_the_extent_has_each_columns_ends(shape):
    X = np.random.default_rng(0).standard_normal(shape)
    X[-1, 0] = 9
    extent = as_rows(X).extent()
    assert_array_equal([extent.low, extent.high], [X.min(axis=0), X.max(axis=0)])


@pytest.mark.parametrize("sign", [-1.0, 1.0])
def test_a_subsample_of_one_sign_keeps_the_total_weight(sign):
    X, weight = np.arange(1000.0)[:, None], np.arange(1000.0) % 3
    block = Block(as_rows(X), np.full(1000, sign), weight, no_errors(1), np.arange(1000))
    with np.errstate(all="raise"):
        picked = block.subsample(100)
    assert 50 < len(picked.y) <= 100 and picked.weight.sum() == pytest.approx(weight.sum())
