"""Scale a matrix by powers of two, which changes none of its digits."""

import numpy as np

from svmqp.data.arrays import Array, Matrix

# Rows and columns are scaled in turn this often, as by Sinkhorn and Knopp (1967).
_SCALINGS = 4


def power_of_two(sizes: Array) -> Array:
    """The next above each size, or 1 for a size of 0."""
    return np.ldexp(1.0, np.frexp(sizes)[1])


def equilibrated(rows: Matrix) -> tuple[Matrix, Array]:
    """A sparse matrix with rows and columns of about unit size, and the factor of each column."""
    unit = np.ones(rows.shape[1])
    for _ in range(_SCALINGS):
        unit /= power_of_two(abs(_of_unit_size(rows * unit)).sum(axis=0))
    return _of_unit_size(rows * unit).tocsr(), unit


def _of_unit_size(rows: Matrix) -> Matrix:
    return rows / power_of_two(abs(rows).sum(axis=1))[:, None]
