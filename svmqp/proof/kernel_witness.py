"""A kernel's rows written out, so that `witness` can look for Σ λᵢyᵢφ(xᵢ) = 0 among them.

An RBF kernel separates any distinct points, however close, so only copies of a point conflict.
A polynomial has finitely many features, and a user's function is known only by its values.
"""

import math
from itertools import combinations_with_replacement

import numpy as np

from svmqp.data.arrays import Matrix, dense
from svmqp.data.doubled import Doubled
from svmqp.data.rows import as_rows
from svmqp.kernels.formulas import Polynomial, Radial
from svmqp.kernels.precision import lifted
from svmqp.kernels.rows import KernelRows
from svmqp.program.equilibration import power_of_two

# The search for a witness takes about a second on a kernel matrix of this many values, and writing
# out a polynomial's features on this many products.
_MAX_VALUES = 2**22
_MAX_PRODUCTS = 2**25
# A smaller product would lose its low part to underflow.
_LEAST_PRODUCT = 1e-250


def feature_coordinates(rows: KernelRows) -> Doubled | None:
    """Rows with the same linear dependencies as the φ(x), if there may be any and they fit."""
    kernel = rows.space.kernel
    n = len(rows.matrix)
    if isinstance(kernel, Polynomial) and kernel.always_definite:
        return _monomials(rows.points, kernel.degree, kernel.coef0 > 0)
    if isinstance(kernel, Radial | Polynomial) or n * n > _MAX_VALUES:
        return None
    return lifted(rows.space.gram(rows.matrix))


def _monomials(X: Matrix, degree: int, with_lower: bool) -> Doubled | None:
    """Every product of `degree` columns, or of at most that many."""
    columns = as_rows(X).used_columns()
    count = len(columns) + with_lower
    if X.shape[0] * math.comb(count + degree - 1, degree) * degree > _MAX_PRODUCTS:
        return None
    X = np.hstack([dense(X[:, columns]), np.ones((X.shape[0], int(with_lower)))])
    X /= power_of_two(np.abs(X).max(axis=0))  # which prevents overflow
    if np.abs(X[X != 0]).min(initial=1) ** degree < _LEAST_PRODUCT:
        return None
    factors = np.array(list(combinations_with_replacement(range(count), degree)), np.intp)
    product = Doubled(1.0)
    for which in factors.reshape(-1, degree).T:
        product *= Doubled(X[:, which])
    return product
