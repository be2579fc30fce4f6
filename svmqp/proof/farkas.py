"""Witnesses that A u ≥ c has no solution, and that a linear cost falls for ever within it.

A linear program proposes each one, and it is checked here. Its sums must vanish to within their own
rounding, so what is proved holds for a matrix that differs from A only in its last digits.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import EPS, TINY, Array, Matrix
from svmqp.program.equilibration import equilibrated

# A sum counts as 0 within this share of the sizes of its terms.
_ROUNDING = 64 * EPS
# What a witness gains must be this share of the sizes of its terms, which is far above rounding.
_CLEAR = 1e-11
# The linear program's own answer is good to this share of its largest entry.
_ROUGH = 1e-9


def farkas_weights(A: Matrix, c: Array, signed: Any = True, seconds: float = np.inf) -> Any:
    """λ with Aᵀλ = 0 and c·λ = 1, or None. λ ≥ 0 in the rows that are `signed`."""
    found = _ray(c, A.T, False, signed, seconds)
    return None if found is None else found / (c @ found)


def descent_direction(p: Array, A: Matrix, rising: Array, seconds: float) -> Any:
    """d of unit length with p·d < 0, or None. A d ≥ 0 in the `rising` rows, and 0 in the others."""
    found = _ray(-p, A, rising, False, seconds)
    return None if found is None else found / np.linalg.norm(found)


def _ray(gain: Array, rows: Matrix, rising: Any, signed: Any, seconds: float) -> Array | None:
    """x with gain·x > 0 and rows x = 0, or ≥ 0 where `rising`. It is ≥ 0 where `signed`."""
    from scipy.optimize import milp

    if not gain.any():
        return None
    scaled, unit = equilibrated(sp.vstack([rows, [gain]]))
    rows = scaled[:-1]
    most = np.where(rising, np.inf, 0)
    x = milp(
        -gain * unit / np.abs(gain * unit).max(),
        bounds=(signed - 1, 1),
        constraints=(rows, 0, most),
        options={"time_limit": max(seconds, 1.0)},
    ).x
    if x is None:
        return None
    x = _refined(rows, most, x)
    sums = rows @ x
    vanishes = np.abs(sums - sums.clip(0, most)) <= _ROUNDING * (abs(rows) @ np.abs(x))
    x *= unit
    gains = gain @ x > _CLEAR * (np.abs(gain) @ np.abs(x))
    return x if gains and vanishes.all() and (signed * x >= 0).all() else None


def _refined(rows: Matrix, most: Array, x: Array) -> Array:
    """x, moved on its own support so that each row that must be 0, or nearly is, is 0."""
    x = np.where(np.abs(x) > _ROUGH * np.abs(x).max(), x, 0.0)
    used = x != 0
    sizes = abs(rows) @ np.abs(x)
    tight = (sizes > TINY) & ((most == 0) | (rows @ x < _ROUGH * sizes))
    shares = rows[tight][:, used].toarray() * x[used] / sizes[tight, None]
    x[used] *= 1 - np.linalg.lstsq(shares, shares.sum(axis=1), rcond=_ROUGH)[0]
    return x
