"""Fit the population that noisy rows were drawn from, by EM with the errors known.

Astronomers call this extreme deconvolution. With Pᵢ = (T + Σᵢ)⁻¹, row i's posterior has mean
μ + TPᵢ(xᵢ - μ) and covariance T - TPᵢT. The next μ and T are the mean and the covariance of all the
posteriors together; in a mixture, each row counts for a component by its chance of being from it.
Unlike plain EM, the steps are extrapolated, and every covariance is shrunk a little.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import EPS, Array, Indices
from svmqp.data.gaussians import Gaussians, exact_rows
from svmqp.errors import InputError, TooLargeError
from svmqp.model.steps.comparison import compared_in_blocks
from svmqp.model.steps.deconvolution import Deconvolution, Mixture
from svmqp.model.steps.scaling import Scaling

# Each step takes the eigenvectors of a matrix this wide, in about half a second.
MAX_FEATURES = 1_000
# This many rows fix a population to about 1% of a deviation, which is also the tolerance.
MAX_ROWS = 10_000
TOLERANCE = 1e-2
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
# No extrapolation moves a parameter by more than this many of its feature's deviations.
_LONGEST_LEAP = 0.5
# A round has two steps, a leap, and one more step.
_ROUND = 3
# A mixture gets no more components than leave each this many rows.
_ROWS_PER_COMPONENT = 5
# k-means only has to give EM a start, so it is the best of few runs.
_K_MEANS_RUNS = 2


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
    reads_errors = not gaps_only or n_components > 1 or d <= MAX_FEATURES_WITH_ERRORS
    data = data if reads_errors else exact_rows(data.mean)
    weights = np.ones(n) if weights is None else weights
    units = Scaling.fit(data, weights)
    drawn = np.random.default_rng(0).permutation(np.flatnonzero(weights))[:max_rows]
    drawn, work = _affordable(data, drawn, n_components)
    max_iter = min(max_iter, int(_STEPS_AT_MAX_WORK * _MAX_WORK / max(work, 1)))
    fit = _Fit(units(data[drawn]), weights[drawn])
    steps = fit.settle(max_iter, tol)
    if n_components > 1:
        fit.split(min(n_components, max(1, len(drawn) // _ROWS_PER_COMPONENT)))
        steps += fit.settle(max_iter, tol)
    means = units.centre + units.scale * fit.point[:, 0]
    covariances = fit.covariances(fit.point) * np.outer(units.scale, units.scale)
    if n_components > 1:
        return Mixture(fit.shares, means, covariances, gaps_only), steps
    return Deconvolution(means[0], covariances[0], gaps_only, reads_errors), steps


def _affordable(data: Gaussians, drawn: Indices, components: int) -> tuple[Indices, int]:
    """As many of the drawn rows as one step has time for, and their cost. Too few are refused."""
    d = data.shape[1]
    if data.noise.shared and components == 1:
        work = np.isnan(data.mean[drawn]).sum(axis=1) ** 3
        cause = "so many missing values"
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
    """EM on rows in standard units, from N(0, I).

    A `point` holds each component's μ above an R with RᵀR = T: shape (k, 1 + d, d). Any such array
    is a population, so the iteration can be extrapolated freely. The `shares` only follow it.
    """

    def __init__(self, data: Gaussians, weights: Array) -> None:
        self.data = data
        self.weights = weights / weights.sum()
        self.count = min(max(weights.sum(), len(data)), _MOST_COUNTED)  # weights count as repeats
        d = data.shape[1]
        self.point = np.eye(1 + d, d, -1)[None]
        self.shares = np.ones(1)

    def covariances(self, point: Array) -> Array:
        """Each T, as if one more row had shown no correlation, which keeps it safely invertible.

        It also counts d/2 more rows that have the components' pooled covariance.
        """
        scatters = point[:, 1:].mT @ point[:, 1:]
        T = scatters * (self.count / (self.count + 1))
        np.einsum("kii->ki", T)[:] = _variances(scatters)
        trust = self.shares / (self.shares + T.shape[1] / 2 / self.count)
        pooled = np.average(T, 0, self.shares)
        return pooled + trust[:, None, None] * (T - pooled)

    def settle(self, max_iter: int, tol: float) -> int:
        """SQUAREM (Varadhan and Roland 2008): two steps, a leap along their parabola, and a step.

        It ends when such a round moves nothing by `tol` of its feature's deviation, and returns
        the steps taken.
        """
        steps = 0
        while steps < max_iter:
            start = self.point
            once = self._step(start)
            twice = self._step(once)
            unit = np.sqrt(_variances(self.covariances(twice)))[:, None]
            slope = once - start
            bend = twice - once - slope
            stride = max(1, np.linalg.norm(slope / unit) / (np.linalg.norm(bend / unit) + EPS))
            leap = start + 2 * stride * slope + stride**2 * bend - twice
            leap /= max(1, abs(leap / unit).max() / _LONGEST_LEAP)
            self.point = self._step(twice + leap)
            steps += _ROUND
            if abs((self.point - start) / unit).max() < tol:
                break
        return steps

    def split(self, components: int) -> None:
        """Copy the one Gaussian to each centre that k-means finds among the rows' posteriors."""
        from scipy.cluster.vq import kmeans  # loading a model should not wait for it

        single = Deconvolution(self.point[0, 0], self.covariances(self.point)[0])
        centres, _ = kmeans(single.values(self.data), components, _K_MEANS_RUNS, rng=0)
        self.point = np.repeat(self.point, len(centres), axis=0)
        self.point[:, 0] = centres
        self.shares = np.ones(len(centres))

    def _step(self, point: Array) -> Array:
        """Each component moves to the mean and the covariance of its share of the posteriors."""

        def sums(rows: Indices, compared: Any) -> Array:
            """For each component, the matrix Σ c [1, p][1, p]ᵀ of the pulls p, less Σ c P."""
            c = compared.responsibilities(self.shares) * self.weights[rows]
            pulls = np.insert(compared.pull, 0, 1, axis=2)
            total = (pulls * c[:, :, None]).mT @ pulls
            total[:, 1:, 1:] -= compared.precision_sum(c)
            return total

        T = self.covariances(point)
        every = np.arange(len(self.data))
        total: Any = sum(compared_in_blocks(sums, self.data, every, point[:, 0], T))
        self.shares = np.maximum(total[:, 0, 0], _LEAST_VARIANCE)  # one may lose all its rows
        total /= self.shares[:, None, None]
        drift = total[:, :1, 1:] @ T
        scatters = T + T @ total[:, 1:, 1:] @ T - drift.mT @ drift
        return np.hstack([point[:, :1] + drift, _roots(scatters)])


def _variances(covariances: Array) -> Array:
    return np.maximum(np.einsum("kii->ki", covariances), _LEAST_VARIANCE)


def _roots(scatters: Array) -> Array:
    """Each R with RᵀR = scatter, from the correlations' symmetric root, which moves smoothly."""
    size = np.sqrt(_variances(scatters))[:, None]
    values, vectors = np.linalg.eigh(scatters / size / size.mT)
    return (vectors * np.sqrt(values.clip(0))[:, None]) @ vectors.mT * size
