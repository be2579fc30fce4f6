"""SVMClassifierCV: honest folds, and the accuracy that it is for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_iris, make_circles
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from problems.benchmarks.workloads import remeasured, tall
from svmqp import Gaussians, InputError, Model
from svmqp.estimators import Deconvolver, GaussianScaler, SVMClassifier, SVMClassifierCV


def noisy(X, gaps=0.0):
    values, errors = remeasured(X, seed=1)
    values[np.random.default_rng(2).random(X.shape) < gaps] = np.nan
    return Gaussians(values, std=errors)


def test_each_candidate_scores_as_its_own_pipeline_would():
    X, y = tall(90, 3)
    data, groups = noisy(X, gaps=0.1), np.arange(90) % 9
    options = {"cv": GroupKFold(2), "scoring": "roc_auc"}
    results = SVMClassifierCV(Cs=[0.1, 3], **options).fit(data, y, groups=groups).cv_results_
    assert results["params"][0] == {"deconvolve": False, "noise_scale": 0, "C": 0.1}
    assert len(results["params"]) == 8
    for params, score in zip(results["params"], results["mean_test_score"], strict=True):
        pipeline = make_pipeline(
            GaussianScaler(),
            Deconvolver(gaps_only=not params["deconvolve"]),
            SVMClassifier(params["C"], noise_scale=params["noise_scale"]),
        )
        expected = cross_val_score(pipeline, data, y, groups=groups, **options).mean()
        assert score == pytest.approx(expected)


def test_gamma_is_chosen_as_a_grid_search_would():
    X, y = make_circles(80, noise=0.15, factor=0.5, random_state=0)
    search = SVMClassifierCV(Cs=[30], kernel="rbf", cv=2).fit(X, y)
    grid = {"svc__gamma": [0.05, 0.5, 5]}
    peer = GridSearchCV(make_pipeline(StandardScaler(), SVC(C=30, tol=1e-8)), grid, cv=2).fit(X, y)
    assert_allclose(search.cv_results_["param_gamma"], grid["svc__gamma"])
    assert_allclose(search.cv_results_["mean_test_score"], peer.cv_results_["mean_test_score"])
    assert_allclose(search.decision_function(X), peer.decision_function(X), atol=5e-3)
    assert search.set_params(gammas=[2]).fit(X, y).best_params_["gamma"] == 2


def test_groups_stay_together_under_a_plain_number_of_folds():
    rng = np.random.default_rng(0)
    groups = np.tile(np.arange(30), 3)
    X, y = rng.normal(size=(30, 40))[groups], groups % 2  # can only be memorised
    search = SVMClassifierCV(Cs=[1], cv=3)
    assert search.fit(X, y).best_score_ == 1
    assert search.fit(X, y, groups=groups).best_score_ < 0.75


def test_error_bars_raise_the_accuracy_on_remeasured_wdbc():
    X, y = load_breast_cancer(return_X_y=True)
    seen, held, y_seen, y_held = train_test_split(noisy(X), y, test_size=0.4, random_state=0)
    search = SVMClassifierCV(Cs=[1], cv=2).fit(seen, y_seen)
    plain = make_pipeline(GaussianScaler(), SVMClassifier(noise_scale=0)).fit(seen, y_seen)
    assert search.best_params_["deconvolve"]
    assert search.score(held, y_held) >= 0.93 > plain.score(held, y_held) + 0.08


@pytest.mark.parametrize("deconvolve", [False, True])
def test_the_saved_winner_predicts_raw_rows_with_gaps(deconvolve, tmp_path):
    X, y = load_iris(return_X_y=True)
    search = SVMClassifierCV(Cs=[1], noise_scales=[0], cv=2, deconvolve=deconvolve)
    search.fit(noisy(X), y).model_.save(tmp_path / "m.json")
    model, new = Model.load(tmp_path / "m.json"), noisy(X, gaps=0.2)
    assert_array_equal(model.decision_function(new), search.decision_function(new))
    assert_allclose(model.side_probability(new), search.side_probability(new))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"Cs": 5}, "Cs must list"),
        ({"deconvolve": "yes"}, "deconvolve"),
        ({"cv": 1}, "n_splits"),
        ({"scoring": ["f1"]}, "one score"),
    ],
)
def test_a_bad_parameter_is_named(options, message):
    with pytest.raises(InputError, match=message):
        SVMClassifierCV(**options).fit(*tall(20, 2))
