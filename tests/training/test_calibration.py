"""Calibration against known odds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from svmqp import Gaussians, Model
from svmqp.model.calibration import Calibration
from svmqp.model.voting import vote_among
from svmqp.training import Examples
from svmqp.training.calibration import calibrate


def calibrated(scores, member, follows_vote):
    model = Model(np.eye(scores.shape[1]), 0.0, np.unique(member))
    return calibrate(model, scores, Examples(Gaussians(scores), member), follows_vote)


def test_a_known_sigmoid_is_recovered():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(20_000, 1)) / 100
    member = 1 * (rng.random(20_000) < expit(200 * scores[:, 0] - 1))
    found = calibrated(scores, member, False)
    assert_allclose([found.slope[0], found.offset[0]], [200, -1], rtol=0.05)


def test_consistent_pairwise_odds_give_their_own_probabilities():
    rng = np.random.default_rng(0)
    logs = 1.5 * rng.normal(size=(20_000, 4))
    truth, (earlier, later) = softmax(logs, axis=1), np.triu_indices(4, 1)
    scores = logs[:, later] - logs[:, earlier]
    assert_allclose(
        Calibration(np.ones(6), np.zeros(6)).probabilities(scores, vote_among(4, "ovo")), truth
    )
    member = (rng.random((20_000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    found = calibrated(scores / 3, member, True)
    assert_allclose(found.probabilities(scores / 3, vote_among(4, "ovo")), truth, atol=0.04)


@pytest.mark.parametrize("wobble", [0, 1e-9])
def test_a_constant_model_gives_the_classes_shares(wobble):
    member = 1 * (np.arange(1000) < 310)
    found = calibrated(-1 + wobble * member[:, None], member, True)
    assert_allclose(
        found.probabilities(-np.ones((1, 1)), vote_among(2, "ovo")), [[0.69, 0.31]], atol=0.01
    )


@pytest.mark.parametrize(("count", "multi_class"), [(2, "ovo"), (5, "ovo"), (5, "ovr")])
def test_the_predicted_class_is_the_likeliest(count, multi_class):
    vote = vote_among(count, multi_class)
    rng, planes = np.random.default_rng(0), vote.planes
    scores = rng.normal(size=(500, planes)) * rng.choice([1, 1e9], (500, 1))
    calibration = Calibration(rng.random(planes), rng.normal(size=planes))
    chances = calibration.probabilities(scores, vote)
    assert_allclose(chances.sum(axis=1), 1)
    assert_array_equal(chances.argmax(axis=1), vote.winners(scores))
