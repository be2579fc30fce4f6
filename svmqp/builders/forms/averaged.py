"""The conic form of any loss that is averaged over a Gaussian error.

A solver sees a quadrature. The line of Z is cut into cells, and each cell's probability is put at
its mean. By Jensen's inequality that is never above the average. For the hinge it is exactly the
maximum of the tangent planes in `planes`.
"""

from functools import cache
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.special import ndtr

from svmqp.builders.forms.atom import AveragedLoss, canonical, register
from svmqp.builders.forms.planes import with_lower_tail
from svmqp.data.arrays import Array
from svmqp.program.losses import Loss, density
from svmqp.runtime.resources import require_room

# About what cvxpy holds for one node of one term: a few variables, and their cone's coefficients.
_CELLS_A_NODE = 10


@cache
def nodes(planes: int) -> tuple[Array, Array]:
    """The cells' means and probabilities. They are finest where Z is large and the loss begins."""
    edges = with_lower_tail(planes)  # of -Z, whose small tail probabilities keep their digits
    mass = np.diff(ndtr(edges))
    return np.diff(density(edges)) / mass, mass


def quadrature(loss: Loss, m: Any, s: Any, planes: int) -> Any:
    """Σ probabilityₖ · loss(m + meanₖ·s), shape (n,), for affine m and s of shape (n,)."""
    means, mass = nodes(planes)
    cells = (m.size, len(mass), _CELLS_A_NODE)
    require_room(cells, "The loss's conic form", "Use fewer planes or fewer rows.")
    terms = np.repeat(np.arange(m.size), len(mass))
    losses = loss.expression(m[terms] + cp.multiply(np.tile(means, m.size), s[terms]))
    return cp.reshape(losses, (m.size, len(mass)), order="C") @ mass


def _conic_form(expr: AveragedLoss, args: Any, solver_context: Any = None) -> tuple[Any, Any]:
    """m and s get variables of their own, so that a node costs two non-zeros."""
    m = cp.Variable(expr.size)
    s = cp.Variable(expr.size)
    total, constraints = canonical(quadrature(expr.loss, m, s, expr.planes), solver_context)
    return total, [*constraints, m == args[0], s == args[1]]


register(AveragedLoss, _conic_form, cones=True)
