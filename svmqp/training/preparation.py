"""Fit the steps that come before the plane."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Matrix
from svmqp.data.examples import Examples
from svmqp.data.gaussians import exact_rows
from svmqp.model.steps import Step, rows_after, values_in_blocks
from svmqp.model.steps.deconvolution import Deconvolution
from svmqp.model.steps.error_features import ErrorFeatures
from svmqp.model.steps.mean_filling import MeanFilling
from svmqp.model.steps.memberships import Memberships
from svmqp.model.steps.normal_scores import NormalScores
from svmqp.model.steps.population import MAX_FEATURES, MAX_FEATURES_WITH_ERRORS, fit_population
from svmqp.model.steps.projection import Projection
from svmqp.model.steps.ramps import Ramps
from svmqp.model.steps.scaling import Scaling, column_moments
from svmqp.model.steps.side_by_side import SideBySide
from svmqp.training.class_mixtures import mixture_for_each_class
from svmqp.training.planes import checked_classes
from svmqp.training.recipe import Recipe
from svmqp.training.relevance import relevance

# A complete table wider than this fills later gaps with means, since a covariance has d² numbers.
MAX_STANDBY_FEATURES = 200
# A wider table gets no whitened components: most would be noise, and would drown its columns.
_MAX_WHITENED_FEATURES = 64

Steps = tuple[Step, ...]


class Preparation:
    """Rows on their way to a problem. What several recipes have in common is fitted once.

    The `examples` carry their classes' weights too. The steps go by `weights`, which do not.

    These fields of a `Recipe` ask for steps:

    - `scale`: standardise the values and their errors.
    - `fill`: fill gaps from the other columns.
    - `deconvolve`: replace each row by its posterior, in a population of one Gaussian.
    - `n_components`: or of up to this many for each class, whose posteriors are added as features.
      A regression's rows are one class.
    - `normal_scores`: the normal scores of the raw columns, and of the whitened components of the
      rows after the steps above, with a summed variance of 1.
    - `error_features`: add the normal scores of the errors and of signal to noise, and gap flags.
    - `relevance`: this many times over, weigh the features by how much a fit depends on each.
    - `ramps`: then cut each of those features into ramps between its quartiles.
    """

    def __init__(self, examples: Examples, weights: Array) -> None:
        self.examples = examples
        self.data = examples.data
        self.weights = weights
        self._kept: dict[Any, Any] = {}

    def finish(self, recipe: Recipe) -> tuple[Steps, Examples]:
        """The fitted steps, and the rows after them. Errors that no loss will read are dropped."""
        steps = self._cleaning(recipe)
        derived = recipe.normal_scores or recipe.relevance or recipe.error_features
        if derived or recipe.n_components > 1:
            steps, values = self._features(steps, recipe)
            data = exact_rows(values)
        elif steps and recipe.noise_scale == 0:
            data = exact_rows(self._values(steps), self.data.feature_names)
        else:
            data = rows_after(steps, self.data)
        return steps, replace(self.examples, data=data)

    def _once(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    def _values(self, steps: Steps) -> Matrix:
        return self._once(steps, lambda: values_in_blocks(steps, self.data))

    @cached_property
    def scaling(self) -> Scaling:
        """A caller may set it, from more rows than these."""
        return Scaling.fit(self.data, self.weights)

    def _cleaning(self, recipe: Recipe) -> Steps:
        first = (self.scaling,) if recipe.scale else ()
        if not recipe.deconvolve:
            return self._filling(first) if recipe.fill else first
        if recipe.n_components == 1:
            return (*first, self._population(first))
        return (*first, self._memberships(first, recipe).mixture)

    def _population(self, first: Steps) -> Deconvolution:
        """Filling and deconvolving share it."""
        return self._once(
            ("population", first),
            lambda: fit_population(rows_after(first, self.data), self.weights)[0],
        )

    def _memberships(self, first: Steps, recipe: Recipe) -> Memberships:
        def fit() -> Memberships:
            rows = rows_after(first, self.data)
            _, member = checked_classes(self.examples, recipe)
            return mixture_for_each_class(rows, self.weights, member, recipe.n_components)

        return self._once(("memberships", first, recipe.n_components), fit)

    def _filling(self, first: Steps) -> Steps:
        """The `first` steps, and one that fills gaps, in these rows or in new ones."""
        return self._once(("filling", first), lambda: first + self._filler(first))

    def _filler(self, first: Steps) -> Steps:
        values = self.data.mean
        if sp.issparse(values):
            return ()
        d = values.shape[1]
        has_gaps = np.isnan(values).any()
        if has_gaps and d <= MAX_FEATURES_WITH_ERRORS:
            return (replace(self._population(first), gaps_only=True),)
        # The measured values' own moments cost almost nothing.
        measured = values_in_blocks(first, self.data)
        if d > (MAX_FEATURES if has_gaps else MAX_STANDBY_FEATURES):
            return (MeanFilling(*column_moments(measured, self.weights)),)
        return (fit_population(exact_rows(measured), self.weights, gaps_only=True)[0],)

    def _features(self, cleaning: Steps, recipe: Recipe) -> tuple[Steps, Matrix]:
        branches = [cleaning]
        if recipe.normal_scores:
            branches = [self._normal_scores, *self._components(cleaning)]
        if recipe.n_components > 1 and not recipe.regression:
            scaling = cleaning[:-1]
            branches.append((*scaling, self._memberships(scaling, recipe)))
        if recipe.error_features:
            branches.append(self._error_features)
        steps: Steps = (SideBySide(tuple(branches)),)
        values = np.hstack([self._values(branch) for branch in branches])
        if not (recipe.normal_scores or recipe.relevance):
            return steps, values
        _, deviations = column_moments(values, self.weights)
        factors = _to_unit_variance(np.ones_like(deviations), deviations)
        for number in range(recipe.relevance):
            weigh = partial(relevance, values, factors, self.examples, recipe)
            slopes = self._once(("relevance", number, *branches), weigh)
            factors = _to_unit_variance(factors * slopes, deviations)
        if recipe.ramps:
            ramps = Ramps.fit(values, self.weights)
            steps += (ramps,)
            values = values_in_blocks((ramps,), exact_rows(values))
            # Here a squared distance grows as the difference, so the weight goes in by its root.
            _, deviations = column_moments(values, self.weights)
            factors = _to_unit_variance(np.sqrt(factors[ramps.columns]), deviations)
        values *= factors
        return (*steps, Scaling(np.zeros_like(factors), 1 / factors)), values

    @cached_property
    def _normal_scores(self) -> Steps:
        return self._filling((NormalScores.fit(self.data.mean, self.weights),))

    def _components(self, cleaning: Steps) -> list[Steps]:
        """The branch that gives normal scores of the whitened principal components, if any.

        The components are of the values and not of their ranks, so that they can express a
        difference of two columns, such as a star's colour.
        """

        def fit() -> Steps:
            values = self._values(cleaning)
            whitening = Projection.whitening(values, self.weights)
            ranks = NormalScores.fit(whitening.values(exact_rows(values)), self.weights)
            return (*cleaning, whitening, ranks)

        narrow = 1 < self.data.shape[1] <= _MAX_WHITENED_FEATURES
        return [self._once(("components", cleaning), fit)] if narrow else []

    @cached_property
    def _error_features(self) -> Steps:
        return (ErrorFeatures.fit(self.data, self.weights),)


def _to_unit_variance(factors: Array, deviations: Array) -> Array:
    """The factors, scaled so that the columns' variances times their squares add up to 1."""
    return factors / (np.linalg.norm(deviations * factors) or 1.0)
