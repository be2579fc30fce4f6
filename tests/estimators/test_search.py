"""The searching estimators: honest folds, and the accuracy that they are for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_iris, make_blobs, make_circles, make_friedman1
from sklearn.metrics import f1_score, log_loss, roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    LeaveOneOut,
    cross_val_score,
    train_test_split,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from problems.benchmarks.workloads import remeasured, tall, text
from svmqp import Gaussians, InputError, Model, Quantile
from svmqp.estimators import (
    Deconvolver,
    GaussianScaler,
    SVMClassifier,
    SVMClassifierCV,
    SVMRegressorCV,
)
from svmqp.model.steps.ramps import Ramps
from svmqp.training import Examples, Grid, Recipe
from svmqp.training.candidates import candidates


def noisy(X, gaps=0.0):
    values, errors = remeasured(X, seed=1)
    values[np.random.default_rng(2).random(X.shape) < gaps] = np.nan
    return Gaussians(values, std=errors)


def test_each_candidate_scores_as_its_own_pipeline_would():
    X, y = tall(90, 3)
    data, groups = noisy(X, gaps=0.1), np.arange(90) % 9
    options = {"cv": GroupKFold(2), "scoring": "roc_auc"}
    search = SVMClassifierCV(Cs=[0.1, 3], kernel="linear", **options)
    results = search.fit(data, y, groups=groups).cv_results_
    assert list(results["candidate"][::2]) == [
        "plain SVM", "expected hinge", "plain SVM, deconvolved", "expected hinge, deconvolved",
    ]  # fmt: skip
    for params, score in zip(results["params"], results["split0_test_score"], strict=True):
        pipeline = make_pipeline(
            GaussianScaler(),
            Deconvolver(gaps_only=not params["deconvolve"]),
            SVMClassifier(params["C"], noise_scale=params["noise_scale"]),
        )
        expected = cross_val_score(pipeline, data, y, groups=groups, **options)[0]
        assert score == pytest.approx(expected, abs=0.01)


def test_gamma_is_chosen_as_a_grid_search_would():
    X, y = make_circles(80, noise=0.15, factor=0.5, random_state=0)
    search = SVMClassifierCV(Cs=[30], gammas=[0.05, 0.5, 5], kernel="rbf", cv=2).fit(X, y)
    grid = {"svc__gamma": [0.05, 0.5, 5]}
    peer = GridSearchCV(make_pipeline(StandardScaler(), SVC(C=30, tol=1e-8)), grid, cv=2).fit(X, y)
    assert_allclose(search.cv_results_["split0_test_score"], peer.cv_results_["split0_test_score"])
    assert_allclose(search.decision_function(X), peer.decision_function(X), atol=5e-3)


def test_groups_stay_together_under_a_plain_number_of_folds():
    rng = np.random.default_rng(0)
    groups = np.tile(np.arange(30), 3)
    X, y = rng.normal(size=(30, 40))[groups], groups % 2  # can only be memorised
    search = SVMClassifierCV(Cs=[1], kernel="linear", cv=3)
    assert search.fit(X, y).best_score_ == 1
    assert search.fit(X, y, groups=groups).best_score_ < 0.75


def test_error_bars_raise_the_accuracy_on_remeasured_wdbc():
    X, y = load_breast_cancer(return_X_y=True)
    seen, held, y_seen, y_held = train_test_split(noisy(X), y, test_size=0.4, random_state=0)
    search = SVMClassifierCV(Cs=[1], kernel="linear", cv=2).fit(seen, y_seen)
    plain = make_pipeline(GaussianScaler(), SVMClassifier(noise_scale=0)).fit(seen, y_seen)
    assert search.best_params_["deconvolve"]
    assert search.score(held, y_held) >= 0.93 > plain.score(held, y_held) + 0.08


def test_the_simplest_wins_a_tie_and_linear_is_a_plane():
    X, y = make_blobs(60, centers=[[0, 0], [20, 20]], random_state=0)
    assert SVMClassifierCV(Cs=[1], cv=2).fit(Gaussians(X, std=0.1), y).best_index_ == 0
    X, y = make_circles(100, noise=0.05, random_state=0)
    scores = SVMClassifierCV(kernel="linear", cv=2).fit(X, y).decision_function
    assert_allclose(scores(X) + scores(-X), 2 * scores(0 * X), atol=1e-9)


def test_losers_are_dropped_and_never_outrank_the_winner():
    X, y = make_circles(300, noise=0.08, factor=0.5, random_state=0)
    search = SVMClassifierCV().fit(X, y)
    results = search.cv_results_
    assert np.isnan(results["split1_test_score"][results["candidate"] == "plain SVM"]).all()
    assert search.best_score_ == results["mean_test_score"].max() > 0.98


def test_error_sizes_are_features_only_where_allowed():
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    data = Gaussians(
        rng.normal(size=(200, 2)), std=rng.uniform(0.01, 0.02, (200, 2)) * (1 + y[:, None])
    )
    assert SVMClassifierCV(Cs=[1], cv=2).fit(data, y).best_score_ > 0.9
    assert SVMClassifierCV(Cs=[1], cv=2, error_features=False).fit(data, y).best_score_ < 0.65
    assert (
        SVMClassifierCV(cv=2, kernel="linear", error_features=True).fit(data, y).best_score_ > 0.9
    )


def test_idle_columns_are_weighted_down():
    X = np.random.default_rng(0).normal(size=(500, 10))
    search = SVMClassifierCV(Cs=[8], cv=2).fit(X, X[:, 0] * X[:, 1] > 0)
    assert search.best_params_["relevance"]
    assert search.best_score_ > 0.83


def test_ramps_win_where_the_classes_follow_thresholds(tmp_path, monkeypatch):
    X = np.random.default_rng(0).normal(size=(1500, 12))
    y = (X > 0).sum(axis=1) > 6
    data = Gaussians(X, std=0.01)
    search = SVMClassifierCV(cv=2).fit(data[:1000], y[:1000])
    assert search.best_params_["ramps"]
    plain = SVC().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:])
    assert search.score(data[1000:], y[1000:]) > plain + 0.02
    search.model_.save(tmp_path / "model.json")
    opened = Model.load(tmp_path / "model.json")
    assert_array_equal(opened.side_probability(data), search.model_.side_probability(data))
    labels = opened.assess(data).label
    monkeypatch.setattr(Ramps, "__call__", None)  # predicting carries no errors through them
    assert_array_equal(opened.predict(data), labels)


def test_probabilities_are_near_the_true_ones():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=1500)
    X = rng.normal(size=(1500, 3)) + 1.5 * np.eye(3)[y]
    truth = np.exp(1.5 * X) / np.exp(1.5 * X).sum(axis=1, keepdims=True)
    found = SVMClassifierCV(Cs=[1], kernel="linear").fit(X, y).predict_proba(X)
    assert log_loss(y, found) == pytest.approx(log_loss(y, truth), abs=0.01)


def test_a_constant_model_is_not_certain():
    X, y = np.random.default_rng(0).normal(size=(400, 2)), np.arange(400) % 4 == 0
    search = SVMClassifierCV(kernel="linear").fit(X, y)
    assert not search.predict(X).any()
    assert_allclose(search.predict_proba(X)[:, 1], 0.25, atol=0.03)


def test_a_rare_class_is_ranked_nearly_as_by_the_truth():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 3))
    truth = X @ [1, -0.8, 0] - 3.4
    y = rng.logistic(size=4000) < truth  # 6% of them
    search = SVMClassifierCV(cv=2).fit(X[:800], y[:800])
    for scores in search.decision_function(X), search.predict_proba(X)[:, 1]:
        assert roc_auc_score(y, scores) > roc_auc_score(y, truth) - 0.015


def test_many_classes_go_without_the_expected_hinge_unless_it_is_stated():
    X, y = make_blobs(24, centers=6, random_state=0)
    examples, recipe = Examples(Gaussians(X, std=0.3), y), Recipe()
    for grid, scales in (Grid(), {0}), (Grid(noise_scales=[1]), {0, 1}):
        entries = candidates(examples, recipe, grid)
        assert {entry.choices["noise_scale"] for entry in entries} == scales


def test_a_class_of_one_row_may_miss_a_fold():
    X, y = make_blobs(41, centers=2, random_state=0)
    y[0] = 2
    chances = SVMClassifierCV(Cs=[1], kernel="linear").fit(X, y).predict_proba(X)
    assert chances.shape == (41, 3)
    assert chances[np.arange(1, 41), y[1:]].mean() > 0.7


@pytest.mark.parametrize(
    "options", [{"deconvolve": True}, {"kernel": "rbf", "error_features": True}]
)
def test_the_saved_winner_predicts_raw_rows_with_gaps(options, tmp_path):
    X, y = load_iris(return_X_y=True)
    search = SVMClassifierCV(Cs=[1], noise_scales=[0], cv=2, **options)
    search.fit(noisy(X), y).model_.save(tmp_path / "m.json")
    model, new = Model.load(tmp_path / "m.json"), noisy(X, gaps=0.2)
    assert_allclose(model.predict_proba(new), search.predict_proba(new))
    assert_allclose(model.side_probability(new), search.side_probability(new))


def test_sparse_classes_go_against_the_rest():
    words, _ = text(90, 500, words=10)
    assert SVMClassifierCV(Cs=[1], cv=2).fit(words, np.arange(90) % 4).model_.multi_class == "ovr"


def test_score_obeys_scoring_and_a_plain_function_may_go_with_weights():
    X, y = tall(100, 3)
    search = SVMClassifierCV(Cs=[1], kernel="linear", cv=2, scoring="f1").fit(X, y)
    assert search.score(X, y) == f1_score(y, search.predict(X)) != np.mean(search.predict(X) == y)
    search.set_params(scoring=lambda fitted, X, y: -fitted.score(X, y)).fit(X, y, np.arange(100))
    assert search.best_score_ < -0.5
    assert search.set_params(scoring="neg_log_loss").fit(X, y).best_score_ > -0.5


def test_a_regression_finds_a_curve_in_any_units():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (200, 2))
    target = np.sin(2 * X[:, 0]) + rng.normal(0, 0.1, 200)
    plain, shifted = (SVMRegressorCV(cv=2).fit(X, y) for y in (target, 1e6 * target + 1e8))
    assert plain.best_score_ > 0.93
    assert_allclose((shifted.predict(X) - 1e8) / 1e6, plain.predict(X), atol=0.05)


def wave(rows, noise):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (rows, 3))
    return X, 10 + 2 * X[:, 0] + np.sin(3 * X[:, 1]) + rng.normal(0, noise, rows)


def test_one_gross_target_neither_sets_a_scale_nor_decides_the_race():
    X, target = wave(600, 0.05)  # the truth has an R² of 0.9986
    target[0] *= 100
    assert SVMRegressorCV().fit(X[:300], target[:300]).score(X[300:], target[300:]) > 0.997


def test_many_far_targets_are_no_outliers():
    X, target = wave(400, 0.3)
    target += 100 * (X[:, 2] > 0.85)
    assert SVMRegressorCV(cv=2).fit(X[:200], target[:200]).score(X[200:], target[200:]) > 0.5


def test_the_tube_is_as_narrow_as_a_precise_target_needs():
    X, target = wave(600, 0)
    search = SVMRegressorCV(cv=2).fit(X[:300], target[:300])
    assert np.abs(search.predict(X[300:]) - target[300:]).mean() < 0.01 * target.std()


def test_the_weights_unit_does_not_change_a_regression():
    X, target = wave(60, 0.3)
    weights = np.random.default_rng(1).uniform(0.2, 2, 60)
    small, large = (SVMRegressorCV(cv=2).fit(X, target, unit * weights) for unit in (1e-4, 1e4))
    assert_allclose(small.predict(X), large.predict(X), atol=1e-3)


@pytest.mark.filterwarnings("error")
def test_a_line_through_noisy_features_is_the_relation():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 1))
    data = Gaussians(x + rng.normal(0, 0.6, x.shape), std=0.6)
    search = SVMRegressorCV(cv=2).fit(data, 2 * x[:, 0] + rng.normal(0, 0.3, 200))
    assert search.best_params_["problem"] == "relation"
    assert not any("expected" in name for name in search.cv_results_["candidate"])
    assert search.model_.coefficients.coef[0] == pytest.approx(2, abs=0.2)  # least squares has 1.5


def test_a_quantile_covers_its_share_of_new_rows():
    X, target = make_friedman1(3300, noise=1, random_state=0)
    search = SVMRegressorCV(loss=Quantile(0.9)).fit(X[:300], target[:300])
    assert np.mean(target[300:] < search.predict(X[300:])) == pytest.approx(0.9, abs=0.03)


def test_a_quantile_is_chosen_by_its_own_loss():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 1))
    target = X[:, 0] + rng.normal(size=400)
    search = SVMRegressorCV(loss=Quantile(0.9), kernel="linear", cv=2).fit(X, target)
    assert np.mean(target < search.predict(X)) == pytest.approx(0.9, abs=0.02)
    assert search.best_score_ == pytest.approx(-0.1755, abs=0.02)  # the normal density at its 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"Cs": 5}, "Cs must list"),
        ({"deconvolve": "yes"}, "deconvolve"),
        ({"error_features": "no"}, "error_features"),
        ({"kernel": "sigmoid"}, "kernel must"),
        ({"cv": 1}, "n_splits"),
        ({"scoring": ["f1"]}, "one score"),
    ],
)
def test_a_bad_parameter_is_named(options, message):
    with pytest.raises(InputError, match=message):
        SVMClassifierCV(**options).fit(*tall(20, 2))


def test_two_searches_agree():
    X, y = tall(80, 3)
    first, second = (
        SVMClassifierCV(Cs=[1], cv=2, n_jobs=jobs).fit(noisy(X), y) for jobs in (None, 2)
    )
    assert_array_equal(first.cv_results_["mean_test_score"], second.cv_results_["mean_test_score"])


def test_class_weights_count_in_the_choice_and_may_leave_a_class_out():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], [270, 30, 30])
    X = rng.normal(size=(330, 1)) + y[:, None]
    search = SVMClassifierCV(kernel="linear", class_weight={1: 9, 2: 0}).fit(X, y)
    assert_array_equal(search.classes_, [0, 1])
    assert search.best_score_ == pytest.approx(0.69, abs=0.08)  # Φ(1/2), where accuracy gives 0.9
    assert search.predict_proba(X[:300])[:, 1].mean() == pytest.approx(0.1, abs=0.02)


def test_a_table_too_small_for_folds_says_so():
    with pytest.raises(InputError, match="too few rows"):
        SVMClassifierCV().fit([[0], [1]], [0, 1])


def sloped(rows):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 4))
    return X, X @ [3, -2, 1, 0] + rng.standard_normal(rows)


def test_leaving_one_out_scores_by_the_pooled_r2():
    X, target = sloped(30)
    by_r2, by_error = (
        SVMRegressorCV(Cs=[1e-3, 10], kernel="linear", cv=LeaveOneOut(), scoring=scoring)
        for scoring in (None, "neg_mean_squared_error")
    )
    assert by_r2.fit(X, target).best_params_["C"] == 10
    pooled = 1 + by_error.fit(X, target).best_score_ / target.var()
    assert by_r2.best_score_ == pytest.approx(pooled)


def test_one_row_does_not_decide_the_race():
    X, target = sloped(30)
    X[0], target[0] = 1, np.median(target[1:]) - 1  # a nearly constant model wins on this row
    search = SVMRegressorCV(Cs=[1e-3, 10], kernel="linear", cv=LeaveOneOut()).fit(X, target)
    assert search.cv_results_["split0_test_score"].argmax() == 0
    assert search.best_params_["C"] == 10


def test_a_target_without_weight_does_not_set_the_scale_of_C():
    X, target = sloped(60)
    target[0], weights = -1e9, np.arange(60) > 0
    weighted = SVMRegressorCV(kernel="linear").fit(X, target, weights)
    without = SVMRegressorCV(kernel="linear").fit(X[1:], target[1:])
    assert_allclose(*(each.cv_results_["param_C"].astype(float) for each in (weighted, without)))


def test_weights_that_are_shares_give_the_same_search():
    X, y = make_circles(120, noise=0.15, factor=0.5, random_state=0)
    plain, shares = SVMClassifierCV().fit(X, y), SVMClassifierCV().fit(X, y, np.full(120, 1 / 120))
    assert shares.best_score_ == pytest.approx(plain.best_score_)
    assert_allclose(shares.predict_proba(X), plain.predict_proba(X), atol=1e-2)
