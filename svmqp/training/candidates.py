"""The whole recipes among which the search chooses, from the simplest to the most elaborate."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress, product
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import as_floats, stored
from svmqp.data.examples import Examples
from svmqp.data.gaussians import Gaussians
from svmqp.errors import InputError
from svmqp.model.steps.population import MAX_FEATURES
from svmqp.model.steps.scaling import column_moments
from svmqp.program.penalties import GroupLasso
from svmqp.records import record
from svmqp.training import relation
from svmqp.training.folds import sample
from svmqp.training.preparation import Preparation
from svmqp.training.race import Entry
from svmqp.training.recipe import Recipe, is_precomputed
from svmqp.training.weighing import has_rare_class, weights_of

# A plane's C hardly matters once it is large enough, and each value costs little.
_LINEAR_CS = (0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)
# Where C times the rows is less, every multiplier is at its cap. The intercept then swings with the
# classes' counts, and the folds say little of the final fit.
_LEAST_C_ROWS = 5
# A solve that reads the errors, or is of sparse rows, costs several plain ones.
_DEAR_CS = (0.1, 1.0, 10.0)
# The expected hinge solves each pair of classes singly. With more classes that would take most of
# the search's time, and it seldom wins.
_EXPECTED_CLASSES = 5
# Values of C for a kernel whose gamma is one over the summed variance, at which a typical pair of
# rows has k = exp(-2).
_CURVED_CS = (1.0, 8.0)
# A mixture's features are nearly the answer already, and so need less.
_MIXTURE_CS = (0.3, 1.0)
# Weighted features follow fine detail: whether they are normal scores, the rounds of weighting,
# gamma, and its values of C. Heavy noise leaves them nothing to follow, and choosing among them
# would only fit the folds' noise.
_FOR_CLASSES = (
    (True, 1, 1.0, (1.0, 4.0)),
    (True, 1, 3.0, (4.0, 16.0)),
    (True, 1, 10.0, (4.0,)),
    (True, 2, 1.0, (16.0, 64.0)),
)
# The few rows of a rare class bear only a broad shape.
_FOR_RARE_CLASSES = ((False, 1, 0.2, (0.3, 2.0)), (False, 2, 0.3, (0.3, 2.0)), *_FOR_CLASSES[:2])
# A law that is smooth in the table's own columns is less so in their ranks.
_FOR_A_TARGET = (
    (False, 2, 0.25, (4.0, 32.0)),
    (False, 2, 1.5, (8.0,)),
    (True, 1, 1.0, (1.0,)),
    (True, 2, 1.0, (4.0, 16.0)),
    (True, 2, 6.0, (4.0,)),
)
# Ramps of weighted features win on most real tables.
_RAMP_GAMMA = 0.5
# They get a wider look, as does a kernel that the user names. The last C is for fine detail.
_WIDE_CS = (1.0, 4.0, 32.0)
_GAMMA_FACTORS = (0.1, 1.0, 10.0)
# More components added at most half a point on noisy tables of a few thousand rows.
_COMPONENTS = 4
# A mixture is tried where the errors make up this much of a column's median deviation.
_HEAVY_NOISE = 0.5
# A wider table is too slow to deconvolve unasked, at features³ a row, or to cut into ramps.
_WIDEST = 100
# The most rows x components x features³ for the final fit, which is about ten seconds' work.
_POSTERIOR_WORK = 4e10
# Posteriors with their covariances hold rows x features² numbers: this is 512 MB.
_POSTERIOR_CELLS = 2**26
# A relation has no penalty, so it needs this many rows for each feature.
_ROWS_A_COEFFICIENT = 3
# Enough rows to measure a spread to a few percent.
_SURVEYED_ROWS = 2_000


@record
class Grid:
    """What the search may try. None leaves the values to it. See `SVMClassifierCV`."""

    Cs: Any = None
    noise_scales: Any = None
    gammas: Any = None
    deconvolve: bool | str = "auto"
    error_features: bool | str = "auto"

    def __post_init__(self) -> None:
        for name in ("deconvolve", "error_features"):
            if (value := getattr(self, name)) not in ("auto", True, False):
                raise InputError(f"{name} must be 'auto', True or False, not {value!r}.")


def settled(recipe: Recipe, examples: Examples) -> Recipe:
    """The recipe with what the data decides outright, and no search is needed for."""
    if recipe.problem == "hard":
        raise InputError("The hard margin has nothing to tune; use SVMClassifier(C=np.inf).")
    if recipe.problem == "relation":
        raise InputError("A relation has nothing to tune; use LinearRelation.")
    if is_precomputed(recipe.kernel):
        raise InputError("The search scales columns; for a precomputed kernel use GridSearchCV.")
    recipe = replace(recipe, deconvolve=False, error_features=False)  # the grid says when
    if recipe.regression:
        return recipe
    recipe = replace(recipe, break_ties=True)
    free = recipe.loss is None and recipe.problem != "chance"
    if free and has_rare_class(examples, recipe.class_weight):  # the hinge's optimum may be w = 0
        recipe = replace(recipe, loss="squared_hinge")
    # A pair of classes has too few documents to learn from, where each word is rare.
    return replace(recipe, multi_class="ovr") if sp.issparse(examples.data.mean) else recipe


def candidates(examples: Examples, recipe: Recipe, grid: Grid) -> list[Entry]:
    """Changes to `recipe`, whose kernel may be "auto". C rises fastest."""
    menu = _Menu(examples, recipe, grid)
    # With no penalty, every C has the same solution.
    stated = _listed(grid.Cs, "Cs") if recipe.penalised else [1.0]
    unit = recipe.unit_of_C(examples)
    least = min(_LEAST_C_ROWS / np.count_nonzero(weights_of(examples)), 1)
    entries = [
        Entry(_name(choices, recipe), choices | recipe.loss_settings, C, menu.prefers(choices))
        for choices, Cs in chain(menu.planes(), menu.curves(), menu.on_normal_scores())
        for C in stated or [unit * C for C in Cs if C >= least]
    ]
    if menu.suits_a_relation():
        choices = {"kernel": "linear", "problem": "relation"}
        entries.insert(0, Entry("linear relation", choices, None, preferred=True))
    return entries


_Kinds = Iterator[tuple[dict[str, Any], Sequence[float]]]


class _Menu:
    """Its generators yield choices, with the values of C that suit them."""

    def __init__(self, examples: Examples, recipe: Recipe, grid: Grid) -> None:
        self.recipe = recipe
        self.grid = grid
        self.n, self.d = examples.data.shape
        self.sample = sample(examples, _SURVEYED_ROWS)
        self.classes = 1 if recipe.regression else len(np.unique(self.sample.y))
        self.rare = not recipe.regression and has_rare_class(examples, recipe.class_weight)
        data = self.sample.data
        self.dense = not sp.issparse(data.mean)
        by_feature = recipe.penalty_weights is not None or isinstance(recipe.penalty, GroupLasso)
        self.always_sizes = grid.error_features is True
        if self.always_sizes and not self.dense:
            raise InputError("error_features would make the sparse rows dense; leave it out.")
        if self.always_sizes and by_feature:
            raise InputError(
                "error_features adds columns, which have no penalty_weights and no group. "
                "Leave it out."
            )
        self.noisy = self.dense and not data.noise.exact
        self.uncertain = not data.noise.exact or np.isnan(stored(data.mean)).any()
        self.heavy_noise = self.noisy and _heavy_noise(data)
        # Planes are tried both ways if they may be, and the rest only deconvolved.
        automatic = grid.deconvolve == "auto"
        self.deconvolve = self.noisy and self._affords(1) if automatic else bool(grid.deconvolve)
        self.both_ways = [False, True] if automatic and self.deconvolve else [self.deconvolve]
        plain = recipe.penalty == "l2" and not (by_feature or recipe.confined)
        # A backend that was named may take no kernel.
        self.bendable = self.dense and plain and recipe.backend == "auto"
        self.named = recipe.kernel != "auto"
        default = "rbf" if self.bendable else "linear"
        self.kernel = (recipe.kernel or "linear") if self.named else default

    def suits_a_relation(self) -> bool:
        """It is tried unless something is stated that it lacks, such as a loss or a C."""
        recipe = self.recipe
        return (
            recipe.regression
            and recipe.loss is None
            and recipe.problem == "auto"
            and recipe.kernel in ("auto", "linear")
            and recipe.fit_intercept
            and self.grid.Cs is None
            and self.grid.noise_scales is None
            and self.bendable
            and not self.always_sizes
            and self.deconvolve == self.noisy
            and self.d <= min(relation.MAX_FEATURES, self.n / _ROWS_A_COEFFICIENT)
        )

    def prefers(self, choices: dict[str, Any]) -> bool:
        """On the few rows of a rare class, one of the many curves may lead a plane by luck."""
        plane = choices["kernel"] == "linear" and not choices["noise_scale"]
        return plane and self.rare and self.classes == 2

    def planes(self) -> _Kinds:
        if self.named and self.kernel != "linear":
            return
        if not self.dense and self.recipe.scale:  # standardising gives rare words great weight
            yield self._choices("linear", False) | {"scale": False}, _DEAR_CS
        wanted = 1 < self.classes <= _EXPECTED_CLASSES  # in a regression it flattens the slopes
        for deconvolve in self.both_ways:
            for noise_scale in self._noise_scales(deconvolve, wanted):
                choices = self._choices("linear", deconvolve, noise_scale)
                yield choices, _LINEAR_CS if self.dense and not noise_scale else _DEAR_CS

    def curves(self) -> _Kinds:
        """The kernel on the standardised values, or on their posterior means."""
        if self.kernel == "linear":
            return
        if self.named:
            for deconvolve in self.both_ways:
                shapes = self._shapes(deconvolve, _GAMMA_FACTORS)
                for noise_scale, shape in product(self._noise_scales(deconvolve, False), shapes):
                    yield self._choices(self.kernel, deconvolve, noise_scale) | shape, _WIDE_CS
        else:
            shapes = self._shapes(self.deconvolve, [1.0])
            for shape in shapes:
                yield self._choices("rbf", self.deconvolve) | shape, _CURVED_CS
        if self.deconvolve and self.heavy_noise and self._affords(_COMPONENTS * self.classes):
            choices = self._choices(self.kernel, True) | shapes[len(shapes) // 2]
            yield choices | {"n_components": _COMPONENTS}, _MIXTURE_CS

    def on_normal_scores(self) -> _Kinds:
        """These features have a summed variance of 1, so a factor of gamma is gamma itself."""
        free = self.recipe.scale and self.grid.gammas is None
        if not (free and self.kernel == "rbf" and self.dense and self.d <= MAX_FEATURES):
            return
        choices = self._choices("rbf", self.deconvolve) | {"normal_scores": True, "gamma": 1.0}
        if self.grid.error_features == "auto" and self.uncertain:
            yield choices, _CURVED_CS
            choices = choices | {"error_features": True}
        yield choices, _CURVED_CS
        ramps = choices | {"relevance": 1, "ramps": self.d <= _WIDEST, "gamma": _RAMP_GAMMA}
        if self.heavy_noise:
            yield ramps, _WIDE_CS[:-1]
            return
        weighted: tuple[Any, ...] = _FOR_RARE_CLASSES if self.rare else _FOR_CLASSES
        for ranked, rounds, gamma, Cs in _FOR_A_TARGET if self.recipe.regression else weighted:
            yield choices | {"normal_scores": ranked, "relevance": rounds, "gamma": gamma}, Cs
        yield ramps, _WIDE_CS

    def _affords(self, components: int) -> bool:
        return self.d <= _WIDEST and self.n * components * self.d**3 <= _POSTERIOR_WORK

    def _choices(self, kernel: Any, deconvolve: bool, noise_scale: float = 0.0) -> dict[str, Any]:
        choices = {"kernel": kernel, "deconvolve": deconvolve, "noise_scale": noise_scale}
        if self.recipe.regression and noise_scale:
            choices["problem"] = "expected"
        if self.always_sizes:
            choices["error_features"] = True
        return choices

    def _noise_scales(self, deconvolve: bool, wanted: bool) -> list[float]:
        """0, which is the loss of the means, and those stated.

        With none stated, 1 is added if it is `wanted`, or the stated problem reads the errors.
        """
        stated = _listed(self.grid.noise_scales, "noise_scales")
        if not self.uncertain or self.always_sizes or self.recipe.problem == "soft":
            return [0.0]
        wanted |= self.recipe.problem != "auto"
        affordable = not deconvolve or self.n * self.d**2 <= _POSTERIOR_CELLS
        return sorted({0.0, *(stated or [float(wanted and affordable)])})

    def _shapes(self, deconvolve: bool, factors: Any) -> list[dict[str, float]]:
        """The choices of gamma. Deconvolved rows lie closer together, so they get their own."""
        if self.kernel not in ("rbf", "poly"):
            return [{}]
        if stated := _listed(self.grid.gammas, "gammas"):
            return [{"gamma": gamma} for gamma in stated]
        recipe = replace(self.recipe, **self._choices("linear", deconvolve))
        weights = weights_of(self.sample)
        _, rows = Preparation(self.sample, weights).finish(recipe)
        spread = float(np.sum(column_moments(rows.data.mean, weights)[1] ** 2)) or 1.0
        return [{"gamma": factor / spread} for factor in factors]


def _heavy_noise(data: Gaussians) -> bool:
    """Whether, in a quarter of the columns or more, the typical error rivals the typical value."""
    with warnings.catch_warnings(action="ignore"):  # that a column has no values
        spread = np.nanmedian(abs(data.mean - np.nanmedian(data.mean, axis=0)), axis=0)
        errors = np.nanmedian(np.where(np.isnan(data.mean), np.nan, data.std), axis=0)
    return np.mean(errors > _HEAVY_NOISE * spread) >= 1 / 4


def _name(choices: dict[str, Any], recipe: Recipe) -> str:
    tried = replace(recipe, **choices)
    curved = tried.kernel != "linear"
    mixed = tried.n_components > 1
    kernel = tried.kernel.replace("rbf", "RBF") if isinstance(tried.kernel, str) else "kernel"
    expected = "expected hinge" if recipe.loss_name == "hinge" else "expected loss"
    words = {
        kernel: curved,
        "plain SVM": not (curved or tried.noise_scale),
        "chance constraint" if recipe.problem == "chance" else expected: tried.noise_scale,
        "mixture" if recipe.regression else "mixture for each class": mixed,
        "deconvolved": tried.deconvolve and not (mixed or tried.normal_scores),
        "not rescaled": tried.scale != recipe.scale,
        "normal scores": tried.normal_scores,
        "error sizes": tried.error_features,
        "ramps" if tried.ramps else "weighted": tried.relevance,
    }
    return ", ".join(compress(words, words.values()))


def _listed(values: Any, name: str) -> list[float]:
    if values is None:
        return []
    grid = as_floats(values, name)
    if grid.ndim != 1 or not grid.size:
        raise InputError(f"{name} must list the values to try, not {values!r}.")
    return np.unique(grid).tolist()
