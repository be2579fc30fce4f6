"""What the estimators share: scikit-learn's conventions for input, and prediction."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn import exceptions
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import check_is_fitted

from svmqp import errors
from svmqp.builders.arguments import as_target, require_aligned, row_weights
from svmqp.data.arrays import Array, as_floats
from svmqp.data.gaussians import Gaussians, is_lazy
from svmqp.data.tables.matching import largest_errors, matched, measured
from svmqp.data.weights import as_weights
from svmqp.display.words import counted
from svmqp.errors import InputError
from svmqp.training import Examples, Recipe, Training
from svmqp.training.recipe import is_precomputed

_RECIPE_FIELDS = frozenset(field.name for field in fields(Recipe))


class ConvergenceWarning(errors.ConvergenceWarning, exceptions.ConvergenceWarning):
    """Caught by a filter for svmqp's warning of this name, and by one for scikit-learn's."""


class Estimator(BaseEstimator):
    _input_tags: ClassVar[tuple[str, ...]] = ()  # those of scikit-learn's that are true of it

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        for name in self._input_tags:
            setattr(tags.input_tags, name, True)
        tags.input_tags.pairwise = is_precomputed(getattr(self, "kernel", None))
        return tags

    def __dask_tokenize__(self) -> bytes:
        """Dask would know a dataclass by its fields alone, and so take two fits for one."""
        return pickle.dumps(self)

    def __sklearn_is_fitted__(self) -> bool:
        return self._result is not None

    @property
    def _result(self) -> Any:
        """What `fit` made: a model, or a transformer's step."""
        return vars(self).get("model_") or vars(self).get("step_")

    def _recipe(self, **choices: Any) -> Recipe:
        """The parameters that a recipe has too, with `choices` in place of some."""
        own = {name: value for name, value in vars(self).items() if name in _RECIPE_FIELDS}
        if own["max_iter"] == -1:  # scikit-learn's way to say no limit
            own["max_iter"] = None
        return Recipe(
            regression=isinstance(self, RegressorMixin), warning=ConvergenceWarning, **own | choices
        )

    def _training_rows(self, X: Any) -> Gaussians:
        """`X` checked, with its width and its names noted."""
        data, self._schema = measured(_checked(X), keep_summaries=True)
        if is_lazy(data):
            raise InputError(
                "An estimator is fitted in memory. Compute X first, or state the problem on Dask, "
                "as in svmqp.solve(svmqp.ExpectedHinge(data, y))."
            )
        if not len(data):
            raise InputError("X has no rows; give it at least one.")
        self.n_features_in_ = data.shape[1]
        self._largest_errors = largest_errors(data)
        self._had_errors = not data.noise.exact
        self._names = data.feature_names
        self.__dict__.pop("feature_names_in_", None)
        if self._names:
            self.feature_names_in_ = np.array(self._names, dtype=object)
        return data

    def _new_rows(self, X: Any) -> Gaussians:
        """`X` checked, with its columns in the order of the training rows."""
        self._require_fitted()
        return matched(
            _checked(X),
            self.n_features_in_,
            self._names,
            self._largest_errors,
            type(self).__name__,
            schema=self._schema,
            needs_errors=self._had_errors and self._result.needs_errors,
        )

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():  # scikit-learn's check is slower than predicting a row
            check_is_fitted(self)


class Predictor(Estimator):
    """An estimator whose fit is a `Training`."""

    training_: Training
    _targets: Any  # a subclass's method, which checks y
    _input_tags: ClassVar[tuple[str, ...]] = ("sparse",)

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's label, or a regression's value."""
        data = self._new_rows(X)
        return self.model_.predict(data)

    @property
    def solutions_(self) -> list[Any]:
        """Each plane's solution, less its problem."""
        training = self._fitted
        return [training.answer(plane) for plane in range(len(training.batch))]

    @property
    def certificates_(self) -> list[Any]:
        """Each plane's certificate."""
        return [answer.certificate for answer in self.solutions_]

    @property
    def _fitted(self) -> Training:
        self._require_fitted()
        return self.training_

    def _examples(self, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> Examples:
        data = self._training_rows(X)
        n = len(data)
        if y is None:
            owner = type(self).__name__
            raise InputError(f"{owner} requires y to be passed, but the target y is None.")
        require_aligned(X, y=y, sample_weight=sample_weight, groups=groups)
        if np.asarray(y, dtype=object if isinstance(y, list) else None).ndim > 1:
            with as_input_error():
                column_or_1d(y, warn=True)  # for its warning, which scikit-learn asks for
        if groups is not None and np.shape(groups := np.asarray(groups)) != (n,):
            raise InputError(f"groups must have one entry per row, shape ({n},).")
        weights = as_weights(sample_weight, n)
        if "allow_nan" in self._input_tags and not sp.issparse(data.mean):
            blank = np.isnan(data.mean).all(axis=1)
            if 0 < (count := int(blank.sum())) < n:
                errors.warn([f"Left out: {counted(count, 'row')} with none of the features."])
                weights = as_weights(~blank * row_weights(weights, n), n)
        return Examples(data, self._targets(y, n), weights, groups)

    def _keep(self, training: Training) -> None:
        self.training_ = training
        self.model_ = replace(
            training.model,
            feature_names=self._names,
            uncertain=tuple(self._largest_errors),
            largest_errors=tuple(self._largest_errors.values()),
            schema=self._schema,
        )
        self.support_ = training.support
        if training.classes is None:
            self.n_iter_: Any = training.iterations
        else:
            self.n_iter_ = training.batch.iterations.copy()
            self.classes_ = training.classes


class Regressor(RegressorMixin, Predictor):
    _targets = staticmethod(as_target)

    def predict_interval(self, X: Any, level: float = 0.9) -> Array:
        """See `Model.predict_interval`. It takes held-out residuals, which `SVMRegressor` lacks."""
        data = self._new_rows(X)
        return self.model_.predict_interval(data, level)


def _checked(X: Any) -> Any:
    if isinstance(X, Gaussians | np.ma.MaskedArray) or hasattr(X, "columns"):
        return X  # scikit-learn's check would drop the errors, the mask or the names
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
        return X  # the check would find nothing, and is slower than predicting a row
    try:
        return check_array(X, accept_sparse="csr", ensure_all_finite=False)
    except ValueError as error:
        if "string" in str(error):
            as_floats(X, "X")  # names the cell that holds text
        raise InputError(str(error)) from None


@contextmanager
def as_input_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None
