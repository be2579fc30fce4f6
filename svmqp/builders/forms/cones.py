"""The chance-constrained program as a second-order cone program."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.builders.forms.qp import QP
from svmqp.data.arrays import Array, Indices, Matrix, concatenated
from svmqp.program import Program


class Cones(NamedTuple):
    """h - G u lies in the cones of cvxopt's `dims`. `heads` are the samples' rows of G."""

    G: Matrix
    h: Array
    dims: dict[str, Any]
    heads: Indices


def without_cones(qp: QP, samples: int) -> Cones:
    return Cones(-qp.A, -qp.c, {"l": len(qp.c), "q": [], "s": []}, np.arange(samples))


def with_cones(program: Program, qp: QP) -> Cones:
    """Row i of the soft margin's `qp`, (A u - c)ᵢ ≥ 0, becomes the cone (A u - c)ᵢ ≥ κ‖Rᵢw‖."""
    n, d = program.shape
    noise = program.block.written_out().noise
    roots = sp.vstack([noise.roots()] * n, format="csr") if noise.shared else noise.roots()
    filled = np.flatnonzero(np.diff(roots.indptr))
    owner = filled // (roots.shape[0] // n)
    spreads = (
        program.loss.kappa * roots[filled] @ sp.eye_array(d, len(qp.p), k=int(program.intercept))
    )

    # cvxopt wants the linear rows first, and then each cone's rows together, head first.
    linear = len(qp.c) - n
    order = np.argsort(np.concatenate([np.arange(n), np.full(linear, -1), owner]), kind="stable")
    G = -concatenated([qp.A, spreads])[order]
    h = -np.pad(qp.c, (0, len(owner)))[order]
    dims = {"l": linear, "q": (1 + np.bincount(owner, minlength=n)).tolist(), "s": []}
    return Cones(G, h, dims, np.flatnonzero(order < n))
