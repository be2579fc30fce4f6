"""A quadratic program as matrices that print, that can be edited, and that cvxopt takes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Matrix, as_floats, as_matrix, as_vector, dense, require_finite
from svmqp.display.latex import array, displayed, latex
from svmqp.display.matrices import Panel, Runs, fitted
from svmqp.display.tables import number
from svmqp.display.text import for_stdout
from svmqp.display.words import counted
from svmqp.errors import InputError

# Through rounding, Q may differ from a symmetric, semidefinite matrix by this share of its size.
ROUNDING_OF_Q = 1e-10


@dataclass(eq=False)
class QP:
    """min ½ uᵀQu + pᵀu + constant subject to A u ≥ c, and A_eq u = c_eq if there are equalities.

    Give lists, arrays, or SciPy's or cvxopt's matrices. They may be edited, and are checked when
    they are used. Q is None in a linear program, and a limit of -∞ in c is no limit.

    `variables` and `constraints` name the columns and the rows of A in runs: ("w", 2) stands for
    w1, w2, ("w", ("age", "dose")) for w[age], w[dose], and ("b", None) for b alone.
    """

    Q: Matrix
    p: Any
    A: Matrix = None
    c: Any = None
    A_eq: Matrix = None
    c_eq: Any = None
    variables: Runs = ()
    constraints: Runs = ()
    constant: float = 0.0

    def __setattr__(self, name: str, values: Any) -> None:
        if values is not None and name in ("Q", "p", "A", "c", "A_eq", "c_eq"):
            values = _editable(values, name)
        vars(self)[name] = values

    def checked(self) -> QP:
        """A copy of the QP as it stands now, with every matrix in CSR, and Q symmetric."""
        parts: dict[str, Any] = {}
        for panel in self._panels():
            matrix, vector = panel.names
            parts[matrix] = sp.csr_array(as_matrix(panel.matrix, matrix, sp.issparse(panel.matrix)))
            parts[matrix].eliminate_zeros()
            parts[vector] = panel.vector.copy()
        for name, values in parts.items():
            require_finite(np.where(values == -np.inf, 0, values) if name == "c" else values, name)
        parts["Q"] = _symmetric(parts["Q"])
        parts["constant"] = as_vector(np.ravel(self.constant), "constant", 1, "QP").item()
        return replace(self, **parts)

    def save(self, path: str | PathLike[str]) -> None:
        """Write an MPS file with a quadratic section. The labels are not kept."""
        from svmqp.builders.forms import mps

        mps.write(self.checked(), Path(path))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> QP:
        """Read an MPS file. Bounds become rows of A, and a maximised objective is negated."""
        from svmqp.builders.forms import mps

        return cls(**mps.read(Path(path)))

    def to_cvxopt(self) -> dict[str, Any]:
        """The keyword arguments of `cvxopt.solvers.qp`, whose inequality is G u ≤ h."""
        arguments = {"P": self._panels()[0].matrix, "q": self.p}
        if self.A is not None:
            arguments |= {"G": -self.A, "h": -self.c}
        if self.A_eq is not None:
            arguments |= {"A": self.A_eq, "b": self.c_eq}
        return {name: cvxopt_matrix(values) for name, values in arguments.items()}

    @property
    def statement(self) -> str:
        constant = f" + {number(self.constant)}".replace("+ -", "- ") * bool(self.constant)
        limits = ",  ".join("{0} u {2} {1}".format(*p.names, p.relation) for p in self.panels()[1:])
        return f"minimise  ½ uᵀQu + pᵀu{constant}" + (limits and f"  subject to  {limits}")

    @property
    def headline(self) -> str:
        variables, *constraints = (len(panel.vector) for panel in self.panels())
        return f"QP: {counted(variables, 'variable')}, {counted(sum(constraints), 'constraint')}"

    def panels(self) -> list[Panel]:
        """The matrices that have any rows, with their labels, for printing and drawing."""
        return [panel for panel in self._panels() if len(panel.vector)]

    def _panels(self) -> list[Panel]:
        if self.p is None or not (size := len(self.p)):
            raise InputError("p is empty; it needs an entry for each variable.")
        u = fitted(self.variables, size, "u")

        def panel(name: str, limits: str, relation: str, runs: Runs, label: str) -> Panel:
            matrix = getattr(self, name)
            vector = getattr(self, limits)
            vector = np.zeros(0) if vector is None else vector
            if matrix is None or matrix.shape == (1, 0):  # which is what [] becomes
                matrix = sp.csr_array((0 if relation else size, size))
            if matrix.shape != (len(vector), size):
                raise InputError(
                    f"{name} has shape {matrix.shape}; it needs a row for each of the "
                    f"{len(vector)} entries of {limits}, and a column for each of p's {size}."
                )
            rows = fitted(runs, len(vector), label)
            return Panel((name, limits), matrix, relation, vector, rows, u)

        return [
            panel("Q", "p", "", u, "u"),
            panel("A", "c", "≥", self.constraints, "constraint"),
            panel("A_eq", "c_eq", "=", (), "equality"),
        ]

    def __repr__(self) -> str:
        heading = f"{self.headline}\n{for_stdout(self.statement)}"
        return "\n\n".join([heading, *map(Panel.text, self.panels())])

    def _repr_latex_(self) -> str:
        parts = [latex(self.statement), *map(Panel.latex, self.panels())]
        return displayed(array("l", [r" \\[1em] ".join(parts)]))


def _editable(values: Any, name: str) -> Matrix:
    """A vector, or a matrix that is dense or CSR. An array of floats stays the caller's own."""
    if hasattr(values, "CCS"):  # cvxopt's spmatrix
        values = sp.csc_array(tuple(map(np.ravel, values.CCS[::-1])), values.size)
    if not (sp.issparse(values) or (type(values) is np.ndarray and values.dtype == float)):
        values = np.array(as_floats(values, name))
    if name[0].isupper():
        return sp.csr_array(values) if sp.issparse(values) else np.atleast_2d(values)
    if np.squeeze(values := dense(values)).ndim > 1:
        raise InputError(f"{name} must be a vector, not of shape {values.shape}.")
    return values.reshape(-1)


def _symmetric(Q: sp.csr_array) -> sp.csr_array:
    lopsided = abs(Q - Q.T)
    if lopsided.max() > ROUNDING_OF_Q * abs(Q).max():
        i, j = np.unravel_index(lopsided.argmax(), Q.shape)
        raise InputError(
            f"Q is not symmetric: Q[{i}, {j}] is {Q[i, j]:g} and Q[{j}, {i}] is {Q[j, i]:g}. "
            "Give the whole matrix; (Q + Q.T) / 2 has the same objective."
        )
    return (Q + Q.T) / 2 if lopsided.nnz else Q


def cvxopt_matrix(values: Matrix) -> Any:
    import cvxopt

    if not sp.issparse(values):
        return cvxopt.matrix(np.asarray(values, dtype=float))
    # cvxopt takes the square of a column's length to fill it, and A's rows are the shorter.
    cells = sp.coo_array(values.T)
    return cvxopt.spmatrix(cells.data, cells.row.tolist(), cells.col.tolist(), cells.shape).T
