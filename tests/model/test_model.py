"""Prediction from raw rows, by name, for any number of classes."""

import pickle
from dataclasses import replace
from functools import partial
from itertools import combinations

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from svmqp import Gaussians, InputError, Model
from svmqp.kernels.products import slabs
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
    monkeypatch.setattr("svmqp.model.planes.BLOCK_CELLS", 100)
    model = Model(THREE.w, THREE.b, THREE.classes, steps=(scaling, population))
    expected = THREE.decision_function(population(scaling(data)))
    assert_allclose(model.decision_function(data), expected)
    sparse = Gaussians(sp.csr_array(values), std=sp.csr_array(data.noise.values))
    assert_allclose(model.decision_function(sparse), expected)
    assert model.assess(data[:0]).label.shape == (0,)
    with pytest.raises(InputError, match=r"NaN in row 41, column 1.*Deconvolver"):
        THREE.predict(data)
    with pytest.raises(InputError, match="infinity in row 41, column 1"):
        model.predict(Gaussians(np.nan_to_num(values, nan=np.inf)))
    with pytest.raises(InputError, match="X has 3 features"):
        model.predict(np.zeros((1, 3)))


def test_a_regression_predicts_its_score_and_refuses_what_needs_classes():
    line, data = replace(PLANE, classes=None), Gaussians([[3, 4], [0, 0]], std=[[0, 5], [1, 0]])
    assert_array_equal(line.predict(data), [20, -5])
    lazy = Gaussians(da.from_array(data.mean, 1), std=data.noise.values)
    for found in (line.assess(data), line.assess(lazy)):
        assert_array_equal([found.label, found.score, found.spread], [[20, -5], [20, -5], [20, 3]])
        assert found.rival is found.side_probability is None
    for method in (line.distance, line.side_probability, lambda X: line.margin(X, [0, 1])):
        with pytest.raises(InputError, match="A regression has no classes"):
            method(data)


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
@pytest.mark.parametrize("w_storage", [np.array, sp.csr_array])
@pytest.mark.parametrize("form", ["exact", "scalar", "cells", "sparse", "factor"])
def test_many_classes_against_a_loop_over_rows(multi_class, w_storage, form, monkeypatch):
    monkeypatch.setattr("svmqp.model.planes.BLOCK_CELLS", 60)
    rng, k, n, d = np.random.default_rng(0), 5, 12, 40
    pairs = list(combinations(range(k), 2))
    W = rng.normal(size=(k if multi_class == "ovr" else len(pairs), d))
    b, X = rng.normal(size=len(W)), rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.1)
    data = {
        "exact": Gaussians(X),
        "scalar": Gaussians(X, std=0.3),
        "cells": Gaussians(X, std=rng.random(X.shape)),
        "sparse": Gaussians(sp.csr_array(X), std=sp.csr_array(abs(X))),
        "factor": Gaussians(X, factor=rng.normal(size=(n, d, 2))),
    }[form]
    model = Model(w_storage(W), b, np.arange(k), multi_class=multi_class)
    model.check()
    # over[i, j] is the plane, with its b, on whose positive side class i beats class j.
    planes, over = np.column_stack([W, b]), np.zeros((k, k, d + 1))
    for plane, (i, j) in enumerate(pairs):
        over[j, i] = planes[j] - planes[i] if multi_class == "ovr" else planes[plane]
        over[i, j] = -over[j, i]
    found = model.assess(data)
    for row, (x, cov) in enumerate(zip(X, data.covariances(), strict=True)):
        leads = over @ np.append(x, 1)
        label = (leads > 0).sum(axis=1).argmax()
        spread = [np.sqrt(w @ cov @ w) for w in over[label, :, :d]]
        rival = min(set(range(k)) - {label}, key=lambda j: leads[label, j] / (spread[j] or 1))
        assert (found.label[row], found.rival[row]) == (label, rival)
        assert_allclose([found.score[row], found.spread[row]], [leads[label, rival], spread[rival]])
    assert_array_equal(model.predict(data), found.label)
    assert_allclose(model.distance(data), (X @ W.T + b) / np.linalg.norm(W, axis=1))


@pytest.mark.parametrize("store", [sp.csr_array, np.array])
@pytest.mark.parametrize("fill", [0.01, 0.5])
def test_sparse_rows_get_the_scores_of_dense_ones(fill, store, monkeypatch):
    monkeypatch.setattr("svmqp.model.planes.slabs", partial(slabs, cells=100))
    W = sp.random_array((40, 300), density=fill, rng=0).toarray() * (np.arange(300) % 3 > 0)
    X = sp.random_array((55, 300), density=0.05, rng=1, format="csr")
    model = Model(store(W), np.ones(40), np.arange(40), multi_class="ovr")
    size = len(pickle.dumps(model))
    for rows in (X, X[:1], X[:0]):
        assert_allclose(model.scores(rows), rows.toarray() @ W.T + 1)
    assert len(pickle.dumps(model)) < size + 200


def test_sparse_planes_take_no_memory_for_columns_that_are_not_used():
    W = sp.csr_array(([1.0, 2, 3], [5, 2**40 - 1, 5], [0, 1, 2, 3]), (3, 2**40))
    model = Model(W, np.zeros(3), np.arange(3), multi_class="ovr")
    X = sp.csr_array(([1.0, 7, 10], [5, 6, 2**40 - 1], [0, 3]), (1, 2**40))
    assert model.decision_function(X).tolist() == [[1, 20, 3]]
    assert model.decision_function(sp.csr_array(X.shape)).tolist() == [[0, 0, 0]]


def test_one_against_the_rest_scores_each_class():
    model, X = replace(THREE, multi_class="ovr"), [[1, 0], [1, 3]]
    assert_array_equal(model.decision_function(X), [[1, 0, -1], [1, 3, -1]])
    assert model.margin(X, [*"lm"]) == -1  # the second row is on the side of "l" too


def test_a_model_prints_its_coefficients_by_name():
    assert repr(replace(PLANE, steps=(Scaling(np.ones(2), np.full(2, 2.0)),))).splitlines() == [
        "Model: 2 classes, 2 features",
        "  classes       yes where the score is positive, else no",
        "  step 1        standardise each column",
        "  coefficients  in the table's units",
        "  a             1.5",
        "  b             2",
        "  intercept     -8.5",
    ]
    assert "3, one against one" in repr(THREE)
    assert "&lt;b&gt;" in replace(PLANE, classes=None, feature_names=("<b>", "c"))._repr_html_()
