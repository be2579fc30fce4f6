"""The regression problems, as a scikit-learn regressor."""

from dataclasses import dataclass
from typing import Any

from svmqp.estimators.base import Regressor
from svmqp.estimators.stated import Stated
from svmqp.program.losses import SQUARED_HINGE, EpsilonInsensitive, Loss
from svmqp.training import Recipe


class _SquaredEpsilonInsensitive(EpsilonInsensitive):
    @property
    def side(self) -> Loss:
        return SQUARED_HINGE

    def formula(self, r: str) -> str:
        return f"{super().formula(r)}²"


_NAMED_LOSSES = {
    "epsilon_insensitive": EpsilonInsensitive,
    "squared_epsilon_insensitive": _SquaredEpsilonInsensitive,
}


@dataclass(eq=False, repr=False, kw_only=True)
class SVMRegressor(Regressor, Stated):
    """Certified support vector regression on exact or Gaussian rows. On exact rows it is `SVR`.

    It rescales neither X nor y: `C` and `epsilon` are in y's units.

    Parameters
    ----------
    epsilon : residuals up to this size cost nothing, for the two named losses.
    loss : "epsilon_insensitive", "squared_epsilon_insensitive", or any loss of `Regression`, such
        as `Quantile(0.9)`.
    problem : "soft" uses the means, and "expected" averages the loss over the errors. "auto" is
        the latter if X has errors.

    The other parameters and the attributes are those of `SVMClassifier`.
    """

    epsilon: float = 0.1
    loss: Any = "epsilon_insensitive"

    def _recipe(self, **choices: Any) -> Recipe:
        named = _NAMED_LOSSES.get(self.loss) if isinstance(self.loss, str) else None
        loss = named(self.epsilon) if named else self.loss or EpsilonInsensitive(self.epsilon)
        return super()._recipe(regression=True, loss=loss, **choices)
