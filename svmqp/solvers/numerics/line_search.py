"""How far to go along a step: to where the slope has mostly gone, as in Wolfe's strong condition.

The objective is convex, so slopes bracket its minimum even when values differ only by rounding.
The penalty's nonsmooth part is taken at its chord, which is above it up to the step's end.
"""

from collections.abc import Callable

import numpy as np

from svmqp.data.arrays import EPS, Array
from svmqp.program.evaluation import Evaluation
from svmqp.solvers.run import Run

# The bracket shrinks to 0.7 at least every third trial, and usually a thousandfold.
_MAX_TRIALS = 40
# A sum over many terms is uncertain by this share.
_ROUNDING = 64 * EPS
# A length will do once the slope is down to this share of the first.
_FLAT = 0.4
# A step that is too short is lengthened by this factor, at most so many times.
_GROWTH, _MAX_GROWTHS = 2.5, 6
# A trial is within these shares of the bracket, and every third one at least the middle share in.
_NEAREST, _BOLD, _FARTHEST = 1e-3, 0.3, 0.9
# Tangents that cross this near the bracket's middle show a parabola, and not a kink.
_CENTRAL = 0.15


def line_search(
    evaluate: Callable[[float], Evaluation],
    here: Evaluation,
    step: Array,
    chord: float,
    may_lengthen: bool,
    run: Run,
) -> tuple[float, Evaluation]:
    """The length, which is 0 if the step leads nowhere, and what `evaluate` gives there."""
    first_slope = here.gradient @ step + chord
    left, left_slope, right, right_slope = 0.0, first_slope, np.inf, np.nan
    at_left, at_right, length = here, here, 1.0
    for trial in range(_MAX_TRIALS if first_slope < 0 else 0):
        there = evaluate(length)
        slope = np.dot(there.gradient, step) + chord
        lower = there.value <= here.value * (1 + _ROUNDING)
        if abs(slope) <= _FLAT * -first_slope and (lower or slope <= 0):
            return length, there
        if slope < 0:
            left, left_slope, at_left = length, slope, there
        else:
            right, right_slope, at_right = length, slope, there
        if run.out_of_time or (right == np.inf and (not may_lengthen or trial >= _MAX_GROWTHS)):
            break
        if right == np.inf:
            length *= _GROWTH
            continue
        # Where the two tangents cross: exact for one kink, and the middle for a parabola.
        width = right - left
        rise = at_right.smooth - at_left.smooth + chord * width
        share = (right_slope * width - rise) / ((right_slope - left_slope) * width)
        if abs(share - 0.5) < _CENTRAL:
            share = left_slope / (left_slope - right_slope)
        least = _NEAREST if trial % 3 < 2 else _BOLD
        length = left + width * np.clip(np.nan_to_num(share), least, _FARTHEST)
    return left, at_left
