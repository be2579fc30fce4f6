"""How far a regression's predictions can be trusted: its intervals, and its training range."""

from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import stdtrit

from svmqp.data.arrays import Array, Mask, Matrix, extremes, with_cells
from svmqp.data.gaussians import Gaussians
from svmqp.errors import InputError
from svmqp.model.linear import is_size
from svmqp.model.steps.mean_filling import MeanFilling
from svmqp.records import record


@record
class Intervals:
    """Conformal prediction intervals, from the normalised residuals of held-out rows.

    A row's residual is measured in units of hypot(floor, spread), where the spread is what the
    row's own errors and missing values give its prediction. A new row's is below the k-th of the m
    sorted `residuals` with probability k / (m + 1).

    Errors are dear to carry through a kernel, and normal scores drop them. Such a model takes its
    spreads from a plane with its typical `slopes`, in which a missing value has its column's
    deviation as its error. Both have shape (d,).
    """

    residuals: Array
    floor: float
    slopes: Any = None
    deviations: Any = None

    def __post_init__(self) -> None:
        if np.ndim(self.residuals) != 1 or len(self.residuals) < 2 or not is_size(self.floor):
            raise InputError("Intervals need two or more residuals, and a floor of at least 0.")

    def fit_width(self, d: int) -> bool:
        return self.slopes is None or np.shape(self.slopes) == np.shape(self.deviations) == (d,)

    def spread(self, model: Any, data: Gaussians) -> Array:
        if self.slopes is None:
            return model.assess(data).spread
        return MeanFilling(self.deviations, self.deviations)(data).spread(self.slopes)

    def offsets(self, model: Any, data: Gaussians, level: float) -> Array:
        """From each row's prediction to the ends of its interval, shape (n, 2)."""
        if not (isinstance(level, Real) and 0 < level < 1):
            raise InputError(f"level must lie between 0 and 1, as 0.9 does, not {level!r}.")
        m = len(self.residuals)
        upper = (1 + level) / 2
        ends = np.quantile(self.residuals, [1 - upper, upper], method="weibull")
        # Past the last residual there are no ranks to go by, so the tails are taken as Student's.
        stretch = max(1, stdtrit(m, upper) / stdtrit(m, m / (m + 1)))
        ends += (stretch - 1) * (ends - ends.mean())
        return np.outer(np.hypot(self.floor, self.spread(model, data)), ends)


def range_of(X: Matrix) -> Array:
    """Each column's least and greatest value, shape (2, d). Both are 0 if it has none."""
    if sp.issparse(X):
        return sp.vstack([X.nanmin(axis=0), X.nanmax(axis=0)]).toarray()
    return np.nan_to_num(extremes(X))


def outside(X: Matrix, ends: Array) -> Mask:
    """Whether each row has a value beyond its column's `ends`."""

    def beyond(values: Any, columns: Any = ...) -> Any:
        low, high = ends[:, columns]
        return (values < low) | (values > high)

    if not sp.issparse(X):
        return beyond(X).any(axis=1)
    # Count the columns in which 0 is outside, and correct that for each stored value.
    change = with_cells(X, 1.0 * beyond(X.data, X.indices) - beyond(0, X.indices))
    return change.sum(axis=1) > -beyond(0).sum()
