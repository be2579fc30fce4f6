"""The rows' expected hinge losses as one cvxpy atom in w and b, which remembers its rows.

svmqp's backends read the rows back from it. Only a cvxpy solver makes it expand into cones and
planes.
"""

from importlib import import_module
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.atom import Atom
from numpy.typing import NDArray

from svmqp.builders.forms.atom import (
    ConvexLoss,
    as_expression,
    as_plane_count,
    canonical,
    gaussian_hinge,
    register,
)
from svmqp.builders.forms.cvxpy_rows import shortfall, spread
from svmqp.builders.forms.planes import DEFAULT_PLANES, error_bound
from svmqp.data.alignment import require_same_rows
from svmqp.data.arrays import Array
from svmqp.data.gaussians import Gaussians, is_lazy, require_complete
from svmqp.data.labels import as_labels, distinct, signs, two_classes
from svmqp.data.tables.matching import measured
from svmqp.errors import InputError
from svmqp.program.evaluation import reciprocal
from svmqp.program.losses import Hinge
from svmqp.records import record


@record
class LabelledRows:
    """`y` is -1 where a row's label is classes[0], and +1 where it is classes[1]."""

    data: Gaussians
    y: Array
    classes: NDArray[Any]


def expected_hinge(
    w: Any, b: Any, data: Any, y: Any, planes: int = DEFAULT_PLANES, *, classes: Any = None
) -> "HingeLosses":
    """Each sample's E max(0, 1 - y(w·x + b)) as a cvxpy expression, shape (n,).

    w has shape (d,) and b is a scalar; each is a Variable, an affine expression or numbers.
    `y` holds any two labels, of which the larger is +1. For rows of one class, `classes` names
    both labels; without it, such rows must be labelled -1 or +1, which then is their side.
    `planes` is that of `gaussian_hinge`.
    """
    require_same_rows(data, y, "y")
    data = measured(data, copy=True).data
    if is_lazy(data):
        raise InputError("expected_hinge needs the rows in memory; pass X.compute().")
    require_complete(data.mean)
    n, d = data.shape
    w = as_expression(w, "w")
    b = as_expression(b, "b")
    if w.shape != (d,):
        raise InputError(f"w must have one entry per feature, shape ({d},), not {w.shape}.")
    if b.size != 1:
        raise InputError(f"b must be a scalar, not of shape {b.shape}.")
    labels = as_labels(y, n)
    classes = _both_classes(labels, classes)
    return row_losses(w, b, LabelledRows(data, signs(labels, classes), classes), planes)


def row_losses(w: Any, b: Any, rows: LabelledRows, planes: int) -> "HingeLosses":
    kind = HingeLosses if rows.data.noise.exact else ExpectedHingeLosses
    return kind(w, cp.sum(b) if b.shape else b, rows, as_plane_count(planes))


def _both_classes(labels: NDArray[Any], given: Any) -> NDArray[Any]:
    if given is not None:
        if np.shape(given) != (2,) or len(set(given)) != 2:
            raise InputError(f"classes must be two different labels, not {given!r}.")
        return two_classes(as_labels(given, 2))
    found = distinct(labels)
    if len(found) != 1:
        return two_classes(labels)
    if found.dtype.kind in "if" and abs(found[0]) == 1:
        return np.array([-1, 1])
    raise InputError(
        f"y has only the class {found.tolist()[0]!r}, which does not say on which side its rows "
        "belong. Name both labels with classes=(a, b), here and in the call for the other class."
    )


class HingeLosses(ConvexLoss, Atom):
    """The losses of exact rows. Build it with `expected_hinge`, which checks the arguments."""

    def __init__(self, w: Any, b: Any, rows: LabelledRows, planes: int) -> None:
        self.rows = rows
        self.planes = planes
        super().__init__(w, b)

    @property
    def error_bound(self) -> float:
        """The most by which the conic form falls short of the value, per unit of s."""
        return error_bound(self.planes)

    def expanded(self, w: Any, b: Any) -> Any:
        """The same losses, written with atoms that have a conic form."""
        return cp.pos(shortfall(self.rows.data.mean, self.rows.y, w, b))

    def name(self) -> str:
        return f"expected_hinge({self.args[0].name()}, {self.args[1].name()})"

    def get_data(self) -> Any:
        return [self.rows, self.planes]

    def shape_from_args(self) -> tuple[int, ...]:
        return self.rows.y.shape

    def is_incr(self, idx: int) -> bool:
        return False

    def is_pwl(self) -> bool:
        return self.rows.data.noise.exact and all(arg.is_affine() for arg in self.args)

    def numeric(self, values: Any) -> Array:
        return Hinge()(*self._shortfall_and_spread(*values))

    def _grad(self, values: Any) -> list[Any]:
        """By the chain rule, with ∂m/∂w = -y x and ∂s/∂w = Σw / s."""
        data = self.rows.data
        w = np.asarray(values[0], float)
        m, s = self._shortfall_and_spread(*values)
        found = Hinge().derivatives(m, s, 0.0)
        by_score = -self.rows.y * found.by_m
        by_spread = found.by_s * reciprocal(s)
        by_w = sp.csr_array(data.mean) * by_score[:, None]
        by_w += sp.csr_array(data.noise.times(w)) * by_spread[:, None]
        return [sp.csc_array(by_w.T), sp.csc_array(by_score[None, :])]

    def _shortfall_and_spread(self, w: Any, b: Any) -> tuple[Array, Array]:
        data = self.rows.data
        w = np.asarray(w, float)
        m = 1 - self.rows.y * (data.mean @ w + b)
        return m, np.broadcast_to(data.noise.spread(w), len(data))


class ExpectedHingeLosses(HingeLosses):
    """The losses of rows with errors. cvxpy tells by an atom's type which cones it will need."""

    def expanded(self, w: Any, b: Any) -> Any:
        data = self.rows.data
        m = shortfall(data.mean, self.rows.y, w, b)
        return gaussian_hinge(m, spread(data.noise, w), self.planes)


def _conic_form(expr: HingeLosses, args: Any, solver_context: Any = None) -> tuple[Any, Any]:
    return canonical(expr.expanded(*args), solver_context)


import_module("svmqp")._register_with_cvxpy()
register(HingeLosses, _conic_form, cones=False)
register(ExpectedHingeLosses, _conic_form, cones=True)
