"""Any classification problem of the family, as a scikit-learn classifier."""

from dataclasses import dataclass
from typing import Any

from svmqp.data.arrays import Array
from svmqp.errors import InputError
from svmqp.estimators.shared import Labelling
from svmqp.estimators.stated import Stated
from svmqp.training import Recipe


@dataclass(eq=False, repr=False, kw_only=True)
class SVMClassifier(Labelling, Stated):
    """A certified SVM for exact or Gaussian rows. On exact rows it matches `SVC`.

    It does not rescale X: put a `GaussianScaler` before it.

    Parameters
    ----------
    C : the weight of the loss against the penalty. Infinity gives the hard margin of the means.
    nu : in place of `C`, as in `NuSVC`: at most this share of the rows is inside the margin.
    kernel : "linear", "rbf", "poly", "precomputed", a `Kernel`, or a function of two tables.
    gamma, degree, coef0 : as in `SVC`, for "rbf" and "poly".
    loss : as in `SoftMargin`. "logistic" has `predict_proba` with no further fit.
    penalty, penalty_weights, bounds, constraints : those of `SoftMargin`, for each plane's w.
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

    nu: float | None = None
    multi_class: str = "ovo"
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    probability: bool = False

    def decision_function(self, X: Any) -> Array:
        """w·x + b, shape (n,). For more classes (n, classes), or with shape "ovo" (n, planes)."""
        if self.decision_function_shape == "ovo" and self._sign == -1:
            return -self.model_.scores(self._new_rows(X))
        return super().decision_function(X)

    def _recipe(self, **choices: Any) -> Recipe:
        if (shape := self.decision_function_shape) not in ("ovr", "ovo"):
            raise InputError(f"decision_function_shape must be 'ovr' or 'ovo', not {shape!r}.")
        return super()._recipe(**choices)
