"""Anderson acceleration: extrapolate an iteration z ↦ z + r(z) from its last few residuals."""

from collections import deque
from collections.abc import Callable

import numpy as np

from svmqp.data.arrays import Array
from svmqp.solvers.numerics.linear_systems import cholesky_solver

# Residuals older than this are nearly combinations of the newer ones.
_MEMORY = 25
# A ridge of this share of its diagonal keeps the small least-squares problem solvable.
_RIDGE = 1e-12


def extrapolated(points: Array, residuals: Array) -> Array:
    """The combination of rows z + r, with weights that sum to 1, whose r combine to the least."""
    changes = residuals[:-1] - residuals[-1]
    products = changes @ changes.T
    products.flat[:: len(products) + 1] *= 1 + _RIDGE
    shares = -cholesky_solver(products)(changes @ residuals[-1])
    return points[-1] + residuals[-1] + shares @ (points[:-1] - points[-1] + changes)


def fixed_point(residual: Callable[[Array], tuple[Array, float]], z: Array, most: int) -> Array:
    """A z whose residual is as short as `residual` says is enough, or the last of `most`.

    The plain iteration must never lengthen the residual. It is taken whenever extrapolation does.
    """
    history: deque[tuple[Array, Array]] = deque(maxlen=min(_MEMORY, len(z)) + 1)
    r, enough = residual(z)
    for _ in range(most):
        if not (size := np.linalg.norm(r)) > enough:
            break
        history.append((z, r))
        if len(history) > 1:
            leap = extrapolated(*np.swapaxes(history, 0, 1))
            if np.isfinite(leap).all() and np.linalg.norm((found := residual(leap))[0]) < size:
                z, (r, enough) = leap, found
                continue
        z = z + r
        r, enough = residual(z)
    return z
