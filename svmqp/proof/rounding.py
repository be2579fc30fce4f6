"""Bounds on the rounding of the proof's own sums. Each takes numbers, or arrays of them."""

from typing import Any

import numpy as np

from svmqp.data.arrays import EPS, TINY
from svmqp.errors import SvmqpError

# Covers the rounding of sums of non-negative terms, and of the special functions.
RELATIVE_ALLOWANCE = 64 * EPS
# The relative error of a sum in doubled precision.
DOUBLED_SUMMING_ERROR = 16 * EPS**2
# Special functions and quadrature are trusted, not bounded. They cannot cross the bounds this far.
_CROSSED = 1e-10


def score_error(terms: Any, size: Any) -> Any:
    """The error of a shortfall of `terms` products, whose parts add up to at most `size`."""
    return (terms + 3) * EPS / 2 * size


def summing_error(depth: Any) -> Any:
    """The relative error of a sum whose terms go through `depth` roundings."""
    return (depth + 4) * EPS


def ridge_allowance(error: Any, reach: Any, radius: Any, ridge: float = 1.0) -> Any:
    """How far the conjugate of a penalty with this ridge can rise, if v = Σαyx is inexact.

    `error` bounds the sum of the errors in the α. `radius` bounds ‖x‖, and `reach` bounds |x|·|u|
    for the u that attains the conjugate.
    """
    return error * reach + (error * radius) ** 2 / (2 * ridge)


def outward(lower: Any, upper: Any, least: float = 0.0) -> tuple[Any, Any]:
    """The bounds moved apart by their last allowance. No objective is under `least`.

    One that is not a number proves nothing.
    """
    lower = np.where((lower > least) & (lower < np.inf), lower, least)
    upper = np.fmin(upper, np.inf)
    return lower - RELATIVE_ALLOWANCE * abs(lower), upper + RELATIVE_ALLOWANCE * abs(upper)


def uncrossed(lower: Any, upper: Any, floor: float = 0.0) -> Any:
    """The lower bound. One that is above the upper bound is a fault, and raises."""
    if np.any(lower > upper + _CROSSED * abs(upper) + _CROSSED**0.5 * floor):
        raise SvmqpError(
            f"The lower bound {np.max(lower):.12g} is above the objective {np.min(upper):.12g}, so "
            "nothing is proved. If the loss, the penalty or the kernel is your own, it is not "
            "convex, or its methods disagree with each other. Otherwise please report this."
        )
    return np.minimum(lower, upper)


def relative_gap(lower: float, upper: float, floor: float = 0.0) -> float:
    """(upper - lower) / max(|upper|, floor), and infinite while no feasible point is known."""
    if not upper < np.inf:
        return np.inf
    return (upper - lower) / max(abs(upper), floor, TINY) if upper > lower else 0.0
