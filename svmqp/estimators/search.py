"""Choose C, gamma, the weight of the errors, and whether to deconvolve, by cross-validation."""

from __future__ import annotations

from functools import reduce
from itertools import groupby, product
from numbers import Integral
from operator import itemgetter
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.metrics import check_scoring
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils.parallel import Parallel, delayed

from svmqp.data.arrays import Array, Indices, as_floats
from svmqp.data.columns import refuse_infinite
from svmqp.data.gaussians import Gaussians, require_complete
from svmqp.data.weights import as_weights, weighed_classes
from svmqp.errors import InputError
from svmqp.estimators.base import Classifier, as_input_error
from svmqp.estimators.classifier import SVMClassifier
from svmqp.model.steps.population import MAX_FEATURES
from svmqp.model.steps.scaling import column_moments
from svmqp.training import Preparation, prepare, train

# Posteriors hold n·d² numbers. Past this many, deconvolving is tried only on request.
MAX_AUTO_CELLS = 2**26
_GAMMA_FACTORS = (0.1, 1.0, 10.0)


class SVMClassifierCV(Classifier):
    """Scale, fill gaps, and pick the best SVM by cross-validation. Each fold fits its own steps.

    The plain SVM is always a candidate, and wins ties.

    Parameters
    ----------
    Cs, noise_scales : the values of `C` and `noise_scale` to try.
    gammas : the values of `gamma` to try for "rbf" and "poly". By default, 0.1, 1 and 10 over
        the summed variance of the columns after the steps.
    deconvolve : True, False, or "auto" to try both.
    cv : a number of stratified folds, a splitter, or a list of (train, test) rows.
    scoring : as in scikit-learn; accuracy by default. `sample_weight` weighs the scores too.
    scale : whether to standardise.
    n_jobs : how many folds run at once.

    The other parameters are those of `SVMClassifier`.

    Attributes
    ----------
    best_params_, best_score_, cv_results_ : as in `GridSearchCV`.
    model_ : the winner, refitted to all rows. It takes raw rows, and can be saved.
    solutions_, certificates_, support_ : the winner's, as in `SVMClassifier`.
    """

    def __init__(
        self,
        Cs: Any = (0.01, 0.1, 1.0, 10.0, 100.0, 1000.0),
        *,
        noise_scales: Any = (0.0, 1.0),
        deconvolve: bool | str = "auto",
        kernel: Any = "linear",
        gammas: Any = None,
        degree: int = 3,
        coef0: float = 0.0,
        cv: Any = 5,
        scoring: Any = None,
        scale: bool = True,
        problem: str = "auto",
        confidence: float = 0.9,
        bound: str = "gaussian",
        fit_intercept: bool = True,
        class_weight: Any = None,
        backend: str = "auto",
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.Cs = Cs
        self.noise_scales = noise_scales
        self.deconvolve = deconvolve
        self.kernel = kernel
        self.gammas = gammas
        self.degree = degree
        self.coef0 = coef0
        self.cv = cv
        self.scoring = scoring
        self.scale = scale
        self.problem = problem
        self.confidence = confidence
        self.bound = bound
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.backend = backend
        self.tol = tol
        self.max_iter = max_iter
        self.time_limit = time_limit
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score every candidate, then refit the best. Rows of one group stay in one fold."""
        if isinstance(self.scoring, list | tuple | set | dict):
            raise InputError("scoring must be one score to choose by, not several.")
        data = self._training_rows(X)
        labels, weights = self._labels(y, len(data)), as_weights(sample_weight, len(data))
        (require_complete if sp.issparse(data.mean) else refuse_infinite)(data.mean)
        member = weighed_classes(labels, weights, self.class_weight)[1]
        candidates = self._candidates(data, weights)
        with as_input_error():
            folds = _folds(self.cv, labels, member, groups)
        scores = Parallel(self.n_jobs)(
            delayed(self._fold_scores)(data, labels, weights, fold, candidates) for fold in folds
        )
        self._rank(candidates, np.array(scores))
        self._keep(train(data, labels, self._recipe(fill=True, **self.best_params_), weights))
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _candidates(self, data: Gaussians, weights: Array | None) -> list[dict[str, Any]]:
        """From the plainest to the most elaborate, with C rising fastest, for the warm starts."""
        if self.deconvolve not in ("auto", True, False):
            raise InputError(f"deconvolve must be 'auto', True or False, not {self.deconvolve!r}.")
        if self.problem == "hard":
            raise InputError("The hard margin has nothing to tune; use SVMClassifier(C=np.inf).")
        (n, d), is_dense = data.shape, not sp.issparse(data.mean)
        deconvolving = [bool(self.deconvolve)]
        if self.deconvolve == "auto":
            fits = is_dense and n * d * d <= MAX_AUTO_CELLS and d <= MAX_FEATURES
            deconvolving = [False, True] if fits and not data.noise.exact else [False]
        uncertain = not data.noise.exact or (is_dense and np.isnan(data.mean).any())
        noise_scales = sorted({0.0, *_grid(self.noise_scales, "noise_scales")})
        if not uncertain or self.problem == "soft":
            noise_scales = [0.0]
        return [
            {"deconvolve": deconvolve, "noise_scale": noise_scale, **shape, "C": C}
            for deconvolve in deconvolving
            for noise_scale, shape, C in product(
                noise_scales, self._kernel_shapes(data, weights, deconvolve), _grid(self.Cs, "Cs")
            )
        ]

    def _kernel_shapes(
        self, data: Gaussians, weights: Array | None, deconvolve: bool
    ) -> list[dict[str, float]]:
        """The choices of gamma. Deconvolved rows lie closer together, so they get their own."""
        if self.kernel not in ("rbf", "poly"):
            return [{}]
        if self.gammas is not None:
            return [{"gamma": gamma} for gamma in _grid(self.gammas, "gammas")]
        rows = prepare(data, self._recipe(fill=True, deconvolve=deconvolve), weights)[1]
        spread = float(np.sum(column_moments(rows.mean, weights)[1] ** 2)) or 1.0
        return [{"gamma": factor / spread} for factor in _GAMMA_FACTORS]

    def _fold_scores(
        self,
        data: Gaussians,
        labels: NDArray[Any],
        weights: Array | None,
        fold: tuple[Indices, Indices],
        candidates: list[dict[str, Any]],
    ) -> list[float]:
        seen, held = fold
        seen_weights = None if weights is None else weights[seen]
        scoring_weights = {} if weights is None else {"sample_weight": weights[held]}
        shared = self.get_params().keys() & SVMClassifier().get_params()
        classifier = SVMClassifier(warm_start=True, **{key: getattr(self, key) for key in shared})
        scorer = check_scoring(classifier, self.scoring)
        preparation = Preparation(data[seen], seen_weights, self.scale)
        scores = []
        for deconvolve, group in groupby(candidates, itemgetter("deconvolve")):
            steps, seen_rows = preparation.finish(fill=True, deconvolve=deconvolve)
            held_rows = reduce(lambda rows, step: step(rows), steps, data[held])
            for candidate in group:
                classifier.set_params(**{k: v for k, v in candidate.items() if k != "deconvolve"})
                classifier.fit(seen_rows, labels[seen], seen_weights)
                scores.append(scorer(classifier, held_rows, labels[held], **scoring_weights))
        return scores

    def _rank(self, candidates: list[dict[str, Any]], scores: Array) -> None:
        """Record `scores`, of shape (folds, candidates), and pick the first of the best."""
        defined = scores[~np.isnan(scores).any(axis=1)]
        if not len(defined):
            raise InputError("The score is undefined on every fold; use another cv or scoring.")
        mean = defined.mean(axis=0)
        best = int(np.isclose(mean, mean.max(), rtol=1e-12, atol=0).argmax())
        self.best_index_, self.best_params_ = best, candidates[best]
        self.best_score_ = float(mean[best])
        self.cv_results_ = {
            "params": candidates,
            **{f"param_{key}": np.array([c[key] for c in candidates]) for key in candidates[0]},
            **{f"split{k}_test_score": row for k, row in enumerate(scores)},
            "mean_test_score": mean,
            "std_test_score": defined.std(axis=0),
        }


def _grid(values: Any, name: str) -> list[float]:
    grid = as_floats(values, name)
    if grid.ndim != 1 or not grid.size:
        raise InputError(f"{name} must list the values to try, not {values!r}.")
    return np.unique(grid).tolist()


def _folds(
    cv: Any, labels: NDArray[Any], member: Indices, groups: Any
) -> list[tuple[Indices, Indices]]:
    """The (train, test) rows that carry weight, for the folds that can be trained and scored."""
    if isinstance(cv, Integral):
        # A small table gets as many folds as it can fill.
        most = np.unique(labels, return_counts=True)[1].max()
        if groups is not None:
            most = min(most, len(np.unique(groups)))
        kind = StratifiedKFold if groups is None else StratifiedGroupKFold
        cv = kind(min(int(cv), max(2, most)))
    folds = []
    for split in check_cv(cv, labels, classifier=True).split(labels, labels, groups):
        seen, held = (np.arange(len(labels))[rows] for rows in split)
        seen, held = seen[member[seen] >= 0], held[member[held] >= 0]
        if len(np.unique(member[seen])) > 1 and len(held):
            folds.append((seen, held))
    if not folds:
        raise InputError("No fold has two classes to train on; add rows, or use SVMClassifier.")
    return folds
