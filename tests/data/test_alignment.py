"""Labelled input is matched by name, or refused."""

import astropy.units as u
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from astropy.table import QTable, Table
from numpy.testing import assert_allclose, assert_array_equal

from svmqp import Gaussians, InputError
from svmqp.data.alignment import in_feature_order

MEAN = pd.DataFrame(np.zeros((3, 2)), columns=["a", "b"])
STD = np.array([[1.0, 2], [3, 4], [5, 6]])


@pytest.mark.parametrize("labels", [["b", "a"], ["b_err", "a_err"], ["e_b", "a_sd"]])
def test_errors_follow_their_features(labels):
    turned = pd.DataFrame(STD[:, ::-1], columns=labels)
    assert_array_equal(Gaussians(MEAN, std=turned).noise.values, STD)
    assert_array_equal(Gaussians(MEAN, var=turned.iloc[0]).noise.values, STD[:1])


@pytest.mark.parametrize("labels", [["db", "da"], ["a_err", "c_err"], ["a", "a_err"], ["a_err"]])
def test_errors_of_other_features_are_refused(labels):
    with pytest.raises(InputError, match=r"std .*features' names"):
        Gaussians(MEAN, std=pd.DataFrame(STD[:, : len(labels)], columns=labels))


def test_position_decides_where_one_side_has_no_labels():
    for mean, std in ((MEAN, pd.DataFrame(STD)), (MEAN.to_numpy(), MEAN[["b", "a"]] + STD)):
        assert_array_equal(Gaussians(mean, std=std).noise.values, STD)
    per_row = pd.DataFrame({"seeing": STD[:, 0]})
    assert_array_equal(Gaussians(MEAN, std=per_row).noise.values, STD[:, :1])


@pytest.mark.parametrize("library", [pl.DataFrame, pa.table, Table])
def test_frames_of_other_libraries_are_matched_too(library):
    mean, std = library({"a": [1, 2, 3], "b": [4, 5, 6]}), {"b_err": STD[:, 1], "a_err": STD[:, 0]}
    data = Gaussians(mean, std=library(std))
    assert data.feature_names == ("a", "b")
    assert_array_equal([data.mean, data.std], [[[1, 4], [2, 5], [3, 6]], STD])


def test_each_column_of_errors_takes_its_own_features_unit():
    mean = QTable({"a": [1, 2, 3] * u.Jy, "b": [4, 5, 6] * u.km})
    std = QTable({"b_err": STD[:, 1] * 1e3 * u.m, "a_err": STD[:, 0] * 1e3 * u.mJy})
    assert_allclose(Gaussians(mean, std=std).std, STD)
    variances = QTable({name: column**2 for name, column in std.columns.items()})
    assert_allclose(Gaussians(mean, var=variances).std, STD)
    assert_allclose(Gaussians(mean[["a"]], std=5 * u.mJy).std, 0.005)
    with pytest.raises(InputError, match="'mJy' cannot be converted to 'km'"):
        Gaussians(mean, std=5 * u.mJy)


def test_rows_in_another_order_are_refused():
    with pytest.raises(InputError, match="another order"):
        Gaussians(MEAN, std=(MEAN + STD)[::-1])


def test_limits_and_coefficients_by_name():
    names = ("a", "b", "c")
    for given in ({"c": 3, "a": 1}, pd.Series({"c": 3, "a": 1})):
        assert in_feature_order(given, names, "low", -np.inf).tolist() == [1, -np.inf, 3]
        with pytest.raises(InputError, match="low has nothing for 'b'"):
            in_feature_order(given, names, "low")
    rows = pd.DataFrame({"b": [1, 2], "a": [3, 4]})
    assert in_feature_order(rows, names, "A", 0).tolist() == [[3, 1, 0], [4, 2, 0]]
    with pytest.raises(InputError, match="A has 'b', which cannot be matched"):
        in_feature_order(rows, ("a", "c"), "A", 0)
    with pytest.raises(InputError, match="X's columns have none"):
        in_feature_order({"a": 1}, None, "low", 0)
