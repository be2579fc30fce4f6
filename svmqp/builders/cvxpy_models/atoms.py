"""The atoms that were taken out of a cvxpy model, as a program's losses and its penalty."""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from svmqp.builders.cvxpy_models.refusal import refuse
from svmqp.builders.cvxpy_models.stacking import stacked
from svmqp.builders.forms.expected_hinge import HingeLosses
from svmqp.builders.presolve import Atoms
from svmqp.builders.presolve.rows import Costs
from svmqp.builders.presolve.statement import Extras
from svmqp.builders.presolve.terms import Terms
from svmqp.data.arrays import EPS, Array, Matrix, concatenated, product
from svmqp.data.covariance import Covariance, no_errors
from svmqp.program.losses import Hinge, Logistic, Loss
from svmqp.program.penalties import GroupNorms


class Applied(NamedTuple):
    """An atom, whose arguments end to end are A x + offset, for the QP's first variables x.

    `costs` are its entries' weights in the objective, once the slacks are gone.
    """

    atom: Any
    A: Matrix
    offset: Array
    costs: Any = None

    def value(self, x: Array) -> Array:
        flat = self.A @ x[: self.A.shape[1]] + self.offset
        parts = np.split(flat, np.cumsum([each.size for each in self.atom.args]))
        pairs = zip(parts, self.atom.args, strict=False)
        values = [part.reshape(each.shape, order="F") for part, each in pairs]
        return np.ravel(self.atom.numeric(values), "F")


class ModelAtoms(Atoms):
    """`rows` and `weights` are those of the expected hinges, once `extras` has weighed them."""

    def __init__(self, applied: list[Applied]) -> None:
        self._applied = applied
        self.count = sum(each.atom.size for each in applied)
        self.rows: Any = None

    def values(self, x: Array) -> Array:
        return np.concatenate([each.value(x) for each in self._applied])

    def extras(self, merged: Terms, width: int) -> Extras:
        is_limited = np.bincount(merged.A.indices, minlength=len(merged.p)) > 0
        weighed = []
        end = len(merged.p) - self.count
        for each in self._applied:
            own = slice(end, end + each.atom.size)
            end = own.stop
            costs = merged.p[own]
            if is_limited[own].any():
                refuse(each.atom, "it can only be added to the objective, and not be limited")
            if costs.min() < 0:
                refuse(each.atom, "it has a negative weight in the objective, which is not convex")
            if costs.any():
                weighed.append(each._replace(costs=costs))
        hinges, logistics, norms = (
            [each for each in weighed if isinstance(each.atom, kind)]
            for kind in (HingeLosses, cp.logistic, cp.Pnorm)
        )
        if hinges and logistics:
            self.refuse_mixture()
        groups = _norms(norms, width) if norms else None
        if hinges:
            return Extras(self._hinges(hinges, width), groups)
        return Extras(_logistics(logistics, width) if logistics else None, groups)

    def refuse_mixture(self) -> None:
        refuse(
            self._applied[-1].atom, "no backend takes it beside this model's other kinds of term"
        )

    def _hinges(self, weighed: list[Applied], width: int) -> Costs:
        """Their w is the first variables, and their b, unless it is 0, is the next."""
        d = weighed[0].atom.args[0].size
        has_b = weighed[0].A[[d]].sum() != 0
        for atom, A, offset, _ in weighed:
            plane = sp.eye_array(*A.shape) * (np.arange(A.shape[1]) < d + has_b)
            if (
                atom.args[0].size != d
                or offset.any()
                or A.shape[1] < d + has_b
                or abs(A - plane).max() > 4 * EPS
            ):
                refuse(atom, "its w and b must be variables, and the same in every expected_hinge")
        self.rows = rows = stacked([each.atom.rows for each in weighed])
        self.weights = np.concatenate([each.costs for each in weighed])
        y = rows.y
        X = concatenated([rows.data.mean, np.eye(1, width - d).repeat(len(y), 0) * has_b], 1)
        noise = rows.data.noise
        if width > d:
            own = np.arange(width) < d
            noise = noise.on_columns(np.arange(width) * own).scaled(1.0 * own[None, :])
        return _costs(product(X, y[:, None]), np.ones(len(y)), self.weights, noise, Hinge())


def _logistics(weighed: list[Applied], width: int) -> Costs:
    """logistic(z) is the loss at m = 1 + z."""
    _, slopes, offsets, costs = map(list, zip(*weighed, strict=True))
    X = -concatenated(slopes)
    t = 1 + np.concatenate(offsets)
    X = concatenated([X, np.zeros((len(t), width - X.shape[1]))], 1)
    return _costs(X, t, np.concatenate(costs), no_errors(width), Logistic())


def _costs(X: Matrix, t: Array, weights: Array, noise: Covariance, loss: Loss) -> Costs:
    return Costs(X, t, np.outer(weights, [0, 1]), np.zeros(len(t)), noise, loss)


def _norms(weighed: list[Applied], width: int) -> GroupNorms:
    """Group 0 is the variables that are in no norm."""
    member = np.zeros(width, np.intp)
    of_groups = [0.0]
    for atom, A, offset, costs in weighed:
        A = sp.csr_array(A)
        is_selection = (np.diff(A.indptr) == 1).all() and len(set(A.indices)) == A.nnz
        if (
            not is_selection
            or offset.any()
            or member[A.indices].any()
            or np.ptp(abs(A.data)) > 4 * EPS
        ):
            refuse(atom, "a norm must be of variables that are in no other norm, or be squared")
        entries = np.zeros(atom.args[0].shape)
        shape = entries.sum(atom.axis, keepdims=True).shape
        groups = entries + np.arange(atom.size).reshape(shape, order="F")
        member[A.indices] = len(of_groups) + groups.ravel("F")
        of_groups += list(costs * abs(A.data[0]))
    return GroupNorms(member, np.array(of_groups))
