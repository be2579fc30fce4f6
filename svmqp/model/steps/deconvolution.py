"""Replace each measured row by what is known of its true position.

True rows are drawn from N(μ, T), and row i is measured with error N(0, Σᵢ). With the gain
K = T(T + Σᵢ)⁻¹, its posterior is N(μ + K(x - μ), T - KT). A gap is an infinite error.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmqp.data.arrays import Array, Indices, stored
from svmqp.data.covariance import Covariance, Diagonal, Factor
from svmqp.data.error_forms import pivoted_cholesky
from svmqp.data.gaussians import Gaussians
from svmqp.errors import InputError
from svmqp.model.steps.inputs import densified
from svmqp.runtime.resources import require_room, serial_blas, threaded_map

_BLOCK_CELLS = 2**16


@dataclass(frozen=True, eq=False)
class Deconvolution:
    """The population N(mean, covariance), applied to rows as their prior.

    With `gaps_only`, measured values and their errors stay as they are, and each gap gets its
    posterior mean, with its posterior variance as an independent error.
    """

    mean: Array
    covariance: Array
    gaps_only: bool = False
    keeps_columns = fills_gaps = reads_errors = True

    def __post_init__(self) -> None:
        if self.mean.ndim != 1 or self.covariance.shape != 2 * self.mean.shape:
            raise InputError("A population needs a mean of shape (d,) and a (d, d) covariance.")
        np.linalg.cholesky(self.covariance)  # raises unless it is positive definite

    @property
    def n_features(self) -> int:
        return len(self.mean)

    n_outputs = n_features

    @property
    def needs_errors(self) -> bool:
        return not self.gaps_only

    @property
    def row_cells(self) -> int:
        return self.n_features if self.gaps_only else self.n_features**2

    def __str__(self) -> str:
        return "fill the gaps" if self.gaps_only else "deconvolve"

    def values(self, data: Gaussians) -> Array:
        return self(data).mean

    def __call__(self, data: Gaussians) -> Gaussians:
        if (self.gaps_only or data.noise.exact) and not np.isnan(stored(data.mean)).any():
            return data
        data = densified(data)
        gaps = np.isnan(data.mean)
        mean, noise = (self._filled if self.gaps_only else self._deconvolved)(data, gaps)
        return Gaussians.assemble(mean, noise, data.feature_names)

    def _deconvolved(self, data: Gaussians, gaps: NDArray[np.bool_]) -> tuple[Array, Covariance]:
        n, d = data.shape
        uncertain = gaps | np.atleast_3d(data.noise.values).any(axis=2)
        shared = data.noise.shared and not gaps.any()
        shape = (1 if shared else n, d, int(uncertain.sum(axis=1).max(initial=1)))
        require_room(shape, "The posterior covariances", "Use fewer rows, or only fill the gaps.")
        mean, factors = np.empty((n, d)), np.zeros(shape)

        def write(rows: Indices) -> None:
            mean[rows], covariance = self._posterior(data[rows])
            F = _factors(covariance)
            factors[0 if shared else rows, :, : F.shape[2]] = F

        over_blocks(write, data, np.arange(n))
        return mean, Factor(factors, d)

    def _filled(self, data: Gaussians, gaps: NDArray[np.bool_]) -> tuple[Array, Covariance]:
        mean, variances, d = data.mean.copy(), np.zeros(data.shape), self.n_features

        def write(rows: Indices) -> None:
            centre, covariance = self._posterior(data[rows])
            mean[rows] = np.where(gaps[rows], centre, mean[rows])
            variances[rows] = gaps[rows] * np.einsum("nii->ni", covariance)

        over_blocks(write, data, np.flatnonzero(gaps.any(axis=1)))
        if isinstance(data.noise, Diagonal):
            np.copyto(variances, data.noise.variances, where=~gaps)
            return mean, Diagonal(variances, d)
        # Each of a row's gaps takes a further column of its factor.
        errors, slot = data.noise.values, gaps.cumsum(axis=1) - 1
        rank = errors.shape[2]
        shape = (len(data), d, rank + int(slot.max()) + 1)
        require_room(shape, "The covariances with the gaps filled", "Use fewer rows at a time.")
        factors = np.zeros(shape)
        np.multiply(errors, ~gaps[:, :, None], out=factors[:, :, :rank])
        factors[(*gaps.nonzero(), rank + slot[gaps])] = np.sqrt(variances[gaps])
        return mean, Factor(factors, d)

    def _posterior(self, block: Gaussians) -> tuple[Array, Array]:
        """The means (n, d) and covariances (1 or n, d, d)."""
        T, identity = self.covariance, np.eye(self.n_features)
        noise, precision, pull = compared(block, self.mean, T)
        # K = TP = I - ΣP. Each feature takes the form that does not cancel, so that an exact
        # value stays exact, and a tiny or a vast error keeps its digits.
        sharp = (np.einsum("nii->ni", noise) < T.diagonal()) & (np.einsum("nii->ni", precision) > 0)
        gain, rest = T @ precision, noise @ precision
        by_row = sharp[:, :, None]
        gain, rest = (
            np.where(by_row, identity - rest, gain),
            np.where(by_row, rest, identity - gain),
        )
        mean = np.where(
            sharp, block.mean - np.einsum("nij,nj->ni", noise, pull), self.mean + pull @ T
        )
        return mean, rest @ T @ rest.mT + gain @ noise @ gain.mT


def _factors(covariances: NDArray[Any]) -> Array:
    with suppress(np.linalg.LinAlgError):
        return np.linalg.cholesky(covariances)  # much the faster, where none is singular
    return pivoted_cholesky(covariances)


class Comparison(NamedTuple):
    """Rows against a population. A matrix that all rows share has a leading axis of 1."""

    noise: Array  # Σᵢ, (n, d, d)
    precision: Array  # Pᵢ = (T + Σᵢ)⁻¹ over the values present and 0 at the gaps, (n, d, d)
    pull: Array  # Pᵢ(xᵢ - μ), (n, d)


def compared(block: Gaussians, mean: Array, T: Array) -> Comparison:
    noise, present = block.noise.matrices(), ~np.isnan(block.mean)
    total = T + noise
    # On a unit diagonal, the inverse is as good in any units.
    unit = np.einsum("nii->ni", total) ** -0.5
    if not present.all():
        unit = unit * present
    units = unit[:, :, None] * unit[:, None, :]
    total = total * units
    np.einsum("nii->ni", total)[:] = 1
    precision = np.linalg.inv(total)
    precision *= units
    offset = np.where(present, block.mean - mean, 0)
    return Comparison(noise, precision, (precision @ offset[:, :, None])[:, :, 0])


def over_blocks(function: Callable[[Indices], Any], data: Gaussians, rows: Indices) -> Any:
    """Call `function` on blocks of `rows` of bounded memory, and add up the arrays it returns."""
    d = data.shape[1]
    # Complete rows with the same errors need one inverse between them, so they go together.
    alike = ~np.isnan(data.mean).any(axis=1)[rows] & data.noise.shared
    blocks = []
    for group, cells in ((rows[alike], d), (rows[~alike], d * d)):
        size = max(1, _BLOCK_CELLS // cells)
        blocks += [group[start : start + size] for start in range(0, len(group), size)]
    with serial_blas():
        return sum(part for part in threaded_map(function, blocks) if part is not None)
