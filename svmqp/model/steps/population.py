"""Fit the Gaussian population that noisy rows were drawn from, by EM with the errors known.

With Pᵢ = (T + Σᵢ)⁻¹, row i's posterior has mean μ + TPᵢ(xᵢ - μ) and covariance T - TPᵢT. The next
μ and T are the mean and the covariance of all the posteriors together.

A `point` is μ stacked on a square root of that covariance, shape (d + 1, d), in standard units.
Any such array is a population, so the iteration can be extrapolated freely.
"""

from functools import partial

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Indices
from svmqp.data.gaussians import Gaussians
from svmqp.errors import InputError
from svmqp.model.steps.deconvolution import Deconvolution, compared, over_blocks
from svmqp.model.steps.inputs import refuse_infinite
from svmqp.model.steps.scaling import Scaling

MAX_FEATURES = 1_000
MAX_ROWS = 10_000
MAX_STEPS = 150
TOLERANCE = 1e-2
_FIRST_ROWS = 2_000
_LEAST_VARIANCE = 1e-12


def fit_population(
    data: Gaussians,
    weights: Array | None = None,
    *,
    gaps_only: bool = False,
    max_rows: int = MAX_ROWS,
    max_iter: int = MAX_STEPS,
    tol: float = TOLERANCE,
) -> tuple[Deconvolution, int]:
    """The population of at most `max_rows` rows drawn from `data`, and the EM steps taken."""
    n, d = data.shape
    if sp.issparse(data.mean):
        raise InputError("A population cannot be fitted to sparse values; use toarray().")
    if d > MAX_FEATURES:
        raise InputError(
            f"Deconvolving and filling gaps take at most {MAX_FEATURES:,} features, and there "
            f"are {d:,}. Select fewer, or give every cell a value and do not deconvolve."
        )
    refuse_infinite(data.mean)
    weights = np.ones(n) if weights is None else weights
    units = Scaling.fit(data, weights)
    drawn = np.random.default_rng(0).permutation(np.flatnonzero(weights))[:max_rows]
    point, steps = np.vstack([np.zeros(d), np.eye(d)]), 0
    for rows in [drawn[:_FIRST_ROWS]] * (len(drawn) > 2 * _FIRST_ROWS) + [drawn]:
        fit = _Fit(units(data[rows]), weights[rows])
        point, taken = fit.converge(point, max_iter, tol)
        steps += taken
    covariance = fit.covariance(point) * np.outer(units.scale, units.scale)
    return Deconvolution(units.centre + units.scale * point[0], covariance, gaps_only), steps


class _Fit:
    def __init__(self, data: Gaussians, weights: Array) -> None:
        self.data, self.share = data, weights / weights.sum()
        # Weights count as repeats. The cap bounds the condition of T.
        self.count = min(max(weights.sum(), len(data)), 1e6)

    def covariance(self, point: Array) -> Array:
        """T, as if one more row had shown no correlation. That keeps it safely invertible."""
        scatter = point[1:] @ point[1:].T
        T = scatter * (self.count / (self.count + 1))
        np.fill_diagonal(T, np.maximum(scatter.diagonal(), _LEAST_VARIANCE))
        return T

    def step(self, point: Array) -> Array:
        mean, T = point[0], self.covariance(point)
        sums = over_blocks(partial(self._sums, mean, T), self.data, np.arange(len(self.data)))
        drift, (moment, precision) = sums[0], np.split(sums[1:], 2)
        scatter = moment - np.outer(drift, drift) + T - T @ precision @ T
        return np.vstack([mean + drift, _root(scatter)])

    def _sums(self, mean: Array, T: Array, rows: Indices) -> Array:
        """Σ c·s, Σ c·ssᵀ and Σ c·P, stacked, where s is a posterior's mean less μ."""
        _, precision, pull = compared(self.data[rows], mean, T)
        c, shift = self.share[rows], pull @ T
        per_matrix = c.sum(keepdims=True) if len(precision) == 1 else c
        return np.vstack([c @ shift, (shift.T * c) @ shift, np.tensordot(per_matrix, precision, 1)])

    def converge(self, point: Array, max_iter: int, tol: float) -> tuple[Array, int]:
        """Squared extrapolation: two steps, a leap along their parabola, and a step to settle.

        It ends when such a round moves nothing by `tol` of its feature's deviation.
        """
        reach, steps = 4.0, 0
        while steps < max_iter:
            once = self.step(point)
            twice = self.step(once)
            size = np.sqrt(self.covariance(twice).diagonal())
            unit = np.vstack([size, np.outer(size, np.ones_like(size))])
            slope, bend = once - point, twice - 2 * once + point
            stride = np.linalg.norm(slope / unit) / (np.linalg.norm(bend / unit) + 1e-300)
            stride = np.clip(stride, 1, reach)
            reach *= 2 if stride == reach else 1
            leap = point + 2 * stride * slope + stride**2 * bend - twice
            leap /= max(1, 2 * np.abs(leap / unit).max())  # half a deviation at most
            before, point, steps = point, self.step(twice + leap), steps + 3
            if np.abs((point - before) / unit).max() < tol:
                break
        return point, steps


def _root(scatter: Array) -> Array:
    """R with RRᵀ = scatter, from the correlations' symmetric root, which moves smoothly."""
    size = np.sqrt(np.maximum(scatter.diagonal(), _LEAST_VARIANCE))
    values, vectors = np.linalg.eigh(scatter / np.outer(size, size))
    return size[:, None] * (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
