"""Where the compiled loop gets a family's kernel values: it computes them, or looks them up."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.builders.kernels import feature_space
from svmqp.data.arrays import EPS, Array, Indices
from svmqp.kernels.formulas import Formula
from svmqp.kernels.loops import LINEAR, LOOKED_UP, Source
from svmqp.kernels.precomputed import Precomputed
from svmqp.kernels.products import compact
from svmqp.proof.rounding import summing_error
from svmqp.solvers.smo.rounds import MAX_MEMBERS
from svmqp.solving.batch.family import Family
from svmqp.solving.batch.tasks import Tasks

# A problem uses about this many rows of its kernel matrix, if it has so many.
_TYPICAL_ROWS_USED = 1000
# Storing a kernel value and looking it up cost as much as this many columns do in computing it.
_LOOK_UP_COLUMNS = 30
# BLAS computes the whole matrix this many times as fast, value for value, as the loop does a row.
_BLAS_GAIN = 12
# This many products of sparse rows take about as long as solving one small problem singly.
_SPARSE_PRODUCTS_A_SOLVE = 2 * 10**5
# The compiled loop does not guard against cancellation between close points far from the centre.
# It computes values only if that leaves their rounding within this factor of the guarded one.
_MOST_EXTRA_ROUNDING = 100


class Shared(NamedTuple):
    """The table as the compiled loop reads it. Row i of the table is the source's point[i].

    `lengths` are the points', and `rounding` and `ridge` are as in `Scored`.
    """

    source: Source
    point: Indices
    lengths: Array
    rounding: float
    ridge: float = 0.0


def shared_rows(family: Family, tasks: Tasks) -> Shared | None:
    """None if the loop has no good way to the values that these tasks need."""
    X = family.data.mean
    kernel = family.kernel
    n, d = X.shape
    if kernel is None and not sp.issparse(X := compact(X)):
        lengths = np.sqrt(np.einsum("nd,nd->n", X, X))
        return Shared(Source.of(LINEAR, X, X), np.arange(n), lengths, summing_error(d))
    used = np.bincount(tasks.rows, minlength=n) > 0
    place = np.cumsum(used) - 1  # among the rows that are used
    count = np.count_nonzero(used)
    fits = count <= MAX_MEMBERS
    if kernel is None:
        if not fits or count**2 > _SPARSE_PRODUCTS_A_SOLVE * len(tasks) * len(family.values):
            return None
        X = X[used]
        gram = (X @ X.T).toarray()
        rounding = summing_error(np.diff(X.indptr).max())
        return Shared(_looked_up(gram), place, np.sqrt(gram.diagonal()), rounding)
    is_given = isinstance(kernel, Precomputed) and not sp.issparse(X)
    if not (fits or is_given or isinstance(kernel, Formula)):
        return None
    space = feature_space(kernel, X, used)
    if is_given:
        return Shared(_looked_up(X), np.arange(n), space.lengths, EPS, space.ridge)
    guarded = space.value_rounding(doubled=False)
    needed = tasks.sizes @ np.minimum(tasks.sizes, _TYPICAL_ROWS_USED * len(family.values))
    cheaper_on_demand = needed * d <= count**2 * (d / _BLAS_GAIN + _LOOK_UP_COLUMNS)
    if (
        isinstance(kernel, Formula)
        and not sp.issparse(space.points)
        and (cheaper_on_demand or not fits)
    ):
        source, rounding = kernel.source(space.points)
        if rounding <= _MOST_EXTRA_ROUNDING * guarded:
            return Shared(source, np.arange(n), space.lengths, rounding, space.ridge)
    if not fits:
        return None
    source = _looked_up(space.gram(np.flatnonzero(used)))
    return Shared(source, place, space.lengths[used], guarded, space.ridge)


def _looked_up(gram: Array) -> Source:
    return Source.of(LOOKED_UP, gram, gram[:, :0])
