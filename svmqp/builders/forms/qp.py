"""A quadratic program as matrices that print, and that cvxopt takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Matrix
from svmqp.display.latex import array, displayed, latex
from svmqp.display.matrices import Panel, Runs, fitted
from svmqp.display.text import for_stdout
from svmqp.display.words import counted
from svmqp.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class QP:
    """min ½ uᵀQu + pᵀu subject to A u ≥ c, and A_eq u = c_eq if there are equalities.

    `variables` and `constraints` name the columns and the rows of A in runs: ("w", 2) stands for
    w1, w2, ("w", ("age", "dose")) for w[age], w[dose], and ("b", None) for b alone.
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
