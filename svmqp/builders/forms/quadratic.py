"""The matrices of a program that is quadratic or linear, and of its dual."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.builders.forms.qp import QP
from svmqp.builders.forms.recovery import dual_costs
from svmqp.data.arrays import Array, Matrix, concatenated, dense, first_copies
from svmqp.data.samples import Block
from svmqp.display.matrices import Run, run_length
from svmqp.errors import InputError
from svmqp.program import Program
from svmqp.program.constraints import Constraints
from svmqp.program.evaluation import reciprocal
from svmqp.runtime.resources import require_room

# A matrix that is mostly zeros is still a NumPy array up to this many entries, which is 32 MB.
_DENSE_CELLS = 2**22


class _Variables(NamedTuple):
    """A run of variables v, which add ½ Σ curvature·v² + Σ cost·v to the objective."""

    run: Run
    curvature: Array | float
    cost: Array | float


class _Inequalities(NamedTuple):
    """Σ blocks[name] @ variables[name] ≥ limits."""

    name: str
    blocks: dict[str, Matrix]
    limits: Array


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
    d = block.shape[1]
    each_weight = sp.eye_array(d, format="csr")
    linear = 0.0 if program.linear is None else program.linear

    variables = [_Variables(("b", None), 0.0, 0.0)] * program.intercept
    variables.append(_Variables(("w", names or d), program.l2, linear))
    margins = {"b": block.y[:, None], "w": block.X.matrix * block.y[:, None]}
    rows = [_Inequalities(_term_name(block), margins, block.offset)]
    (margins["ξ"], cost), (margins["η"], curvature) = slacks(program)
    variables.append(_Variables(("ξ", len(cost)), 0.0, cost))
    variables.append(_Variables(("η", len(curvature)), curvature, 0.0))
    rows.append(_Inequalities("bound on ξ", {"ξ": sp.eye_array(len(cost))}, 0 * cost))
    if count := len(kinked := np.flatnonzero(program.l1)):
        variables.append(_Variables(("t", count), 0.0, program.l1[kinked]))
        for name, sign in (("t# ≥ w#", -1), ("t# ≥ -w#", 1)):
            blocks = {"t": sp.eye_array(count), "w": sign * each_weight[kinked]}
            rows.append(
                _Inequalities(name if count == d else "bound on t", blocks, np.zeros(count))
            )
    limits, equalities = on_weights(program.constraints, d)
    return _assembled(variables, rows + limits, equalities, scale, program.constant)


def slacks(program: Program) -> tuple[tuple[Matrix, Array], tuple[Matrix, Array]]:
    """The columns of ξ and their costs, and those of η and their curvatures. A row is a term."""
    block, loss = program.block, program.loss.quadratic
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

    capped = caps < np.inf
    rows = [
        _Inequalities("bound below", {"α": each_term}, np.zeros(n)),
        _Inequalities("bound above", {"α": -each_term[capped]}, -caps[capped]),
    ]
    balanced = [sp.csr_array(block.y[None, :])] * program.intercept
    if not program.strongly_convex:
        pull = sp.csr_array(block.X.matrix * block.y[:, None]).T.tocsr()
        kinked = np.flatnonzero(program.l1)
        for name, sign in (("pull# ≥ -1", 1), ("pull# ≤ 1", -1)):
            label = name if (program.l1 == 1).all() else "bound on pull"
            rows.append(_Inequalities(label, {"α": sign * pull[kinked]}, -program.l1[kinked]))
        balanced += [pull[program.free]] * bool(len(program.free))
    balance = None
    if balanced:
        sums = sp.vstack(balanced)
        balance = _Inequalities("", {"α": sums}, np.zeros(sums.shape[0]))
    qp = _assembled(
        [_Variables(("α", n), softness, -block.offset)], rows, balance, scale, -program.constant
    )
    qp.variables = (("α" if block.margin > 0 else "α of side", n),)
    if not program.l2.any():
        return qp
    require_room((n, n), "The dual QP's matrix Q", "Use qp(), the primal, or call solve(problem).")
    Q = block.X.outer(reciprocal(program.l2))
    Q *= scale * block.y
    Q *= block.y[:, None]
    Q[np.diag_indices(n)] += scale * softness
    Q += 0.0  # -0.0 prints badly
    qp.Q = Q
    return qp


def _term_name(block: Block) -> str:
    return "sample" if block.margin > 0 else "side"


def on_weights(
    constraints: Constraints, d: int
) -> tuple[list[_Inequalities], _Inequalities | None]:
    """The finite bounds and the inequalities; and the equalities, if there are any."""
    rows = []
    each_weight = sp.eye_array(d, format="csr")
    for name, sign, bound in zip(("below", "above"), (1, -1), constraints.box or (), strict=False):
        finite = np.isfinite(bound)
        rows.append(
            _Inequalities(f"bound {name}", {"w": sign * each_weight[finite]}, sign * bound[finite])
        )
    if not constraints.count:
        return rows, None
    G, h = constraints.G, constraints.h
    single, equal = split_equalities(constraints)
    rows.append(_Inequalities("constraint", {"w": -G[single]}, -h[single]))
    return rows, _Inequalities("", {"w": G[equal]}, h[equal]) if equal.any() else None


def split_equalities(constraints: Constraints) -> tuple[Array, Array]:
    """Masks of the rows of G w ≤ h that stand alone, and of the first of each opposed pair."""
    count = constraints.count
    own = np.arange(constraints.count)
    rows = sp.hstack([constraints.G, constraints.h[:, None]])
    first = first_copies(sp.csr_array(sp.vstack([rows, -rows])))
    opposite = first[count:]
    return opposite >= count, (first[:count] == own) & (own < opposite) & (opposite < count)


def _assembled(
    variables: list[_Variables],
    rows: list[_Inequalities],
    equalities: _Inequalities | None,
    scale: float,
    constant: float,
) -> QP:
    variables = [each for each in variables if each.run[1] != 0]
    sizes = {each.run[0]: run_length(each.run) for each in variables}
    rows = [each for each in rows if len(each.limits)]

    def across(each: _Inequalities) -> Matrix:
        blocks = [
            each.blocks.get(name, sp.csr_array((len(each.limits), size)))
            for name, size in sizes.items()
        ]
        return concatenated(blocks, axis=1)

    def joined(parts: list[Array | float]) -> Array:
        return scale * np.concatenate(list(map(np.broadcast_to, parts, sizes.values()))) + 0.0

    return QP(
        Q=readable(sp.diags_array(joined([each.curvature for each in variables]))),
        p=joined([each.cost for each in variables]),
        A=readable(concatenated(list(map(across, rows)))),
        c=np.concatenate([each.limits for each in rows]) + 0.0,
        A_eq=equalities and readable(across(equalities)),
        c_eq=equalities and equalities.limits,
        variables=tuple(each.run for each in variables),
        constraints=tuple((each.name, len(each.limits)) for each in rows),
        constant=scale * constant + 0.0,
    )


def readable(matrix: Matrix) -> Matrix:
    """A NumPy array, unless it is large and sparse."""
    if matrix.shape[0] * matrix.shape[1] <= _DENSE_CELLS or not sp.issparse(matrix):
        return dense(matrix) + 0.0  # -0.0 prints badly
    return sp.csr_array(matrix)
