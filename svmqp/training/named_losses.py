"""The losses of a residual that the estimators and the command line take by name."""

from typing import Any

from svmqp.program.losses import SQUARED_HINGE, EpsilonInsensitive, Huber, Loss, Quantile, Squared


class SquaredEpsilonInsensitive(EpsilonInsensitive):
    """max(0, |r| - ε)², as in `LinearSVR`."""

    @property
    def side(self) -> Loss:
        return SQUARED_HINGE

    def formula(self, r: str) -> str:
        return f"{super().formula(r)}²"


_TUBE = {"epsilon": EpsilonInsensitive().epsilon}
# Each loss's class, and the fields of a `Recipe` that it is built from, with their defaults.
REGRESSION_LOSSES: dict[str, tuple[Any, dict[str, float]]] = {
    "epsilon_insensitive": (EpsilonInsensitive, _TUBE),
    "squared_epsilon_insensitive": (SquaredEpsilonInsensitive, _TUBE),
    "squared": (Squared, {}),
    "huber": (Huber, {"delta": 1.0}),
    "quantile": (Quantile, {"quantile": 0.5}),
}
