"""Estimators that choose their own recipe by cross-validation."""

import copy
import inspect
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, replace
from itertools import zip_longest
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils.parallel import Parallel, delayed

from svmqp.errors import InputError, warn
from svmqp.estimators.base import Regressor, as_input_error
from svmqp.estimators.shared import Labelling, Solving, as_text
from svmqp.training import Examples, Grid, Recipe, Training, train
from svmqp.training.driver import search
from svmqp.training.race import Race


@dataclass(eq=False, repr=False)
class _Searching(Solving):
    Cs: Any = None
    _: KW_ONLY
    noise_scales: Any = None
    deconvolve: bool | str = "auto"
    error_features: bool | str = "auto"
    kernel: Any = "auto"
    gammas: Any = None
    cv: Any = None
    scoring: Any = None
    scale: bool = True
    n_jobs: int | None = None

    _input_tags = "sparse", "allow_nan"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Race the candidates, then refit the best. Rows of one group stay in one fold."""
        if isinstance(self.scoring, list | tuple | set | dict):
            raise InputError("scoring must be one score to choose by, not several.")
        examples = self._examples(X, y, sample_weight, groups)
        with as_input_error():
            check_scoring(self, self.scoring)
            cv = self.cv
            labels = as_text(examples.y)
            splitter = check_cv(cv, labels, classifier=is_classifier(self))
            if not isinstance(cv, Integral | None):
                cv = list(splitter.split(examples.data, labels, groups))
        grid = Grid(self.Cs, self.noise_scales, self.gammas, self.deconvolve, self.error_features)
        scorer = None if self.scoring is None else self._trial_score
        best, race = search(
            examples, self._recipe(fill=True), grid, cv, scorer=scorer, run_all=self._run_all
        )
        self._keep(race.calibrated(train(examples, best)))
        self._record(race)
        warn(self.training_.remarks)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """By `scoring`. Without one, the accuracy, or a regression's R²."""
        if self.scoring is None:
            return super().score(X, y, sample_weight)
        scorer = check_scoring(self, self.scoring)
        # A scorer may call `score` in its turn.
        unscored = copy.copy(self)
        unscored.scoring = None
        if hasattr(self, "classes_"):
            unscored.classes_ = as_text(self.classes_)
            unscored.model_ = replace(self.model_, classes=unscored.classes_)
        weighs = sample_weight is not None and _takes_weights(scorer)
        weights = {"sample_weight": sample_weight} if weighs else {}
        return scorer(unscored, X, as_text(y), **weights)

    def _trial_score(self, training: Training, held: Examples) -> float:
        trial = copy.copy(self)
        trial._keep(training)
        return trial.score(held.data, held.y, held.weights)

    def _run_all(self, job: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        return Parallel(self.n_jobs, require="sharedmem")(map(delayed(job), items))

    def _record(self, race: Race) -> None:
        self.best_index_ = race.entries.index(race.winner)
        self.best_params_ = race.winner.params
        self.best_score_ = race.winner.mean
        params = [entry.params for entry in race.entries]
        means = np.array([entry.mean for entry in race.entries])
        scores = np.array([*zip_longest(*(each.scores for each in race.entries), fillvalue=np.nan)])
        self.cv_results_ = {
            "candidate": np.array([entry.name for entry in race.entries]),
            "params": params,
            **{f"param_{key}": _column(params, key) for each in params for key in each},
            **{f"split{k}_test_score": row for k, row in enumerate(scores)},
            "mean_test_score": means,
            "std_test_score": np.ma.masked_invalid(scores).std(axis=0).filled(np.nan),
            "rank_test_score": rankdata(np.nan_to_num(-means, nan=np.inf), "min"),
        }


@dataclass(eq=False, repr=False, kw_only=True)
class SVMClassifierCV(_Searching, Labelling):
    """Pick the best of a short list of whole recipes by cross-validation, and calibrate it.

    The list runs from the plain SVM, through the expected hinge and deconvolved rows, to an RBF
    kernel on normal scores and error sizes. Losers are dropped early, and the simplest wins a tie.

    Parameters:

    - `Cs`, `noise_scales`, `gammas`: the values of `C`, `noise_scale` and `gamma` to try. By
      default each recipe has a few that suit it, and its C is divided by the mean sample weight.
      With `penalty=None` only C = 1 is tried. 0 is always among the noise scales, and is the only
      default for a kernel, a regression or over five classes. `gammas` are for standardised
      columns, so they leave out normal scores.
    - `kernel`: "auto" tries linear models and the RBF kernel, or only the former for sparse X,
      `penalty_weights` or a penalty other than "l2". Any kernel of `SVMClassifier` tries only that,
      at three values of gamma.
    - `deconvolve`: True, False, or "auto" to try both.
    - `error_features`: whether error sizes and missing-value flags are features: True, False, or
      "auto" to try both with the RBF kernel.
    - `cv`: as in scikit-learn. By default, five stratified folds, shuffled with a fixed seed. With
      `fit(X, y, groups=...)`, a group stays in one fold.
    - `loss`: as in `SVMClassifier`. By default the hinge, or if a class is rare the squared hinge.
    - `scoring`: as in scikit-learn. By default the accuracy, or if a class is rare the negative log
      loss. Rows count as they do in the loss. `score` uses a stated scorer too.
    - `scale`: False keeps the table's units, and leaves out normal scores.
    - `n_jobs`: how many recipes run at once. Each already uses every core where it can.

    The other parameters are those of `SVMClassifier`. `penalty_weights` and a `GroupLasso` act on
    the standardised columns, and cannot go with `error_features=True`. Dense rows go one against
    one, with `break_ties=True`. Sparse rows go one against the rest, both as they are and rescaled.

    Attributes:

    - `best_params_`, `best_score_`, `best_index_`, `cv_results_`: as in `GridSearchCV`. The column
      `candidate` names the recipes. A dropped one has NaN for the folds that it missed, and its
      mean is the leader's minus how far behind it was when dropped. `best_score_` is the best of
      many, and so a little optimistic.
    - `model_`: the winner, refitted to all rows. It takes raw rows, and can be saved. Its `w`
      applies after preprocessing, and its `coefficients` to the table's own columns.
    - `solutions_`, `certificates_`, `support_`: the winner's, as in `SVMClassifier`.
    """

    loss: Any = None


@dataclass(eq=False, repr=False, kw_only=True)
class SVMRegressorCV(_Searching, Regressor):
    """The search of `SVMClassifierCV`, for a numeric target in any units.

    Parameters:

    - `loss`: as in `SVMRegressor`. By name, its ε or δ is the median size of the residuals, and its
      quantile is the median. Unless a loss or `Cs` is stated, `LinearRelation` is tried first.
    - `Cs`: in y's units. The defaults follow y's deviation.
    - `scoring`: as in scikit-learn. By default R² with gross misses capped, or for a quantile its
      own loss.

    The other parameters and the attributes are those of `SVMClassifierCV`.
    """

    loss: Any = None


def _takes_weights(scorer: Any) -> bool:
    """A plain function of (estimator, X, y) is a scorer too, and is called without them."""
    parameters = inspect.signature(scorer).parameters.values()
    return any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters)


def _column(params: list[dict[str, Any]], key: str) -> Any:
    """One parameter of every candidate. One that does not set it has the recipe's default."""
    return np.array([each.get(key, getattr(Recipe, key)) for each in params], dtype=object)
