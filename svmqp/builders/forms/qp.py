"""A quadratic program as matrices that print, and that cvxopt takes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Matrix, as_floats, as_matrix, require_finite
from svmqp.display.latex import array, displayed, latex
from svmqp.display.matrices import Panel, Runs, fitted
from svmqp.display.text import for_stdout
from svmqp.display.words import counted
from svmqp.errors import InputError

# Q and its transpose may differ by this share of its largest entry, through rounding.
_SYMMETRIC = 1e-10


@dataclass(frozen=True, eq=False, repr=False)
class QP:
    """min ½ uᵀQu + pᵀu subject to A u ≥ c, and A_eq u = c_eq if there are equalities.

    `variables` and `constraints` name the columns and the rows of A in runs: ("w", 2) stands for
    w1, w2, ("w", ("age", "dose")) for w[age], w[dose], and ("b", None) for b alone.
    """

    Q: Matrix
    p: Array
    A: Matrix = None
    c: Any = None
    A_eq: Matrix = None
    c_eq: Any = None
    variables: Runs = ()
    constraints: Runs = ()

    def __post_init__(self) -> None:
        """Lists become arrays. Arrays of floats stay the caller's own, to be edited."""
        for name in ("Q", "p", "A", "c", "A_eq", "c_eq"):
            if (values := getattr(self, name)) is not None and not sp.issparse(values):
                vars(self)[name] = as_floats(values, name)

    def checked(self) -> "QP":
        """The QP as it stands now, with every matrix present and in CSR, and Q symmetric."""
        parts = {}
        for panel in self._panels():
            matrix, vector = panel.names
            parts[matrix] = sp.csr_array(
                as_matrix(panel.matrix, matrix) if panel.matrix.size else panel.matrix, dtype=float
            )
            if not parts[matrix].data.all():
                parts[matrix] = parts[matrix].copy()
                parts[matrix].eliminate_zeros()
            parts[vector] = panel.vector
            require_finite(parts[matrix], matrix, "Every entry of a QP must be a number.")
            # A limit of minus infinity is none.
            finite = (
                np.where(panel.vector == -np.inf, 0, panel.vector)
                if vector == "c"
                else panel.vector
            )
            require_finite(finite, vector, "Every entry of a QP must be a number.")
        Q = parts["Q"]
        if (lopsided := abs(Q - Q.T)).nnz and lopsided.max() > _SYMMETRIC * abs(Q).max():
            i, j = np.unravel_index(lopsided.argmax(), Q.shape)
            raise InputError(
                f"Q is not symmetric: Q[{i}, {j}] is {Q[i, j]:g} and Q[{j}, {i}] is {Q[j, i]:g}. "
                "Give the whole matrix; (Q + Q.T) / 2 has the same objective."
            )
        return replace(self, **parts | {"Q": sp.csr_array(Q + Q.T) / 2 if lopsided.nnz else Q})

    def to_cvxopt(self) -> dict[str, Any]:
        """The keyword arguments of `cvxopt.solvers.qp`, whose inequality is G u ≤ h."""
        arguments = {"P": self.Q, "q": self.p}
        if self.A is not None:
            arguments |= {"G": -self.A, "h": -self.c}
        if self.A_eq is not None:
            arguments |= {"A": self.A_eq, "b": self.c_eq}
        return {name: cvxopt_matrix(values) for name, values in arguments.items()}

    @property
    def statement(self) -> str:
        equalities = "" if self.A_eq is None else ",  A_eq u = c_eq"
        return f"minimise  ½ uᵀQu + pᵀu  subject to  A u ≥ c{equalities}"

    @property
    def headline(self) -> str:
        constraints = sum(len(panel.vector) for panel in self._panels()[1:])
        return f"QP: {counted(self.p.size, 'variable')}, {counted(constraints, 'constraint')}"

    def panels(self) -> list[Panel]:
        """The matrices with their labels, for printing and drawing."""
        return [panel for panel in self._panels() if len(panel.vector)]

    def _panels(self) -> list[Panel]:
        if not (size := np.size(self.p)):
            raise InputError("p is empty; it needs an entry for each variable.")
        u = fitted(self.variables, size, "u")
        parts: list[Any] = [
            (("Q", "p"), "", self.variables, "u"),
            (("A", "c"), "≥", self.constraints, "constraint"),
            (("A_eq", "c_eq"), "=", (), "equality"),
        ]
        panels = []
        for names, relation, runs, otherwise in parts:
            matrix, vector = (getattr(self, name) for name in names)
            vector = np.zeros(0) if vector is None else np.ravel(vector)
            if matrix is None or np.shape(matrix) == (0,):
                matrix = sp.csr_array((size * (names[0] == "Q"), size))
            matrix = sp.csr_array(matrix) if sp.issparse(matrix) else np.atleast_2d(matrix)
            if matrix.shape != (len(vector), size):
                raise InputError(
                    f"{names[0]} has shape {matrix.shape}; it needs a row for each of the "
                    f"{len(vector)} entries of {names[1]}, and a column for each of p's {size}."
                )
            labels = fitted(runs, len(vector), otherwise)
            panels.append(Panel(names, matrix, relation, vector, labels, u))
        return panels

    def __repr__(self) -> str:
        heading = f"{self.headline}\n{for_stdout(self.statement)}"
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
