"""Fit the population that noisy rows were drawn from, by EM with the errors known.

Astronomers call this extreme deconvolution. With Pᵢ = (T + Σᵢ)⁻¹, row i's posterior has mean
μ + TPᵢ(xᵢ - μ) and covariance T - TPᵢT. The next μ and T are the mean and the covariance of all the
posteriors together; in a mixture, each row counts for a component by its chance of being from it.
Unlike plain EM, one Gaussian's steps are extrapolated, and every covariance is shrunk a little.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Indices
from svmqp.data.gaussians import Gaussians, exact_rows
from svmqp.errors import InputError, TooLargeError
from svmqp.model.steps.comparison import compared_in_blocks
from svmqp.model.steps.deconvolution import Deconvolution, Mixture
from svmqp.model.steps.inputs import refuse_infinite
from svmqp.model.steps.scaling import Scaling

# Each step takes the eigenvectors of a matrix this wide, in about half a second.
MAX_FEATURES = 1_000
# This many rows fix a population to about 1% of a deviation, which is also the tolerance.
MAX_ROWS, TOLERANCE = 10_000, 1e-2
# Real tables take 6 to 30 steps. One that takes this many has a population that hardly matters.
MAX_STEPS = 150
# Past this width, gaps are filled as if the other values were exact: errors would cost d³ a row.
MAX_FEATURES_WITH_ERRORS = 100
# The most that one step may cost, as a sum of the cubes of its matrices' sizes: under a second.
_MAX_WORK = 5e9
# Steps of that cost stop after this many, and cheaper ones later in proportion.
_STEPS_AT_MAX_WORK = 9
# A covariance from fewer rows than this for each feature is mostly noise.
_ROWS_PER_FEATURE = 3
# In standard units. It keeps the covariance of a constant column invertible.
_LEAST_VARIANCE = 1e-12
# Correlations are shrunk by one row in at most this many, which bounds the condition of T.
_MOST_COUNTED = 1e6
# SQUAREM's first extrapolation is at most this many EM steps long. The limit doubles when reached.
_FIRST_REACH = 4.0
# No extrapolation moves a parameter by more than this many of its feature's deviations.
_LONGEST_LEAP = 0.5
# A round has two steps, a leap, and one more step.
_ROUND = 3
# A mixture gets no more components than leave each this many rows.
_ROWS_PER_COMPONENT = 5
# k-means only has to give EM a start.
_K_MEANS_STEPS = 10


def fit_population(
    data: Gaussians,
    weights: Array | None = None,
    *,
    n_components: int = 1,
    gaps_only: bool = False,
    max_rows: int = MAX_ROWS,
    max_iter: int = MAX_STEPS,
    tol: float = TOLERANCE,
) -> tuple[Any, int]:
    """The population of at most `max_rows` rows drawn from `data`, and the EM steps taken.

    It is a `Deconvolution`, or for several `n_components` a `Mixture` of at most that many.
    """
    n, d = data.shape
    if sp.issparse(data.mean):
        raise InputError("A population cannot be fitted to sparse values; use toarray().")
    if d > MAX_FEATURES:
        raise InputError(
            f"Deconvolving and filling missing values take at most {MAX_FEATURES:,} features, "
            f"and there are {d:,}. Select fewer, or fill every cell and do not deconvolve."
        )
    refuse_infinite(data.mean)
    reads_errors = not gaps_only or n_components > 1 or d <= MAX_FEATURES_WITH_ERRORS
    data = data if reads_errors else exact_rows(data.mean)
    weights = np.ones(n) if weights is None else weights
    drawn = np.random.default_rng(0).permutation(np.flatnonzero(weights))[:max_rows]
    drawn, work = _affordable(data, drawn, n_components)
    max_iter = min(max_iter, int(_STEPS_AT_MAX_WORK * _MAX_WORK / max(work, 1)))
    units = Scaling.fit(data, weights)
    fit = _Fit(units(data[drawn]), weights[drawn])
    point, steps = fit.one_gaussian(np.eye(d + 1, d, -1), max_iter, tol)
    single = Deconvolution(point[0], fit.covariance(point))
    scales = np.outer(units.scale, units.scale)
    if n_components == 1:
        mean = units.centre + units.scale * single.mean
        return Deconvolution(mean, single.covariance * scales, gaps_only, reads_errors), steps
    (shares, means, covariances), taken = fit.mixture(single, n_components, max_iter, tol)
    means = units.centre + units.scale * means
    return Mixture(shares, means, covariances * scales, gaps_only), steps + taken


def _affordable(data: Gaussians, drawn: Indices, components: int) -> tuple[Indices, int]:
    """As many of the drawn rows as one step has time for, and their cost. Too few are refused."""
    d = data.shape[1]
    if data.noise.shared and components == 1:
        work, cause = np.isnan(data.mean[drawn]).sum(axis=1) ** 3, "so many missing values"
    else:
        work = np.full(len(drawn), components * d**3)
        cause = f"{components} components" if components > 1 else "errors that differ by row"
    count = np.searchsorted(np.cumsum(work), _MAX_WORK)
    if count < min(len(drawn), _ROWS_PER_FEATURE * d):
        raise TooLargeError(
            f"With {cause}, fitting the population of {d:,} features would take many minutes. "
            "Select fewer features, or only fill the columns that lack few values."
        )
    return drawn[:count], int(work[:count].sum())


class _Fit:
    """EM on rows in standard units.

    A `point` is one Gaussian: μ stacked on a square root of T, shape (d + 1, d). Any such array is
    a population, so the iteration can be extrapolated freely.
    """

    def __init__(self, data: Gaussians, weights: Array) -> None:
        self.data, self.share = data, weights / weights.sum()
        self.count = min(max(weights.sum(), len(data)), _MOST_COUNTED)  # weights count as repeats

    def covariance(self, point: Array) -> Array:
        return self._definite(point[1:] @ point[1:].T)

    def one_gaussian(self, point: Array, max_iter: int, tol: float) -> tuple[Array, int]:
        """Squared extrapolation (SQUAREM): two steps, a leap along their parabola, and a step.

        It ends when such a round moves nothing by `tol` of its feature's deviation.
        """
        reach, steps = _FIRST_REACH, 0
        while steps < max_iter:
            once = self._step(point)
            twice = self._step(once)
            size = np.sqrt(self.covariance(twice).diagonal())
            unit = np.vstack([size, np.outer(size, np.ones_like(size))])
            slope, bend = once - point, twice - 2 * once + point
            speed, turn = np.linalg.norm(slope / unit), np.linalg.norm(bend / unit)
            stride = reach if speed >= reach * turn else max(float(speed / turn), 1)
            reach *= 2 if stride == reach else 1
            leap = point + 2 * stride * slope + stride**2 * bend - twice
            leap /= max(1, np.abs(leap / unit).max() / _LONGEST_LEAP)
            before, point, steps = point, self._step(twice + leap), steps + _ROUND
            if np.abs((point - before) / unit).max() < tol:
                break
        return point, steps

    def mixture(
        self, single: Deconvolution, components: int, max_iter: int, tol: float
    ) -> tuple[tuple[Array, Array, Array], int]:
        """Plain EM, from the clusters that k-means finds among the one Gaussian's posteriors."""
        n, d = self.data.shape
        components = max(1, min(components, n // _ROWS_PER_COMPONENT))
        chances = _clusters(single.values(self.data), self.share, components)
        shares = chances @ self.share
        means, covariances = (
            np.repeat(a, len(shares), 0) for a in (single.means, single.covariances)
        )
        size, steps = np.sqrt(single.covariance.diagonal()), 0
        while steps < max_iter:
            before = np.append(means / size, covariances / np.outer(size, size))
            shares, means, scatters = self._moments(
                shares, means, covariances, chances if steps == 0 else None
            )
            # Each covariance counts d/2 more rows that have the components' pooled covariance.
            pooled = self._definite(np.tensordot(shares, scatters, 1))
            trust = (shares / (shares + d / 2 / self.count))[:, None, None]
            covariances, steps = trust * scatters + (1 - trust) * pooled, steps + 1
            after = np.append(means / size, covariances / np.outer(size, size))
            if np.abs(after - before).max() < tol / _ROUND:
                break
        return (shares, means, covariances), steps

    def _definite(self, scatter: Array) -> Array:
        """As if one more row had shown no correlation. That keeps it safely invertible."""
        T = scatter * (self.count / (self.count + 1))
        np.fill_diagonal(T, np.maximum(scatter.diagonal(), _LEAST_VARIANCE))
        return T

    def _step(self, point: Array) -> Array:
        _, means, scatters = self._moments(np.ones(1), point[:1], self.covariance(point)[None])
        return np.vstack([means, _root(scatters[0])])

    def _moments(
        self, shares: Array, means: Array, T: Array, chances: Array | None = None
    ) -> tuple[Array, Array, Array]:
        """Each component's share of the posteriors, and their mean and covariance: one EM step."""

        def sums(rows: Indices, compared: Any) -> Array:
            """For each component, the matrix Σ c [1, p][1, p]ᵀ of the pulls p, less Σ c P."""
            c = compared.responsibilities(shares) if chances is None else chances[:, rows]
            c = c * self.share[rows]
            pulls = np.insert(compared.pull, 0, 1, axis=2)
            total = (pulls * c[:, :, None]).mT @ pulls
            total[:, 1:, 1:] -= compared.precision_sum(c)
            return total

        total = compared_in_blocks(sums, self.data, np.arange(len(self.data)), means, T)
        shares = np.maximum(total[:, 0, 0], _LEAST_VARIANCE)  # a component may lose all its rows
        total /= shares[:, None, None]
        drift = T @ total[:, 1:, :1]
        scatters = T + T @ total[:, 1:, 1:] @ T - drift @ drift.mT
        return shares, means + drift[:, :, 0], (scatters + scatters.mT) / 2


def _clusters(points: Array, share: Array, count: int) -> Array:
    """Weighted k-means from a k-means++ start: 1 for each point's cluster, shape (≤ count, n)."""
    rng, centres = np.random.default_rng(0), np.empty((0, points.shape[1]))
    odds, nearest = share, np.inf
    while len(centres) < count and odds.any():
        centres = np.vstack([centres, rng.choice(points, p=odds / odds.sum())])
        nearest = np.minimum(nearest, ((points - centres[-1]) ** 2).sum(axis=1))
        odds = share * nearest
    for _ in range(_K_MEANS_STEPS):
        cluster = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
        members = 1.0 * (cluster == np.unique(cluster)[:, None])
        centres = (members * share) @ points / (members @ share)[:, None]
    return members


def _root(scatter: Array) -> Array:
    """R with RRᵀ = scatter, from the correlations' symmetric root, which moves smoothly."""
    size = np.sqrt(np.maximum(scatter.diagonal(), _LEAST_VARIANCE))
    values, vectors = np.linalg.eigh(scatter / np.outer(size, size))
    return size[:, None] * (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
