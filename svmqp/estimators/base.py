"""What the estimators share: scikit-learn's conventions for input, and prediction."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import check_is_fitted

from svmqp.data.arrays import Array, as_floats
from svmqp.data.gaussians import Gaussians, is_lazy
from svmqp.data.labels import as_labels, distinct
from svmqp.data.tables.matching import largest_errors, matched, measured
from svmqp.errors import InputError
from svmqp.training import Recipe, Training


class Estimator(BaseEstimator):
    @property
    def _needs_errors(self) -> bool:
        """Whether a frame must come with the error columns that training had."""
        fitted = getattr(self, "model_", None) or getattr(self, "step_", None)
        return getattr(fitted, "needs_errors", False)

    def _training_rows(self, X: Any) -> Gaussians:
        """`X` checked, with its width and its names noted."""
        data, self._schema = measured(_checked(X))
        if is_lazy(data):
            raise InputError(
                "An estimator is fitted in memory. Compute X first, or state the problem on Dask, "
                "as in svmqp.solve(svmqp.ExpectedHinge(data, y))."
            )
        if not len(data):
            raise InputError("X has no rows; give it at least one.")
        self.n_features_in_, self._largest_errors = data.shape[1], largest_errors(data)
        if data.feature_names:
            self.feature_names_in_ = np.array(data.feature_names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return data

    def _new_rows(self, X: Any) -> Gaussians:
        """`X` checked, with its columns in the order of the training rows."""
        check_is_fitted(self)
        names = tuple(getattr(self, "feature_names_in_", ())) or None
        owner = type(self).__name__
        return matched(
            _checked(X),
            self.n_features_in_,
            names,
            self._largest_errors,
            owner,
            schema=self._schema,
            needs_errors=self._needs_errors,
        )


class Classifier(ClassifierMixin, Estimator):
    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's label."""
        data = self._new_rows(X)
        return self.model_.predict(data)

    def decision_function(self, X: Any) -> Array:
        """As `SVC`'s: w·x + b, shape (n,), or for more than two classes (n, classes)."""
        data = self._new_rows(X)
        return self.model_.decision_function(data)

    def side_probability(self, X: Any) -> Array:
        """See `Model.side_probability`. It is not a class probability."""
        data = self._new_rows(X)
        return self.model_.side_probability(data)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _labels(self, y: Any, rows: int) -> NDArray[Any]:
        if y is None:
            raise InputError("A classifier requires y to be passed, but the target y is None.")
        if np.asarray(y, dtype=object if isinstance(y, list) else None).ndim > 1:
            with as_input_error():
                column_or_1d(y, warn=True)  # for its warning, which scikit-learn asks for
        labels = as_labels(y, rows)
        if labels.dtype.kind == "O":
            labels = labels.astype(distinct(labels).dtype)
        if labels.dtype.kind == "f" and (labels != np.round(labels)).any():
            raise InputError(
                "Unknown label type: continuous. y has fractions, and a classifier takes classes; "
                "use SVMRegressor to predict a number."
            )
        return labels

    def _recipe(self, **choices: Any) -> Recipe:
        """The parameters that a recipe has too, with `choices` in place of some."""
        known = {field.name for field in fields(Recipe)}
        own = {name: value for name, value in self.get_params().items() if name in known}
        return Recipe(**(own | choices))

    def _keep(self, training: Training) -> None:
        self.model_ = replace(training.model, schema=self._schema)
        self.training_ = training
        self.classes_ = training.classes
        self.support_ = training.support
        self.solutions_ = list(training.answers)
        self.certificates_ = [answer.certificate for answer in training.answers]
        self.n_iter_ = np.array([answer.stats.iterations for answer in training.answers])


def _checked(X: Any) -> Any:
    if isinstance(X, Gaussians | np.ma.MaskedArray) or hasattr(X, "columns"):
        return X  # scikit-learn's check would drop the errors, the mask or the names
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
