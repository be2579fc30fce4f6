"""Prove that no boundary of a kernel separates some rows: Σ λᵢyᵢφ(xᵢ) = 0.

An RBF kernel separates any distinct points, however close, so only copies of a point conflict.
A polynomial has finitely many features, and a user's function is known only by its values.
"""

import math
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from svmqp.data.arrays import Array, Matrix, dense
from svmqp.data.doubled import Doubled
from svmqp.data.rows import DenseRows, as_rows
from svmqp.data.samples import Block
from svmqp.kernels.formulas import Polynomial, Radial
from svmqp.kernels.precision import lifted
from svmqp.kernels.rows import KernelRows
from svmqp.proof.witness import find_witness, refined, witness_of_copies

# The search for a witness takes about a second on a kernel matrix of this many values, and writing
# out a polynomial's features on this many products.
_MAX_VALUES = 2**22
_MAX_PRODUCTS = 2**25
# A smaller product would lose its low part to underflow.
_LEAST_PRODUCT = 1e-250


def find_kernel_witness(block: Block, intercept: bool) -> Array | None:
    """As `find_witness`, in the kernel's feature space."""
    assert isinstance(block.X, KernelRows)
    if (copies := witness_of_copies(block.X.points, block.y, intercept)) is not None:
        return copies
    features = _coordinates(block.X)
    if features is None:
        return None
    rounded = find_witness(replace(block, X=DenseRows(features.high.copy())), intercept)
    if rounded is None:
        return None
    # That is a witness for the rounded features. It counts if it can be refined for the true ones.
    used = np.flatnonzero(rounded)
    groups = block.classes[:, used] if intercept else np.ones((1, len(used)))
    X = features.high[used]
    low = features.low[used]
    exact = refined(X, block.y[used], groups, rounded[used], intercept, low)
    if exact is None:
        return None
    rounded[used] = exact
    return rounded


def _coordinates(rows: KernelRows) -> Doubled | None:
    """Rows with the same linear dependencies as the φ(x), if there may be any and they fit."""
    kernel = rows.space.kernel
    n = len(rows.matrix)
    if isinstance(kernel, Polynomial) and kernel.always_definite:
        return _monomials(rows.points, kernel.degree, kernel.coef0 > 0)
    if isinstance(kernel, Radial | Polynomial) or n * n > _MAX_VALUES:
        return None
    return lifted(rows.space.between(rows.matrix, rows.matrix))


def _monomials(X: Matrix, degree: int, with_lower: bool) -> Doubled | None:
    """Every product of `degree` columns, or of at most that many."""
    columns = as_rows(X).used_columns()
    count = len(columns) + with_lower
    if X.shape[0] * math.comb(count + degree - 1, degree) * degree > _MAX_PRODUCTS:
        return None
    X = np.hstack([dense(X[:, columns]), np.ones((X.shape[0], int(with_lower)))])
    X = np.ldexp(X, -np.frexp(np.abs(X).max(axis=0))[1])  # exact, and it prevents overflow
    if np.abs(X[X != 0]).min(initial=1) ** degree < _LEAST_PRODUCT:
        return None
    factors = np.array(list(combinations_with_replacement(range(count), degree)), np.intp)
    product = Doubled(1.0)
    for which in factors.reshape(-1, degree).T:
        product *= Doubled(X[:, which])
    return product
