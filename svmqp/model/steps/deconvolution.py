"""Replace each measured row by what is known of its true position.

True rows are drawn from N(μ, T), and row i is measured with error N(0, Σᵢ). With Pᵢ = (T + Σᵢ)⁻¹,
its posterior is N(μ + TPᵢ(x - μ), T - TPᵢT). A gap is an infinite error. If the population is a
mixture, so is the posterior, and the row becomes the Gaussian with the same mean and covariance.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from svmqp.data.arrays import Array, Indices, Mask, Matrix, stored
from svmqp.data.covariance import Covariance, Diagonal, Factor
from svmqp.data.factoring import factorised
from svmqp.data.gaussians import Gaussians, exact_rows
from svmqp.data.step import Step
from svmqp.errors import InputError
from svmqp.model.steps.comparison import Comparison, compared_in_blocks
from svmqp.model.steps.inputs import densified
from svmqp.records import record
from svmqp.runtime.resources import require_room


class Population(Step):
    """The prior of the true rows, as a step.

    With `gaps_only`, measured values and their errors stay as they are, and each gap gets its
    posterior mean, with its posterior variance as an independent error.
    """

    shares: Array  # (k,)
    means: Array  # (k, d)
    covariances: Array  # (k, d, d)
    gaps_only: bool
    fills_gaps = True

    def __post_init__(self) -> None:
        k = len(self.shares)
        d = self.means.shape[-1]
        shapes = self.shares.shape, self.means.shape, self.covariances.shape
        if shapes != ((k,), (k, d), (k, d, d)) or not k or (self.shares <= 0).any():
            raise InputError(
                "Each component of a population needs a positive share, a mean of shape (d,) and "
                "a (d, d) covariance."
            )
        np.linalg.cholesky(self.covariances)  # raises unless they are positive definite

    @property
    def n_features(self) -> int:
        return self.means.shape[1]

    @property
    def error_cells(self) -> int:
        return self.n_features if self.gaps_only else self.n_features**2

    @property
    def needs_errors(self) -> bool:
        return not self.gaps_only

    def __str__(self) -> str:
        action = "fill missing values" if self.gaps_only else "deconvolve"
        k = len(self.shares)
        return action if k == 1 else f"{action} by a mixture of {k} Gaussians"

    def values(self, data: Gaussians) -> Matrix:
        return data.mean if self._changes_nothing(data) else self._means(densified(data))

    def __call__(self, data: Gaussians) -> Gaussians:
        if self._changes_nothing(data):
            return data
        data = densified(data)
        gaps = np.isnan(data.mean)
        mean, noise = (self._filled if self.gaps_only else self._deconvolved)(data, gaps)
        return Gaussians.assemble(mean, noise, data.feature_names)

    def _changes_nothing(self, data: Gaussians) -> bool:
        return (self.gaps_only or data.noise.exact) and not np.isnan(stored(data.mean)).any()

    def _means(
        self, data: Gaussians, keep: Callable[[Indices, Indices, Array], None] | None = None
    ) -> Array:
        """The step's values.

        `keep` is given groups of rows (n, 1), their uncertain columns (n, g), and those columns'
        posterior covariances (n, g, g).
        """
        data = data if self.reads_errors else exact_rows(data.mean)
        everywhere = not (self.gaps_only or data.noise.exact)
        changes = np.isnan(data.mean) | everywhere
        result = data.mean.copy()

        def write(rows: Indices, compared: Any) -> None:
            result[rows] = np.where(changes[rows], self._posterior_mean(compared), result[rows])
            if keep and isinstance(compared, Comparison):
                covariances = self._posterior_covariance(compared)
                keep(rows[:, None], np.arange(self.n_features), covariances)
            elif keep:
                for among, columns, covariances in compared.gap_covariances(self.covariances[0]):
                    keep(rows[among], columns, covariances)

        rows = np.flatnonzero(changes.any(axis=1))
        row_by_row = everywhere and bool(keep)  # the cheaper kind has only the gaps' covariances
        compared_in_blocks(write, data, rows, self.means, self.covariances, row_by_row)
        return result

    def _deconvolved(self, data: Gaussians, gaps: Mask) -> tuple[Array, Covariance]:
        if len(data) > 1 and data.noise.shared and len(self.shares) == 1 and not gaps.any():
            return self._means(data), self(data[:1]).noise  # the posteriors share theirs too
        shape = *data.shape, (gaps | (data.std > 0)).sum(axis=1).max(initial=1).item()
        require_room(
            shape, "The posterior covariances", "Use fewer rows, or only fill missing values."
        )
        factors = np.zeros(shape)

        def keep(rows: Indices, columns: Indices, covariances: Array) -> None:
            F = factorised(covariances)
            factors[rows, columns, : F.shape[2]] = F

        return self._means(data, keep), Factor(factors, self.n_features)

    def _filled(self, data: Gaussians, gaps: Mask) -> tuple[Array, Covariance]:
        variances = np.zeros(data.shape)

        def keep(rows: Indices, columns: Indices, covariances: Array) -> None:
            variances[rows, columns] = np.einsum("nii->ni", covariances).clip(0)

        return self._means(data, keep), with_gap_errors(data.noise, gaps, variances)

    def _sharp(self, block: Gaussians) -> Mask:
        """The values that are measured more finely than the population varies.

        Their posterior is taken as the measurement less its error's posterior, which does not
        cancel. So an exact value stays exact, and a tiny or a vast error keeps its digits.
        """
        widths = np.sqrt(self.shares @ np.einsum("kii->ki", self.covariances))
        return (block.std < widths) & ~np.isnan(block.mean)

    def _posterior_mean(self, compared: Any) -> Array:
        block = compared.block
        chances = compared.responsibilities(self.shares)
        pulls = compared.pull * chances[:, :, None]
        from_prior = chances.T @ self.means + (pulls @ self.covariances).sum(axis=0)
        noise = block.noise
        error = noise.from_roots(noise.onto_roots(pulls.sum(axis=0)[:, None]))[:, 0]  # Σ P (x - μ)
        return np.where(self._sharp(block), block.mean - error, from_prior)

    def _posterior_covariance(self, compared: Comparison) -> Array:
        """Shape (n, d, d).

        Let u be minus the error of each sharp value, and the truth of each other value. Given the
        measurement x, the truth varies as u does: by cov(u) - cov(u, x) P cov(x, u).
        """
        noise = compared.block.noise.matrices()
        T = self.covariances[:, None]
        sharp = self._sharp(compared.block)[:, None]
        joint = np.where(sharp, -noise, T)  # cov(x, u)
        explained = compared.roots() @ joint
        covariances = np.where(sharp == sharp.mT, np.where(sharp, noise, T), 0)
        covariances -= explained.mT @ explained
        if len(self.shares) == 1:
            return covariances[0]
        chances = compared.responsibilities(self.shares)
        centres = (compared.pull[:, :, None] @ joint)[:, :, 0] + ~sharp[:, 0] * self.means[:, None]
        apart = centres - np.einsum("kn,knd->nd", chances, centres)
        within = np.einsum("kn,knij->nij", chances, covariances)
        return within + (chances[:, :, None] * apart).transpose(1, 2, 0) @ apart.swapaxes(0, 1)


@record
class Deconvolution(Population):
    """The population N(mean, covariance). Without `reads_errors` it takes every value as exact."""

    mean: Array
    covariance: Array
    gaps_only: bool = False
    reads_errors: bool = True

    def __post_init__(self) -> None:
        vars(self).update(
            shares=np.ones(1), means=self.mean[None], covariances=self.covariance[None]
        )
        super().__post_init__()


@record
class Mixture(Population):
    """The population Σₖ sharesₖ N(meansₖ, covariancesₖ)."""

    shares: Array
    means: Array
    covariances: Array
    gaps_only: bool = False

    @property
    def mean(self) -> Array:
        return np.average(self.means, axis=0, weights=self.shares)

    @property
    def covariance(self) -> Array:
        apart = self.means - self.mean
        return np.average(self.covariances + apart[:, :, None] * apart[:, None], 0, self.shares)


def with_gap_errors(noise: Covariance, gaps: Mask, variances: Array) -> Covariance:
    """The measured values' errors, and independent ones with these variances at the gaps."""
    if isinstance(noise, Diagonal):
        return Diagonal(np.where(gaps, variances, noise.variances), noise.d)
    # Each of a row's gaps takes a further column of its factor.
    rank = noise.values.shape[2]
    slot = gaps.cumsum(axis=1) - 1
    shape = (*gaps.shape, rank + int(slot.max()) + 1)
    require_room(shape, "The covariances with missing values filled", "Use fewer rows at a time.")
    factors = np.zeros(shape)
    np.multiply(noise.values, ~gaps[:, :, None], out=factors[:, :, :rank])
    factors[(*gaps.nonzero(), rank + slot[gaps])] = np.sqrt(variances[gaps])
    return Factor(factors, noise.d)
