"""Choose C, gamma, the weight of the errors, and whether to deconvolve, by cross-validation."""

from collections.abc import Callable, Iterable
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils.parallel import Parallel, delayed

from svmqp.data.weights import as_weights
from svmqp.errors import InputError
from svmqp.estimators.base import Classifier, as_input_error
from svmqp.estimators.classifier import SVMClassifier
from svmqp.training import Examples, Grid, Search, Training, search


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
        cv: Any = None,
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
        examples = Examples(data, labels, weights, None if groups is None else np.asarray(groups))
        grid = Grid(
            Cs=self.Cs,
            noise_scales=self.noise_scales,
            gammas=self.gammas,
            deconvolve=self.deconvolve,
        )
        with as_input_error():
            splitter = check_cv(self.cv, labels, classifier=True)
            folds = self.cv
            if not isinstance(folds, Integral | None):
                folds = list(splitter.split(labels, labels, groups))
        recipe, scorer = self._recipe(fill=True), partial(_scored, self.scoring)
        found = search(examples, recipe, grid, folds, scorer, self._run_all)
        self._record(found)
        self._keep(found.train())
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _run_all(self, job: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        return Parallel(self.n_jobs)(map(delayed(job), items))

    def _record(self, found: Search) -> None:
        self.best_index_, self.best_params_ = found.best, found.params
        self.best_score_, tried = found.score, found.candidates
        self.cv_results_ = {
            "params": tried,
            **{f"param_{key}": np.array([c[key] for c in tried]) for key in tried[0]},
            **{f"split{k}_test_score": row for k, row in enumerate(found.scores)},
            "mean_test_score": found.means,
            "std_test_score": np.nanstd(found.scores, axis=0),
        }


def _scored(scoring: Any, training: Training, held: Examples) -> float:
    fitted = SVMClassifier()
    fitted._training_rows(held.data)
    fitted._keep(training)
    weights = {} if held.weights is None else {"sample_weight": held.weights}
    return check_scoring(fitted, scoring)(fitted, held.data, held.y, **weights)
