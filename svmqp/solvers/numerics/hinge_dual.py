"""What the first-order methods on the hinge's dual share."""

import numpy as np

from svmqp.data.arrays import Array
from svmqp.program import Program
from svmqp.solvers.run import Run


def starting_multipliers(program: Program, run: Run) -> Array:
    """The warm start's α, or zero."""
    block, start = program.block, run.start
    if start is None or start.multipliers is None:
        return np.zeros(len(block.y))
    alpha = program.alpha_scale * block.weight * start.multipliers(block)
    if program.hard and alpha.any():  # at the optimum, Σα = ‖w‖²
        alpha *= start.w @ start.w / alpha.sum()
    return np.minimum(alpha, program.C * block.weight)


def project_multipliers(program: Program, target: Array) -> Array:
    """The nearest α with 0 ≤ α ≤ cost and Σαy = 0, which is some clip(target - shift·y)."""
    y, cost = program.block.y, program.C * program.block.weight
    if not program.intercept:
        return np.clip(target, 0, cost)
    # Σαy falls with the shift, piecewise linearly: Newton's method, kept inside a bracket.
    high = np.abs(target).max() + 1e-300
    low, shift = -high, 0.0
    for _ in range(100):
        alpha = np.clip(target - shift * y, 0, cost)
        excess = float(alpha @ y)
        if abs(excess) <= 1e-14 * alpha.sum() or high - low <= 1e-15 * abs(shift):
            break
        low, high = (shift, high) if excess > 0 else (low, shift)
        shift += excess / (int(np.count_nonzero((alpha > 0) & (alpha < cost))) + 1e-300)
        if not low < shift < high:
            shift = (low + high) / 2
    return alpha


def best_intercept(program: Program, m: Array) -> float:
    """The b that minimises the loss, given each row's shortfall at b = 0."""
    if not program.intercept:
        return 0.0
    y, weight = program.block.y, program.block.weight
    if program.hard:
        return float(m[y > 0].max() - m[y < 0].max()) / 2
    # The loss's slope in b starts at minus the positive rows' weight, and each kink adds one row's.
    order = np.argsort(y * m)
    turn = np.searchsorted(np.cumsum(weight[order]), weight[y > 0].sum())
    return float((y * m)[order[min(turn, len(m) - 1)]])


def estimated_gap(program: Program, w: Array, m: Array, alpha: Array) -> float:
    """The relative gap of balanced multipliers α, the w that they give, and its shortfalls."""
    penalty = 0.5 * w @ w
    lower = penalty + alpha @ m
    if not program.hard:
        return float(1 - lower / (penalty + program.C * program.block.weight @ np.maximum(m, 0)))
    return float(1 - lower * (1 - m.max()) ** 2 / penalty) if m.max() < 1 else np.inf
