"""The logistic and squared losses, free weights and ν, each against scikit-learn's own model."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.datasets import make_blobs
from sklearn.kernel_ridge import KernelRidge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC, NuSVC

import svmqp
from svmqp import InputError
from svmqp.estimators import SVMClassifier, SVMRegressor, SVMRegressorCV
from svmqp.program.penalties import GroupLasso

X, LABELS = make_blobs(120, 3, centers=3, cluster_std=5, random_state=0)
TARGET = X @ [1, -0.5, 0.2] + np.random.default_rng(0).normal(3, 2, 120)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


def assert_same_plane(ours, theirs, atol=1e-4):
    assert_allclose(np.ravel(ours.coef_), np.ravel(theirs.coef_), atol=atol)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=10 * atol)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_logistic_loss_has_logistic_regressions_probabilities(classes, tmp_path):
    y = LABELS % classes
    ours = SVMClassifier(0.1, loss="logistic", multi_class="ovr", tol=1e-12).fit(X, y)
    theirs = OneVsRestClassifier(linear_model.LogisticRegression(C=0.1, tol=1e-12)).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    ours.model_.save(tmp_path / "model.json")
    loaded = svmqp.Model.load(tmp_path / "model.json")
    assert_array_equal(loaded.predict_proba(X), ours.predict_proba(X))
    assert "the logistic of the score" in str(loaded)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_pairs_of_logistic_planes_give_probabilities_that_follow_the_vote(kernel):
    ours = SVMClassifier(loss="logistic", kernel=kernel).fit(X, LABELS)
    probabilities = ours.predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(probabilities.argmax(axis=1), ours.predict(X))
    assert not hasattr(SVMClassifier(kernel=kernel), "predict_proba")


def test_the_squared_loss_is_ridge_regression():
    ours = SVMRegressor(0.01, loss="squared", tol=1e-12).fit(X, TARGET)
    assert_same_plane(ours, linear_model.Ridge(100).fit(X, TARGET))
    curved = SVMRegressor(
        4, loss="squared", kernel="rbf", gamma=0.02, fit_intercept=False, tol=1e-12
    )
    theirs = KernelRidge(1 / 4, kernel="rbf", gamma=0.02).fit(X, TARGET)
    assert_allclose(curved.fit(X, TARGET).predict(X), theirs.predict(X), atol=1e-4)


def test_bounds_by_name_give_positive_ridge_regression():
    low = dict.fromkeys("cba", 0)
    ours = SVMRegressor(loss="squared", bounds=(low, None), tol=1e-12).fit(FRAME, TARGET)
    assert_same_plane(ours, linear_model.Ridge(positive=True, tol=1e-12).fit(X, TARGET))


@pytest.mark.parametrize(
    ("named", "loss"),
    [
        ({"loss": "huber", "delta": 0.3}, svmqp.Huber(0.3)),
        ({"loss": "quantile", "quantile": 0.8}, svmqp.Quantile(0.8)),
    ],
)
def test_a_named_loss_takes_its_number(named, loss):
    solution = svmqp.solve(svmqp.Regression(X, TARGET, loss=loss))
    found = SVMRegressor(**named).fit(X, TARGET).solutions_[0]
    assert found.objective == pytest.approx(solution.objective, 2e-6)


@pytest.mark.parametrize("loss", ["quantile", svmqp.Quantile(0.8)])
def test_a_saved_model_knows_its_quantile(loss, tmp_path):
    SVMRegressor(loss=loss, quantile=0.8).fit(X, TARGET).model_.save(tmp_path / "m.json")
    assert svmqp.Model.load(tmp_path / "m.json").quantile == 0.8
    assert SVMRegressor().fit(X, TARGET).model_.quantile is None


def test_an_unknown_loss_is_told_the_names():
    with pytest.raises(InputError, match=r"'squared', 'huber', 'quantile'.*not 'l2'"):
        SVMRegressor(loss="l2").fit(X, TARGET)


def test_the_search_takes_a_named_loss_in_the_targets_units():
    search = SVMRegressorCV(loss="huber", kernel="linear", cv=2)
    small, large = (search.fit(X, unit * TARGET).predict(X) / unit for unit in (1, 1000))
    assert_allclose(small, large, atol=1e-2)


@pytest.mark.parametrize(("kernel", "classes"), [("linear", 2), ("rbf", 2), ("rbf", 3)])
def test_nu_matches_nu_svc(kernel, classes):
    options = {"nu": 0.64, "kernel": kernel, "tol": 1e-9, "decision_function_shape": "ovo"}
    y = LABELS % classes
    ours, theirs = SVMClassifier(**options).fit(X, y), NuSVC(**options).fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=2e-3)
    assert_array_equal(ours.support_vectors_, theirs.support_vectors_)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=5e-3)


@pytest.mark.parametrize(
    ("other", "named"),
    [({"C": 2}, "C"), ({"penalty": "l1"}, "penalty"), ({"loss": "logistic"}, "loss")],
)
def test_nu_refuses_what_it_would_ignore(other, named):
    with pytest.raises(InputError, match=f"nu .* {named}"):
        SVMClassifier(nu=0.5, **other).fit(X, LABELS)


def test_a_nu_that_leaves_no_plane_is_heard_of():
    with pytest.warns(UserWarning, match="constant"):
        SVMClassifier(nu=0.05).fit(X, LABELS % 2)


def test_no_penalty_is_least_squares_and_a_dependent_column_is_named():
    with pytest.warns(UserWarning, match="held at 0: 'd'"):
        ours = SVMRegressor(loss="squared", penalty=None).fit(FRAME.eval("d = a + b"), TARGET)
    assert_allclose(ours.coef_[0], [*linear_model.LinearRegression().fit(X, TARGET).coef_, 0])


def test_a_pair_of_sparse_classes_numbers_its_held_columns_as_x_does():
    rows = sp.csr_array((np.ones(6), ([0, 1, 2, 3, 4, 5], [1, 1, 3, 3, 4, 4])), (6, 5))
    with pytest.warns(UserWarning, match="held at 0: 0, 2, 3, 4"):
        SVMClassifier(penalty=None).fit(rows, [0, 0, 1, 1, 2, 2])


def test_separable_classes_have_no_logistic_minimum():
    with pytest.warns(svmqp.ConvergenceWarning, match="no minimum"):
        SVMClassifier(loss="logistic", penalty=None).fit(X, X[:, 0] > 0)


def test_penalty_weights_are_a_change_of_units():
    ours = SVMClassifier(0.01, penalty_weights={"c": 4, "a": 9}, tol=1e-10).fit(FRAME, LABELS)
    theirs = SVC(C=0.01, kernel="linear", tol=1e-9).fit(X / [3, 1, 2], LABELS)
    assert_allclose(ours.coef_, theirs.coef_ / [3, 1, 2], atol=1e-4)


def test_the_search_keeps_the_names_that_penalty_weights_use():
    search = SVMRegressorCV([1e-6], loss="squared", penalty="l1", penalty_weights={"b": 0}, cv=2)
    alone = linear_model.LinearRegression().fit(X[:, [1]], TARGET).predict(X[:, [1]])
    assert_allclose(search.fit(FRAME, TARGET).predict(FRAME), alone, atol=1e-2)
    with pytest.raises(InputError, match="error_features adds columns"):
        search.set_params(error_features=True).fit(FRAME, TARGET)


def test_the_search_tries_one_c_with_no_penalty_and_scales_it_for_groups():
    search = SVMRegressorCV(loss="squared", penalty=None, cv=2)
    assert len(search.fit(X, TARGET).cv_results_["params"]) == 1
    search.set_params(penalty=GroupLasso([0, 1, 1]))
    small, large = (search.fit(X, unit * TARGET).cv_results_["param_C"] * unit for unit in (1, 100))
    assert_allclose(small.astype(float), large.astype(float))


def test_a_hard_margin_obeys_its_bounds_or_says_that_they_conflict():
    rows, y = [[0, 0], [2, 2], [2, 0], [3, 0]], [0, 0, 1, 1]  # unbounded, w = (1, -1)
    confined = SVMClassifier(np.inf, bounds=([2, None], None))
    assert_allclose(confined.fit(rows, y).coef_, [[2, -1]], atol=1e-5)
    with pytest.raises(svmqp.NotSeparableError, match="within the bounds") as caught:
        SVMClassifier(np.inf, bounds=(0, None)).fit(rows, y)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
