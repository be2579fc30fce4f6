"""Losses of a residual r = target - score. Each is two terms: one for r < 0, and one for r > 0."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real

import numpy as np

from svmqp.data.arrays import as_positive
from svmqp.errors import InputError
from svmqp.program.losses.hinge import Hinge
from svmqp.program.losses.loss import Loss
from svmqp.program.losses.squared import HuberHinge


class RegressionLoss:
    """costs[0] · side(-r - tube) + costs[1] · side(r - tube)."""

    @property
    def side(self) -> Loss:
        return Hinge()

    @property
    def tube(self) -> float:
        return 0.0

    @property
    def costs(self) -> tuple[float, float]:
        return 1.0, 1.0

    @property
    def settings(self) -> dict[str, float]:
        """The symbols of the formula, with their values."""
        return {}

    def formula(self, r: str) -> str:
        """The loss of an exact residual, in symbols."""
        return f"[{self.side.formula(r, None)} + {self.side.formula(f'-({r})', None)}]"


@dataclass(frozen=True)
class EpsilonInsensitive(RegressionLoss):
    """max(0, |r| - ε), the loss of support vector regression. ε is in the target's units."""

    epsilon: float = 0.1

    def __post_init__(self) -> None:
        if not isinstance(self.epsilon, Real) or not 0 <= self.epsilon < np.inf:
            raise InputError(f"epsilon must be finite and at least 0, not {self.epsilon!r}.")

    @property
    def tube(self) -> float:
        return float(self.epsilon)

    @property
    def settings(self) -> dict[str, float]:
        return {"ε": self.tube}

    def formula(self, r: str) -> str:
        return f"max(0, |{r}| - ε)"


@dataclass(frozen=True)
class Quantile(RegressionLoss):
    """max(q r, (q - 1) r), the pinball loss. A share q of the targets ends below the fit."""

    q: float

    def __post_init__(self) -> None:
        if not isinstance(self.q, Real) or not 0 < self.q < 1:
            raise InputError(f"q must be above 0 and below 1, such as 0.9, not {self.q!r}.")

    @property
    def costs(self) -> tuple[float, float]:
        return 1 - float(self.q), float(self.q)

    @property
    def settings(self) -> dict[str, float]:
        return {"q": float(self.q)}

    def formula(self, r: str) -> str:
        return f"max(q({r}), (q - 1)({r}))" if " " in r else f"max(q {r}, (q - 1) {r})"


@dataclass(frozen=True)
class Huber(RegressionLoss):
    """r²/2 up to |r| = δ, and then δ(|r| - δ/2). δ is in the target's units."""

    delta: float

    def __post_init__(self) -> None:
        as_positive(self.delta, "delta")

    @property
    def side(self) -> Loss:
        return HuberHinge(float(self.delta), softness=1.0)

    @property
    def settings(self) -> dict[str, float]:
        return {"δ": float(self.delta)}

    def formula(self, r: str) -> str:
        return f"huber({r}, δ)"


@dataclass(frozen=True)
class Squared(RegressionLoss):
    """r²/2, which gives least squares, ridge regression and the lasso."""

    @property
    def side(self) -> Loss:
        return HuberHinge(np.inf, softness=1.0)

    def formula(self, r: str) -> str:
        return f"½({r})²" if " " in r else f"½{r}²"


@dataclass(frozen=True)
class Mirrored(RegressionLoss):
    """loss(r) + loss(-r), for a `Loss` of one's own."""

    loss: Loss

    @property
    def side(self) -> Loss:
        return self.loss
