"""Try a user's loss on a grid, since every certificate rests on its being what it claims."""

import numpy as np

from svmqp.data.arrays import Array
from svmqp.errors import InputError
from svmqp.program.losses.loss import Loss

# Shortfalls out to ±50, closest together near the margin.
_GRID = np.sinh(np.linspace(-4.6, 4.6, 461))
# What the user's own rounding may account for, as a share of the numbers compared.
_ROUNDING = 1e-9
# Halving a cell of the grid this often leaves a width of about 1e-10.
_HALVINGS = 30
# A slope that changes by this share of its cell's whole change over such a width has a jump.
_JUMP_SHARE = 1e-3
# A jump this near a listed kink is that kink.
_SAME_PLACE = 1e-8


def require_valid_loss(loss: Loss) -> None:
    """Refuse a loss that is negative, decreasing or not convex, or has a wrong slope."""
    value, slope = (_answer(loss, method) for method in ("value", "slope"))
    _refuse_any(value < 0, loss, "is negative", "Add a constant, so that it is never below 0.")
    advice = "m is the margin violation: the loss must rise with it."
    _refuse_any(slope < 0, loss, "has a negative slope", advice)
    rise = np.diff(value)
    run = np.diff(_GRID)
    allowed = _ROUNDING * (value[1:] + slope[1:] * run) + _ROUNDING**1.5
    _refuse_any(
        np.diff(slope) * run < -allowed, loss, "is not convex", "Its slope must never fall."
    )
    astray = (rise < slope[:-1] * run - allowed) | (rise > slope[1:] * run + allowed)
    _refuse_any(astray, loss, "has a slope that is not the derivative of its value", "Correct one.")
    _require_kinks_listed(loss, slope)


def _answer(loss: Loss, method: str) -> Array:
    grid = _GRID.reshape(1, -1).copy()
    with np.errstate(all="ignore"):
        found = getattr(loss, method)(grid)
    if not isinstance(found, np.ndarray) or found.shape != grid.shape or found.dtype != float:
        raise InputError(f"{loss.name}.{method}(m) must return a float array of the shape of m.")
    if (grid != _GRID).any():
        raise InputError(f"{loss.name}.{method}(m) must not change m.")
    advice = "Use a form that does not overflow."
    _refuse_any(~np.isfinite(found), loss, f"has no finite {method}", advice)
    return found[0]


def _require_kinks_listed(loss: Loss, slope: Array) -> None:
    """Bisect each cell of the grid towards the half in which the slope changes more."""
    low = _GRID[:-1]
    high = _GRID[1:]
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        upper = loss.slope(high) + loss.slope(low) > 2 * loss.slope(middle)
        low = np.where(upper, middle, low)
        high = np.where(upper, high, middle)
    jump = loss.slope(high) - loss.slope(low)
    listed = np.isclose(low[:, None], np.array(loss.kinks, float), 0, _SAME_PLACE).any(axis=1)
    kinked = jump > _JUMP_SHARE * np.diff(slope) + _ROUNDING * (1 + slope[1:])
    if (unlisted := low[kinked & ~listed]).size:
        places = ", ".join(f"{place:.8g}" for place in np.unique(unlisted.round(8) + 0.0))
        raise InputError(f"The slope of {loss.name} jumps at m = {places}; list that in its kinks.")


def _refuse_any(bad: Array, loss: Loss, fault: str, remedy: str) -> None:
    if bad.any():
        nearest = min(_GRID[np.flatnonzero(bad)], key=abs)
        raise InputError(f"The loss {loss.name} {fault} near m = {nearest:.3g}. {remedy}")
