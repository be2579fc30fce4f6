"""The chance-constrained program as a second-order cone program."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.builders.forms.qp import QP
from svmqp.data.arrays import Array, Indices, Matrix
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
    A = sp.csr_array(qp.A)
    roots = sp.vstack([noise.roots()] * n, format="csr") if noise.shared else noise.roots()
    filled = np.flatnonzero(np.diff(roots.indptr))
    owner = filled // (roots.shape[0] // n)
    spreads = (
        program.loss.kappa * roots[filled] @ sp.eye_array(d, A.shape[1], k=int(program.intercept))
    )

    # cvxopt wants the linear rows first, and then each cone's rows together, head first.
    order = np.argsort(np.concatenate([np.arange(n), owner]), kind="stable")
    G = -sp.vstack([A[n:], sp.vstack([A[:n], spreads], format="csr")[order]])
    h = -np.concatenate([qp.c[n:], np.append(qp.c[:n], np.zeros(len(filled)))[order]])
    linear = A.shape[0] - n
    sizes = 1 + np.bincount(owner, minlength=n)
    dims = {"l": linear, "q": sizes.tolist(), "s": []}
    return Cones(G, h, dims, linear + np.cumsum(sizes) - sizes)
