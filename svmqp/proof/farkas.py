"""Witnesses that A u ≥ c has no solution, and that a linear cost falls for ever within it.

A linear program proposes each one, and it is checked here. Its sums must vanish to within their own
rounding, so what is proved holds for a matrix that differs from A only in its last digits.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import EPS, TINY, Array, Matrix

# A sum counts as 0 within this share of the sizes of its terms.
_ROUNDING = 64 * EPS
# What a witness gains must be this share of the sizes of its terms, which is far above rounding.
_CLEAR = 1e-11
# The linear program's own answer is good to this share of its largest entry.
_ROUGH = 1e-9
# Rows and columns are scaled in turn this often, as by Sinkhorn and Knopp (1967).
_SCALINGS = 4


def farkas_weights(A: Matrix, c: Array, equalities: int = 0, seconds: float = np.inf) -> Any:
    """λ with Aᵀλ = 0 and c·λ = 1, or None. λ ≥ 0, but for the last rows' `equalities`."""
    signed = np.arange(len(c)) < len(c) - equalities
    found = _ray(c, sp.csr_array((0, len(c))), sp.csr_array(A.T), signed, seconds)
    return None if found is None else found / (c @ found)


def descent_direction(p: Array, A: Matrix, level: Matrix, seconds: float = np.inf) -> Any:
    """d of unit length with p·d < 0, A d ≥ 0 and `level` d = 0, or None."""
    found = _ray(-p, sp.csr_array(A), sp.csr_array(level), np.zeros(len(p), bool), seconds)
    return None if found is None else found / np.linalg.norm(found)


def _ray(gain: Array, rising: Matrix, level: Matrix, signed: Array, seconds: float) -> Array | None:
    """x with gain·x > 0, rising x ≥ 0 and level x = 0, which is not negative where `signed`."""
    from scipy.optimize import linprog

    if not gain.any():
        return None
    scaled, unit = equilibrated(sp.vstack([rising, level, [gain]], "csr"))
    rows = scaled[:-1]
    count = rising.shape[0]
    zeros = np.zeros(rows.shape[0])
    x = linprog(
        -gain * unit / np.abs(gain * unit).max(),
        -rows[:count],
        zeros[:count],
        rows[count:],
        zeros[count:],
        np.column_stack([signed - 1.0, np.ones(len(gain))]),
        options={"time_limit": max(seconds, 1.0)},
    ).x
    if x is None or not x.any():
        return None
    x = _refined(rows, count, x)
    excess = rows @ x
    excess[:count] = np.minimum(excess[:count], 0)
    vanishes = (np.abs(excess) <= _ROUNDING * (abs(rows) @ np.abs(x))).all()
    x *= unit
    gains = gain @ x > _CLEAR * (np.abs(gain) @ np.abs(x))
    return x if vanishes and gains and (x[signed] >= 0).all() else None


def equilibrated(rows: Matrix) -> tuple[sp.csr_array, Array]:
    """The matrix with rows and columns of about unit size, and the factor of each column."""
    unit = np.ones(rows.shape[1])
    for _ in range(_SCALINGS):
        scaled = rows * unit
        unit /= _sizes(scaled / _sizes(scaled, 1)[:, None], 0)
    scaled = rows * unit
    return sp.csr_array(scaled / _sizes(scaled, 1)[:, None]), unit


def _sizes(matrix: Matrix, axis: int) -> Array:
    """Powers of two, so that dividing by them is exact."""
    return np.ldexp(1.0, np.frexp(abs(matrix).sum(axis=axis))[1])


def _refined(rows: Matrix, inequalities: int, x: Array) -> Array:
    """x, moved on its own support so that each row that is nearly 0 is 0."""
    x = np.where(np.abs(x) > _ROUGH * np.abs(x).max(), x, 0.0)
    used = np.flatnonzero(x)
    sizes = abs(rows) @ np.abs(x)
    tight = (np.arange(len(sizes)) >= inequalities) | (rows @ x < _ROUGH * sizes)
    tight = np.flatnonzero(tight & (sizes > TINY))
    shares = rows[tight][:, used].toarray() * x[used] / sizes[tight, None]
    x[used] *= 1 - np.linalg.lstsq(shares, shares.sum(axis=1), rcond=_ROUGH)[0]
    return x
