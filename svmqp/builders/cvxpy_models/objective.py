"""A cvxpy objective as a weighted sum of the atoms that svmqp knows."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.power import Power

from svmqp.builders.cvxpy_models.affine import read_affine, refuse
from svmqp.builders.forms.expected_hinge import HingeLosses
from svmqp.data.arrays import Array, dense

_KNOWN = "they know expected_hinge, sum_squares(w) and norm1(w)"


class Term(NamedTuple):
    """Σ weightsₖ f(argumentₖ), which the user wrote as `atom`. Its list in `Terms` gives f."""

    atom: Any
    argument: Any
    weights: Array


@dataclass
class Terms:
    """A loss's argument is the losses themselves."""

    losses: list[Term] = field(default_factory=list)
    squares: list[Term] = field(default_factory=list)
    magnitudes: list[Term] = field(default_factory=list)


def read_objective(objective: Any) -> Terms:
    """Each atom's entries become variables of their own. Their coefficients are the weights."""
    terms, found = Terms(), {}
    of_atom: dict[Any, cp.Variable] = {}

    def stand_in(atom: Any) -> Any:
        kind, argument, shares = _recognised(atom, terms)
        entries = of_atom.setdefault(atom, cp.Variable(argument.shape))
        found[entries] = kind, atom, argument
        if shares is None:
            return entries
        return cp.reshape(cp.sum(cp.multiply(shares, entries)), atom.shape, order="F")

    total = read_affine(objective.expr, stand_in)
    sign = -1 if isinstance(objective, cp.Maximize) else 1
    for variable, slope in total.slopes.items():
        weights = sign * slope.toarray()[0]
        if not weights.any():
            continue
        if variable not in found:
            refuse(f"the term that is linear in {variable.name()}", _KNOWN)
        kind, atom, argument = found[variable]
        if weights.min() < 0:
            refuse(atom, "it has a negative weight in the objective")
        kind.append(Term(atom, argument, weights))
    if total.offset.any():
        refuse(f"the constant term {total.offset[0]:g}", "leave it out, as it moves no optimum")
    return terms


def _recognised(atom: Any, terms: Terms) -> tuple[list[Term], Any, Any]:
    """(the atom's list, its argument, each entry's share in it). Elementwise, shares is None."""
    if isinstance(atom, HingeLosses):
        return terms.losses, atom, None
    argument, whole = atom.args[0], atom.size == 1
    if isinstance(atom, cp.abs):
        return terms.magnitudes, argument, None
    if isinstance(atom, cp.norm1) and whole:
        return terms.magnitudes, argument, 1.0
    if isinstance(atom, cp.quad_over_lin) and whole and atom.args[1].is_constant():
        if (divisor := np.asarray(atom.args[1].value).item()) > 0:
            return terms.squares, argument, 1 / divisor
    elif isinstance(atom, Power) and atom.p.value == 2:
        if isinstance(argument, cp.Pnorm) and argument.p == 2 and whole:
            return terms.squares, argument.args[0], 1.0
        return terms.squares, argument, None
    elif isinstance(atom, cp.QuadForm) and atom.args[1].is_constant():
        matrix = dense(atom.args[1].value)
        if np.count_nonzero(matrix) == np.count_nonzero(np.diag(matrix)):
            return terms.squares, argument, np.diag(matrix).reshape(argument.shape)
    refuse(atom, _KNOWN)
