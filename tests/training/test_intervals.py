"""A regression's prediction intervals, its training range, and coefficients in a table's units."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from svmqp import Gaussians, InputError, Model
from svmqp.estimators import SVMRegressor, SVMRegressorCV
from svmqp.model.linear import Relation
from svmqp.model.steps.scaling import Scaling
from svmqp.training import Examples, Recipe, train
from svmqp.training.intervals import with_intervals


def covered(intervals, y):
    return (intervals[:, 0] <= y) & (y <= intervals[:, 1])


@pytest.mark.parametrize("n", [8, 12, 25, 1000])
@pytest.mark.parametrize("noise", ["normal", "standard_cauchy", "exponential"])
def test_intervals_cover_whatever_the_size_and_the_tails(n, noise):
    draw = getattr(np.random.default_rng(0), noise)
    rows = Examples(Gaussians(np.arange(n)[:, None]), np.zeros(n))
    training, shares = train(rows, Recipe(regression=True)), []
    for _ in range(10 + 1500 // n):
        model = with_intervals(training, rows, draw(size=n)).model
        shares.append(covered(model.predict_interval([[0]]), draw(size=1000)).mean())
    # With under 19 rows the ranks run out, and Student's tails stand in.
    assert np.mean(shares) == pytest.approx(0.9, abs=0.02 if n > 19 else 0.05)
    assert len(model.intervals.residuals) < 200


def uneven(n, seed, truth):
    rng = np.random.default_rng(seed)
    x, std = rng.normal(size=(n, 1)), rng.choice([0.03, 0.4], (n, 1))
    y = truth(x[:, 0]) + rng.normal(0, 0.2, n)
    return Gaussians(rng.normal(x, std), std=std), y


@pytest.mark.parametrize("curved", [False, True])
def test_a_row_with_larger_errors_gets_a_wider_interval(curved, tmp_path):
    def truth(x):
        return 2 * np.sin(2 * x) if curved else 3 * x

    shape = {"kernel": "rbf", "normal_scores": True, "C": 10} if curved else {"deconvolve": True}
    recipe = Recipe(regression=True, scale=True, **shape)
    training = train(Examples(*uneven(400, 0, truth)), recipe)
    held, (X, y) = Examples(*uneven(1500, 1, truth)), uneven(4000, 2, truth)
    residuals = held.y - training.model.predict(held.data)
    with_intervals(training, held, residuals).model.save(tmp_path / "m.json")
    inside = covered(Model.load(tmp_path / "m.json").predict_interval(X), y)
    rough = X.std[:, 0] > 0.1
    assert_allclose([inside[rough].mean(), inside[~rough].mean()], 0.9, atol=0.03)


def test_a_search_has_intervals_at_any_level_and_a_stated_fit_says_why_it_has_none():
    (X, y), (new, targets) = (uneven(n, n, lambda x: 3 * x) for n in (600, 4000))
    search = SVMRegressorCV(kernel="linear").fit(X.mean, y)
    for level in (0.5, 0.9):
        found = search.predict_interval(new.mean, level=level)
        assert covered(found, targets).mean() == pytest.approx(level, abs=0.03)
    lazy = search.model_.predict_interval(da.from_array(new.mean, 1500), level=level)
    assert_allclose(lazy.compute(), found)
    with pytest.raises(InputError, match="level must lie between 0 and 1"):
        search.predict_interval(new.mean, 90)
    with pytest.raises(InputError, match="held-out residuals"):
        SVMRegressor().fit(X, y).predict_interval(new)


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_rows_outside_the_training_range_are_flagged(form):
    X = form([[1.0, 0], [3, 2], [2, -1], [9, -9]])
    model = SVMRegressor().fit(X, [1, 2, 3, 4], sample_weight=[1, 1, 1, 0]).model_
    new = form([[1.0, 2], [2, 0], [3.1, 0], [0, 1], [2, -2]])
    assert_array_equal(model.outside_range(new), [False, False, True, True, True])


def test_coefficients_and_their_errors_are_those_of_least_squares_on_the_raw_table():
    rng = np.random.default_rng(0)
    X, y = rng.normal([50, -3], [10, 0.1], (30, 2)), rng.normal(size=30)
    steps = Scaling(np.array([40, 1.0]), np.array([8, 0.2])), Scaling(np.ones(2), np.full(2, 3.0))

    def least_squares(X):
        A = np.column_stack([X, np.ones(30)])
        return np.linalg.lstsq(A, y)[0], np.linalg.inv(A.T @ A)

    u, covariance = least_squares(steps[1](steps[0](Gaussians(X))).mean)
    model = Model(u[:2], u[2], steps=steps, relation=Relation(covariance, 1.0))
    found, (u, covariance) = model.coefficients, least_squares(X)
    assert_allclose([*found.coef, found.intercept], u)
    assert_allclose([*found.coef_std, found.intercept_std], np.sqrt(covariance.diagonal()))
    assert f"{u[0]:.3f} ± {found.coef_std[0]:.3f}" in repr(model)
    assert "±" not in repr(replace(model, relation=None))
