"""The logistic loss, log(1 + exp(-y·score)). Since m = 1 - y·score, that is log(1 + exp(m - 1))."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from svmqp.data.arrays import Array
from svmqp.program.losses.loss import Loss


@dataclass(frozen=True)
class Logistic(Loss):
    def value(self, m: Array) -> Array:
        return np.logaddexp(0, m - 1)

    def slope(self, m: Array) -> Array:
        return expit(m - 1)

    def expression(self, m: Any) -> Any:
        import cvxpy

        return cvxpy.logistic(m - 1)
