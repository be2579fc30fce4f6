"""The matrices of a program that is quadratic or linear, and of its dual."""

from collections.abc import Iterable
from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.builders.forms.qp import QP
from svmqp.builders.forms.recovery import dual_costs
from svmqp.data.arrays import Array, Matrix, concatenated, dense, first_copies
from svmqp.display.matrices import Run
from svmqp.errors import InputError
from svmqp.program import Program
from svmqp.program.constraints import Constraints
from svmqp.program.evaluation import reciprocal
from svmqp.runtime.resources import require_room

# A matrix that is mostly zeros is still a NumPy array up to this many entries, which is 32 MB.
_DENSE_CELLS = 2**22


class Limits(NamedTuple):
    """Rows A u ≥ c, or A u = c, under one name."""

    name: str
    A: Matrix
    c: Array


def require_quadratic(program: Program) -> None:
    if program.penalty.norms is None:
        cause = f"the penalty {program.penalty.name} is not made of the L1 and L2 norms"
    elif program.loss.quadratic is None:
        cause = f"the loss {program.loss.name} is not piecewise linear or quadratic"
    elif not program.samples.exact:
        cause = "its rows have errors"
    else:
        return
    raise InputError(f"This problem is not a QP: {cause}. Use to_cvxpy(), or call solve.")


def require_dual(program: Program) -> None:
    require_quadratic(program)
    obstacles = {
        "bounds or constraints on w": program.constraints,
        "an elastic net": program.l1.any() and program.l2.any(),
        "a linear term": program.linear is not None,
    }
    if cause := next(filter(obstacles.get, obstacles), None):
        raise InputError(f"With {cause} the dual is not a QP in alpha alone; use qp() instead.")


def primal_qp(program: Program, scale: float = 1.0, names: tuple[str, ...] | None = None) -> QP:
    """The QP in u = (b, w, ξ, η, t), with the objective times `scale`. `names` are w's.

    A term's row of A says y(w·x + b) + ξ + η ≥ 1, or for a regression ≥ y·target - ε. The slack
    ξ ≥ 0 is charged by the unit, and η by its square: the hinge has the first, the squared hinge
    the second, Huber's loss both, and the hard margin neither. An L1 penalty adds t ≥ |w|. The
    last rows are the bounds and the constraints on w. Errors in the rows are ignored.
    """
    block = program.block
    n, d = block.shape
    (capped, cost), (soft, curvature) = slacks(program)
    kinked = np.flatnonzero(program.l1)
    sizes = [int(program.intercept), d, len(cost), len(curvature), len(kinked)]
    # Each of these picks its variables out of u.
    each = sp.eye_array(sum(sizes), format="csr")
    _, w, xi, eta, t = (each[start:end] for start, end in pairwise(np.cumsum([0, *sizes])))

    y = block.y[:, None]
    margins = [y, block.X.matrix * y, capped, soft, sp.csr_array((n, len(kinked)))]
    margins = concatenated(list(compress(margins, sizes)), axis=1)
    above, below = ("t# ≥ w#", "t# ≥ -w#") if len(kinked) == d else ["bound on t"] * 2
    on_w, equalities = on_weights(program.constraints, w)
    rows = [
        Limits("sample" if block.margin > 0 else "side", margins, block.offset),
        Limits("bound on ξ", xi, 0 * cost),
        Limits(above, t - w[kinked], 0 * kinked),
        Limits(below, t + w[kinked], 0 * kinked),
        *on_w,
    ]
    p = cost @ xi + program.l1[kinked] @ t
    if program.linear is not None:
        p += program.linear @ w
    runs = compress(zip("bwξηt", [None, names or d, *sizes[2:]], strict=True), sizes)
    Q = readable(sp.diags_array(scale * (program.l2 @ w + curvature @ eta)))
    return _assembled(Q, scale * p, scale * program.constant, runs, rows, equalities)


def slacks(program: Program) -> tuple[tuple[Matrix, Array], tuple[Matrix, Array]]:
    """The columns of ξ and their costs, and those of η and their curvatures. A row is a term."""
    block = program.block
    loss = program.loss.quadratic
    assert loss is not None
    cap, softness, costs = np.broadcast_arrays(*loss, program.alpha_scale * block.weight)
    each_term = sp.eye_array(len(costs), format="csc")
    capped = (cap < np.inf) & (not program.hard)
    soft = softness > 0
    return (
        (each_term[:, capped], cap[capped] * costs[capped]),
        (each_term[:, soft], costs[soft] / softness[soft]),
    )


