"""Free columns that the others determine, such as a full set of one-hot codes beside b.

Their weights could take any value, so they are held at 0. Of a dependent set the last columns go,
as in R's `lm`.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from svmqp.data.arrays import EPS, TINY, Array, Indices, dense
from svmqp.data.samples import Block, Samples

if TYPE_CHECKING:
    from svmqp.program.form import Program

# A column is dependent if the others explain all but this share of it, or all but its rounding.
_DEPENDENT = 1e-11
# Columns that are independent in this many terms, and four for each, need no pass over the rest.
_FIRST_TERMS = 200


def triangular(*parts: Array) -> Array:
    """R, with RᵀR = AᵀA, where A is the parts one above another."""
    stack = np.vstack(parts)
    return np.asarray(np.linalg.qr(stack, "r")) if len(stack) > stack.shape[1] else stack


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
    if not _dependent(program, few, columns).any():
        return columns[:0]
    return columns[_dependent(program, program.samples, columns)]


def _variances(block: Block) -> Array:
    return block.noise.sum_diagonal(block.weight)


def _dependent(program: Program, samples: Samples, columns: Indices) -> Array:
    """A mask of the columns, by Gram and Schmidt's process."""
    centre = program.centre[columns] if program.intercept else None
    A = samples.reduce(partial(_of_block, columns, centre), triangular)
    others = [program.constraints.G[:, columns].toarray()] if program.constraints.count else []
    others += [] if program.linear is None else [program.linear[None, columns]]
    for rows in others:
        rows = rows / (np.abs(rows).max(axis=1, keepdims=True) + TINY) * (np.abs(A).max() or 1.0)
        A = triangular(A, np.pad(rows, ((0, 0), (int(program.intercept), 0))))
    least = _DEPENDENT * np.linalg.norm(A, axis=0)
    if centre is not None:
        least[1:] += 8 * EPS * np.abs(centre) * np.linalg.norm(A[:, 0])
    if len(A) == len(least) and not np.tril(A, -1).any() and (np.abs(np.diag(A)) > least).all():
        return np.zeros(len(columns), bool)  # a triangle's diagonal is what the process leaves

    basis = np.empty((min(A.shape), len(A)))
    rank = 0
    dependent = np.ones(A.shape[1], bool)
    for j, rest in enumerate(A.T):
        if rank == len(basis):
            break
        for _ in range(2):  # the second time removes the first's rounding
            rest = rest - (basis[:rank] @ rest) @ basis[:rank]
        if (length := np.linalg.norm(rest)) > least[j]:
            basis[rank] = rest / length
            rank += 1
            dependent[j] = False
    return dependent[int(program.intercept) :]


def _of_block(columns: Indices, centre: Array | None, block: Block) -> Array:
    counted = block.weight.reshape(-1, block.X.copies).any(axis=1)
    return triangular(centred_columns(dense(block.X.stored.matrix[:, columns])[counted], centre))
