"""A cvxpy model, rewritten so that cvxpy can compile it to a QP, and quickly.

Two things are taken out, and a new variable stands for each. One is an atom that no QP can state:
the logistic loss, the expected hinge, or a norm. The other is the product of a dense table, which
cvxpy would take a hundred times as long to copy as svmqp takes to multiply. What they are applied
to goes in as a probe: a constraint that is there only to have its coefficients read.
"""

from itertools import product
from operator import is_
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.binary_operators import MulExpression

from svmqp.builders.cvxpy_models.refusal import named, refuse, variables_of
from svmqp.builders.cvxpy_models.spellings import collected, is_norm, respelled
from svmqp.builders.forms.expected_hinge import HingeLosses
from svmqp.errors import InputError

# A table is worth taking out if it has this many entries, and this many in its average row.
_LARGE_TABLE = 1000
_LONG_ROW = 4
_POLYHEDRAL = (
    cp.constraints.Inequality,
    cp.constraints.Equality,
    cp.constraints.NonNeg,
    cp.constraints.NonPos,
    cp.constraints.Zero,
)
_HUBER = type(cp.huber(0))
_NOT_POLYHEDRAL = ("integer", "boolean", "complex", "imag", "hermitian", "PSD", "NSD")


class StandIn(NamedTuple):
    """An atom or a table, applied to the `probes`. The `marker` probes the variable for it."""

    what: Any
    probes: list[Any]
    marker: Any


class Rewriting:
    """`problem` minimises. With `expand`, the expected hinge of exact rows is the plain hinge."""

    def __init__(self, model: cp.Problem, expand: bool) -> None:
        self.tables: list[StandIn] = []
        self.atoms: list[StandIn] = []
        self.probes: list[Any] = []
        self._bounds: list[Any] = []
        self._new: set[int] = set()
        self._expand = expand
        self._done: dict[int, tuple[Any, Any]] = {}
        _check_leaves(model)
        cost = self._rewritten(model.objective.expr)
        cost = -cost if isinstance(model.objective, cp.Maximize) else cost
        cost = cost if cost.is_convex() else collected(cost)
        if not (cost.is_convex() and cost.is_qpwa()):
            self._refuse_within(model.objective.expr, "the objective", "is_qpwa")
        constraints = [self._constraint(*each) for each in enumerate(model.constraints)]
        self.problem = cp.Problem(cp.Minimize(cost), constraints + self._bounds + self.probes)

    def _constraint(self, place: int, stated: Any) -> Any:
        if not isinstance(stated, _POLYHEDRAL):
            refuse(f"constraints[{place}], {named(stated)}", "it takes only <=, >= and ==")
        found = self._copied(stated)
        if not (found.is_dcp() and found.expr.is_pwl()):
            self._refuse_within(stated.expr, f"constraints[{place}]", "is_pwl")
        return found

    def _refuse_within(self, node: Any, where: str, test: str) -> None:
        """Name the innermost part that fails."""
        for part in node.args:
            found = self._rewritten(part)
            if not (found.is_dcp() and getattr(found, test)()):
                self._refuse_within(part, where, test)
        found = self._rewritten(node)
        if not found.is_dcp():
            refuse(
                f"{named(node)}, in {where}", "by cvxpy's rules it is neither convex nor concave"
            )
        if getattr(found, test)():
            refuse(where, "by cvxpy's rules it is not convex")
        kinds = "piecewise linear" + " or quadratic" * (test == "is_qpwa")
        refuse(f"{named(node)}, in {where}", f"it is not {kinds}")

    def _rewritten(self, node: Any) -> Any:
        """A part that is used twice is rewritten once. Holding it keeps its id its own."""
        if id(node) not in self._done:
            self._done[id(node)] = node, self._atom(node)
        return self._done[id(node)][1]

    def _copied(self, node: Any) -> Any:
        parts = list(map(self._rewritten, node.args))
        return node if all(map(is_, parts, node.args)) else node.copy(parts)

    def _atom(self, node: Any) -> Any:
        if node.is_constant() and not isinstance(node, cp.Constant):
            return cp.Constant(node.value)
        if not node.args or node.is_complex():
            return node
        if isinstance(node, HingeLosses) and self._expand and node.rows.data.noise.exact:
            return self._rewritten(node.expanded(*node.args))
        if (other := respelled(node)) is not None:
            return self._rewritten(cp.reshape(other, node.shape, order="F"))
        node = self._copied(node)
        if is_norm(node) or isinstance(node, cp.logistic | HingeLosses):
            arguments = [self._affine(node, each) for each in node.args]
            return self._stand_in(self.atoms, node, node.shape, arguments)
        if isinstance(node, _HUBER) and node.args[0].is_nonneg():  # or cvxpy sees no quadratic
            return node.copy([self._affine(node, node.args[0])])
        if type(node) is MulExpression and node.is_affine():
            return self._product(node)
        return node

    def _product(self, node: Any) -> Any:
        """A dense table times a vector that is made of the user's variables alone."""
        table, vector = node.args if node.args[0].is_constant() else node.args[::-1]
        values = table.value
        is_table = isinstance(values, np.ndarray) and values.ndim == 2
        if not is_table or not _LARGE_TABLE <= values.size == vector.size * node.size:
            return node
        is_plain = not vector.constants() and self._new.isdisjoint(v.id for v in vector.variables())
        if not is_plain or np.count_nonzero(values) < _LONG_ROW * node.size:
            return node
        values = values if table is node.args[0] else values.T
        return self._stand_in(self.tables, values, node.shape, [vector])

    def _affine(self, node: Any, argument: Any) -> Any:
        """These losses rise, so a bound on the argument will do."""
        if argument.is_affine():
            return argument
        if not (isinstance(node, cp.logistic | _HUBER) and argument.is_convex()):
            refuse(node, "what it is applied to must be affine")
        self._bounds.append(argument <= (bound := cp.Variable(argument.shape)))
        return bound

    def _stand_in(self, found: list[StandIn], what: Any, shape: Any, arguments: list[Any]) -> Any:
        variable = cp.Variable(shape, name=variables_of(arguments[0]))  # for refusals to name
        *probes, marker = map(cp.constraints.Zero, [*arguments, variable])
        self._new.add(variable.id)
        self.probes += [*probes, marker]
        found.append(StandIn(what, probes, marker))
        return variable


def _check_leaves(model: cp.Problem) -> None:
    if not model.variables():
        raise InputError("The model has no variables, so there is nothing to solve for.")
    for parameter in model.parameters():
        if parameter.value is None:
            raise InputError(f"The Parameter {parameter.name()} has no value; give it one.")
    for variable, kind in product(model.variables(), _NOT_POLYHEDRAL):
        if variable.attributes[kind]:
            refuse(variable, f"it is declared {kind}")
