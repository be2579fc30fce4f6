"""The settings among which the search chooses, from the simplest to the most elaborate."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import as_floats
from svmqp.errors import InputError
from svmqp.model.steps.population import MAX_FEATURES
from svmqp.model.steps.scaling import column_moments
from svmqp.training.examples import Examples
from svmqp.training.preparation import prepare
from svmqp.training.recipe import Recipe

# Posteriors hold n·d² numbers. Past this many, deconvolving is tried only on request.
MAX_AUTO_CELLS = 2**26
# Times one over the columns' summed variance, at which a typical pair of rows has k = exp(-2).
_GAMMA_FACTORS = (0.1, 1.0, 10.0)


@dataclass(frozen=True, kw_only=True)
class Grid:
    """The values to try. See `SVMClassifierCV`."""

    Cs: Any = (0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)
    noise_scales: Any = (0.0, 1.0)
    gammas: Any = None
    deconvolve: bool | str = "auto"


def candidates(examples: Examples, recipe: Recipe, grid: Grid) -> list[dict[str, Any]]:
    """Changes to `recipe`, with C rising fastest, for the warm starts."""
    if grid.deconvolve not in ("auto", True, False):
        raise InputError(f"deconvolve must be 'auto', True or False, not {grid.deconvolve!r}.")
    if recipe.problem == "hard":
        raise InputError("The hard margin has nothing to tune; use SVMClassifier(C=np.inf).")
    data = examples.data
    (n, d), is_dense = data.shape, not sp.issparse(data.mean)
    deconvolving = [bool(grid.deconvolve)]
    if grid.deconvolve == "auto":
        fits = is_dense and n * d * d <= MAX_AUTO_CELLS and d <= MAX_FEATURES
        deconvolving = [False, True] if fits and not data.noise.exact else [False]
    uncertain = not data.noise.exact or (is_dense and np.isnan(data.mean).any())
    noise_scales = sorted({0.0, *_listed(grid.noise_scales, "noise_scales")})
    if not uncertain or recipe.problem == "soft":
        noise_scales = [0.0]
    return [
        {"deconvolve": deconvolve, "noise_scale": noise_scale, **shape, "C": C}
        for deconvolve in deconvolving
        for noise_scale, shape, C in product(
            noise_scales,
            _kernel_shapes(examples, replace(recipe, deconvolve=deconvolve), grid),
            _listed(grid.Cs, "Cs"),
        )
    ]


def _kernel_shapes(examples: Examples, recipe: Recipe, grid: Grid) -> list[dict[str, float]]:
    """The choices of gamma. Deconvolved rows lie closer together, so they get their own."""
    if recipe.kernel not in ("rbf", "poly"):
        return [{}]
    if grid.gammas is not None:
        return [{"gamma": gamma} for gamma in _listed(grid.gammas, "gammas")]
    rows = prepare(examples.data, recipe, examples.weights)[1]
    spread = float(np.sum(column_moments(rows.mean, examples.weights)[1] ** 2)) or 1.0
    return [{"gamma": factor / spread} for factor in _GAMMA_FACTORS]


def _listed(values: Any, name: str) -> list[float]:
    grid = as_floats(values, name)
    if grid.ndim != 1 or not grid.size:
        raise InputError(f"{name} must list the values to try, not {values!r}.")
    return np.unique(grid).tolist()
