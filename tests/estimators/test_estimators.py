"""The estimators against SVC, and inside scikit-learn's own tools."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from dask.base import tokenize
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import LinearConstraint
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris, make_blobs
from sklearn.model_selection import (
    GridSearchCV,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
    train_test_split,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import svmqp
from problems.benchmarks.workloads import remeasured, tall
from svmqp import Gaussians, InputError
from svmqp.estimators import (
    Deconvolver,
    GaussianScaler,
    LinearRelation,
    SVMClassifier,
    SVMClassifierCV,
    SVMRegressor,
    SVMRegressorCV,
)

CLEAN, Y = tall(120, 4)
VALUES, ERRORS = remeasured(CLEAN, seed=1)
DATA = Gaussians(VALUES, std=ERRORS)
SUM_TO_ONE = LinearConstraint(np.ones(4), 1, 1)


@parametrize_with_checks(
    [
        SVMClassifier(),
        SVMRegressor(),
        LinearRelation(),
        SVMClassifierCV(Cs=[1], kernel="linear", cv=2),
        SVMRegressorCV(Cs=[1], kernel="linear", cv=2),
        GaussianScaler(),
        Deconvolver(),
    ]
)
def test_scikit_learns_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("weighted", [False, True])
def test_exact_data_matches_svc(classes, weighted):
    centres = [[0, 4], [4, 0], [-4, 1], [0, -3]][:classes]
    X, y = make_blobs(130, centers=centres, cluster_std=2, random_state=0)
    y, weights = np.array([*"dcba"])[y], 1.0 + np.arange(130) % 3 if weighted else None
    options = {"C": 0.3, "class_weight": {"c": 2.5} if weighted else None}
    ours = SVMClassifier(**options).fit(X, y, weights)
    theirs = SVC(kernel="linear", tol=1e-7, **options).fit(X, y, weights)
    grid = np.random.default_rng(0).uniform(-8, 8, (2000, 2))
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-3)
    assert_array_equal(ours.support_, theirs.support_)
    assert_array_equal(ours.predict(grid), theirs.predict(grid))
    assert_allclose(ours.decision_function(grid), theirs.decision_function(grid), atol=2e-3)
    assert [c.gap <= 1e-6 for c in ours.certificates_] == [True] * len(theirs.coef_)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "rbf"},
        {"kernel": "poly", "gamma": 0.1, "degree": 2, "coef0": 1},
        {"kernel": lambda A, B: (A @ B.T + 1) ** 2},
    ],
)
def test_kernels_match_svc(options):
    y, weights = np.where(CLEAN[:, 0] > 0.8, 2, Y), 1.0 + np.arange(120) % 3
    ours = SVMClassifier(**options).fit(CLEAN, y, weights)
    theirs = SVC(tol=1e-8, **options).fit(CLEAN, y, weights)
    assert_allclose(ours.decision_function(CLEAN / 2), theirs.decision_function(CLEAN / 2), 0, 2e-3)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=2e-3)
    assert not hasattr(ours, "coef_")


def test_a_kernel_scores_uncertain_rows_by_their_means():
    model = SVMClassifier(kernel="rbf").fit(DATA, Y).model_
    found = model.assess(DATA)
    assert found.spread.all()
    assert_allclose([model.decision_function(X) for X in (DATA, VALUES)], 2 * [found.score])


def test_a_warm_start_may_come_from_another_kernel():
    warm = SVMClassifier(warm_start=True)
    for kernel, X in [("linear", DATA), ("rbf", DATA), ("poly", VALUES), ("linear", VALUES)]:
        cold = SVMClassifier(kernel=kernel).fit(X, Y).solutions_[0]
        fitted = warm.set_params(kernel=kernel).fit(X, Y).solutions_[0]
        assert fitted.objective == pytest.approx(cold.objective, rel=2e-6)


def test_balanced_matches_svc_on_sparse_rows():
    ours = SVMClassifier(class_weight="balanced").fit(sp.coo_array(CLEAN), Y)
    theirs = SVC(kernel="linear", class_weight="balanced", tol=1e-7).fit(CLEAN, Y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({}, svmqp.ExpectedHinge(DATA, Y)),
        ({"noise_scale": 0}, svmqp.SoftMargin(VALUES, Y)),
        ({"noise_scale": 0.5}, svmqp.ExpectedHinge(Gaussians(VALUES, std=ERRORS / 2), Y)),
        ({"problem": "chance", "confidence": 0.6}, svmqp.ChanceConstrained(DATA, Y, 0.6)),
        ({"loss": "squared_hinge"}, svmqp.ExpectedHinge(DATA, Y, loss="squared_hinge")),
        ({"penalty": "l1"}, svmqp.ExpectedHinge(DATA, Y, penalty="l1")),
        ({"constraints": SUM_TO_ONE}, svmqp.ExpectedHinge(DATA, Y, constraints=SUM_TO_ONE)),
    ],
)
def test_the_options_state_the_problem(options, problem):
    fitted = SVMClassifier(**options).fit(DATA, Y)
    assert svmqp.certify(problem, fitted.coef_, fitted.intercept_).upper == pytest.approx(
        svmqp.solve(problem).objective, rel=1e-5
    )


def test_infinite_c_is_the_hard_margin():
    X, y = load_iris(return_X_y=True)
    fitted = SVMClassifier(C=np.inf).fit(X, y == 0)
    assert fitted.model_.margin(X, y == 0) == pytest.approx(0.817555769288821)
    assert_array_equal(fitted.support_, [98, 23, 41])
    with pytest.raises(svmqp.NotSeparableError, match="'b' from 'c': rows 1, 2, 3 are"):
        SVMClassifier(C=np.inf).fit([[-5], [0], [1], [2]], [*"abcb"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"C": 0}, "C must"),
        ({"noise_scale": -1}, "noise_scale"),
        ({"problem": "rbf"}, "problem must"),
        ({"kernel": "sigmoid"}, "kernel must"),
        ({"class_weight": {1: 0}}, "one class has any weight"),
        ({"class_weight": {"1": 2}}, "class_weight names"),
        ({"class_weight": "equal"}, "class_weight must"),
    ],
)
def test_a_bad_parameter_is_named(options, message):
    with pytest.raises(InputError, match=message):
        SVMClassifier(**options).fit(DATA, Y)


def test_mistakes_name_the_tool_that_mends_them():
    with pytest.raises(ValueError, match="GaussianScaler"):
        StandardScaler().fit(DATA)
    with pytest.raises(InputError, match=r"NaN in row 2.*Deconvolver"):
        SVMClassifier().fit([[0], [1], [np.nan]], [0, 1, 2])
    with pytest.raises(InputError, match=r"in memory.*svmqp\.solve"):
        SVMClassifier().fit(Gaussians(da.from_array(VALUES), std=0.1), Y)


@pytest.mark.parametrize(("dtype", "kind"), [("Int64", "i"), ("boolean", "b"), ("string", "U")])
def test_pandas_labels_keep_their_type(dtype, kind):
    y = pd.Series([0, 1]).astype(dtype)
    assert SVMClassifier().fit([[0], [1]], y).predict([[1]]).dtype.kind == kind


@pytest.mark.parametrize("dtype", [bytes, object])
@pytest.mark.parametrize(
    "estimator",
    [
        SVMClassifier(probability=True),
        SVMClassifierCV(Cs=[1], kernel="linear"),
        SVMClassifierCV(Cs=[1], kernel="linear", cv=StratifiedKFold(2), scoring="f1_macro"),
        SVMClassifierCV(Cs=[1], kernel="linear", cv=2, scoring="neg_log_loss"),
    ],
)
def test_bytes_labels_from_fits_do_as_text_does(estimator, dtype):
    words = np.where(CLEAN[:, 0] > 0.8, "qsé", np.where(Y > 0, "star", "galaxy"))
    encoded = np.strings.encode(words).astype(dtype)
    on_text, on_bytes = (clone(estimator).fit(CLEAN, y) for y in (words, encoded))
    assert_array_equal(on_bytes.predict(CLEAN), np.strings.encode(on_text.predict(CLEAN)))
    assert on_bytes.score(CLEAN, encoded) == on_text.score(CLEAN, words)


def test_dask_tells_two_fits_apart():
    assert tokenize(SVMClassifier().fit(CLEAN, Y)) != tokenize(SVMClassifier().fit(-CLEAN, Y))


def test_a_text_cell_is_named():
    with pytest.raises(InputError, match="'x' in row 1, column 0"):
        SVMClassifier().fit([[0], ["x"]], [0, 1])


def pipeline():
    return make_pipeline(GaussianScaler(), Deconvolver(), SVMClassifier())


def test_errors_reach_prediction_through_every_tool():
    folds, scores, blind = list(StratifiedKFold(2).split(VALUES, Y)), np.zeros(120), np.zeros(120)
    for seen, held in folds:
        fitted = pipeline().fit(DATA[seen], Y[seen])
        scores[held], blind[held] = map(
            fitted.decision_function, (DATA[held], Gaussians(VALUES[held]))
        )
    right = np.mean(np.sign(scores) == Y)
    assert right != np.mean(np.sign(blind) == Y)

    predicted = cross_val_predict(pipeline(), DATA, Y, cv=folds, method="decision_function")
    assert_allclose(predicted, scores)
    assert cross_val_score(pipeline(), DATA, Y, cv=folds, n_jobs=2).mean() == pytest.approx(right)
    search = GridSearchCV(clone(fitted), {"svmclassifier__C": [1]}, cv=folds).fit(DATA, Y)
    assert search.best_score_ == pytest.approx(right)
    assert_allclose(pickle.loads(pickle.dumps(fitted)).decision_function(DATA[held]), scores[held])
    part, _, errors, _ = train_test_split(DATA, ERRORS, random_state=0)
    assert_allclose(part.spread([1, 0, 0, 0]), errors[:, 0])
    calibrated = CalibratedClassifierCV(pipeline(), cv=2).fit(DATA, Y)
    assert not np.allclose(
        calibrated.predict_proba(DATA), calibrated.predict_proba(Gaussians(VALUES))
    )


def test_frames_keep_their_names_and_their_errors():
    columns = [*"abcd", *(f"{name}_err" for name in "abcd")]
    frame = pd.DataFrame(np.hstack([VALUES, ERRORS]), columns=columns)
    fitted = pipeline().fit(Gaussians.from_frame(frame), Y)
    assert_array_equal(fitted[-1].feature_names_in_, [*"abcd"])
    model = SVMClassifier().fit(Gaussians.from_frame(frame.iloc[:, :6]), Y).model_
    assert model.uncertain == ("a", "b")
    assert 0.75 < np.mean(ERRORS[:, :2] <= model.largest_errors) < 1  # the outliers are above
    assert_allclose(fitted.decision_function(frame.iloc[:, ::-1]), fitted.decision_function(DATA))


def test_plain_arrays_come_back_plain_and_filled():
    holed = CLEAN.copy()
    holed[::4, 1] = np.nan
    filled = Deconvolver().fit_transform(holed)
    assert np.corrcoef(filled[::4, 1], CLEAN[::4, 1])[0, 1] > 0.8
    spread = Deconvolver().fit_transform(Gaussians(holed)).spread(np.ones(4))
    assert_array_equal(spread > 0, np.isnan(holed[:, 1]))
    assert_allclose(GaussianScaler().fit_transform(holed), StandardScaler().fit_transform(holed))


@pytest.mark.parametrize("estimator", [SVMClassifier(), SVMClassifierCV()])
def test_thousands_of_labels_are_refused_before_any_solve(estimator):
    with pytest.raises(InputError, match="3,000 distinct labels"):
        estimator.fit(np.arange(6000.0)[:, None], np.arange(6000) // 2)


@pytest.mark.parametrize("y", [Y, Y.astype(int), np.where(Y > 0, "a", "b")])
def test_a_masked_label_is_missing(y):
    with pytest.raises(InputError, match="no label in row 7"):
        SVMClassifier().fit(CLEAN, np.ma.array(y, mask=np.arange(120) == 7))


@pytest.mark.parametrize("wrap", [pd.Index, pd.array, pd.Series])
def test_weights_and_grids_may_be_pandas_vectors(wrap):
    weights = 1.0 + np.arange(120) % 3
    plain = SVMClassifierCV([0.1, 1.0], kernel="linear", cv=2).fit(CLEAN, Y, weights)
    wrapped = clone(plain).set_params(Cs=wrap([0.1, 1.0])).fit(CLEAN, Y, wrap(weights))
    assert_array_equal(wrapped.decision_function(CLEAN), plain.decision_function(CLEAN))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_fit_does_not_change_with_the_callers_arrays(kernel):
    X, y, weights = CLEAN.copy(), Y.copy(), np.ones(120)
    fitted = SVMClassifier(kernel=kernel).fit(X, y, weights)
    before, support = pickle.dumps(fitted), X[fitted.support_]
    X[:], y[:], weights[:] = 0, 0, 0
    assert pickle.dumps(fitted) == before
    assert_array_equal(fitted.support_vectors_, support)


@pytest.mark.parametrize("build", [svmqp.Regression, svmqp.ExpectedRegression])
def test_the_regressor_states_its_problem(build):
    options = {"loss": svmqp.Huber(0.5), "penalty": svmqp.ElasticNet(0.5), "C": 0.3}
    problem = "auto" if build is svmqp.Regression else "expected"
    fitted = SVMRegressor(problem=problem, **options).fit(DATA, CLEAN[:, 0])
    solution = svmqp.solve(build(DATA, CLEAN[:, 0], **options))
    assert_allclose(fitted.predict(DATA), solution.model.predict(DATA), atol=1e-2)


def test_a_mixture_keeps_rows_in_their_own_clusters():
    rng = np.random.default_rng(0)
    truth = rng.choice([-3.0, 3.0], (400, 1)) + rng.normal(0, 0.1, (400, 1))
    data = Gaussians(truth + rng.normal(size=(400, 1)), std=1.0)
    one, two = (Deconvolver(n_components=k).fit(data) for k in (1, 2))
    assert_allclose(np.sort(two.means_[:, 0]), [-3, 3], atol=0.25)
    misses = [np.mean(abs(each.transform(data).mean - truth)) for each in (one, two)]
    assert misses[1] < misses[0] / 2


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("std", [0, 0.1])
@pytest.mark.parametrize("estimator", [SVMClassifier, SVMRegressor])
def test_a_fitted_estimator_lists_its_attributes(estimator, std, kernel):
    """scikit-learn's dir() reads every property, and tab completion calls dir()."""
    data = svmqp.Gaussians([[0, 0], [2, 2], [2, 0], [3, 0]], std=std)
    listed = dir(estimator(kernel=kernel).fit(data, [0, 0, 1, 1]))
    assert ("coef_" in listed, "support_" in listed) == (kernel == "linear", True)
