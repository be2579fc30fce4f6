"""Which of a cvxpy model's variables are w and b."""

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from svmqp.builders.cvxpy_models.affine import quoted, read_affine, refuse
from svmqp.data.arrays import Array

# The attributes of a variable that are only bounds on it.
_BOUNDING = {"nonneg", "nonpos", "pos", "neg", "bounds"}


class Unknowns:
    """The model's variables, end to end, are `spelling @ (w, b)`.

    w and b are the arguments of the loss. Each of their entries must be a multiple of a different
    entry of a variable, so that u[:-1] and -u[-1] will do. A b of 0 means no intercept.
    """

    def __init__(self, variables: list[cp.Variable], loss: Any) -> None:
        self.variables, self.d = variables, loss.args[0].size
        for variable in variables:
            for name, value in variable.attributes.items():
                if name not in _BOUNDING and value is not None and value is not False:
                    refuse(f"the variable {variable.name()}", f"it is declared {name}")
        self._plane = plane = self._of_variables(loss)
        counts = np.diff(plane.indptr)
        self.intercept = bool(counts[-1])
        if counts.max() > 1 or not counts[:-1].all() or len(set(plane.indices)) < plane.nnz:
            refuse(loss, "each entry of its w and b must be one variable's entry of its own")
        used = np.isin(np.arange(plane.shape[1]), plane.indices)
        for variable, entries in zip(variables, self._split(used), strict=True):
            if not entries.all():
                refuse(
                    f"the variable {variable.name()}", "the only variables are the loss's w and b"
                )
        self.spelling = sp.csr_array(plane.T, copy=True)
        self.spelling.data = 1 / self.spelling.data

    def require_same_plane(self, loss: Any) -> None:
        other = self._of_variables(loss)
        if other.shape != self._plane.shape or (other != self._plane).nnz:
            refuse(loss, "every expected_hinge must have the same w and b")

    def in_w(self, expression: Any, within: Any) -> tuple[sp.csr_array, Array]:
        """(A, c) such that the expression is A w + c. It is part of `within`."""
        matrix, offset = self._read(expression, within)
        matrix = sp.csr_array(matrix @ self.spelling)
        if matrix[:, [self.d]].nnz:
            refuse(within, "it involves b, which is neither penalised nor constrained")
        return matrix[:, : self.d], offset

    def values(self, w: Array, b: float) -> dict[int, Array]:
        """Each variable's value at the point (w, b), by its id."""
        parts = zip(self.variables, self._split(self.spelling @ np.append(w, b)), strict=True)
        return {variable.id: part.reshape(variable.shape, order="F") for variable, part in parts}

    def _of_variables(self, loss: Any) -> sp.csr_array:
        (w, w_offset), (b, b_offset) = (self._read(argument, loss) for argument in loss.args)
        if w_offset.any() or b_offset.any():
            refuse(loss, "its w and b must have no constant part, but for a b of 0")
        return sp.csr_array(sp.vstack([w, b]))

    def _read(self, expression: Any, within: Any) -> tuple[sp.csr_array, Array]:
        found = read_affine(
            expression, lambda atom: refuse(atom, "it is not affine, in " + quoted(within))
        )
        return found.matrix(self.variables), found.offset

    def _split(self, entries: Array) -> list[Array]:
        return np.split(entries, np.cumsum([variable.size for variable in self.variables])[:-1])
