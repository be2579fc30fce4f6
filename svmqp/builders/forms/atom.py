"""The Gaussian hinge as a cvxpy atom."""

from numbers import Integral
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.elementwise import Elementwise

from svmqp.builders.forms.planes import (
    DEFAULT_PLANES,
    error_bound,
    slopes,
    with_lower_tail,
)
from svmqp.data.arrays import Array, as_floats, dense, require_finite
from svmqp.errors import InputError, SvmqpError
from svmqp.program.losses import Derivatives, Hinge, Loss
from svmqp.runtime.resources import require_room

try:  # cvxpy has no public hook for a new atom
    from cvxpy.atoms import SOC_ATOMS
    from cvxpy.reductions.dcp2cone.canonicalizers import CANON_METHODS
    from cvxpy.reductions.dcp2cone.dcp2cone import Dcp2Cone
except ImportError as error:
    raise SvmqpError(
        f"cvxpy {cp.__version__} has moved its tables of atoms. Install cvxpy 1.10."
    ) from error

# With more, the error would be below what a cone solver resolves, and the planes nearly parallel.
_MOST_PLANES = 4096
# A plane has one coefficient each for t, m and s.
_CELLS_A_PLANE = 3


def gaussian_hinge(m: Any, s: Any, planes: int = DEFAULT_PLANES) -> "GaussianHingeAtom":
    """E max(0, m + s·Z) = m Φ(m/s) + s φ(m/s), elementwise, for standard normal Z.

    It is convex, non-negative and increasing in both arguments. cvxpy must know that s ≥ 0.
    The value and the gradient are exact. A solver sees the maximum of 0, `planes` tangent planes,
    and about as many again in the lower tail. That is never above the loss. It is below it by at
    most s times `.error_bound`, which is less than 0.63 / planes², and down to m = -6s by at most
    the share 40 / planes² of the loss.
    """
    m = as_expression(m, "m")
    s = as_expression(s, "s")
    if not s.is_nonneg():
        raise InputError(
            "s must be known to be non-negative: use a norm, cvxpy.pos(s), "
            "or a Variable or Parameter with nonneg=True."
        )
    try:
        shape = np.broadcast_shapes(m.shape, s.shape)
    except ValueError:
        raise InputError(f"m and s must broadcast together, not {m.shape} and {s.shape}.") from None
    planes = as_plane_count(planes)
    cells = (*shape, len(with_lower_tail(planes)), _CELLS_A_PLANE)
    require_room(cells, "The atom's conic form", "Use fewer planes or fewer rows.")
    m, s = (x if x.shape == shape else cp.multiply(np.ones(shape), x) for x in (m, s))
    return GaussianHingeAtom(m, s, planes, Hinge())


def as_plane_count(planes: Any) -> int:
    if not isinstance(planes, Integral) or not 1 <= int(planes) <= _MOST_PLANES:
        raise InputError(f"planes must be a whole number from 1 to {_MOST_PLANES}, not {planes!r}.")
    return int(planes)


def as_expression(value: Any, name: str) -> Any:
    if isinstance(value, cp.Expression):
        return value
    numbers = as_floats(value, name)
    require_finite(numbers, name)
    return cp.Constant(numbers)


class ConvexLoss:
    """What cvxpy's rules need to know of each of our atoms."""

    def sign_from_args(self) -> tuple[bool, bool]:
        return True, False

    def is_atom_convex(self) -> bool:
        return True

    def is_atom_concave(self) -> bool:
        return False

    def is_decr(self, idx: int) -> bool:
        return False


class AveragedLoss(ConvexLoss, Elementwise):
    """E loss(m + s·Z), elementwise, for arguments of one shape. `averaged` has its conic form."""

    def __init__(self, m: Any, s: Any, planes: int, loss: Loss) -> None:
        self.planes = planes
        self.loss = loss
        super().__init__(m, s)

    def name(self) -> str:
        return f"gaussian_{self.loss.name.lower()}({self.args[0].name()}, {self.args[1].name()})"

    def get_data(self) -> Any:
        return [self.planes, self.loss]

    def numeric(self, values: Any) -> Array:
        return self._derivatives(values).value

    def is_incr(self, idx: int) -> bool:
        return True

    def _grad(self, values: Any) -> list[Any]:
        found = self._derivatives(values)
        return [
            self.elemwise_grad_to_diag(slope, self.size, self.size)
            for slope in (found.by_m, found.by_s)
        ]

    def _derivatives(self, values: Any) -> Derivatives:
        m, s = (np.asarray(dense(x), float) for x in values)
        return self.loss.derivatives(m, np.maximum(s, 0) + 0.0, 0.0)  # a solver's 0 may be -1e-12


class GaussianHingeAtom(AveragedLoss):
    """Build it with `gaussian_hinge`, which checks the arguments and gives them one shape."""

    @property
    def error_bound(self) -> float:
        """The most by which the conic form falls short of the value, per unit of s."""
        return error_bound(self.planes)


def _conic_form(expr: GaussianHingeAtom, args: Any, solver_context: Any = None) -> tuple[Any, Any]:
    """t above every plane."""
    t = cp.Variable(expr.size)
    own, definition = own_variables(args)
    a, rho = slopes(with_lower_tail(expr.planes))
    # The tail's slopes go down to 1e-9. Scaled so, a row's coefficients lie evenly about 1.
    scale = 1 / np.sqrt(np.maximum(a, a[a > 0].min(initial=1)))
    above = cp.outer(scale, t) >= (scale * [a, rho]).T @ own
    return cp.reshape(t, expr.shape, order="F"), [definition, above]


def own_variables(args: Any) -> tuple[Any, Any]:
    """A variable of shape (2, entries) for m and s, and the constraint that defines it.

    Each plane or node then costs two non-zeros, whatever m and s are made of.
    """
    stacked = cp.vstack([cp.vec(each, order="F") for each in args])
    own = cp.Variable(stacked.shape)
    return own, own == stacked


def canonical(expression: Any, solver_context: Any) -> tuple[Any, list[Any]]:
    """The conic form of an expression of atoms that have one: (affine expression, constraints)."""
    return Dcp2Cone(solver_context=solver_context).canonicalize_tree(expression, False)


def register(atom: Any, conic_form: Any, *, cones: bool) -> None:
    """cvxpy looks in these tables, by exact type."""
    CANON_METHODS[atom] = conic_form
    if cones:
        SOC_ATOMS.append(atom)


register(GaussianHingeAtom, _conic_form, cones=False)
