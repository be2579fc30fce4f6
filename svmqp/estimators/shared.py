"""The parameters and the methods that a stated estimator and a searching one have in common.

The estimators are dataclasses, so that each parameter is declared once, and is stored untouched as
scikit-learn requires.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if

from svmqp.data.arrays import Array
from svmqp.data.labels import as_labels, distinct
from svmqp.errors import InputError
from svmqp.estimators.base import Predictor
from svmqp.training import Recipe


@dataclass(eq=False, repr=False, kw_only=True)
class Solving(Predictor):
    degree: int = 3
    coef0: float = 0.0
    penalty: Any = "l2"
    penalty_weights: Any = None
    problem: str = "auto"
    fit_intercept: bool = True
    backend: Any = "auto"
    tol: float = 1e-6
    max_iter: int | None = None
    time_limit: float | None = None


def _has_probabilities(classifier: Any) -> bool:
    calibrated = getattr(classifier, "probability", True)  # a search always is
    if not (calibrated or Recipe(loss=classifier.loss).loss_name == "logistic"):
        raise AttributeError(
            "predict_proba is not available when probability=False, but for loss='logistic'"
        )
    return True


@dataclass(eq=False, repr=False, kw_only=True)
class Labelling(ClassifierMixin, Predictor):
    loss: Any = "hinge"
    confidence: float = 0.9
    bound: str = "gaussian"
    class_weight: Any = None

    def decision_function(self, X: Any) -> Array:
        """As `SVC`'s: w·x + b, shape (n,), or for more than two classes (n, classes)."""
        data = self._new_rows(X)
        return self.model_.decision_function(data)

    def side_probability(self, X: Any) -> Array:
        """See `Model.side_probability`. It is not a class probability."""
        data = self._new_rows(X)
        return self.model_.side_probability(data)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. Labels may be bytes, as a FITS table's are."""
        return accuracy_score(as_text(y), as_text(self.predict(X)), sample_weight=sample_weight)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, shape (n, classes), calibrated or the logistic loss's own."""
        data = self._new_rows(X)
        if self.model_.calibration is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self.model_.predict_proba(data)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def _targets(self, y: Any, rows: int) -> NDArray[Any]:
        labels = as_labels(y, rows)
        if labels.dtype.kind == "O":
            labels = labels.astype(distinct(labels).dtype)
        if labels.dtype.kind == "f" and (labels != np.round(labels)).any():
            raise InputError(
                "Unknown label type: continuous. y has fractions, and a classifier takes classes; "
                "use SVMRegressor to predict a number."
            )
        return labels


def as_text(y: Any) -> Any:
    """Labels that are bytes, as FITS gives them, decoded for scikit-learn. Others are untouched."""
    labels = np.asarray(y)
    if labels.size and isinstance(labels.flat[0], bytes):
        return np.strings.decode(labels.astype(bytes), "latin-1")  # any bytes, in the same order
    return y
