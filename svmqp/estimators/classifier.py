"""The four problems as one scikit-learn classifier."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from svmqp.data.arrays import Array
from svmqp.estimators.base import Classifier
from svmqp.training import train


class SVMClassifier(Classifier):
    """A certified SVM for exact or Gaussian rows. On exact rows it matches `SVC`.

    It does not rescale X: put a `GaussianScaler` before it.

    Parameters
    ----------
    C : the weight of the loss against ½‖w‖². Infinity gives the hard margin of the means.
    kernel : "linear", "rbf", "poly", a `Kernel`, or a function of two tables of rows.
    gamma, degree, coef0 : as in `SVC`, for "rbf" and "poly".
    problem : "soft", "expected", "chance" or "hard". "auto" is the expected hinge if X has errors.
    noise_scale : multiplies the errors in the loss. 0 gives the plain SVM.
    confidence, bound : those of `ChanceConstrained`, for `problem="chance"`.
    class_weight : None, "balanced" or {label: weight}. It multiplies `sample_weight`.
    backend, tol, max_iter, time_limit : those of `solve`, for each pair of classes.
    warm_start : start from the previous fit.

    Attributes
    ----------
    model_ : the fitted `Model`, which can be saved.
    solutions_, certificates_, n_iter_ : one for each pair of classes.
    support_ : the rows that hold any of the planes, sorted.
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        kernel: Any = "linear",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        problem: str = "auto",
        noise_scale: float = 1.0,
        confidence: float = 0.9,
        bound: str = "gaussian",
        fit_intercept: bool = True,
        class_weight: Any = None,
        backend: str = "auto",
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.problem = problem
        self.noise_scale = noise_scale
        self.confidence = confidence
        self.bound = bound
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.backend = backend
        self.tol = tol
        self.max_iter = max_iter
        self.time_limit = time_limit
        self.warm_start = warm_start

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve one problem for each pair of classes."""
        data = self._training_rows(X)
        start = getattr(self, "training_", None) if self.warm_start else None
        self._keep(train(data, self._labels(y, len(data)), self._recipe(), sample_weight, start))
        return self

    @property
    def coef_(self) -> Array:
        """w for each pair of classes, shape (pairs, d), with `SVC`'s signs. A kernel has none."""
        return self._orientation * np.array([solution.w for solution in self.solutions_])

    @property
    def intercept_(self) -> Array:
        """b for each pair of classes, shape (pairs,), with the signs of `SVC`."""
        return self._orientation * np.array([solution.b for solution in self.solutions_])

    @property
    def _orientation(self) -> int:
        """With more than two classes, SVC puts a pair's earlier class on the positive side."""
        check_is_fitted(self)
        return 1 if len(self.classes_) == 2 else -1
