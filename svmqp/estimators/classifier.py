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

    It does not rescale X: put a `GaussianScaler` before it. Labels may be numbers, text or bytes,
    which a scorer sees as text. A row of weight 0 is left out, as is a class of only such rows.

    Parameters:

    - `C`: the weight of the loss against the penalty. Infinity gives the hard margin of the means,
      and `NotSeparableError` if there is none.
    - `nu`: in place of `C`, as in `NuSVC`: at most this share of the rows is inside the margin. It
      uses the means, and takes no other loss, penalty or constraint. It may be at most twice the
      smaller class's share of the weight, in each binary problem.
    - `kernel`: "linear", "rbf", "poly", "precomputed", a `Kernel`, or a function of two tables.
    - `gamma`, `degree`, `coef0`: as in `SVC`, for "rbf" and "poly".
    - `loss`: as in `SoftMargin`. "logistic" has `predict_proba` with no further fit.
    - `penalty`, `penalty_weights`, `bounds`, `constraints`: those of `SoftMargin`, for each
      hyperplane's w, whose positive side is the later class. A hard margin takes the last two as
      well. In a `Pipeline` they refer to the columns that reach the estimator. A kernel takes only
      "l2".
    - `problem`: "soft", "expected", "chance" or "hard". "auto" is the expected hinge if X has
      errors.
    - `noise_scale`: multiplies the errors in the loss. 0 gives the plain SVM.
    - `confidence`, `bound`: those of `ChanceConstrained`, for `problem="chance"`.
    - `class_weight`: None, "balanced" or {label: weight}. It multiplies `sample_weight`.
    - `multi_class`: "ovo" for one against one, as in `SVC`, up to 500 classes. "ovr" for one
      against the rest, as in `LinearSVC`, up to 10,000; it suits sparse text.
    - `decision_function_shape`, `break_ties`: as in `SVC`.
    - `probability`: also fit five folds, whose held-out scores calibrate `predict_proba`.
    - `backend`, `tol`, `max_iter`, `time_limit`: those of `solve`, for each hyperplane.
    - `fit_intercept`: whether there is an intercept, which is never penalised.
    - `warm_start`: start from the previous fit.
    - `verbose`: show progress.
    - `random_state`, `shrinking`, `cache_size`, `dual`, `intercept_scaling`: taken, so that code
      written for scikit-learn runs, and unused: the optimum depends on none of them.

    Attributes:

    - `model_`: the fitted `Model`, which can be saved.
    - `solutions_`, `certificates_`, `n_iter_`: one for each hyperplane. These solutions have no
      `problem` and no `kkt()`, which would need the rows.
    - `coef_`, `intercept_`, `support_`, `support_vectors_`, `dual_coef_`, `n_support_`: as in
      `SVC`. `coef_` is sparse for the pairs of many classes of sparse rows. A linear model has no
      `support_vectors_` once pickled, or if there are over 20,000; nor has a model whose loss uses
      the errors. Use `X[support_]`.
    - `classes_`, `feature_names_in_`, `n_features_in_`: as in scikit-learn.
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
