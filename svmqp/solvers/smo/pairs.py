"""The steps of sequential minimal optimisation, on a kernel matrix in memory. See `rounds`."""

import numpy as np

from svmqp.data.arrays import EPS, TINY, Array
from svmqp.runtime.compiling import helper

# The loops find a maximum and its place at once, as an integer maximum, which compiles to vector
# instructions: a non-negative float sorts as its bits do, and its last bits give way to the index.
_MAX_ROWS = 2**13
_INDEX = _MAX_ROWS - 1
_VALUE = -_MAX_ROWS
# Each step overshoots its own optimum, as in successive over-relaxation, by this share for each
# doubling of the working set past eight terms, up to a limit. That saves up to two thirds of the
# steps.
_RELAXATION_A_DOUBLING = 0.12
_MOST_RELAXATION = 1.7
# The integer maximum needs non-negative numbers, so g is measured from this many violations below
# its last maximum. The next maximum is never that low.
_FLOOR_DEPTH = 4


@helper
def pair_steps(
    K: Array, beta: Array, g: Array, low: Array, high: Array, target: float, steps: int
) -> int:
    """Raise one β and lower another, until no pair's g differ by over `target`.

    The first has the highest g, and the second promises the most gain (Fan, Chen and Lin, 2005).
    Unlike there, both choices are made without branches, and steps are over-relaxed. Returns the
    number of steps.
    """
    n = len(beta)
    relaxation = min(1 + _RELAXATION_A_DOUBLING * np.log2(max(n / 8, 1)), _MOST_RELAXATION)
    own = np.empty(n)
    no_rise = np.empty(n)  # infinite where β cannot rise, and else 0
    no_fall = np.empty(n)
    i, highest = 0, -np.inf
    for k in range(n):
        own[k] = K[k, k] * (1 + 64 * EPS) + TINY  # so that no pair's curvature is zero
        no_rise[k] = 0.0 if beta[k] < high[k] else np.inf
        no_fall[k] = 0.0 if beta[k] > low[k] else np.inf
        if g[k] - no_rise[k] > highest:
            i, highest = k, g[k]
    for taken in range(steps):
        first = K[i]
        top = g[i] - no_rise[i]
        own_i = own[i]
        best = widest = np.int64(0)
        for k in range(n):
            lead = max(top - (g[k] + no_fall[k]), 0.0)
            gain = lead * lead / abs(own_i + own[k] - 2 * first[k])
            best = max(best, (np.float64(gain).view(np.int64) & _VALUE) | k)
            widest = max(widest, np.float64(lead).view(np.int64))
        violation = np.int64(widest).view(np.float64)
        if violation <= target:
            return taken

        j = int(best & _INDEX)
        second = K[j]
        rise = high[i] - beta[i]
        fall = beta[j] - low[j]
        move = min(relaxation * (top - g[j]) / abs(own_i + own[j] - 2 * first[j]), rise, fall)
        beta[i] = high[i] if move == rise else beta[i] + move
        beta[j] = low[j] if move == fall else beta[j] - move
        for k in (i, j):
            no_rise[k] = 0.0 if beta[k] < high[k] else np.inf
            no_fall[k] = 0.0 if beta[k] > low[k] else np.inf
        floor = top - _FLOOR_DEPTH * violation
        best = np.int64(0)
        for k in range(n):
            g[k] -= move * (first[k] - second[k])
            height = max(g[k] - no_rise[k] - floor, 0.0)
            best = max(best, (np.float64(height).view(np.int64) & _VALUE) | k)
        i = int(best & _INDEX) if best > _INDEX else j
    return steps


@helper
def single_steps(
    K: Array, beta: Array, g: Array, low: Array, high: Array, target: float, steps: int
) -> int:
    """`pair_steps` without an intercept, when one β can move alone."""
    for taken in range(steps):
        best = np.int64(0)
        for k in range(len(beta)):
            free = (g[k] > 0) & (beta[k] < high[k]) | (g[k] < 0) & (beta[k] > low[k])
            best = max(best, (np.float64(abs(g[k]) * free).view(np.int64) & _VALUE) | k)
        if np.int64(best & _VALUE).view(np.float64) <= target:
            return taken
        i = int(best & _INDEX)
        row = K[i]
        new = min(max(beta[i] + g[i] / (row[i] + TINY), low[i]), high[i])
        move = new - beta[i]
        beta[i] = new
        for k in range(len(beta)):
            g[k] -= move * row[k]
    return steps
