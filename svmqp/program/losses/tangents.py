"""Planes under any convex loss, from its derivatives alone."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from svmqp.data.arrays import EPS, Array
from svmqp.program.losses.records import Derivatives, Plane
from svmqp.program.ratios import ratio

if TYPE_CHECKING:
    from svmqp.program.losses.loss import Loss

# The search for a slope starts this near, in units of |m| + s, and widens by this factor.
_NEAREST = 1e-12
_WIDENING = 16.0
# That many widenings cross the whole range of float64's digits.
_MAX_WIDENINGS = 16


def tangent(loss: Loss, m: Array, s: Array) -> Plane:
    """The plane that touches the loss at (m, s)."""
    return _touching(loss.derivatives(m, s, 0.0), m, s)


def plane_of_slope(loss: Loss, a: Array, m: Array, s: Array) -> Plane:
    """A plane whose slope in m is `a`, or where the loss has no such slope, the tangent.

    A second point is moved away from m until its slope has passed `a`. A weighted mean of the two
    tangents is then under the loss, has that slope, and goes through any kink between them.
    """
    m, s = np.broadcast_arrays(m, s)
    here = loss.derivatives(m, s, 0.0)
    planes = np.array(_touching(here, m, s))
    change = np.nan_to_num(a - here.by_m)
    by_newton = ratio(np.abs(change), here.curvature)
    size = np.abs(m) + s + (np.abs(m).mean() if len(m) else 0.0)
    move = np.sign(change) * np.clip(2 * by_newton, _NEAREST * size, size)
    waiting = np.flatnonzero(np.abs(change) > EPS * np.abs(a))
    for _ in range(_MAX_WIDENINGS):
        if not len(waiting):
            break
        other = np.array(tangent(loss, m[waiting] + move[waiting], s[waiting]))
        with np.errstate(all="ignore"):
            share = change[waiting] / (other[0] - planes[0, waiting])
        passed = (share > 0) & (share <= 1) & np.isfinite(other).all(axis=0)
        done = waiting[passed]
        waiting = waiting[~passed]
        planes[:, done] += share[passed] * (other[:, passed] - planes[:, done])
        move *= _WIDENING
    return Plane(*planes)


def _touching(at: Derivatives, m: Array, s: Array) -> Plane:
    """k is a difference, so it is raised by a bound on its rounding."""
    rise = at.by_m * m, at.by_s * s
    allowance = at.error + 8 * EPS * (np.abs(rise[0]) + rise[1] + at.value)
    return Plane(at.by_m, at.by_s, rise[0] + rise[1] - at.value + allowance)
