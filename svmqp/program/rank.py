"""Free columns that the others determine, such as a full set of one-hot codes beside b.

Their weights could take any value, so they are held at 0. Of a dependent set the last columns go,
as in R's `lm`.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import qr_delete

from svmqp.data.arrays import EPS, TINY, Array, Indices, dense
from svmqp.data.samples import Block, Samples

if TYPE_CHECKING:
    from svmqp.program.form import Program

# A column is dependent if the others explain all but this share of it, or all but its rounding.
_DEPENDENT = 1e-11
# Columns that are independent in this many terms, and four for each, need no pass over the rest.
_FIRST_TERMS = 200


def triangular(*parts: Array) -> Array:
    """The upper triangle R with RᵀR = AᵀA, where A is the parts one above another."""
    return np.asarray(np.linalg.qr(np.vstack(parts), "r"))


def centred_columns(X: Array, centre: Array | None) -> Array:
    """With an intercept, its column of ones comes first, and the others are centred."""
    return X if centre is None else np.column_stack([np.ones(len(X)), X - centre])


def redundant_columns(program: Program) -> Indices:
    """Those that no term, constraint or linear cost can tell from a mixture of earlier ones."""
    columns = program.free
    if program.box is not None:
        columns = columns[np.isinf(program.box)[:, columns].all(axis=0)]
    if len(columns) and not program.samples.exact:
        columns = columns[program.samples.reduce(_variances)[columns] == 0]
    if not len(columns):
        return columns
    few = program.samples.subsample(_FIRST_TERMS + 4 * len(columns))
    found = _dependent(program, few, columns)
    return _dependent(program, program.samples, columns) if len(found) else found


def _variances(block: Block) -> Array:
    return block.noise.sum_diagonal(block.weight)


def _dependent(program: Program, samples: Samples, columns: Indices) -> Indices:
    """R's diagonal is what earlier columns leave of each, up to the first that is dependent."""
    centre = program.centre[columns] if program.intercept else None
    R = samples.reduce(partial(_of_block, columns, centre), triangular)
    others = [program.constraints.G[:, columns].toarray()] if program.constraints.count else []
    others += [] if program.linear is None else [program.linear[None, columns]]
    for rows in others:
        rows = rows / (np.abs(rows).max(axis=1, keepdims=True) + TINY) * (np.abs(R).max() or 1.0)
        R = triangular(R, np.pad(rows, ((0, 0), (int(program.intercept), 0))))
    least = _DEPENDENT * np.linalg.norm(R, axis=0)
    if centre is not None:
        least[1:] += 8 * EPS * np.abs(centre) * abs(R[0, 0])
    Q = np.eye(len(R))
    kept = np.arange(len(least))
    while len(weak := np.flatnonzero(np.abs(R.diagonal()) <= least[kept[: len(R)]])):
        Q, R = qr_delete(Q, R, weak[0], which="col", overwrite_qr=True)
        kept = np.delete(kept, weak[0])
    return np.delete(columns, kept[program.intercept : len(R)] - program.intercept)


def _of_block(columns: Indices, centre: Array | None, block: Block) -> Array:
    counted = block.weight.reshape(-1, block.X.copies).any(axis=1)
    return triangular(centred_columns(dense(block.X.stored.matrix[:, columns])[counted], centre))
