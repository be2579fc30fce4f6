"""Finding repeated rows, against comparing every pair."""

import numpy as np
import pytest
import scipy.sparse as sp

from svmqp.data.arrays import first_copies


@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("shape", [(1, 1), (50, 1), (400, 4)])
def test_each_row_gets_the_first_that_equals_it(shape, storage):
    X = np.random.default_rng(0).choice([0.0, -0.0, 1.0, np.nextafter(1, 2), -1e100], shape)
    equal = (X[:, None] == X).all(axis=2)
    assert first_copies(storage(X)).tolist() == equal.argmax(axis=1).tolist()
