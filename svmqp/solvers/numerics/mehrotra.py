"""One step of Mehrotra's predictor-corrector method, for any system of KKT equations.

The system has pairs of positive variables, a multiplier and a slack, whose products must vanish.
The textbook method aims all products at one μ. Here each aims at μ times its own `share`, so that
a row of weight 2 moves as two rows would.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from svmqp.data.arrays import TINY, Array

# A step stops this share of the way to the nearest zero.
_TO_BOUNDARY = 0.995

# The wanted change in the products ↦ Newton's step in the free variables, and in the positive ones.
Direction: TypeAlias = Callable[[Array], tuple[Array, Array]]


def predictor_corrector(direction: Direction, positive: Array, share: Any) -> tuple[Array, Array]:
    """The changes to make in the free and the positive variables.

    `positive` has shape (4, n): two rows of multipliers, and then their two rows of slacks.
    """
    products = positive[:2] * positive[2:]
    duality = products.sum()

    # Predict: where would the step to μ = 0 end?
    change = direction(-products)[1]
    ahead = positive + min(1.0, _room(positive, change)) * change
    mu = (np.vdot(ahead[:2], ahead[2:]) / duality) ** 3 * duality / (2 * np.sum(share))

    # Correct: aim at that μ, allowing for the curvature that the prediction showed.
    free, change = direction(mu * share - products - change[:2] * change[2:])
    length = min(1.0, _TO_BOUNDARY * _room(positive, change))
    return length * free, length * change


def _room(positive: Array, change: Array) -> float:
    """The longest step that keeps every entry positive."""
    return float(1 / max(-(change / positive).min(), TINY))
