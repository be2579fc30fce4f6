"""Ways of writing a function that cvxpy would compile to cones, or not at all."""

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.elementwise.power import Power

from svmqp.builders.cvxpy_models.refusal import named
from svmqp.builders.presolve.terms import squares
from svmqp.data.arrays import dense


def is_norm(node: Any) -> bool:
    return isinstance(node, cp.Pnorm) and node.p == 2


def respelled(node: Any) -> Any:
    """The same entries, in atoms that svmqp takes; or None, if there is nothing to change."""
    first = node.args[0]
    if isinstance(node, Power) and is_norm(first) and node.p.value == 2:
        inner = first.args[0]
        return cp.sum_squares(inner) if node.size == 1 else cp.sum(inner**2, first.axis)
    if is_norm(node) and first.size == node.size:
        return cp.abs(first)
    if isinstance(node, cp.QuadForm) and node.args[1].is_constant():
        return _as_squares(node)
    if isinstance(node, cp.log_sum_exp) and first.size == 2 * node.size and first.is_affine():
        pairs = cp.vec(first if node.axis == 0 else first.T, order="F")
        return pairs[::2] + cp.logistic(pairs[1::2] - pairs[::2])
    return None


def _as_squares(form: Any) -> Any:
    """xᵀPx as ‖R x‖², or as its negative."""
    x = cp.vec(form.args[0], order="F")
    P = form.args[1].value
    sign = 1 if P.diagonal().sum() >= 0 else -1
    rows, curvatures = squares(sp.csr_array(P + P.T) * (sign / 2), f"The matrix in {named(form)}")
    if not len(curvatures):
        return 0 * cp.sum(x)
    root = sp.csr_array(rows * np.sqrt(curvatures)[:, None])
    return sign * cp.sum_squares((dense(root) if root.nnz > len(curvatures) else root) @ x)


def collected(cost: Any) -> Any:
    """The cost with each atom once, since cvxpy cannot tell that 3f - f is convex."""
    atoms: dict[Any, Any] = {}

    def part(node: Any, is_affine: bool) -> Any:
        """The affine part, or the rest with a variable for each atom."""
        zeros = np.zeros(node.shape)
        if node.is_affine():
            return node if is_affine or node.is_constant() else cp.Constant(zeros)
        if node.is_atom_affine() and node.is_atom_convex():
            return node.copy([part(each, is_affine) for each in node.args])
        stand_in = atoms.setdefault(node, cp.Variable(node.shape, value=zeros))
        return cp.Constant(zeros) if is_affine else stand_in

    slopes = part(cost, False).grad
    weights = {atom: np.ravel(dense(slopes[variable])) for atom, variable in atoms.items()}
    return part(cost, True) + sum(each @ cp.vec(atom, order="F") for atom, each in weights.items())
