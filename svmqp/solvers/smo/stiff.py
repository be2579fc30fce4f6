"""A working set on which pair steps crawl, handed to a second-order solver as a program of its own.

With K = LLᵀ on the members, the best change in their β is the dual of a regression of g on the
rows of L, with the absolute loss. Its two sides cost as much as each β has room to fall and to
rise.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.covariance import no_errors
from svmqp.data.pairs import two_sided
from svmqp.data.rows import DenseRows
from svmqp.data.samples import Block
from svmqp.kernels import cholesky
from svmqp.program import Program
from svmqp.program.losses import Hinge
from svmqp.proof.candidate import Candidate
from svmqp.solvers.smo.rounds import Point

# A term without a cap gets the α of this many times the largest shortfall.
_AMPLE = 1e3


def solved_by(
    solver: Callable[[Program], Candidate], K: Array, part: Point, intercept: bool
) -> Array:
    """The change in the members' β. K has their softness on its diagonal."""
    beta, g, low, high, _, softness = part
    room = np.column_stack([beta - low, high - beta]).ravel()
    room = np.minimum(room, _AMPLE * (1 + np.abs(g).max()) / softness.repeat(2))
    L = DenseRows(cholesky.of_matrix(K).high)
    rows = Block(L, np.ones(len(g)), np.ones(len(g)), no_errors(L.shape[1]), np.arange(len(g)), g)
    terms = replace(two_sided((1.0, 1.0), 0.0, rows), weight=room)
    found = solver(Program(terms.take(np.flatnonzero(room)), Hinge(), 1.0, intercept))
    assert found.multipliers is not None
    change = (terms.y * room * found.multipliers(terms)).reshape(-1, 2).sum(axis=1)

    # A β goes to its bound if a step in that β alone would take it there. The free ones keep Σβ.
    alone = beta + change + (g - K @ change - found.b) / K.diagonal()
    new = np.where((low < alone) & (alone < high), beta + change, alone.clip(low, high))
    room = np.minimum(new - low, high - new)
    excess = np.sum(new - beta) * intercept
    change = new - excess * room / (room.sum() or 1.0) - beta
    return change * (change @ (g - K @ change / 2) > 0 and abs(excess) <= room.sum())
