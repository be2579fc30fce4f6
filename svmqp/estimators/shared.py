"""The parameters and the methods that a stated estimator and a searching one have in common.

The estimators are dataclasses, so that each parameter is declared once, and is stored untouched as
scikit-learn requires.
"""

import pickle
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if

from svmqp.data.arrays import Array
from svmqp.estimators.base import Classifier, Predictor


@dataclass(eq=False, repr=False, kw_only=True)
class Solving(Predictor):
    degree: int = 3
    coef0: float = 0.0
    penalty: Any = "l2"
    problem: str = "auto"
    fit_intercept: bool = True
    backend: Any = "auto"
    tol: float = 1e-6
    max_iter: int | None = None
    time_limit: float | None = None

    def __dask_tokenize__(self) -> bytes:
        """Dask would know a dataclass by its fields alone, and so take two fits for one."""
        return pickle.dumps(self)


def _has_probabilities(classifier: Any) -> bool:
    if not getattr(classifier, "probability", True):  # a search always has them
        raise AttributeError("predict_proba is not available when probability=False")
    return True


@dataclass(eq=False, repr=False, kw_only=True)
class Labelling(Classifier):
    loss: Any = "hinge"
    confidence: float = 0.9
    bound: str = "gaussian"
    class_weight: Any = None

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        return accuracy_score(as_text(y), as_text(self.predict(X)), sample_weight=sample_weight)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, shape (n, classes), calibrated on held-out scores."""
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


def as_text(y: Any) -> Any:
    """Labels that are bytes, as FITS gives them, decoded for scikit-learn. Others are untouched."""
    labels = np.asarray(y)
    if labels.size and isinstance(labels.flat[0], bytes):
        return np.strings.decode(labels.astype(bytes), "latin-1")  # any bytes, in the same order
    return y
