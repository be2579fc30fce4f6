"""A frame of any library goes wherever a pandas frame goes."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from astropy.table import MaskedColumn, QTable, Table
from numpy.testing import assert_allclose, assert_array_equal

import svmqp
from svmqp import Gaussians, InputError
from svmqp.estimators import Deconvolver, SVMClassifier

RNG = np.random.default_rng(0)
Y = np.arange(40) % 2
FRAME = pd.DataFrame(
    {"a": RNG.normal(Y, 1), "a_err": RNG.uniform(0.1, 0.9, 40), "b": RNG.normal(-3 * Y, 2)}
)
DATA = Gaussians(FRAME[["a", "b"]], std=np.c_[FRAME.a_err, np.zeros(40)])
LIBRARIES = [pd.DataFrame, pl.from_pandas, pa.table, Table.from_pandas]


@pytest.mark.parametrize("convert", LIBRARIES)
def test_columns_are_matched_by_name(convert):
    values = FRAME[["a", "b"]]
    fitted = SVMClassifier().fit(convert(values), Y)
    model = svmqp.solve(svmqp.SoftMargin(convert(values), Y)).model
    for each in (fitted, model):
        expected = each.decision_function(values.to_numpy())
        assert_allclose(each.decision_function(convert(FRAME[["b", "a"]])), expected)
    errors = pd.DataFrame({"b_err": 0.0, "a_err": FRAME.a_err})
    assert_array_equal(Gaussians(convert(values), std=convert(errors)).std, DATA.std)


@pytest.mark.parametrize("convert", LIBRARIES)
def test_error_columns_are_errors_wherever_errors_are_used(convert):
    expected = svmqp.solve(svmqp.ExpectedHinge(DATA, Y))
    assert_allclose(svmqp.solve(svmqp.ExpectedHinge(convert(FRAME), Y)).w, expected.w)
    assert_allclose(SVMClassifier().fit(convert(FRAME), Y).coef_[0], expected.w, rtol=1e-3)
    assert svmqp.SoftMargin(convert(FRAME), Y).shape == (40, 3)


def test_what_deconvolves_refuses_a_frame_without_its_errors():
    with pytest.raises(InputError, match="needs the errors of 'a'"):
        Deconvolver().fit(FRAME).transform(FRAME[["a", "b"]])


@pytest.mark.parametrize("kind", [Table, QTable])
def test_an_astropy_table_keeps_its_units_masks_and_vectors(kind):
    table = kind(
        {
            "x": MaskedColumn([1.0, 2.0], mask=[False, True], unit="Jy"),
            "e_x": MaskedColumn([100.0, 200.0], unit="mJy"),
            "F": [[1.0, 2.0], [3.0, 4.0]],
            "F_IVAR": [[4.0, 16.0], [1.0, 1.0]],
        }
    )
    data = Gaussians.from_frame(table)
    assert data.feature_names == ("x", "F_1", "F_2")
    assert_array_equal(data.mean, [[1, 1, 2], [np.nan, 3, 4]])
    assert_allclose(data.std, [[0.1, 0.5, 0.25], [0, 1, 1]])
    assert_allclose(Gaussians(table[["x"]][:1], std=table[["e_x"]][:1]).std, [[0.1]])
