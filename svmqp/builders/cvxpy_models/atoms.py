"""The atoms that were taken out of a cvxpy model, as a program's losses and its penalty."""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from svmqp.builders.cvxpy_models.refusal import refuse
from svmqp.builders.cvxpy_models.stacking import stacked
from svmqp.builders.forms.expected_hinge import HingeLosses
from svmqp.builders.presolve.rows import Costs
from svmqp.builders.presolve.statement import Extras
from svmqp.builders.presolve.terms import Terms
from svmqp.data.arrays import Array, Matrix, product
from svmqp.data.covariance import Covariance, no_errors
from svmqp.program.losses import Hinge, Logistic, Loss
from svmqp.program.penalties import GroupNorms


class Applied(NamedTuple):
    """An atom, whose arguments end to end are A x + offset, for the QP's first variables x."""

    atom: Any
    A: Matrix
    offset: Array

    def value(self, x: Array) -> Array:
        flat = self.A @ x[: self.A.shape[1]] + self.offset
        parts = np.split(flat, np.cumsum([each.size for each in self.atom.args]))
        pairs = zip(parts, self.atom.args, strict=False)
        values = [part.reshape(each.shape, order="F") for part, each in pairs]
        return np.ravel(self.atom.numeric(values), "F")


class Atoms:
    """`rows` are those of the expected hinges, once `extras` has weighed them."""

    def __init__(self, applied: list[Applied]) -> None:
        self._applied = applied
        self._sizes = [each.atom.size for each in applied]
        self.count = sum(self._sizes)
        self.rows: Any = None

    def values(self, x: Array) -> Array:
        return np.concatenate([each.value(x) for each in self._applied])

    def extras(self, merged: Terms, width: int) -> Extras:
        ends = np.cumsum(self._sizes)
        in_terms = np.bincount(merged.A.indices, minlength=len(merged.p))[-self.count :]
        found: dict[type, list[Any]] = {HingeLosses: [], cp.logistic: [], cp.Pnorm: []}
        parts = np.split(merged.p[-self.count :], ends), np.split(in_terms, ends)
        for each, costs, uses in zip(self._applied, *parts, strict=False):
            if uses.any():
                refuse(
                    each.atom,
                    "it can only be added to the objective, and here it is limited, or inside another atom",
                )
            if costs.min() < 0:
                refuse(each.atom, "it has a negative weight in the objective, which is not convex")
            if costs.any():
                next(v for kind, v in found.items() if isinstance(each.atom, kind)).append(
                    (each, costs)
                )
        hinges, logistics, norms = found.values()
        if hinges and logistics:
            self.refuse_mixture()
        losses = (
            self._hinges(hinges, width) if hinges else logistics and _logistics(logistics, width)
        )
        return Extras(losses or None, _norms(norms, width) if norms else None)

    def refuse_mixture(self) -> None:
        refuse(
            self._applied[-1].atom, "no backend takes it beside this model's other kinds of term"
        )

    def _hinges(self, weighed: list[tuple[Applied, Array]], width: int) -> Costs:
        """Their w is the first variables, and their b, unless it is 0, is the next."""
        first = weighed[0][0]
        d = first.atom.args[0].size
        plane = sp.eye_array(*first.A.shape, format="lil")
        if not first.A[[d]].sum():
            plane[d] = 0
        for each, _ in weighed:
            if (
                each.A.shape != plane.shape
                or each.offset.any()
                or abs(each.A - plane).max() > 1e-15
            ):
                refuse(
                    each.atom,
                    "each entry of its w and b must be a variable's own, and the same in every expected_hinge",
                )
        self.rows = rows = stacked([(each.atom.rows, costs) for each, costs in weighed])
        y = rows.signs
        X = _side_by_side(
            rows.data.mean, np.ones((len(y), 1)) * plane[[d]].sum(), max(width, d + 1)
        )[:, :width]
        noise = rows.data.noise
        if width > d:
            own = np.arange(width) < d
            noise = noise.on_columns(np.arange(width) * own).scaled(1.0 * own[None, :])
        return _costs(product(X, y[:, None]), np.ones(len(y)), rows.weights, noise, Hinge())


def _logistics(weighed: list[tuple[Applied, Array]], width: int) -> Costs:
    """logistic(z) is the loss at m = 1 + z."""
    parts = [each.A for each, _ in weighed]
    X = (
        sp.vstack(list(map(sp.csr_array, parts)), "csr")
        if any(map(sp.issparse, parts))
        else np.vstack(parts)
    )
    t = 1 + np.concatenate([each.offset for each, _ in weighed])
    weights = np.concatenate([costs for _, costs in weighed])
    return _costs(_side_by_side(-X, X[:, :0], width), t, weights, no_errors(width), Logistic())


def _costs(X: Matrix, t: Array, weights: Array, noise: Covariance, loss: Loss) -> Costs:
    return Costs(X, t, np.outer(weights, [0, 1]), np.zeros(len(t)), noise, loss)


def _side_by_side(X: Matrix, more: Matrix, width: int) -> Matrix:
    """Two matrices, and then zeros up to that width."""
    parts = [X, more, np.zeros((X.shape[0], width - X.shape[1] - more.shape[1]))]
    return sp.hstack(list(map(sp.csr_array, parts)), "csr") if sp.issparse(X) else np.hstack(parts)


def _norms(weighed: list[tuple[Applied, Array]], width: int) -> GroupNorms:
    """Group 0 is the variables that are in no norm."""
    member = np.zeros(width, np.intp)
    of_groups = [0.0]
    for (atom, A, offset), costs in weighed:
        A = sp.csr_array(A)
        is_selection = (np.diff(A.indptr) == 1).all() and len(set(A.indices)) == A.nnz
        if (
            not is_selection
            or offset.any()
            or member[A.indices].any()
            or np.ptp(abs(A.data)) > 1e-15
        ):
            refuse(atom, "a norm must be of variables that are in no other norm, or be squared")
        shape = atom.args[0].shape
        groups = np.arange(atom.size).reshape(atom.shape, order="F")
        if atom.axis is not None and not atom.keepdims:
            groups = np.expand_dims(groups, atom.axis)
        member[A.indices] = len(of_groups) + np.broadcast_to(groups, shape).ravel("F")
        of_groups += list(costs * abs(A.data[0]))
    return GroupNorms(member, np.array(of_groups))
