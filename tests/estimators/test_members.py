"""The logistic and squared losses, free weights and ν, each against scikit-learn's own model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.datasets import make_blobs
from sklearn.kernel_ridge import KernelRidge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import NuSVC

import svmqp
from svmqp import InputError
from svmqp.estimators import SVMClassifier, SVMRegressor, SVMRegressorCV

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
    assert "the logistic of w·x + b" in str(loaded)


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
