"""Sequential minimal optimisation on a kernel matrix in memory. See `optimality` for the dual."""

import numpy as np

from svmqp.data.arrays import TINY, Array
from svmqp.runtime.compiling import helper

# The loops find a maximum and its place at once, as an integer maximum, which compiles to vector
# instructions: a non-negative float sorts as its bits do, and its last bits give way to the index.
MAX_ROWS = 2**13
_INDEX, _VALUE = MAX_ROWS - 1, -MAX_ROWS
# K's diagonal is raised by this factor, so that no pair's curvature is zero.
_RAISED = 1 + 1e-14
# Each step overshoots its own optimum by a factor, as in successive over-relaxation. These were the
# best for small, middling and large working sets, where they saved up to two thirds of the steps.
_RELAXATIONS, _SMALL, _LARGE = (1.0, 1.3, 1.7), 8, 512
# The integer maximum needs non-negative numbers, so g is measured from this many violations below
# its last maximum. The next maximum is never that low.
_FLOOR_DEPTH = 4


@helper
def pair_steps(
    K: Array, beta: Array, g: Array, low: Array, high: Array, target: float, steps: int
) -> tuple[int, float]:
    """Raise one β and lower another, until no pair's g differ by over `target`.

    The first has the highest g, and the second promises the most gain, as in LIBSVM. Unlike there,
    both choices are made without branches, and steps are over-relaxed. K may be wider than β.
    Returns the steps taken and the largest difference left.
    """
    n = len(beta)
    own, no_rise, no_fall = np.empty(n), np.empty(n), np.empty(n)
    i, highest, relaxation = 0, -np.inf, _RELAXATIONS[(n > _SMALL) + (n > _LARGE)]
    for k in range(n):
        own[k] = K[k, k] * _RAISED + TINY
        no_rise[k] = 0.0 if beta[k] < high[k] else np.inf
        no_fall[k] = 0.0 if beta[k] > low[k] else np.inf
        if g[k] - no_rise[k] > highest:
            i, highest = k, g[k]
    for taken in range(steps):
        first, top, own_i = K[i], g[i] - no_rise[i], own[i]
        best = widest = np.int64(0)
        for k in range(n):
            lead = max(top - (g[k] + no_fall[k]), 0.0)
            gain = lead * lead / abs(own_i + own[k] - 2 * first[k])
            best = max(best, (np.float64(gain).view(np.int64) & _VALUE) | k)
            widest = max(widest, np.float64(lead).view(np.int64))
        violation = np.int64(widest).view(np.float64)
        if violation <= target:
            return taken, violation

        j = int(best & _INDEX)
        second, rise, fall = K[j], high[i] - beta[i], beta[j] - low[j]
        move = min(relaxation * (top - g[j]) / abs(own_i + own[j] - 2 * first[j]), rise, fall)
        beta[i] = high[i] if move == rise else beta[i] + move
        beta[j] = low[j] if move == fall else beta[j] - move
        for k in (i, j):
            no_rise[k] = 0.0 if beta[k] < high[k] else np.inf
            no_fall[k] = 0.0 if beta[k] > low[k] else np.inf
        floor, best = top - _FLOOR_DEPTH * violation, np.int64(0)
        for k in range(n):
            g[k] -= move * (first[k] - second[k])
            height = max(g[k] - no_rise[k] - floor, 0.0)
            best = max(best, (np.float64(height).view(np.int64) & _VALUE) | k)
        i = int(best & _INDEX) if best > _INDEX else j
    return steps, np.inf


@helper
def single_steps(
    K: Array, beta: Array, g: Array, low: Array, high: Array, target: float, steps: int
) -> tuple[int, float]:
    """`pair_steps` without an intercept, when one β can move alone."""
    n = len(beta)
    move, i = 0.0, 0
    for taken in range(steps):
        row, best = K[i], np.int64(0)
        for k in range(n):
            g[k] -= move * row[k]
            free = (g[k] > 0) & (beta[k] < high[k]) | (g[k] < 0) & (beta[k] > low[k])
            best = max(best, (np.float64(abs(g[k]) * free).view(np.int64) & _VALUE) | k)
        i, violation = int(best & _INDEX), np.int64(best & _VALUE).view(np.float64)
        if violation <= target:
            return taken, violation
        new = min(max(beta[i] + g[i] / (K[i, i] + TINY), low[i]), high[i])
        move, beta[i] = new - beta[i], new
    for k in range(n):
        g[k] -= move * K[i, k]
    return steps, np.inf
