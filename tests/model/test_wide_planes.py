"""Sparse rows meet many wide planes by several routes, which must all give X Wᵀ + b."""

import numpy as np
import pytest
import scipy.sparse as sp

from svmqp import Model


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("rows", [1, 400])
def test_scores_of_wide_sparse_rows(rows, order):
    rng = np.random.default_rng(0)
    X = sp.random_array((rows, 120_000), density=5e-4, format="csr", rng=rng)
    W, b = np.asarray(rng.standard_normal((4, 120_000)), order=order), np.arange(4.0)
    right = [W[:, X[[i]].indices] @ X[[i]].data + b for i in range(rows)]
    np.testing.assert_allclose(Model(W, b, np.arange(4), multi_class="ovr").scores(X), right)
