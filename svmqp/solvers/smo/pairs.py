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

    The vectors end in a spare term, which K lacks: its kernel values and its g are 0.
    """
    n = len(K)
    relaxation = min(1 + _RELAXATION_A_DOUBLING * np.log2(max(n / 8, 1)), _MOST_RELAXATION)
    own = np.zeros(n + 1)
    zeros = np.zeros(n)
    no_rise = np.zeros(n + 1)  # infinite where β cannot rise, and else 0
    no_fall = np.zeros(n + 1)
    for k in range(n):
        own[k] = K[k, k] * (1 + 64 * EPS)  # so that no pair's curvature is zero
    i = 0
    highest = -np.inf
    for k in range(n + 1):
        no_rise[k] = 0.0 if beta[k] < high[k] else np.inf
        no_fall[k] = 0.0 if beta[k] > low[k] else np.inf
        if g[k] - no_rise[k] > highest:
            i = k
            highest = g[k]
    for taken in range(steps):
        first = K[i] if i < n else zeros
        top = g[i] - no_rise[i]
        own_i = own[i] + TINY
        lead = max(top - no_fall[n], 0.0)
        best = _ranked(lead * lead / own_i, n)
        widest = np.float64(lead).view(np.int64)
        for k in range(n):
            lead = max(top - (g[k] + no_fall[k]), 0.0)
            gain = lead * lead / abs(own_i + own[k] - 2 * first[k])
            best = max(best, _ranked(gain, k))
            widest = max(widest, np.float64(lead).view(np.int64))
        violation = np.int64(widest).view(np.float64)
        if violation <= target:
            return taken

        j = int(best & _INDEX)
        second = K[j] if j < n else zeros
        rise = high[i] - beta[i]
        fall = beta[j] - low[j]
        between = first[j] if j < n else 0.0
        move = min(relaxation * (top - g[j]) / abs(own_i + own[j] - 2 * between), rise, fall)
        beta[i] = high[i] if move == rise else beta[i] + move
        beta[j] = low[j] if move == fall else beta[j] - move
        for k in (i, j):
            no_rise[k] = 0.0 if beta[k] < high[k] else np.inf
            no_fall[k] = 0.0 if beta[k] > low[k] else np.inf
        floor = top - _FLOOR_DEPTH * violation
        best = _ranked(max(-no_rise[n] - floor, 0.0), n)
        for k in range(n):
            g[k] -= move * (first[k] - second[k])
            height = max(g[k] - no_rise[k] - floor, 0.0)
            best = max(best, _ranked(height, k))
        i = int(best & _INDEX) if best > _INDEX else j
    return steps


@helper
def _ranked(value: float, index: int) -> np.int64:
    return (np.float64(value).view(np.int64) & _VALUE) | index
