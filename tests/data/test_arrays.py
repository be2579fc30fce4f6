"""What is copied and what is lent; and masks, wherever they come from."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from astropy.table import MaskedColumn
from astropy.utils.masked import Masked
from numpy.testing import assert_array_equal

from svmqp import Gaussians, InputError, SoftMargin
from svmqp.data.arrays import as_floats, dense, stored
from svmqp.data.gaussians import as_gaussians

X, Y = np.array([[0.0, 0], [2, 2], [2, 0], [3, 0]]), np.array([-1, -1, 1, 1])
MASKS = [np.ma.array, Masked, MaskedColumn]


@pytest.mark.parametrize("rows", [4, 300_001])
@pytest.mark.parametrize("storage", [np.array, np.asfortranarray, sp.csr_array, sp.csc_matrix])
def test_later_changes_do_not_reach_a_copy(rows, storage):
    values = 1 + np.random.default_rng(0).random((rows, 2))
    mean, std = storage(values), storage(values)
    data, exact = Gaussians(mean, std=std), as_gaussians(mean, copy=True)
    for given in (mean, std):
        stored(given)[:] = 0
        getattr(given, "indices", np.zeros(1))[:] = 0
    for kept in (data.mean, data.noise.values, exact.mean):
        assert np.array_equal(dense(kept), values)


@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
def test_lent_arrays_are_shared(storage):
    mean, std = storage(X), storage(X)
    data = Gaussians(mean, std=std, copy=False)
    assert np.shares_memory(stored(data.mean), stored(mean))
    assert np.shares_memory(stored(data.noise.values), stored(std))
    assert np.shares_memory(stored(as_gaussians(mean).mean), stored(mean))


@pytest.mark.parametrize("mode", ["r", "r+", "c"])
def test_only_a_read_only_map_is_not_copied(mode, tmp_path):
    np.save(tmp_path / "X.npy", X)
    mapped = np.asarray(np.load(tmp_path / "X.npy", mmap_mode=mode))[1:]
    mapped.flags.writeable = False
    assert np.shares_memory(Gaussians(mapped).mean, mapped) == (mode == "r")


def test_the_callers_sparse_matrix_is_not_tidied():
    given = sp.csr_array(([1, 2, 4], [1, 0, 1], [0, 3]), shape=(1, 2))
    assert Gaussians(given, copy=False).mean.data.tolist() == [2, 5]
    assert given.indices.tolist() == [1, 0, 1]


@pytest.mark.parametrize("masked", MASKS)
@pytest.mark.parametrize("dtype", [float, int])
def test_a_masked_value_is_a_gap(masked, dtype):
    given = masked(X.astype(dtype), mask=X == 3)
    for rows in (given, list(given)):
        assert_array_equal(Gaussians(rows).mean, np.where(X == 3, np.nan, X))


@pytest.mark.parametrize("masked", MASKS)
@pytest.mark.parametrize("labels", [Y, Y.astype(str), Y > 0])
def test_a_masked_label_or_weight_is_refused(masked, labels):
    hidden = [False, False, True, False]
    for y in (masked(labels, mask=hidden), list(masked(labels, mask=hidden))):
        with pytest.raises(InputError, match="no label in row 2"):
            SoftMargin(X, y)
    with pytest.raises(InputError, match="sample_weight has NaN at index 2"):
        SoftMargin(X, labels, sample_weight=masked(np.ones(4), mask=hidden))
    assert len(SoftMargin(X, masked(labels, mask=[False] * 4)).classes) == 2


@pytest.mark.parametrize("kind", [pd.Index, pd.array, pd.Series, pd.Categorical])
def test_pandas_vectors(kind):
    assert_array_equal(as_floats(kind([1, 2]), "x"), [1, 2])
    assert_array_equal(as_floats(kind([1, None]), "x"), [1, np.nan])
    assert SoftMargin(X, kind(Y), sample_weight=kind([1, 2, 3, 4])).objective([0, 0]) == 10


def test_a_mask_that_was_lost_on_the_way_is_refused():
    arrived = Masked(X, mask=X == 3)
    arrived._mask = None  # as astropy 8.0 leaves it after pickling
    with pytest.raises(InputError, match="lost its mask"):
        Gaussians(arrived)
