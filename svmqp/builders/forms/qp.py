"""The hard and soft margins as matrices."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Matrix, dense
from svmqp.display.latex import array, displayed, latex
from svmqp.display.matrices import Panel, Runs, fitted
from svmqp.display.text import for_stdout
from svmqp.display.words import counted
from svmqp.errors import InputError
from svmqp.program import Program
from svmqp.runtime.resources import require_room

# A matrix that is mostly zeros is still a NumPy array up to this many entries.
_DENSE_CELLS = 2**22


@dataclass(frozen=True, eq=False, repr=False)
class QP:
    """min ½ uᵀQu + pᵀu subject to A u ≥ c, and A_eq u = c_eq if there are equalities.

    `variables` and `constraints` name the columns and the rows of A in runs: ("w", 2) stands for
    w1, w2, and ("b", None) for b alone.
    """

    Q: Matrix
    p: Array
    A: Matrix
    c: Array
    A_eq: Array | None = None
    c_eq: Array | None = None
    variables: Runs = ()
    constraints: Runs = ()

    def to_cvxopt(self) -> dict[str, Any]:
        """The keyword arguments of `cvxopt.solvers.qp`, whose inequality is G u ≤ h."""
        arguments = {"P": self.Q, "q": self.p, "G": -self.A, "h": -self.c}
        if self.A_eq is not None:
            arguments |= {"A": self.A_eq, "b": self.c_eq}
        return {name: cvxopt_matrix(values) for name, values in arguments.items()}

    @property
    def statement(self) -> str:
        equalities = "" if self.A_eq is None else ",  A_eq u = c_eq"
        return f"minimise  ½ uᵀQu + pᵀu  subject to  A u ≥ c{equalities}"

    def panels(self) -> list[Panel]:
        """The matrices with their labels, for printing and drawing."""
        u = fitted(self.variables, len(self.p), "u")
        parts: list[Any] = [
            (("Q", "p"), self.Q, "", self.p, u),
            (("A", "c"), self.A, "≥", self.c, fitted(self.constraints, len(self.c), "constraint")),
        ]
        if self.A_eq is not None:
            rows = (("equality", len(np.atleast_2d(self.A_eq))),)
            parts.append((("A_eq", "c_eq"), self.A_eq, "=", self.c_eq, rows))
        panels = []
        for names, matrix, relation, vector, labels in parts:
            matrix = sp.csr_array(matrix) if sp.issparse(matrix) else np.atleast_2d(matrix)
            if matrix.shape != (np.size(vector), len(self.p)):
                raise InputError(
                    f"{names[0]} has shape {matrix.shape}; it needs a row for each of the "
                    f"{np.size(vector)} entries of {names[1]}, and {len(self.p)} columns."
                )
            panels.append(Panel(names, matrix, relation, np.ravel(vector), labels, u))
        return [panel for panel in panels if len(panel.vector)]

    def __repr__(self) -> str:
        constraints = sum(len(panel.vector) for panel in self.panels()[1:])
        size = f"{counted(len(self.p), 'variable')}, {counted(constraints, 'constraint')}"
        heading = f"QP: {size}\n{for_stdout(self.statement)}"
        return "\n\n".join([heading, *map(Panel.text, self.panels())])

    def _repr_latex_(self) -> str:
        parts = [latex(self.statement), *map(Panel.latex, self.panels())]
        return displayed(array("l", [r" \\[1em] ".join(parts)]))


def cvxopt_matrix(values: Matrix) -> Any:
    import cvxopt

    if not sp.issparse(values):
        return cvxopt.matrix(np.asarray(values, dtype=float))
    # cvxopt takes the square of a column's length to fill it, and A's rows are the shorter.
    cells = sp.coo_array(values.T)
    return cvxopt.spmatrix(cells.data, cells.row.tolist(), cells.col.tolist(), cells.shape).T


def primal_qp(program: Program, scale: float = 1.0) -> QP:
    """The QP in u = (b, w), or (b, w, ξ) for the soft margin. `scale` multiplies the objective.

    Row i of A is yᵢ(1, xᵢ), with ξᵢ added; then come ξ ≥ 0 and the finite bounds on w.
    """
    block = program.block
    n, d = block.shape
    offset, slacks = int(program.intercept), 0 if program.hard else n
    width = offset + d + slacks
    X = block.X.matrix
    if sp.issparse(X) or slacks:
        signed = sp.hstack([np.ones((n, offset)), sp.csr_array(X)]) * block.y[:, None]
        margins = sp.hstack([signed, sp.eye_array(n, slacks)])
    else:
        margins = np.hstack([np.ones((n, offset)), X]) * block.y[:, None] + 0.0
    rows = {"sample": (margins, np.ones(n))}
    if slacks:
        rows["bound on ξ"] = (sp.eye_array(n, width, k=offset + d), np.zeros(n))
    if program.box is not None:
        select_w = sp.eye_array(d, width, k=offset, format="csr")
        for name, sign, bound in zip(
            ("bound below", "bound above"), (1, -1), program.box, strict=True
        ):
            finite = np.isfinite(bound)
            rows[name] = (sign * select_w[finite], sign * bound[finite])
    A = sp.vstack([sp.csr_array(A) for A, _ in rows.values()]) if len(rows) > 1 else margins
    runs = [("b", None)] * offset + [("w", d)] + [("ξ", n)] * bool(slacks)
    return QP(
        Q=_readable(sp.diags_array(scale * np.repeat([0.0, 1.0, 0.0], [offset, d, slacks]))),
        p=np.concatenate(
            [np.zeros(offset + d), scale * program.alpha_scale * block.weight[:slacks]]
        ),
        A=_readable(A),
        c=np.concatenate([c for _, c in rows.values()]),
        variables=tuple(runs),
        constraints=tuple((name, len(c)) for name, (_, c) in rows.items() if len(c)),
    )


def dual_qp(program: Program, scale: float = 1.0) -> QP:
    """The QP in α, whose minimum is minus the primal's. `scale` multiplies the objective.

    Qᵢⱼ = yᵢyⱼ xᵢ·xⱼ and p = -1, subject to 0 ≤ α ≤ C·weight and Σ αᵢyᵢ = 0. Then w = Σ αᵢyᵢxᵢ.
    """
    if program.box is not None:
        raise InputError("With bounds on w the dual is not a QP in α alone; use qp() instead.")
    block = program.block
    n, d = block.shape
    require_room((n, n), "The dual QP's matrix Q", "Use qp(), the primal, or call solve(problem).")
    Q = block.X.outer(np.ones(d))
    Q *= scale * block.y
    Q *= block.y[:, None]
    Q += 0.0  # -0.0 prints badly
    A, c, constraints = sp.eye_array(n), np.zeros(n), [("bound below", n)]
    if not program.hard:
        A, c = sp.vstack([A, -A]), np.concatenate([c, -program.C * block.weight])
        constraints.append(("bound above", n))
    A_eq, c_eq = (block.y[None, :].copy(), np.zeros(1)) if program.intercept else (None, None)
    return QP(Q, np.full(n, -scale), _readable(A), c, A_eq, c_eq, (("α", n),), tuple(constraints))


def _readable(matrix: Matrix) -> Matrix:
    if matrix.shape[0] * matrix.shape[1] <= _DENSE_CELLS or not sp.issparse(matrix):
        return dense(matrix)
    return sp.csr_array(matrix)
