"""The line with errors on both axes, against maximum likelihood and against the truth."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from svmqp import Gaussians, InputError
from svmqp.estimators import LinearRelation, SVMRegressor, SVMRegressorCV
from tests.oracles.relations import maximum_likelihood, simulated

X, Y, STD, Y_STD = simulated(0, 200, (2, -1), noise=0.5)
DATA = Gaussians(X, std=STD)


def fitted(X, y, std, y_std, **more):
    return LinearRelation().fit(Gaussians(X, std=std), y, y_std=y_std, **more)


@pytest.mark.parametrize(
    "kind",
    [
        {"slopes": (2, -1), "scatter": 1.5},
        {"noise": 0.3, "scatter": 0, "y_noise": 1, "rho": 0.8},
        {"noise": 0, "scatter": 1},
        {"noise": 0.5, "y_noise": 0, "scatter": 1},
        {"noise": 0, "y_noise": 0},
    ],
)
def test_it_agrees_with_maximum_likelihood(kind):
    table, rho = simulated(1, 300, **kind), kind.get("rho", 0)
    slopes, errors, scatter = maximum_likelihood(*table, rho)
    ours = fitted(*table, y_corr=rho)
    assert (abs(ours.coef_ - slopes) < errors / 2).all()
    assert_allclose(ours.coef_std_, errors, rtol=0.2)
    assert ours.scatter_ == pytest.approx(scatter, abs=0.2)
    assert ours.certificates_[0].gap <= 1e-6


def test_standard_errors_cover_where_the_noise_is_as_large_as_the_spread():
    fits = [fitted(*simulated(seed, 100, law="uniform")) for seed in range(100)]
    slopes = [abs(fit.coef_[0] - 2) / fit.coef_std_[0] for fit in fits]
    intercepts = [abs(fit.intercept_ - 1) / fit.intercept_std_ for fit in fits]
    assert 0.9 <= np.mean(np.array([slopes, intercepts]) < 1.96) <= 0.98


@pytest.mark.parametrize("kind", [{"law": "skewed"}, {"rho": -0.8, "y_noise": 1}])
def test_a_long_table_has_the_true_slope(kind):
    fit = fitted(*simulated(2, 15_000, **kind), y_corr=kind.get("rho"))
    assert abs(fit.coef_[0] - 2) < 2.5 * fit.coef_std_[0] < 0.1


@pytest.mark.parametrize("size", [100, 1e30])
def test_a_gross_outlier_hardly_moves_it(size):
    clean, spoilt = (fitted(X, y, STD, Y_STD) for y in (Y, np.append(size, Y[1:])))
    assert (abs(spoilt.coef_ - clean.coef_) < clean.coef_std_).all()


def test_a_perfect_plane_has_no_scatter():
    fit = LinearRelation().fit(X, X @ [3, 4] - 5)
    assert_allclose([*fit.coef_, fit.intercept_], [3, 4, -5], rtol=1e-11)
    assert_allclose([*fit.coef_std_, fit.scatter_], 0, atol=1e-11)


def test_only_the_ratios_of_weights_matter_and_units_do_not():
    weights = 1 / Y_STD**2
    plain = fitted(X, Y, STD, Y_STD, sample_weight=weights)
    other = fitted(1e-5 * X + 1, 1e5 * Y, 1e-5 * STD, 1e5 * Y_STD, sample_weight=weights / 1e9)
    assert_allclose(other.coef_, 1e10 * plain.coef_, rtol=1e-6)
    assert_allclose(other.coef_std_, 1e10 * plain.coef_std_, rtol=1e-6)
    assert other.scatter_ == pytest.approx(1e5 * plain.scatter_)


@pytest.mark.parametrize("estimator", [LinearRelation(), SVMRegressorCV(Cs=[1], kernel="linear")])
def test_rows_with_no_features_are_left_out_and_counted(estimator):
    values = np.where(np.arange(400).reshape(200, 2) % 7 == 0, np.nan, X)
    without = estimator.fit(values, Y).predict(X)
    with pytest.warns(UserWarning, match="600 rows with none of the features"):
        estimator.fit(np.vstack([values, np.full((600, 2), np.nan)]), np.append(Y, [9] * 600))
    assert_allclose(estimator.predict(X), without, atol=0.2)  # a search's folds differ


def test_intervals_cover_new_rows_and_a_bare_row_is_on_the_plane():
    fit, (new, y, std, _) = fitted(X, Y, STD, Y_STD), simulated(3, 4000, (2, -1), noise=0.5)
    lower, upper = fit.predict_interval(Gaussians(new, std=std)).T
    assert 0.87 <= np.mean((lower < y) & (y < upper)) <= 0.93
    assert_allclose(fit.predict(new), new @ fit.coef_ + fit.intercept_)


def test_a_plane_through_every_row_has_no_standard_errors():
    fit = LinearRelation().fit(X[:3], Y[:3])
    assert np.isnan([*fit.coef_std_, fit.intercept_std_, fit.scatter_]).all()


def test_the_expected_loss_is_no_regressions_default():
    assert_allclose(SVMRegressor().fit(DATA, Y).coef_, SVMRegressor().fit(X, Y).coef_)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"y_std": -Y_STD}, "y_std has -"),
        ({"y_std": Y_STD[1:]}, "y_std must be one number or"),
        ({"y_std": 1, "y_corr": 2}, "y_corr has 2"),
        ({"y_std": 1, "y_corr": 0 * Y}, r"shape \(200, 2\)"),
        ({"y_corr": 0.5}, "give those too"),
    ],
)
def test_bad_errors_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        LinearRelation().fit(DATA, Y, **given)
