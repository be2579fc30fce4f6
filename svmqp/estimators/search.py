"""Estimators that choose their own recipe by cross-validation."""

import copy
import inspect
from collections.abc import Callable, Iterable
from dataclasses import fields
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils.parallel import Parallel, delayed

from svmqp.data.arrays import Array
from svmqp.errors import InputError
from svmqp.estimators.base import Classifier, Predictor, Regressor, as_input_error
from svmqp.training import Examples, Grid, Recipe, Search, Training, search


class _Searching(Predictor):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Race the candidates, then refit the best. Rows of one group stay in one fold."""
        if isinstance(self.scoring, list | tuple | set | dict):
            raise InputError("scoring must be one score to choose by, not several.")
        examples = self._examples(X, y, sample_weight, groups)
        with as_input_error():
            check_scoring(self, self.scoring)
            splitter, folds = check_cv(self.cv, examples.y, classifier=is_classifier(self)), self.cv
            if not isinstance(folds, Integral | None):
                folds = list(splitter.split(examples.data, examples.y, groups))
        found = search(
            examples,
            self._recipe(fill=True, regression=not is_classifier(self)),
            Grid(**{field.name: getattr(self, field.name) for field in fields(Grid)}),
            folds,
            None if self.scoring is None else self._trial_score,
            self._run_all if self.n_jobs else map,
        )
        self._keep(found.train(warn=False))
        self._record(found)
        self._warn_if_unproved()
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """By `scoring`. Without one, the accuracy, or a regression's R²."""
        if self.scoring is None:
            return self._default_score(X, y, sample_weight)
        scorer = check_scoring(self, self.scoring)
        weighs = sample_weight is not None and _takes_weights(scorer)
        # A scorer may call `score` in its turn.
        unscored = copy.copy(self)
        unscored.scoring = None
        return scorer(unscored, X, y, **({"sample_weight": sample_weight} if weighs else {}))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _trial_score(self, training: Training, held: Examples) -> float:
        trial = copy.copy(self)
        trial._keep(training)
        return trial.score(held.data, held.y, held.weights)

    def _run_all(self, job: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        return Parallel(self.n_jobs, require="sharedmem")(map(delayed(job), items))

    def _record(self, found: Search) -> None:
        self.best_index_, self.best_params_ = found.best, found.params
        self.best_score_ = found.score
        params = [entry.candidate.params for entry in found.entries]
        means = np.array([entry.mean for entry in found.entries])
        scores = np.full((len(found.folds), len(params)), np.nan)
        for k, entry in enumerate(found.entries):
            scores[: len(entry.trials), k] = entry.scores
        self.cv_results_ = {
            "candidate": np.array([entry.candidate.name for entry in found.entries]),
            "params": params,
            **{f"param_{key}": _column(params, key) for each in params for key in each},
            **{f"split{k}_test_score": row for k, row in enumerate(scores)},
            "mean_test_score": means,
            "std_test_score": np.ma.masked_invalid(scores).std(axis=0).filled(np.nan),
            "rank_test_score": rankdata(np.nan_to_num(-means, nan=np.inf), "min"),
        }


class SVMClassifierCV(_Searching, Classifier):
    """Pick the best of a short list of whole recipes by cross-validation, and calibrate it.

    The list runs from the plain SVM, through the expected hinge and deconvolved rows, to an RBF
    kernel on normal scores and error sizes. Losers are dropped early, and the simplest wins a tie.

    Parameters
    ----------
    Cs, noise_scales, gammas : the values of `C`, `noise_scale` and `gamma` to try. By default each
        recipe has a few that suit it.
    kernel : "auto" tries planes and the RBF kernel. Any kernel of `SVMClassifier` tries only that.
    deconvolve : True, False, or "auto" to try both.
    error_features : whether the sizes of the errors, and the gaps, are features: True, False, or
        "auto" to try both with the RBF kernel.
    cv : as in scikit-learn. By default, five stratified folds, shuffled with a fixed seed.
    scoring : as in scikit-learn. By default the accuracy, weighted as the loss is.
    scale : whether to standardise.
    n_jobs : how many recipes run at once. Each already uses every core where it can.

    The other parameters are those of `SVMClassifier`.

    Attributes
    ----------
    best_params_, best_score_, best_index_, cv_results_ : as in `GridSearchCV`.
    model_ : the winner, refitted to all rows. It takes raw rows, and can be saved.
    solutions_, certificates_, support_ : the winner's, as in `SVMClassifier`.
    """

    def __init__(
        self,
        Cs: Any = None,
        *,
        noise_scales: Any = None,
        deconvolve: bool | str = "auto",
        error_features: bool | str = "auto",
        kernel: Any = "auto",
        gammas: Any = None,
        degree: int = 3,
        coef0: float = 0.0,
        cv: Any = None,
        scoring: Any = None,
        scale: bool = True,
        loss: Any = "hinge",
        penalty: Any = "l2",
        problem: str = "auto",
        confidence: float = 0.9,
        bound: str = "gaussian",
        fit_intercept: bool = True,
        class_weight: Any = None,
        backend: Any = "auto",
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.Cs = Cs
        self.noise_scales = noise_scales
        self.deconvolve = deconvolve
        self.error_features = error_features
        self.kernel = kernel
        self.gammas = gammas
        self.degree = degree
        self.coef0 = coef0
        self.cv = cv
        self.scoring = scoring
        self.scale = scale
        self.loss = loss
        self.penalty = penalty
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

    _default_score = Classifier.score

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, shape (n, classes), calibrated on the held-out scores."""
        data = self._new_rows(X)
        return self.model_.predict_proba(data)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))


class SVMRegressorCV(_Searching, Regressor):
    """The search of `SVMClassifierCV`, for a numeric target in any units.

    Parameters
    ----------
    loss : any loss of `Regression`. By default, ε-insensitive with a tenth of y's deviation.
    Cs : in y's units. The defaults follow y's deviation.
    scoring : as in scikit-learn. By default R², or for a quantile its own loss.

    The other parameters and the attributes are those of `SVMClassifierCV`.
    """

    def __init__(
        self,
        Cs: Any = None,
        *,
        noise_scales: Any = None,
        deconvolve: bool | str = "auto",
        error_features: bool | str = "auto",
        kernel: Any = "auto",
        gammas: Any = None,
        degree: int = 3,
        coef0: float = 0.0,
        cv: Any = None,
        scoring: Any = None,
        scale: bool = True,
        loss: Any = None,
        penalty: Any = "l2",
        problem: str = "auto",
        fit_intercept: bool = True,
        backend: Any = "auto",
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.Cs = Cs
        self.noise_scales = noise_scales
        self.deconvolve = deconvolve
        self.error_features = error_features
        self.kernel = kernel
        self.gammas = gammas
        self.degree = degree
        self.coef0 = coef0
        self.cv = cv
        self.scoring = scoring
        self.scale = scale
        self.loss = loss
        self.penalty = penalty
        self.problem = problem
        self.fit_intercept = fit_intercept
        self.backend = backend
        self.tol = tol
        self.max_iter = max_iter
        self.time_limit = time_limit
        self.n_jobs = n_jobs

    _default_score = Regressor.score


def _takes_weights(scorer: Any) -> bool:
    """A plain function of (estimator, X, y) is a scorer too, and is called without them."""
    parameters = inspect.signature(scorer).parameters.values()
    return any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters)


def _column(params: list[dict[str, Any]], key: str) -> Any:
    """One parameter of every candidate. One that does not set it has the recipe's default."""
    return np.array([each.get(key, getattr(Recipe, key)) for each in params], dtype=object)
