"""Programs a hair away from the user's, to solve when rounding alone keeps the gap open.

Their answers are judged on the user's own program, like any other candidate.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from svmqp.data.arrays import EPS
from svmqp.data.samples import Block
from svmqp.program import Program
from svmqp.proof.bounds import Bounds

# Clearances in units of the last digit of a score: what rounding (w, b) costs, and what restoring
# the constraints may.
_CLEARANCES = (0.5, 16.0)


def nudged(program: Program, best: Bounds, tol: float) -> Iterator[Program]:
    if best.gap <= tol or program.hard or not (program.in_memory and program.explicit):
        return
    point, margin = best.candidate, program.samples.margin
    if program.piecewise_linear and margin:
        # A large C charges dearly for terms that rounding leaves on the wrong side of their kinks.
        digit = EPS * (program.samples.summary.extent.reach(point.w) + abs(point.b))
        for clearance in digit * np.array(_CLEARANCES):
            if 0 < clearance < tol**0.5 * abs(margin):
                yield replace(
                    program, samples=program.samples.transformed(partial(_cleared, clearance))
                )
    if program.penalty.ridge < 1:
        # A norm's multipliers lie on the edge of its dual ball, and rounding that pushes them out
        # costs its share of the whole objective. Moving them inside costs a share of the penalty.
        relief = min(0.5, np.divide(tol / 4 * best.upper, program.penalty.value(point.w)))
        if relief > tol:
            yield replace(program, C=program.C / (1 - relief))


def _cleared(clearance: float, block: Block) -> Block:
    return replace(block, margin=block.margin + clearance)
