"""Normal scores, error features and whitened components, alone and side by side."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import norm, rankdata

from svmqp import Gaussians, InputError, Model
from svmqp.model.steps.deconvolution import Mixture
from svmqp.model.steps.error_features import ErrorFeatures
from svmqp.model.steps.memberships import Memberships
from svmqp.model.steps.normal_scores import NormalScores
from svmqp.model.steps.projection import Projection
from svmqp.model.steps.ramps import Ramps
from svmqp.model.steps.side_by_side import SideBySide

RNG = np.random.default_rng(0)
VALUES = np.exp(RNG.normal(size=(3000, 3)) @ [[1, 0.5, 0], [0, 0.3, 0.2], [0, 0, 0.1]])
ONES = np.ones(len(VALUES))
DATA = Gaussians(VALUES, std=VALUES * RNG.uniform(0.01, 0.05, VALUES.shape) * [1, 1, 0])


def joined():
    whitened = Projection.whitening(VALUES)
    return SideBySide(
        ((NormalScores.fit(VALUES, ONES),), (whitened,), (ErrorFeatures.fit(DATA, ONES),))
    )


def test_normal_scores_are_those_of_the_ranks_and_stay_bounded():
    step, exact = NormalScores.fit(VALUES, ONES), norm.ppf((rankdata(VALUES, axis=0) - 0.5) / 3000)
    inner = abs(exact) < 1.8
    assert_allclose(step.of(VALUES)[inner], exact[inner], atol=0.04)
    edge = norm.ppf(1 - 0.5 / 64)
    assert_allclose(step.of(np.array([[-1e300, 1e300, np.nan]])), [[-edge, edge, np.nan]])


def test_ties_empty_columns_and_weights():
    values = np.column_stack([np.arange(100) % 2, np.full(100, np.nan), np.arange(100)])
    scores = NormalScores.fit(values, np.ones(100)).of(np.array([[0, 5, 0], [1, 7, 0]]))
    assert_allclose(scores[:, :2], [[-0.8, 0], [0.8, 0]], atol=0.01)
    repeats = np.arange(100) % 3
    weighted, repeated = (
        NormalScores.fit(values, repeats),
        NormalScores.fit(values.repeat(repeats, 0), np.ones(repeats.sum())),
    )
    assert_array_equal(weighted.knots, repeated.knots)


def test_error_features_are_the_errors_that_vary_and_the_gaps():
    values = np.array([[2, 0, 0], [5, 0, np.nan], [np.nan, 0, 0], [9, 0, 0.0]])
    data = Gaussians(values, std=[[1, 2, 0], [5, 2, 0], [9, 2, 0], [3, 2, 0]])
    found = ErrorFeatures.fit(data, np.ones(4)).values(data)
    assert_allclose(found[:, :2].T, [[-1.1, 1.1, 0, 0], [0, -1.1, 0, 1.1]], atol=0.03)
    assert_array_equal(found[:, 2:], [[0, 0], [0, 1], [1, 0], [0, 0]])


def test_whitening_drops_a_column_that_repeats_others():
    values = np.column_stack([VALUES, VALUES[:, 0] - VALUES[:, 1]])
    whitened = Projection.whitening(values).values(Gaussians(values))
    assert_allclose(np.cov(whitened.T, bias=True), np.eye(3), atol=1e-9)


def test_ramps_turn_squared_distance_into_absolute_distance():
    values = np.column_stack([VALUES[:, 0], VALUES[:, 1] > 1, np.ones(3000)])
    step = Ramps.fit(values, ONES)
    assert_array_equal(step.columns, [0, 0, 0, 0, 1])
    corners = step.knots.T
    ramps = step.values(Gaussians(corners))
    assert_allclose(cdist(ramps, ramps, "sqeuclidean"), cdist(corners, corners, "cityblock"))
    assert_allclose(step.values(Gaussians([[-1e9] * 3, [1e9] * 3])), ramps[[0, -1]])
    repeats = np.arange(3000) % 3
    repeated = Ramps.fit(values.repeat(repeats, 0), ONES)
    assert_array_equal(Ramps.fit(values, repeats).knots, repeated.knots)


def test_ramps_carry_errors_and_are_saved(tmp_path):
    step, w = Ramps.fit(VALUES, ONES), np.cos(np.arange(12))
    draws = DATA.mean[5] + DATA.std[5] * np.random.default_rng(1).normal(size=(20_000, 3))
    sampled = step.values(Gaussians(draws)) @ w
    assert step(DATA[5]).spread(w) == pytest.approx(sampled.std(), rel=0.05)
    assert_allclose(step(DATA).mean, step.values(DATA), atol=1e-12)
    model, path = Model(w, 0.5, steps=(step,)), tmp_path / "m.json"
    model.save(path)
    assert_array_equal(Model.load(path).scores(DATA), model.scores(DATA))


def test_errors_stay_correlated_across_branches():
    step, w = joined(), np.array([1, -1, 0.5, 2, -1, 1, 0, 0, 0, 0])
    draws = DATA.mean[5] + DATA.std[5] * np.random.default_rng(1).normal(size=(20_000, 3))
    sampled = step.values(Gaussians(draws)) @ w
    assert step(DATA[5]).spread(w) == pytest.approx(sampled.std(), rel=0.05)
    assert_allclose(step(DATA).mean, step.values(DATA))


def test_nested_steps_are_saved_and_checked(tmp_path):
    model, path = Model(np.arange(10.0), 0.5, steps=(joined(),)), tmp_path / "m.json"
    model.save(path)
    assert_array_equal(Model.load(path).predict(DATA), model.predict(DATA))
    assert Model.load(path).needs_errors
    document = json.loads(path.read_text())
    document["steps"][0]["branches"][1][0] |= {"centre": [0], "matrix": [[1]] * 3}
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match="damaged"):
        Model.load(path)


def test_memberships_are_bayes_rule(tmp_path):
    mixture = Mixture(np.array([0.2, 0.3, 0.5]), np.array([[-1.0], [0], [2]]), np.ones((3, 1, 1)))
    step = Memberships(mixture, np.array([[1.0, 1, 0], [0, 0, 1]]))
    Model(np.array([0.0, 1]), 0.0, steps=(step,)).save(tmp_path / "m.json")
    odds = mixture.shares * norm.pdf(0.5, [-1, 0, 2], np.sqrt(1 + 2**2))
    found = Model.load(tmp_path / "m.json").predict(Gaussians([[0.5], [np.nan]], std=2))
    assert_allclose(found, [odds[2] / odds.sum(), 0.5])
