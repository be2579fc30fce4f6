"""The conic form of any loss that is averaged over a Gaussian error.

A solver sees a quadrature. The line of Z is cut into cells, and each cell's probability is put at
its mean. By Jensen's inequality that is never above the average. For the hinge it is exactly the
maximum of the tangent planes in `planes`.
"""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy.special import ndtr

from svmqp.builders.forms.atom import AveragedLoss, canonical, own_variables, register
from svmqp.builders.forms.planes import with_lower_tail
from svmqp.program.losses import density
from svmqp.runtime.resources import require_room

# About what cvxpy holds for one node of one term: a few variables, and their cone's coefficients.
_CELLS_A_NODE = 10


def _conic_form(expr: AveragedLoss, args: Any, solver_context: Any = None) -> tuple[Any, Any]:
    """Σ massₖ · loss(m + meanₖ·s). The cells are finest where Z is large and the loss begins."""
    edges = with_lower_tail(expr.planes)  # of -Z, whose small tail probabilities keep their digits
    mass = np.diff(ndtr(edges))
    means = np.diff(density(edges)) / mass
    shape = len(mass), expr.size
    require_room(
        (*shape, _CELLS_A_NODE), "The loss's conic form", "Use fewer planes or fewer rows."
    )
    own, definition = own_variables(args)
    at_means = np.column_stack([np.ones_like(means), means]) @ own
    losses = cp.reshape(expr.loss.expression(cp.vec(at_means, order="F")), shape, order="F")
    total, constraints = canonical(mass @ losses, solver_context)
    return total, [*constraints, definition]


register(AveragedLoss, _conic_form, cones=True)