def dual_qp(program: Program, scale: float = 1.0) -> QP:
    """The QP in α, whose minimum is minus the primal's. `scale` multiplies the objective.

    Qᵢⱼ = yᵢyⱼ xᵢ·xⱼ and p = -1, subject to 0 ≤ α ≤ C·weight and Σ αᵢyᵢ = 0. Then w = Σ αᵢyᵢxᵢ.
    A regression has p = ε - y·target. A squared loss adds to Q's diagonal, and lifts α's cap.
    The L1 penalty has no xᵢ·xⱼ in Q, and keeps each entry of Σ αᵢyᵢxᵢ within ±1 instead. For a
    free weight that entry is 0.
    """
    block = program.block
    n = block.shape[0]
    each_term = sp.eye_array(n, format="csr")
    caps, softness = dual_costs(program)

    rows = [
        Limits("bound below", each_term, np.zeros(n)),
        _finite("bound above", -each_term, -caps),
    ]
    sums = sp.csr_array([block.y])[: program.intercept]
    if not program.strongly_convex:
        pull = sp.csr_array(block.X.matrix * block.y[:, None]).T.tocsr()
        kinked = np.flatnonzero(program.l1)
        for name, sign in (("pull# ≥ -1", 1), ("pull# ≤ 1", -1)):
            label = name if (program.l1 == 1).all() else "bound on pull"
            rows.append(Limits(label, sign * pull[kinked], -program.l1[kinked]))
        sums = sp.vstack([sums, pull[program.free]])
    if program.l2.any():
        require_room(
            (n, n), "The dual QP's matrix Q", "Use qp(), the primal, or call solve(problem)."
        )
        Q = block.X.outer(reciprocal(program.l2))
        Q *= scale * block.y
        Q *= block.y[:, None]
        Q[np.diag_indices(n)] += scale * softness
        Q += 0.0  # -0.0 prints badly
    else:
        Q = readable(sp.diags_array(scale * softness))
    runs = [("α" if block.margin > 0 else "α of side", n)]
    balance = Limits("", sums, np.zeros(sums.shape[0]))
    return _assembled(Q, -scale * block.offset, -scale * program.constant, runs, rows, balance)


def on_weights(constraints: Constraints, w: Any) -> tuple[list[Limits], Limits]:
    """The finite bounds and the inequalities; and the equalities. Any of them may have no rows.

    `w` is the matrix that picks the weights out of u.
    """
    sides = zip(("bound below", "bound above"), (1, -1), constraints.box or (), strict=False)
    rows = [_finite(name, sign * w, sign * bound) for name, sign, bound in sides]
    if not constraints.count:
        return rows, Limits("", None, np.zeros(0))
    G = constraints.G @ w
    h = constraints.h
    single, equal = split_equalities(constraints)
    return [*rows, Limits("constraint", -G[single], -h[single])], Limits("", G[equal], h[equal])


def _finite(name: str, A: Matrix, c: Array) -> Limits:
    return Limits(name, A[c > -np.inf], c[c > -np.inf])


def split_equalities(constraints: Constraints) -> tuple[Array, Array]:
    """Masks of the rows of G w ≤ h that stand alone, and of the first of each opposed pair."""
    count = constraints.count
    own = np.arange(count)
    rows = sp.hstack([constraints.G, constraints.h[:, None]])
    first = first_copies(sp.csr_array(sp.vstack([rows, -rows])))
    opposite = first[count:]
    return opposite >= count, (first[:count] == own) & (own < opposite) & (opposite < count)


def _assembled(
    Q: Matrix, p: Array, constant: float, runs: Iterable[Run], rows: list[Limits], equal: Limits
) -> QP:
    names, A, c = zip(*(each for each in rows if len(each.c)), strict=True)
    qp = QP(
        Q,
        p + 0.0,
        readable(concatenated(list(A))),
        np.concatenate(c) + 0.0,
        constant=constant + 0.0,
    )
    qp.variables = tuple(runs)
    qp.constraints = tuple(zip(names, map(len, c), strict=True))
    if len(equal.c):
        qp.A_eq = readable(equal.A)
        qp.c_eq = equal.c
    return qp


def readable(matrix: Matrix) -> Matrix:
    """A NumPy array, unless it is large and sparse."""
    if matrix.shape[0] * matrix.shape[1] <= _DENSE_CELLS or not sp.issparse(matrix):
        return dense(matrix) + 0.0  # -0.0 prints badly
    return sp.csr_array(matrix)
