"""The line or plane through data with errors on both axes, as a scikit-learn regressor."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from svmqp.builders.arguments import require_aligned
from svmqp.data.arrays import Array, as_floats, refuse_entries
from svmqp.errors import InputError, warn
from svmqp.estimators.base import Regressor
from svmqp.training import train


@dataclass(eq=False, repr=False, kw_only=True)
class LinearRelation(Regressor):
    """The linear relation between true values, from rows that were measured with errors.

    The features' errors do not flatten its slopes, and an outlying target hardly moves it. It has
    no penalty and nothing to tune. Each of its steps is a certified solve of Huber's loss.

    It takes at most 60 features. `predict` deconvolves a row that has errors, and the residuals
    behind `predict_interval` are leave-one-out.

    Parameters:

    - `backend`, `tol`, `max_iter`, `time_limit`: those of `solve`, for each step.

    Attributes:

    - `coef_`, `coef_std_`: the slopes and their standard errors, shape (d,), in the table's units.
      A column that the others determine has 0 ± 0, with a warning.
    - `intercept_`, `intercept_std_`: likewise, as numbers.
    - `scatter_`: the deviation of true targets about the plane, which no error bar accounts for. It
      and the standard errors are NaN unless there are more rows than coefficients.
    - `model_`: it takes raw rows, and can be saved.
    - `solutions_`, `certificates_`: the last step's.
    """

    backend: Any = "auto"
    tol: float = 1e-6
    max_iter: int | None = None
    time_limit: float | None = None

    _input_tags = "sparse", "allow_nan"

    def fit(
        self, X: Any, y: Any, y_std: Any = None, sample_weight: Any = None, y_corr: Any = None
    ) -> Self:
        """`y_std` is the targets' errors: one number, or one for each row.

        `y_corr` is their correlation with each feature's errors, shape (n, d), or (n,) if d is 1.
        Only the ratios of the `sample_weight` matter.
        """
        examples = self._examples(X, y, sample_weight)
        require_aligned(X, y_std=y_std, y_corr=y_corr)
        if y_std is not None:
            y_std = _within(y_std, "y_std", (len(examples), 1), 0, np.inf)[:, 0]
        if y_corr is not None:
            if y_std is None:
                raise InputError("y_corr correlates the errors y_std; give those too.")
            y_corr = _within(y_corr, "y_corr", examples.data.shape, -1, 1)
        examples = replace(examples, y_std=y_std, y_corr=y_corr)
        self._keep(train(examples, self._recipe(problem="relation")))
        plane: Any = self.model_.coefficients
        self.coef_, self.intercept_, self.coef_std_, self.intercept_std_ = plane
        if relation := self.model_.relation:
            self.scatter_ = relation.scatter
        else:
            self.scatter_ = self.intercept_std_ = np.nan
            self.coef_std_ = np.nan * self.coef_
        warn(self.training_.remarks)
        return self


def _within(given: Any, name: str, shape: tuple[int, int], low: float, high: float) -> Array:
    """One finite number from `low` to `high`, or one for each cell of `shape`."""
    values = as_floats(given, name)
    if values.ndim == 1:
        values = values[:, None]
    if values.shape not in ((), shape):
        raise InputError(f"{name} must be one number or have shape {shape}, not {np.shape(given)}.")
    values = np.broadcast_to(values, shape)
    remedy = f"Each must be a finite number from {low} to {high}."
    refuse_entries(values, lambda v: ~np.isfinite(v) | (v < low) | (v > high), name, remedy)
    return values
