"""Fit the steps that come before the plane: scaling, then filling gaps or deconvolving."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array
from svmqp.data.covariance import no_errors
from svmqp.data.gaussians import Gaussians
from svmqp.model import Step
from svmqp.model.steps.deconvolution import Deconvolution
from svmqp.model.steps.inputs import refuse_infinite
from svmqp.model.steps.population import fit_population
from svmqp.model.steps.scaling import Scaling
from svmqp.training.recipe import Recipe

# A complete table wider than this gets no step for later gaps, since the step holds d² numbers.
MAX_STANDBY_FEATURES = 200


class Preparation:
    """Rows on their way to a problem. Filling and deconvolving share one fitted population."""

    def __init__(self, data: Gaussians, weights: Array | None, scale: bool) -> None:
        self._steps: tuple[Step, ...] = ()
        if scale:
            refuse_infinite(data.mean)
            self._steps = (Scaling.fit(data, weights),)
            data = self._steps[0](data)
        self._data, self._weights = data, weights

    def finish(self, fill: bool, deconvolve: bool) -> tuple[tuple[Step, ...], Gaussians]:
        """The fitted steps, and the rows after them."""
        last = self._population if deconvolve else self._filler() if fill else None
        if last is None:
            return self._steps, self._data
        return (*self._steps, last), last(self._data)

    @cached_property
    def _population(self) -> Deconvolution:
        return fit_population(self._data, self._weights)[0]

    def _filler(self) -> Deconvolution | None:
        values = self._data.mean
        if sp.issparse(values):
            return None
        if np.isnan(values).any():
            return replace(self._population, gaps_only=True)
        if values.shape[1] > MAX_STANDBY_FEATURES:
            return None
        # New rows may have gaps. The measured values' own covariance costs almost nothing.
        measured = Gaussians.assemble(values, no_errors(values.shape[1]))
        return fit_population(measured, self._weights, gaps_only=True)[0]


def prepare(
    data: Gaussians, recipe: Recipe, weights: Array | None = None
) -> tuple[tuple[Step, ...], Gaussians]:
    """The steps that the recipe asks for, fitted, and the rows after them."""
    return Preparation(data, weights, recipe.scale).finish(recipe.fill, recipe.deconvolve)
