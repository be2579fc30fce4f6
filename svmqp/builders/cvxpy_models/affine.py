"""The coefficients of an affine cvxpy expression, however it is spelled."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, dense
from svmqp.errors import InputError

# How much of an expression a message quotes. A constant in it may be a whole table.
_QUOTED_LENGTH = 70
# Coefficients that differ by less than this share differ only by rounding.
ROUNDING = 1e-12
# The same for a sum over many rows.
_ROUNDING_OF_SUMS = 1e-9


class Affine(NamedTuple):
    """Σ slopes[v] @ vec(v) + offset, over variables v. `vec` goes down columns, as in cvxpy."""

    slopes: dict[cp.Variable, sp.csr_array]
    offset: Array

    def matrix(self, variables: list[cp.Variable]) -> sp.csr_array:
        """The slopes in those variables, side by side."""
        blocks = [self.slopes.get(v, sp.csr_array((len(self.offset), v.size))) for v in variables]
        return sp.csr_array(sp.hstack(blocks))


def quoted(what: Any) -> str:
    """`what` is an expression, a constraint, or words."""
    text = " ".join(str(what).split())
    # cvxpy prints its classes' names, such as HuberAtom, where the user wrote huber.
    text = re.sub(r"([A-Z]\w*?)(Approx|Atom)?\(", lambda call: f"{call[1].lower()}(", text)
    text = re.sub(r"^maximum\((.*), 0\.0\)$", r"pos(\1)", text).replace("quadform", "quad_form")
    text = re.sub(r"^quad_over_lin\((.*), 1\.0(, None, False)?\)$", r"sum_squares(\1)", text)
    return text if len(text) <= _QUOTED_LENGTH else f"{text[:_QUOTED_LENGTH]}..."


def refuse(what: Any, why: str) -> NoReturn:
    raise InputError(
        f"svmqp's backends cannot take {quoted(what)}: {why}. "
        "Plain model.solve() takes any convex model, with cvxpy's own solvers."
    )


def read_affine(expression: Any, stand_in: Callable[[Any], Any]) -> Affine:
    """The coefficients, once `stand_in` has replaced each atom that is not affine.

    They are cvxpy's gradient, checked against its value at a random point. The work is done on
    copies of the variables, so the user's keep their values.
    """
    originals: dict[cp.Variable, cp.Variable] = {}
    copy = _copied(expression, stand_in, originals)
    for twin in originals:
        twin.value = np.zeros(twin.shape)
    offset = _entries(copy.value)
    slopes = {twin: _slope(slope, twin, copy) for twin, slope in copy.grad.items()}

    rng, moved, size = np.random.default_rng(0), np.zeros(copy.size), np.zeros(copy.size)
    for twin, slope in slopes.items():
        twin.value = rng.uniform(1, 2, twin.shape)
        moved += slope @ _entries(twin.value)
        size += abs(slope) @ _entries(twin.value)
    found, slack = _entries(copy.value), _ROUNDING_OF_SUMS * size
    if not np.isfinite(size).all() or not np.allclose(found, offset + moved, ROUNDING, slack):
        refuse(expression, "it does not have finite coefficients that give its value")
    return Affine({originals[twin]: slope for twin, slope in slopes.items()}, offset)


def _copied(node: Any, stand_in: Callable[[Any], Any], originals: dict[Any, Any]) -> Any:
    if node.is_complex():
        refuse(node, "it is complex")
    if isinstance(node, cp.Variable):
        twin = next((twin for twin, variable in originals.items() if variable is node), None)
        twin = cp.Variable(node.shape) if twin is None else twin
        originals[twin] = node
        return twin
    if not node.variables():
        return node if isinstance(node, cp.Constant) else cp.Constant(node.value)
    if not getattr(node, "is_atom_affine", bool)():
        return _copied(stand_in(node), stand_in, originals)
    copy = node.copy([_copied(arg, stand_in, originals) for arg in node.args])
    if not copy.is_affine():
        refuse(node, "it is not affine")
    return copy


def _slope(gradient: Any, variable: cp.Variable, expression: Any) -> sp.csr_array:
    """cvxpy gives the transpose, or a bare number."""
    gradient = gradient if sp.issparse(gradient) else np.atleast_2d(gradient)
    slope = sp.csr_array(gradient.reshape(variable.size, expression.size).T, dtype=float)
    slope.eliminate_zeros()
    return slope


def _entries(value: Any) -> Array:
    return np.asarray(dense(value), float).ravel("F")
