"""How far a point of the dual is from its optimum. These are estimates, and prove nothing.

The dual is max Σ (linear·β - softness·β²/2) - ½βᵀKβ, over low ≤ β ≤ high, and with Σβ = 0 if there
is an intercept. β = αy is a term's coefficient, and g is the gradient. At the optimum some b has
g ≤ b wherever β can rise, and g ≥ b wherever it can fall.
"""

from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import TINY, Array, Indices
from svmqp.runtime.compiling import helper

# A solver aims at this share of the tolerance, and leaves the rest to the proof's allowances.
AIM = 0.5
# A round ends at this share of the worst violation, since the terms outside it will move the rest.
ROUND_ENDS_AT = 0.05
# A plane is never stretched to clear a term that is deeper inside its margin than this.
_DEEPEST_CLEARED = 0.5
# Nor is it stretched if its gap is under this share of ‖w‖²: an exact answer stays as it is.
_NEGLIGIBLE_GAP = 1e-11


class Point(NamedTuple):
    """An entry for each term. `beta` and `g` are changed in place."""

    beta: Array
    g: Array
    low: Array
    high: Array
    linear: Array
    softness: Array

    def take(self, terms: Indices) -> "Point":
        return Point(*(vector.take(terms) for vector in self))


@helper
def violations(point: Point, intercept: bool, wrong: Array) -> tuple[float, float]:
    """(b, the worst violation). `wrong` becomes how far each g is on the wrong side of b."""
    beta, g, low, high = point.beta, point.g, point.low, point.high
    b = 0.0
    if intercept:
        top, bottom, total, free = -np.inf, np.inf, 0.0, 0.0
        for k in range(len(g)):
            rises, falls = beta[k] < high[k], beta[k] > low[k]
            top = max(top, g[k] if rises else -np.inf)
            bottom = min(bottom, g[k] if falls else np.inf)
            # The further a β is from its bounds, the surer its g is to be b.
            room = min(beta[k] - low[k], high[k] - beta[k])
            total, free = total + g[k] * room, free + room
        top, bottom = top if top > -np.inf else bottom, bottom if bottom < np.inf else top
        b = total / free if free else (top + bottom) / 2
    worst = -np.inf
    for k in range(len(g)):
        lead = g[k] - b
        wrong[k] = max(
            lead if beta[k] < high[k] else -np.inf, -lead if beta[k] > low[k] else -np.inf
        )
        worst = max(worst, wrong[k])
    return b, worst


@helper
def dual_objective(point: Point) -> tuple[float, float]:
    """The dual's value, and βᵀKβ."""
    value = square = 0.0
    for k in range(len(point.g)):
        beta, linear, g = point.beta[k], point.linear[k], point.g[k]
        value += beta * (linear + g) / 2
        square += beta * (linear - g - point.softness[k] * beta)
    return value, square


@helper
def duality_gap(
    point: Point, b: float, square: float, stretches: bool, clearance: float
) -> tuple[float, float]:
    """The gap at the plane (β, b), once stretched by the factor that is returned with it.

    If α is far below its cap, a term on the margin costs less just outside it than just inside. So
    a plane that `stretches` may do so until such terms clear the margin by `clearance`, which is
    the error that the proof will allow for.
    """
    beta, g, low, high, linear, softness = point
    inside = 0.0
    for k in range(len(g)):
        short = g[k] - b if high[k] > 0 else b - g[k]
        inside = max(inside, short if abs(beta[k]) < high[k] - low[k] else 0.0)
    least, best = np.inf, 1.0
    for attempt in range(1 + stretches):
        stretch = 1 / (1 - attempt * min(inside + clearance, _DEEPEST_CLEARED))
        gap = (stretch - 1) ** 2 * square / 2
        for k in range(len(g)):
            # `pull` is y times the shortfall, and `ideal` the β that answers it best.
            pull = linear[k] + stretch * (g[k] + softness[k] * beta[k] - b - linear[k])
            near = pull + clearance * linear[k] * (stretches - attempt)
            ideal = min(max(near / (softness[k] + TINY), low[k]), high[k])
            gap += (ideal - beta[k]) * (near - softness[k] * (ideal + beta[k]) / 2)
        if gap < least and least > _NEGLIGIBLE_GAP * square:
            least, best = gap, stretch
    return least, best
