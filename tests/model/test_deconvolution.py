"""Scaling, posteriors and the population's fit, against formulas written another way."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

from svmqp import Gaussians, InputError, Model, TooLargeError
from svmqp.model.steps.deconvolution import Deconvolution, Mixture
from svmqp.model.steps.population import fit_population
from svmqp.model.steps.scaling import Scaling

MU = np.array([1.0, -2.0, 0.5])
T = np.array([[1.0, 0.8, -0.3], [0.8, 2.0, 0.1], [-0.3, 0.1, 0.5]])


def table(form, gaps, n=12):
    rng = np.random.default_rng(0)
    mean, factor = rng.normal(size=(n, 3)), rng.normal(size=(n, 3, 3))
    if gaps:
        mean[0, 0] = mean[1, 1:] = mean[2] = np.nan
    errors = {
        "exact": {},
        "scalar": {"std": 0.5},
        "per row": {"var": rng.random((n, 1))},
        "some exact": {"std": rng.random((n, 3)) * (rng.random((n, 3)) < 0.6)},
        "shared full": {"cov": T[::-1, ::-1]},
        "full": {"cov": factor @ factor.mT},
        "singular": {"factor": factor[:, :, :1]},
    }
    return Gaussians(mean, **errors[form])


FORMS = ["exact", "scalar", "per row", "some exact", "shared full", "full", "singular"]


def conditioned(data, MU=MU, T=T):
    """Condition the joint Gaussian of (truth, measurement) on what was measured, row by row."""
    means, covariances = [], []
    for x, noise in zip(data.mean, data.covariances(), strict=True):
        seen = ~np.isnan(x)
        gain = np.linalg.solve((T + noise)[np.ix_(seen, seen)], T[seen]).T
        means.append(MU + gain @ (x - MU)[seen])
        covariances.append(T - gain @ T[seen])
    return np.array(means), np.array(covariances)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_posterior_is_the_conditional_gaussian(form, gaps, monkeypatch):
    monkeypatch.setattr("svmqp.model.steps.comparison.CHUNK_CELLS", 30)
    monkeypatch.setattr("svmqp.model.steps.comparison._LEAST_ROWS", 2)
    data = table(form, gaps)
    mean, covariance = conditioned(data)
    posterior = Deconvolution(MU, T)(data)
    assert_allclose(posterior.mean, mean, atol=1e-12)
    assert_allclose(Deconvolution(MU, T).values(data), mean, atol=1e-12)
    assert_allclose(posterior.covariances(), covariance, atol=1e-12)


@pytest.mark.parametrize("form", FORMS)
def test_filling_changes_only_the_gaps(form):
    data = table(form, gaps=True)
    gaps, (mean, covariance) = np.isnan(data.mean), conditioned(data)
    filled = Deconvolution(MU, T, gaps_only=True)(data)
    assert_array_equal(filled.mean[~gaps], data.mean[~gaps])
    assert_allclose(filled.mean[gaps], mean[gaps])
    kept = data.covariances() * ~gaps[:, :, None] * ~gaps[:, None, :]
    assert_allclose(filled.covariances(), kept + covariance * np.eye(3) * gaps[:, None], atol=1e-12)


def test_errors_of_any_size_keep_their_digits():
    posterior = Deconvolution(MU, T)(Gaussians([[0.3, 0.7, 1e30]], std=[[0, 1e-12, 1e40]]))
    as_gap, covariance = conditioned(Gaussians([[0.3, 0.7, np.nan]]))
    assert posterior.mean[0, 0] == 0.3
    assert_allclose(posterior.mean, as_gap)
    assert_allclose(posterior.covariances()[0].diagonal(), [0, 1e-24, covariance[0, 2, 2]])


def test_shared_errors_stay_shared():
    assert Deconvolution(MU, T)(table("scalar", gaps=False)).noise.shared


def test_posteriors_past_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr("svmqp.runtime.resources.MAX_ARRAY_BYTES", 500)
    with pytest.raises(TooLargeError, match="only fill missing values"):
        Deconvolution(MU, T)(table("per row", gaps=False))


def measured(n, seed=1):
    rng = np.random.default_rng(seed)
    std = rng.lognormal(0, 1, (n, 3))
    values = rng.multivariate_normal(MU, T, n) + std * rng.normal(size=(n, 3))
    return np.where(rng.random((n, 3)) < 0.1, np.nan, values), std


def test_em_finds_the_maximum_of_the_likelihood():
    values, std = measured(1500)
    vast = np.where(np.isnan(values), 1e6, std)

    def unpack(u):
        root = np.zeros((3, 3))
        root[np.tril_indices(3)] = u[3:]
        return u[:3], root @ root.T

    def deviance(u):
        mean, covariance = unpack(u)
        total, offset = covariance + vast[:, None] ** 2 * np.eye(3), np.nan_to_num(values) - mean
        distance = offset * np.linalg.solve(total, offset[:, :, None])[:, :, 0]
        return np.mean(np.linalg.slogdet(total)[1] + distance.sum(axis=1))

    mean, covariance = unpack(minimize(deviance, [0, 0, 0, 1, 0, 1, 0, 0, 1], tol=1e-4).x)
    population, _ = fit_population(Gaussians(values, std=std))
    assert_allclose(population.mean, mean, atol=0.005)
    assert_allclose(population.covariance, covariance, atol=0.015)


def test_a_large_table_gives_the_true_population():
    values, std = measured(30_000)
    population, _ = fit_population(Gaussians(values, std=std))
    assert_allclose(population.mean, MU, atol=0.06)
    assert_allclose(population.covariance, T, atol=0.12)


def test_the_fit_follows_units_and_weights():
    values, std = measured(100)
    data, weights = Gaussians(values, std=std), np.arange(100) % 3
    units = np.array([1e-9, 1, 1e9])
    repeated, _ = fit_population(data[np.repeat(np.arange(100), weights)])
    weighted, _ = fit_population(data.affine(units, 5 * units), 1.0 * weights)
    assert_allclose(weighted.mean / units - 5, repeated.mean, rtol=1e-6)
    assert_allclose(weighted.covariance / np.outer(units, units), repeated.covariance, rtol=1e-6)


@pytest.mark.parametrize("rows", [3, 200])
def test_twin_constant_and_empty_columns(rows):
    x = np.random.default_rng(0).normal(size=rows)
    values = np.column_stack([x, x, np.full(rows, 0.1), np.full(rows, np.nan), -x])
    population, _ = fit_population(Gaussians(values))
    filled = population(Gaussians([[1, np.nan, np.nan, np.nan, -1], [1, np.nan, 1e3, 7, -1]])).mean
    assert_allclose(filled[:, 1], 1, atol=2 / rows)
    assert_allclose(filled[0, 1:3], [filled[1, 1], 0.1], atol=1e-5)


def test_unusable_tables_are_refused():
    for values, message in [
        (sp.eye_array(3), "sparse"),
        (np.zeros((2, 1001)), "at most 1,000 features"),
        ([[1, 2], [3, np.inf]], "infinity in row 1, column 1"),
    ]:
        with pytest.raises(InputError, match=message):
            fit_population(Gaussians(values))


@pytest.mark.parametrize("form", FORMS)
def test_scaling_moves_values_and_errors_together(form):
    data = table(form, gaps=True)
    scaling, std = Scaling.fit(data), np.nanstd(data.mean, axis=0)
    assert_allclose(scaling(data).mean, (data.mean - np.nanmean(data.mean, axis=0)) / std)
    assert_allclose(scaling(data).covariances(), data.covariances() / np.outer(std, std))
    assert_allclose(scaling.undo(scaling(data)).mean, data.mean)


@pytest.mark.parametrize("store", [np.array, sp.csr_array])
def test_scaling_of_distant_constant_and_tiny_columns(store):
    x = np.arange(1000.0) % 7
    values = np.column_stack([x + 1e12, np.full(1000, 0.1), x * 1e-20, 0 * x])
    weights = np.arange(1000) % 3 * 0.1
    std = np.cov(x, aweights=weights, ddof=0) ** 0.5
    scaling = Scaling.fit(Gaussians(store(values)), weights)
    assert_allclose(scaling.scale, [std, 1, std * 1e-20, 1])
    assert sp.issparse(scaling(Gaussians(store(values))).mean) == (store is sp.csr_array)


MIXTURE = Mixture(np.array([0.3, 0.7]), np.array([MU, -MU]), np.array([T, T[::-1, ::-1] / 4]))


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_a_mixtures_posterior_has_the_moments_that_bayes_rule_gives(form, gaps):
    data, chances, parts = table(form, gaps), [], []
    for share, mu, cov in zip(MIXTURE.shares, MIXTURE.means, MIXTURE.covariances, strict=True):
        parts.append(conditioned(data, mu, cov))
        rows = zip(data.mean, ~np.isnan(data.mean), cov + data.covariances(), strict=True)
        chances.append(
            [
                share * (multivariate_normal(mu[k], S[np.ix_(k, k)]).pdf(x[k]) if k.any() else 1)
                for x, k, S in rows
            ]
        )
    chances = chances / np.sum(chances, axis=0)
    means, covariances = map(np.array, zip(*parts, strict=True))
    mean = np.einsum("kn,knd->nd", chances, means)
    second = np.einsum("kn,knij->nij", chances, covariances + means[..., None] * means[:, :, None])
    covariance = second - mean[:, :, None] * mean[:, None]
    assert_allclose(MIXTURE(data).covariances(), covariance, atol=1e-11)
    for found in (MIXTURE(data).mean, MIXTURE.values(data)):
        assert_allclose(found, mean, atol=1e-12)
    filled, holes = replace(MIXTURE, gaps_only=True)(data), np.isnan(data.mean)
    assert_allclose(filled.mean, np.where(holes, mean, data.mean))
    assert_allclose(filled.std[holes] ** 2, np.einsum("nii->ni", covariance)[holes])


def test_em_recovers_a_mixture_from_under_its_errors(tmp_path):
    rng, n = np.random.default_rng(0), 4000
    first, std = rng.random((n, 1)) < 0.3, rng.uniform(0.2, 1.2, (n, 3))
    draws = map(partial(rng.multivariate_normal, size=n), MIXTURE.means, MIXTURE.covariances)
    values = np.where(first, *draws) + std * rng.normal(size=(n, 3))
    data = Gaussians(np.where(rng.random((n, 3)) < 0.05, np.nan, values), std=std)
    found, _ = fit_population(data, n_components=2)
    order = np.argsort(found.shares)
    assert_allclose(found.shares[order], MIXTURE.shares, atol=0.02)
    assert_allclose(found.means[order], MIXTURE.means, atol=0.12)
    assert_allclose(found.covariances[order], MIXTURE.covariances, atol=0.2)
    assert_allclose(found.covariance, fit_population(data)[0].covariance, atol=0.15)
    model = Model(MU, 0.0, steps=(found,))
    model.save(tmp_path / "m.json")
    assert_array_equal(Model.load(tmp_path / "m.json").predict(data), model.predict(data))


@pytest.mark.parametrize("rows", [1, 2, 11, 60])
@pytest.mark.parametrize("std", [0, 0.1])
def test_a_mixture_of_few_or_repeated_rows(rows, std):
    data = Gaussians(np.resize([[0, 1, 5], [2, 1, 3]], (rows, 3)), std=std)
    found, _ = fit_population(data, n_components=4)
    assert len(found.shares) == (2 if rows > 10 else 1)
    assert_allclose(found(data).mean, data.mean, atol=0.05)


def test_a_wide_table_is_filled_without_its_errors_and_not_deconvolved(monkeypatch):
    monkeypatch.setattr("svmqp.model.steps.population.MAX_FEATURES_WITH_ERRORS", 2)
    monkeypatch.setattr("svmqp.model.steps.population._MAX_WORK", 200)
    values, std = measured(100)
    data, exact = Gaussians(values, std=std), Gaussians(values)
    filled, expected = (fit_population(X, gaps_only=True)[0](X) for X in (data, exact))
    assert_array_equal(filled.mean, expected.mean)
    assert_allclose(filled.std, np.where(np.isnan(values), expected.std, std))
    with pytest.raises(TooLargeError, match="errors that differ by row"):
        fit_population(data)
