"""Folds, long tables and findings."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_circles
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.svm import SVR

from svmqp import Gaussians, InputError, Model
from svmqp.training import Examples, Recipe, landmarks, train
from svmqp.training.findings import movements
from svmqp.training.folds import drawn, exact_folds
from svmqp.training.validation import cross_validate


def test_a_recipe_takes_c_or_lam():
    with pytest.raises(InputError, match="lam or C, not both"):
        Recipe(C=1, lam=0.1)


def test_a_draw_keeps_every_class_in_proportion():
    labels = np.repeat([0, 1, 2], [9000, 999, 1])
    assert_array_equal(np.bincount(labels[drawn(np.arange(10_000), 100, labels)]), [90, 10, 1])


def test_a_regression_is_held_out_as_scikit_learn_would():
    rng = np.random.default_rng(0)
    X, recipe = rng.normal(size=(60, 2)), Recipe(regression=True)
    y = X @ [1, 2] + rng.normal(size=60)
    rows = Examples(Gaussians(X), y)
    found = cross_validate(rows, exact_folds(rows, 3, True), lambda seen: train(seen, recipe))
    folds = KFold(3, shuffle=True, random_state=0)
    expected = cross_val_predict(SVR(kernel="linear", tol=1e-8), X, y, cv=folds)
    assert_allclose(found.predicted, expected, atol=5e-3)
    r2 = found.errors(None)["r2"]
    assert r2 == pytest.approx(1 - np.mean((expected - y) ** 2) / y.var(), abs=1e-3)


@pytest.mark.parametrize("classes", [2, 4])
def test_landmarks_come_close_to_the_exact_kernel_model(classes, monkeypatch, tmp_path):
    monkeypatch.setattr(landmarks, "_MOST_SAMPLED", 150)
    monkeypatch.setattr(landmarks, "_MOST_COMPONENTS", 30)
    X, y = make_circles(900, noise=0.2, factor=0.5, random_state=0)
    y = y + (classes - 2) * (X[:, 0] > 0)
    rows = Examples(Gaussians(X), y)
    exact, lifted = (train(rows, Recipe(kernel="rbf", landmarks=flag)) for flag in (False, True))
    optimum = exact.batch.objective.sum()
    assert optimum * (1 - 1e-6) <= lifted.batch.objective.sum() <= optimum * 1.03
    lifted.model.save(tmp_path / "m.json")
    assert np.mean(Model.load(tmp_path / "m.json").predict(X) == exact.model.predict(X)) > 0.99


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_planes_importances_are_its_weights_times_the_deviations(form):
    X = np.random.default_rng(0).normal(size=(3000, 3)) * [1, 10, 100]
    found = movements(Model(np.array([3, -0.1, 0]), 0.0), Gaussians(form(X)))
    assert_allclose(found, [3, 1, 0], atol=0.08)
