"""Try a user's penalty at random points, since every certificate rests on its three methods."""

from itertools import product
from typing import Any, NoReturn

import numpy as np

from svmqp.data.arrays import Array
from svmqp.errors import InputError
from svmqp.program.penalties.penalty import Penalty

# Points and steps of these sizes put a prox on both sides of its thresholds.
_SIZES = (0.03, 1.0, 30.0)
# What the user's own rounding may account for, as a share of the numbers compared.
_ROUNDING = 1e-8


def require_valid_penalty(penalty: Penalty, d: int) -> None:
    """Refuse a penalty whose `value`, `prox` and `conjugate` do not describe one convex R.

    g = (v - u)/step is a subgradient at u = prox(v, step). So R(x) ≥ R(u) + g·(x - u) for every x,
    and the conjugate at any multiple of g is at least what u gives.
    """
    if _number(penalty, "value", np.zeros(d)) != 0:
        _refuse(penalty, "is not 0 at w = 0. Subtract that value")
    rng = np.random.default_rng(0)
    for size, step in product(_SIZES, _SIZES):
        v = size * rng.standard_normal(d)
        u = penalty.prox(v.copy(), step)
        if not isinstance(u, np.ndarray) or u.shape != (d,) or not np.isfinite(u).all():
            _refuse(penalty, f"must return a finite array of shape ({d},) from prox")
        g = (v - u) / step
        at_u = _number(penalty, "value", u)
        for x in (v, 0.9 * u, 1.1 * u, u + 0.1 * size * rng.standard_normal(d)):
            at_x = _number(penalty, "value", x)
            rise = g @ (x - u)
            if at_x < 0:
                _refuse(penalty, "is negative at some w")
            if at_x < at_u + rise - _ROUNDING * (at_x + at_u + np.abs(g) @ np.abs(u)):
                _refuse(
                    penalty, "is not convex, or its prox does not minimise step*R(u) + |u - v|^2/2"
                )
        for dual in (g, 2 * g):
            reached = dual @ u - at_u
            least = reached - _ROUNDING * (abs(reached) + at_u)
            if _number(penalty, "conjugate", dual, at_u) < least:
                _refuse(penalty, "has a conjugate that is below v.u - R(u) for some u")


def _number(penalty: Penalty, method: str, w: Array, *others: Any) -> float:
    found = getattr(penalty, method)(w.copy(), *others)
    if np.shape(found) != () or found is None or np.isnan(found):
        _refuse(penalty, f"must return one number from {method}")
    return float(found)


def _refuse(penalty: Penalty, fault: str) -> NoReturn:
    raise InputError(f"The penalty {penalty.name} {fault}.")
