"""Lift Gaussian rows to Nyström features f, for which f(x)·f(z) ≈ k(x, z)."""

from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from svmqp.data.arrays import Matrix, first_copies
from svmqp.kernels.expansion import Expansion
from svmqp.kernels.kernel import Kernel
from svmqp.runtime.resources import require_room

# By default a lift has this many features, or fewer on a long table, down to the second number.
_LANDMARKS = 256
_FEWEST_LANDMARKS = 32
# The lifted errors should hold no more numbers than this (512 MiB).
_LIFTED_CELLS = 2**26
# The range of pairs of points for a row's moments, in training. With the fewest each spread is
# rough, but the rows' errors average out. A Newton step costs in proportion to the pairs.
_FEWEST_PAIRS = 2
_MOST_PAIRS = 64
# Landmarks are drawn from this many rows, which show the shape of any longer table.
_CANDIDATES = 4096
# A row that the landmarks explain to this share of its k(x, x) adds only rounding.
_EXPLAINED = 1e-10


def nystrom(kernel: Kernel, X: Matrix) -> Expansion:
    """Features from landmarks among the rows, chosen by a randomly pivoted Cholesky factorisation.

    Each landmark is drawn in proportion to what the earlier ones leave unexplained of k(x, x).
    """
    n = X.shape[0]
    by_moments = kernel.errors == "moments"
    affordable = _LIFTED_CELLS // (2 * n * (_FEWEST_PAIRS if by_moments else 1))
    most = kernel.landmarks or max(_FEWEST_LANDMARKS, min(_LANDMARKS, affordable))
    require_room((n, min(most, n)), "The lifted rows", "Use fewer landmarks.")
    rng = np.random.default_rng(0)
    pool = _candidates(X, max(_CANDIDATES, 2 * most), rng)
    own = kernel.diagonal(pool)
    tile = kernel.tile(pool, kernel.centre(pool))
    left = own.copy()
    factor = np.zeros((min(most, len(own)), len(own)))
    chosen = []
    for k in range(len(factor)):
        left[left <= _EXPLAINED * own] = 0
        if not left.any():
            break
        pivot = rng.choice(len(left), p=left / left.sum())
        column = kernel.paired(tile, kernel.facing(tile.take([pivot])))[:, 0]
        column -= factor[:k, pivot] @ factor[:k]
        factor[k] = column / np.sqrt(left[pivot])
        left -= factor[k] ** 2
        left[pivot] = 0
        chosen.append(pivot)
    if not chosen:  # the kernel is zero on these rows
        return Expansion(kernel, pool[:1], np.zeros((1, 1)))
    whitening = solve_triangular(factor[: len(chosen), chosen], np.eye(len(chosen)))
    return Expansion(kernel, pool[chosen], whitening)


def affordable_pairs(rows: int, features: int) -> int:
    """How many pairs of points each row's moments may be matched from, in training."""
    return int(np.clip(_LIFTED_CELLS // (2 * rows * features), _FEWEST_PAIRS, _MOST_PAIRS))


def _candidates(X: Matrix, count: int, rng: Any) -> Matrix:
    """Distinct rows, in an order that depends on neither their order nor their repeats."""
    X = X[np.unique(first_copies(X))]
    order = np.argsort(X @ rng.standard_normal(X.shape[1]))
    return X[order[rng.permutation(len(order))[:count]]]
