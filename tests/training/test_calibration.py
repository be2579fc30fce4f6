"""Calibration against known odds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from svmqp.model import voting
from svmqp.model.calibration import Calibration
from svmqp.training.calibration import calibrate


def test_a_known_sigmoid_is_recovered():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(20_000, 1)) / 100
    member = 1 * (rng.random(20_000) < expit(200 * scores[:, 0] - 1))
    found = calibrate(scores, member, None, 2, "ovo", False)
    assert_allclose([found.slope[0], found.offset[0]], [200, -1], rtol=0.05)


def test_consistent_pairwise_odds_give_their_own_probabilities():
    rng = np.random.default_rng(0)
    logs = 1.5 * rng.normal(size=(20_000, 4))
    truth, (earlier, later) = softmax(logs, axis=1), voting.pairs(4)
    scores = logs[:, later] - logs[:, earlier]
    assert_allclose(Calibration(np.ones(6), np.zeros(6)).probabilities(scores, 4, "ovo"), truth)
    member = (rng.random((20_000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    found = calibrate(scores / 3, member, None, 4, "ovo", True)
    assert_allclose(found.probabilities(scores / 3, 4, "ovo"), truth, atol=0.04)


@pytest.mark.parametrize("wobble", [0, 1e-9])
def test_a_constant_model_gives_the_classes_shares(wobble):
    member = 1 * (np.arange(1000) < 310)
    found = calibrate(-1 + wobble * member[:, None], member, None, 2, "ovo", True)
    assert_allclose(found.probabilities(-np.ones((1, 1)), 2, "ovo"), [[0.69, 0.31]], atol=0.01)


@pytest.mark.parametrize(("count", "multi_class"), [(2, "ovo"), (5, "ovo"), (5, "ovr")])
def test_the_predicted_class_is_the_likeliest(count, multi_class):
    rng, planes = np.random.default_rng(0), voting.plane_count(count, multi_class)
    scores = rng.normal(size=(500, planes)) * rng.choice([1, 1e9], (500, 1))
    calibration = Calibration(rng.random(planes), rng.normal(size=planes))
    chances = calibration.probabilities(scores, count, multi_class)
    assert_allclose(chances.sum(axis=1), 1)
    assert_array_equal(chances.argmax(axis=1), voting.winners(scores, count, multi_class))
