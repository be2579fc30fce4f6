"""Code written for SVC, LinearSVC and SVR."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import exceptions
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits, make_blobs
from sklearn.feature_selection import RFE
from sklearn.inspection import permutation_importance
from sklearn.model_selection import cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR

import svmqp
from problems.benchmarks.workloads import tall, text
from svmqp import Gaussians, InputError
from svmqp.data.arrays import dense
from svmqp.estimators import (
    GaussianScaler,
    LinearRelation,
    OneClassSVM,
    SVMClassifier,
    SVMRegressor,
)
from svmqp.training import race

X, LABELS = make_blobs(120, 3, centers=4, cluster_std=4, random_state=0)
TARGET = np.sin(X[:, 0] / 4) + X[:, 1] / 10 + np.random.default_rng(0).normal(0, 0.2, 120)


def assert_same_dual(ours, theirs):
    assert_array_equal(ours.support_, theirs.support_)
    assert_array_equal(ours.n_support_, theirs.n_support_)
    assert_array_equal(dense(ours.support_vectors_), dense(theirs.support_vectors_))
    assert_allclose(dense(ours.dual_coef_), dense(theirs.dual_coef_), atol=5e-3)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=2e-3)
    assert sp.issparse(ours.dual_coef_) == sp.issparse(theirs.dual_coef_)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "precomputed"])
def test_the_dual_is_laid_out_as_svcs(kernel, classes):
    rows, y = X @ X.T / 50 if kernel == "precomputed" else X, LABELS % classes
    options = {"kernel": kernel, "tol": 1e-9, "decision_function_shape": "ovo", "C": 0.5}
    ours, theirs = SVMClassifier(**options).fit(rows, y), SVC(**options).fit(rows, y)
    assert_same_dual(ours, theirs)
    assert_allclose(ours.decision_function(rows[:9]), theirs.decision_function(rows[:9]), atol=5e-3)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_regression_matches_svr(kernel, form):
    options, weights = {"kernel": kernel, "epsilon": 0.2, "tol": 1e-9}, 1.0 + np.arange(120) % 3
    ours = SVMRegressor(**options).fit(form(X), TARGET, weights)
    theirs = SVR(**options).fit(form(X), TARGET, weights)
    assert_same_dual(ours, theirs)
    assert_allclose(ours.predict(form(X)), theirs.predict(form(X)), atol=2e-3)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_one_against_the_rest_matches_linear_svc(penalty):
    options = {"loss": "squared_hinge", "penalty": penalty, "fit_intercept": False, "dual": False}
    ours = SVMClassifier(multi_class="ovr", tol=1e-10, **options).fit(X, LABELS)
    theirs = LinearSVC(tol=1e-7, random_state=0, max_iter=10**4, **options).fit(X, LABELS)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_the_squared_tube_matches_linear_svr():
    options = {"loss": "squared_epsilon_insensitive", "epsilon": 0.2, "fit_intercept": False}
    theirs = LinearSVR(dual=False, tol=1e-12, **options).fit(X, TARGET)
    assert_allclose(SVMRegressor(tol=1e-10, **options).fit(X, TARGET).coef_[0], theirs.coef_, 1e-4)


def test_a_kernel_goes_against_the_rest_too():
    ours = SVMClassifier(kernel="rbf", multi_class="ovr").fit(X, LABELS)
    theirs = OneVsRestClassifier(SVC(tol=1e-9)).fit(X, LABELS)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=5e-3)


def test_pairs_of_many_sparse_classes_keep_sparse_weights():
    words, _ = text(120, 10**5, words=5)
    fitted = SVMClassifier().fit(words, np.arange(120) % 4)
    assert fitted.coef_.shape == (6, 10**5)
    assert len(pickle.dumps(fitted)) < 10**5


@pytest.mark.parametrize("kernel", ["precomputed", svmqp.Kernel.precomputed()], ids=str)
def test_a_precomputed_kernel_is_cut_into_folds(kernel):
    ours = cross_val_score(SVMClassifier(kernel=kernel), X @ X.T, LABELS, cv=2)
    assert_array_equal(ours, cross_val_score(SVMClassifier(), X, LABELS, cv=2))
    given = SVMClassifier(kernel=kernel, probability=True).fit(X @ X.T, LABELS)
    plain = SVMClassifier(probability=True).fit(X, LABELS)
    assert_allclose(given.predict_proba(X @ X.T), plain.predict_proba(X), atol=1e-2)
    assert given.support_vectors_.shape == (0, 0)


@pytest.mark.parametrize("kernel", ["precomputed", svmqp.Kernel.precomputed()], ids=str)
@pytest.mark.parametrize("store", [np.asarray, pd.DataFrame, sp.csr_array])
def test_a_precomputed_kernel_may_be_in_single_precision(kernel, store):
    rows = X.astype(np.float32) / 10
    ours = SVMClassifier(kernel=kernel).fit(store(rows @ rows.T), LABELS)
    theirs = SVC(kernel="precomputed").fit(rows @ rows.T, LABELS)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=5e-3)


def test_ties_are_broken_on_request(tmp_path):
    grid = np.random.default_rng(0).uniform(-15, 15, (5000, 3))
    ours = SVMClassifier(break_ties=True, random_state=0, max_iter=-1).fit(X, LABELS)
    theirs = SVC(kernel="linear", break_ties=True, tol=1e-9).fit(X, LABELS)
    ours.model_.save(tmp_path / "m.json")
    assert_array_equal(svmqp.Model.load(tmp_path / "m.json").predict(grid), ours.predict(grid))
    assert np.mean(ours.predict(grid) == theirs.predict(grid)) > 0.999
    assert (ours.predict(grid) != SVMClassifier().fit(X, LABELS).predict(grid)).any()


def test_probabilities_exist_only_on_request():
    assert not hasattr(SVMClassifier(), "predict_proba")
    fitted = SVMClassifier(probability=True).fit(X, LABELS)
    assert fitted.predict_proba(X).max(axis=1).mean() == pytest.approx(
        fitted.score(X, LABELS), abs=0.1
    )


def test_probabilities_are_calibrated_on_all_classes_of_a_sorted_table(monkeypatch):
    monkeypatch.setattr(race, "_KEPT_SCORES", 50)
    rows, y = make_blobs(1000, centers=[[0], [1]], shuffle=False, random_state=0)
    chances = SVMClassifier(probability=True).fit(rows, y).predict_proba(rows)
    assert chances[:, 1].mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("category", [exceptions.ConvergenceWarning, svmqp.ConvergenceWarning])
def test_either_filter_catches_the_one_warning(category):
    with pytest.warns(category, match="6 of 6 hyperplanes.*max_iter=1") as caught:
        SVMClassifier(max_iter=1, kernel="rbf").fit(X, LABELS)
    assert [each.filename for each in caught] == [__file__]
    with warnings.catch_warnings(action="ignore", category=category):
        assert SVMClassifier(max_iter=1, kernel="rbf").fit(X, LABELS).fit_status_ == 1


@pytest.mark.parametrize("estimator", [LinearRelation, OneClassSVM])
def test_scikit_learns_filter_catches_the_warnings_of_single_solves(estimator):
    with pytest.warns(exceptions.ConvergenceWarning) as caught:
        estimator(max_iter=0).fit(X[:, 1:], X[:, 0])
    assert all(issubclass(each.category, exceptions.ConvergenceWarning) for each in caught)


def test_a_pickle_holds_no_rows_but_a_kernels_support():
    rows, y = tall(2000, 40)
    plane = SVMClassifier().fit(rows, y)
    pickled = pickle.dumps(plane)
    assert not any(row.tobytes() in pickled for row in rows)
    assert_array_equal(plane.support_vectors_, rows[plane.support_])
    with pytest.raises(AttributeError, match=r"X\[support_\]"):
        _ = pickle.loads(pickled).support_vectors_
    rows, y = (part[:400] for part in load_digits(return_X_y=True))
    curved = SVMClassifier(kernel="rbf").fit(rows, y)
    curved.predict(rows)
    assert len(pickle.dumps(curved)) < 1.3 * len(pickle.dumps(SVC().fit(rows, y)))
    assert_array_equal(pickle.loads(pickle.dumps(curved)).support_vectors_, rows[curved.support_])


def test_each_solution_is_that_of_its_pair():
    kept, pair = SVMClassifier(tol=1e-10).fit(X, LABELS).solutions_[4], LABELS % 2 == 1
    solution = svmqp.solve(svmqp.SoftMargin(X[pair], LABELS[pair]), tol=1e-10)
    for name in ("w", "b", "alpha", "support", "margin", "objective"):
        assert_allclose(getattr(kept, name), getattr(solution, name), atol=1e-3)
    assert_array_equal(kept.model.predict(X), solution.model.predict(X))
    with pytest.raises(AttributeError, match="keeps no training rows"):
        kept.kkt()


def named():
    return Gaussians(pd.DataFrame(X, columns=[*"abc"]), std=np.abs(X) / 10)


def test_set_output_frames_plain_values_and_leaves_gaussians_whole():
    pipeline = make_pipeline(GaussianScaler(), SVMClassifier()).set_output(transform="pandas")
    plain = make_pipeline(GaussianScaler(), SVMClassifier()).fit(named(), LABELS)
    assert_array_equal(pipeline.fit(named(), LABELS)[-1].coef_, plain[-1].coef_)
    frame = pd.DataFrame(X, columns=[*"abc"], index=np.arange(120) + 7)
    scaled = GaussianScaler().set_output(transform="pandas").fit_transform(frame)
    pd.testing.assert_frame_equal(scaled, (frame - frame.mean()) / frame.std(ddof=0))


def test_tools_that_need_an_array_say_what_to_do():
    fitted = SVMClassifier().fit(named(), LABELS)
    for attempt in (
        lambda: permutation_importance(fitted, named(), LABELS),
        lambda: RFE(SVMClassifier()).fit(named(), LABELS),
        lambda: make_column_transformer((GaussianScaler(), [0, 1])).fit_transform(named()),
    ):
        with pytest.raises(InputError, match=r"data\[:, columns\].*to_frame"):
            attempt()
    found = permutation_importance(fitted, named().to_frame(), LABELS, n_repeats=1, random_state=0)
    assert found.importances_mean.max() > 0.1
