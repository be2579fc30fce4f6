"""Any convex QP as a linear cost and a list of terms, which is what the presolve works on."""

from __future__ import annotations

from functools import cached_property
from typing import NoReturn

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dpstrf

from svmqp.builders.forms.qp import QP, ROUNDING_OF_Q
from svmqp.data.arrays import EPS, Array, Matrix, dense
from svmqp.errors import InputError, TooLargeError
from svmqp.records import record
from svmqp.runtime.resources import require_room

# Each step of a solver factors a dense matrix of this side.
MOST_VARIABLES = 5000
# The sign of m on each of a term's two sides.
SIDES = np.array([[-1.0], [1.0]])
# A sum under this share of its parts has cancelled exactly, but for rounding.
CANCELLED = 64 * EPS


@record
class Terms:
    """min p·u + constant + Σᵢ max over lowᵢ ≤ α ≤ highᵢ of (α·mᵢ - softnessᵢ·α²/2), m = t - A u.

    | Term         | low | high | softness |
    | m ≤ 0        | 0   | ∞    | 0        |
    | m = 0        | -∞  | ∞    | 0        |
    | m²/2         | -∞  | ∞    | 1        |
    | max(0, m)    | 0   | 1    | 0        |

    The α are the multipliers, and at the optimum Aᵀα = p. `ends`, shape (2, terms), is low ≤ 0 and
    high ≥ 0. The last term is nothing at all, for `merging` to pair with one that has no partner.
    """

    A: sp.csr_array
    t: Array
    ends: Array
    softness: Array
    p: Array
    constant: float

    @classmethod
    def of(cls, qp: QP) -> Terms:
        """The inequalities of a checked QP, its equalities, and then the squares that make Q."""
        roots, curvatures = squares(qp.Q, "Q")
        t = np.concatenate([qp.c, qp.c_eq, np.zeros(len(curvatures)), [-np.inf]])
        binds = t > -np.inf
        is_two_sided = binds & (np.arange(len(t)) >= len(qp.c))
        return cls(
            sp.vstack([qp.A, qp.A_eq, roots, sp.csr_array((1, len(qp.p)))], "csr"),
            np.where(binds, t, 0.0),
            np.where([is_two_sided, binds], np.inf * SIDES, 0.0),
            np.pad(1 / curvatures, (len(qp.c) + len(qp.c_eq), 1)),
            qp.p,
            qp.constant,
        )

    @cached_property
    def is_hard(self) -> Array:
        """Shape (2, terms): whether m < 0 is forbidden, and whether m > 0 is."""
        return np.isinf(self.ends) & (self.softness == 0)

    @property
    def is_inequality(self) -> Array:
        return self.is_hard[1] & (self.ends[0] == 0)

    @np.errstate(all="ignore")
    def multipliers(self, m: Array) -> Array:
        """The α that attains each maximum; or 0, where a constraint is broken."""
        alpha = np.clip(m / self.softness, *self.ends)
        return np.where(np.isfinite(alpha), alpha, 0.0)


def unless_cancelled(sums: Matrix, sizes: Matrix) -> Matrix:
    """With 0 for each sum that is only rounding, which would pass for a row or a cost."""
    return sums * (abs(sums) > CANCELLED * abs(sizes))


def squares(Q: Matrix, name: str) -> tuple[sp.csr_array, Array]:
    """(R, c) with Q = Rᵀ diag(c) R, for a symmetric Q. A variable on its own is a row of its own.

    The others go through Cholesky's factorisation with pivoting, which stops at their rank.
    """
    diagonal = Q.diagonal()
    coupled = (Q != 0).sum(axis=1) > (diagonal != 0)
    if (wrong := (diagonal < 0) | (coupled & (diagonal == 0))).any():
        _refuse_indefinite(name, f"as its row {wrong.argmax()} shows")
    lone = np.flatnonzero((diagonal > 0) & ~coupled)
    each = sp.eye_array(len(diagonal), format="csr")
    if not coupled.any():
        return each[lone], diagonal[lone]
    require_few(int(coupled.sum()), f"{name} couples")
    sizes = np.sqrt(diagonal[coupled])
    block = dense(Q[coupled][:, coupled]) / np.outer(sizes, sizes)
    factor, order, rank, _ = dpstrf(block, tol=len(block) * EPS)
    order -= 1
    root = np.triu(factor[:rank])
    root[np.abs(root) < 8 * EPS] = 0  # the presolve would divide by what is only rounding
    rest = block[np.ix_(order[rank:], order[rank:])] - root[:, rank:].T @ root[:, rank:]
    if np.abs(rest).max(initial=0) > ROUNDING_OF_Q:
        _refuse_indefinite(name, "since it has a negative eigenvalue")
    rows = sp.csr_array(root * sizes[order]) @ each[np.flatnonzero(coupled)[order]]
    return sp.vstack([each[lone], rows], "csr"), np.append(diagonal[lone], np.ones(rank))


def spelled(A: sp.csr_array, defined: Array, as_array: bool = False) -> Matrix:
    """Rows without their last variables, which are `defined` times the first ones."""
    d = A.shape[1] - len(defined)
    own, others = (A[:, :d], A[:, d:]) if len(defined) else (A, A[:0, :0])
    if not (as_array or others.nnz):
        return own.sorted_indices()
    require_room(own.shape, "The model's rows", "Use a sparse solver, such as Clarabel.")
    rows = own.toarray()
    if others.nnz:
        rows[:, : defined.shape[1]] += others @ defined
    return rows


def require_few(variables: int, which: str) -> None:
    if variables > MOST_VARIABLES:
        raise TooLargeError(
            f"{which} {variables:,} variables, and the limit is {MOST_VARIABLES:,}: svmqp is for "
            "many rows and few variables. Use a sparse solver, such as Clarabel, PIQP or OSQP."
        )


def _refuse_indefinite(name: str, evidence: str) -> NoReturn:
    raise InputError(
        f"{name} is not positive semidefinite, {evidence}, so the problem is not convex. Check its "
        "signs; if it comes from rounded numbers, add a little to its diagonal."
    )
