"""The regression problems, as a scikit-learn regressor."""

from dataclasses import dataclass
from typing import Any

from svmqp.estimators.base import Regressor
from svmqp.estimators.stated import Stated


@dataclass(eq=False, repr=False, kw_only=True)
class SVMRegressor(Regressor, Stated):
    """Certified regression on exact or Gaussian rows. By default, on exact rows it is `SVR`.

    It rescales neither X nor y: `C`, `epsilon` and `delta` are in y's units.

    Parameters:

    - `loss`: "epsilon_insensitive", "squared_epsilon_insensitive", "squared" for r²/2, "huber",
      "quantile", or any loss of `Regression`.
    - `epsilon`: for the first two, residuals up to this size cost nothing.
    - `delta`: for "huber", the residual at which the loss turns from a square to a line.
    - `quantile`: for "quantile", the share of the targets that is to lie below the fit.
    - `problem`: "soft" uses the means, and "expected" averages the loss over the errors. "auto" is
      "soft", since the expected loss flattens slopes. `LinearRelation` corrects for the errors.

    The other parameters and the attributes are those of `SVMClassifier`.
    """

    epsilon: float = 0.1
    delta: float = 1.0
    quantile: float = 0.5
    loss: Any = "epsilon_insensitive"
