"""Prediction from raw rows, by name, for any number of classes."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from svmqp import Gaussians, InputError, Model
from svmqp.model.steps.deconvolution import Deconvolution
from svmqp.model.steps.scaling import Scaling

PLANE = Model(np.array([3.0, 4.0]), -5.0, np.array(["no", "yes"]), ("a", "b"))
# x < 0 is "l", x > 2 is "r"; between "l" and "r" the second feature has a say.
THREE = Model(np.array([[1.0, 0], [1, 1], [1, 0]]), np.array([0.0, -1, -2]), np.array([*"lmr"]))


def test_one_plane():
    data = Gaussians([[3, 4], [0, 0]], std=[[0, 5], [0, 0]])
    assert_array_equal(PLANE.predict(data), ["yes", "no"])
    assert_allclose(PLANE.distance(data), [4, -1])
    assert PLANE.margin(data, ["yes", "no"]) == 1
    assert PLANE.margin(data, ["no", "no"]) == -4
    found = PLANE.assess(data)
    assert_array_equal(found.rival, ["no", "yes"])
    assert_allclose([found.score, found.spread], [[20, -5], [20, 0]])
    assert_allclose(PLANE.side_probability(data), [norm.cdf(1), 0])
    with pytest.raises(InputError, match="'maybe' in row 1"):
        PLANE.margin(data, ["no", "maybe"])


def test_several_classes_report_the_closest_contest():
    data = Gaussians([[1.5, 0], [-1, -2], [-1, -2]], std=[[1, 0], [0, 0], [0.1, 8]])
    found = THREE.assess(data)
    assert_array_equal([found.label, found.rival], [[*"mll"], [*"rmr"]])
    assert_allclose(found.score, [0.5, 1, 4])
    assert_allclose(found.side_probability, [norm.cdf(0.5), 1, norm.cdf(4 / np.hypot(0.1, 8))])
    assert THREE.margin(data, [*"mll"]) == 0.5


@pytest.mark.parametrize("model", [PLANE, THREE])
def test_rows_on_dask_get_the_same_answers_lazily(model):
    values, errors = np.random.default_rng(0).uniform(0, 3, (2, 20, 2))
    data, chunks = Gaussians(values, std=errors), ((7, 0, 13), 2)
    lazy = Gaussians(da.from_array(values, chunks), std=da.from_array(errors, chunks))
    for found, expected in zip(model.assess(lazy), model.assess(data), strict=True):
        assert_array_equal(found.compute(), expected)
    assert_array_equal(model.side_probability(lazy).compute(), model.side_probability(data))
    y = model.predict(data)[::-1]
    frame = dd.from_pandas(pd.DataFrame(values, columns=["a", "b"]).assign(y=y), npartitions=3)
    assert_array_equal(model.predict(frame[["a", "b"]]).compute(), model.predict(data))
    assert (
        model.margin(lazy, y) == model.margin(frame[["a", "b"]], frame.y) == model.margin(data, y)
    )


def test_columns_are_matched_by_name_with_their_errors():
    frame = pd.DataFrame({"id": ["x"], "b_err": [5.0], "b": [4.0], "a": [3.0]})
    reordered = Gaussians(frame[["b", "b_err", "a"]], factor=[[5.0], [9], [0]])
    for X in (frame, Gaussians.from_frame(frame), reordered):
        assert_allclose(PLANE.side_probability(X), [norm.cdf(1)])
    assert_allclose(PLANE.decision_function(frame[["b", "a"]]), [20])
    for X in (frame[["a"]], Gaussians(frame[["a", "b_err"]])):
        with pytest.raises(InputError, match="'b'"):
            PLANE.predict(X)


def test_a_feature_named_like_an_error_stays_a_feature():
    model = Model(PLANE.w, PLANE.b, PLANE.classes, ("a", "a_err"))
    found = model.assess(pd.DataFrame({"a_err": [-1.0], "a": [2.0], "id": ["x"]}))
    assert (found.score[0], found.spread[0]) == (-3, 0)


def test_blocks_change_nothing_and_errors_count_rows_from_the_top(monkeypatch):
    scaling = Scaling(np.ones(2), np.array([2.0, 3.0]))
    population = Deconvolution(np.zeros(2), np.array([[1, 0.5], [0.5, 1]]))
    rng = np.random.default_rng(0)
    values = rng.normal(size=(50, 2))
    values[41, 1] = np.nan
    data = Gaussians(values, std=rng.random((50, 2)))
    monkeypatch.setattr("svmqp.model.classifier._BLOCK_CELLS", 100)
    model = Model(THREE.w, THREE.b, THREE.classes, steps=(scaling, population))
    expected = THREE.decision_function(population(scaling(data)))
    assert_allclose(model.decision_function(data), expected)
    sparse = Gaussians(sp.csr_array(values), std=sp.csr_array(data.noise.values))
    assert_allclose(model.decision_function(sparse), expected)
    assert model.assess(data[:0]).label.shape == (0,)
    with pytest.raises(InputError, match=r"NaN in row 41, column 1.*Deconvolver"):
        THREE.predict(data)
    with pytest.raises(InputError, match="infinity in row 41, column 1"):
        model.predict(np.nan_to_num(values, nan=np.inf))
    with pytest.raises(InputError, match="X has 3 features"):
        model.predict(np.zeros((1, 3)))
