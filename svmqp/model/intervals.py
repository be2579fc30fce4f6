"""How far a regression's predictions can be trusted: its intervals, and its training range."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
import scipy.sparse as sp
from scipy.special import stdtrit

from svmqp.data.arrays import Array, Mask, Matrix
from svmqp.errors import InputError


@dataclass(frozen=True, eq=False)
class Intervals:
    """Conformal prediction intervals, with normalised residuals (Lei and others 2018, section 5.2).

    A row's residual is measured in units of hypot(floor, spread), where the spread is what the
    row's own errors and missing values give its prediction. A new row's is below the k-th of the m
    sorted `residuals` with probability k / (m + 1).

    A model that is not linear takes its spreads from a plane with these `slopes`, shape (d,).
    """

    residuals: Array
    floor: float
    slopes: Array | None = None

    def offsets(self, spread: Array, level: float) -> Array:
        """From each row's prediction to the ends of its interval, shape (n, 2)."""
        if not (isinstance(level, Real) and 0 < level < 1):
            raise InputError(f"level must lie between 0 and 1, as 0.9 does, not {level!r}.")
        m, upper = len(self.residuals), (1 + level) / 2
        ends = np.quantile(self.residuals, [1 - upper, upper], method="weibull")
        # Past the last residual there are no ranks to go by, so the tails are taken as Student's.
        stretch = max(1, stdtrit(m, upper) / stdtrit(m, m / (m + 1)))
        ends += (stretch - 1) * (ends - ends.mean())
        return np.outer(np.hypot(self.floor, spread), ends)


def range_of(X: Matrix) -> Array:
    """Each column's least and greatest value, shape (2, d). Both are 0 if it has none."""
    if sp.issparse(X):
        return sp.vstack([X.nanmin(axis=0), X.nanmax(axis=0)]).toarray()
    return np.nan_to_num([np.fmin.reduce(X), np.fmax.reduce(X)])


def outside(X: Matrix, low: Array, high: Array) -> Mask:
    """Whether each row has a value below `low` or above `high`."""
    if not sp.issparse(X):
        return ((low > X) | (high < X)).any(axis=1)
    # Count the columns in which 0 is outside, and correct that for each stored value.
    at_zero, change = (low > 0) | (high < 0), X.copy()
    change.data = (
        1.0 * ((low[X.indices] > X.data) | (high[X.indices] < X.data)) - at_zero[X.indices]
    )
    return change.sum(axis=1) > -at_zero.sum()
