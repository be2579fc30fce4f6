"""Any classification problem of the family, as a scikit-learn classifier."""

from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from svmqp.data.arrays import Array
from svmqp.errors import InputError
from svmqp.estimators.base import Classifier
from svmqp.estimators.stated import Stated
from svmqp.training import Examples, Training, calibrated, train


def _has_probabilities(classifier: Any) -> bool:
    if not classifier.probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class SVMClassifier(Classifier, Stated):
    """A certified SVM for exact or Gaussian rows. On exact rows it matches `SVC`.

    It does not rescale X: put a `GaussianScaler` before it.

    Parameters
    ----------
    C : the weight of the loss against the penalty. Infinity gives the hard margin of the means.
    kernel : "linear", "rbf", "poly", "precomputed", a `Kernel`, or a function of two tables.
    gamma, degree, coef0 : as in `SVC`, for "rbf" and "poly".
    loss, penalty, constraints : those of `SoftMargin`. Constraints hold for each plane's w.
    problem : "soft", "expected", "chance" or "hard". "auto" is the expected hinge if X has errors.
    noise_scale : multiplies the errors in the loss. 0 gives the plain SVM.
    confidence, bound : those of `ChanceConstrained`, for `problem="chance"`.
    class_weight : None, "balanced" or {label: weight}. It multiplies `sample_weight`.
    multi_class : "ovo" for a plane between each pair of classes, as in `SVC`, or "ovr" for one
        between each class and the rest, as in `LinearSVC`.
    decision_function_shape, break_ties : as in `SVC`.
    probability : also fit five folds, whose held-out scores calibrate `predict_proba`.
    backend, tol, max_iter, time_limit : those of `solve`, for each plane.
    warm_start : start from the previous fit.
    verbose : show progress.
    random_state, shrinking, cache_size, dual, intercept_scaling : taken, so that code written
        for scikit-learn runs, and unused: the optimum depends on none of them.

    Attributes
    ----------
    model_ : the fitted `Model`, which can be saved.
    solutions_, certificates_, n_iter_ : one for each plane.
    coef_, intercept_, support_, support_vectors_, dual_coef_, n_support_ : as in `SVC`.
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        kernel: Any = "linear",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        loss: Any = "hinge",
        penalty: Any = "l2",
        constraints: Any = None,
        problem: str = "auto",
        noise_scale: float = 1.0,
        confidence: float = 0.9,
        bound: str = "gaussian",
        fit_intercept: bool = True,
        class_weight: Any = None,
        multi_class: str = "ovo",
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        probability: bool = False,
        backend: Any = "auto",
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        verbose: bool | int = False,
        random_state: Any = None,
        shrinking: bool = True,
        cache_size: float = 200,
        dual: bool | str = "auto",
        intercept_scaling: float = 1,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.loss = loss
        self.penalty = penalty
        self.constraints = constraints
        self.problem = problem
        self.noise_scale = noise_scale
        self.confidence = confidence
        self.bound = bound
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.multi_class = multi_class
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.probability = probability
        self.backend = backend
        self.tol = tol
        self.max_iter = max_iter
        self.time_limit = time_limit
        self.warm_start = warm_start
        self.verbose = verbose
        self.random_state = random_state
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.dual = dual
        self.intercept_scaling = intercept_scaling

    def decision_function(self, X: Any) -> Array:
        """w·x + b, shape (n,). For more classes (n, classes), or with shape "ovo" (n, planes)."""
        if self.decision_function_shape == "ovo" and self._sign == -1:
            return -self.model_.scores(self._new_rows(X))
        return super().decision_function(X)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, shape (n, classes)."""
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

    def _train(self, examples: Examples, start: Training | None) -> Training:
        if (shape := self.decision_function_shape) not in ("ovr", "ovo"):
            raise InputError(f"decision_function_shape must be 'ovr' or 'ovo', not {shape!r}.")
        recipe = self._recipe(progress=bool(self.verbose))
        training = train(examples.data, examples.y, recipe, examples.weights, start, warn=False)
        return calibrated(training, examples, recipe) if self.probability else training
