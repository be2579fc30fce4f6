"""What the first-order methods on a quadratic program's dual share."""

import numpy as np

from svmqp.data.arrays import Array
from svmqp.program import Program
from svmqp.solvers.run import Run


def starting_multipliers(program: Program, run: Run) -> Array:
    """The warm start's α, or zero."""
    block, start = program.block, run.start
    if start is None or start.multipliers is None:
        return np.zeros(len(block.y))
    alpha = program.to_alpha(start.multipliers(block))
    if program.hard and alpha.any():  # at the optimum, Σα = w·∇R
        alpha *= start.w @ program.penalty.subgradient(start.w) / alpha.sum()
    return np.clip(alpha, 0, program.caps)


def best_intercept(program: Program, m: Array) -> float:
    """The b that minimises the plain hinge, given each term's shortfall at b = 0."""
    if not program.intercept:
        return 0.0
    y, weight = program.block.y, program.block.weight
    if program.hard:
        return float(m[y > 0].max() - m[y < 0].max()) / 2
    # The loss's slope in b starts at minus the positive terms' weight, and each kink adds one's.
    order = np.argsort(y * m)
    turn = np.searchsorted(np.cumsum(weight[order]), weight[y > 0].sum())
    return float((y * m)[order[min(turn, len(m) - 1)]])
