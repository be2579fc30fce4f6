"""The Hessian of the smoothed objective's differentiable part.

With h, q, c and r a term's curvature, tilt, across and ∂loss/∂s, and p = Σw/s, it is

    ridge·I + C Σ weight · [ h g gᵀ + c p pᵀ + (r/s)(Σ - p pᵀ) ]        where g = (x - y q p, 1)
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import EPS, TINY, Array, Indices, read_only
from svmqp.data.covariance import Diagonal
from svmqp.data.rows import SLAB_CELLS, DenseRows, as_rows
from svmqp.data.samples import Block
from svmqp.program import Program
from svmqp.program.evaluation import levers, term_derivatives
from svmqp.program.losses import Loss
from svmqp.runtime.compiling import compiled
from svmqp.solvers.numerics.importance import draw
from svmqp.solvers.numerics.linear_systems import bordered_gram, pin_intercept

# A term with this share of the largest curvature would be lost to rounding anyway.
_ROUNDED_AWAY = 1e-15
# Where nothing curves it, a step takes b no further than this many times its own size.
_MOST_GROWTH = 100
# Without a ridge the same goes for w. Its gradient is taken to be the penalty's slope, which is
# too large near the optimum, so this factor is larger.
_MOST_WEIGHT_GROWTH = 1e4


def hessian(
    program: Program, u: Array, smoothing: float, gentle: float = 0.0, compile_it: bool = False
) -> Array:
    """Of the terms that curve less than `gentle` times the most, a draw stands for all."""
    of_block = partial(_of_block, program.loss, u, smoothing, gentle, compile_it)
    H = program.C * program.samples.reduce(of_block)
    H[:-1, :-1] += program.penalty.ridge * np.eye(len(u) - 1)
    return H


class _Bends(NamedTuple):
    """For each of some terms, with its weight in them: h, r/s and c - r/s. Then q, and 1/s."""

    h: Array
    r: Array
    along_p: Array
    tilt: Array
    inverse_s: Array


def _of_block(
    loss: Loss, u: Array, smoothing: float, gentle: float, compile_it: bool, block: Block
) -> Array:
    terms, inverse_s = term_derivatives(loss, u, smoothing, block)
    share = _of_largest(terms.curvature)
    if not block.exact:
        share = np.maximum(share, _of_largest(terms.by_s))
    curved, boost = draw(share / gentle) if gentle else (np.flatnonzero(share > _ROUNDED_AWAY), 1)
    weight = block.weight[curved] * boost
    h = weight * terms.curvature[curved]
    if block.exact:
        return bordered_gram(block.X.take(curved), h)
    r = weight * terms.by_s[curved] * inverse_s[curved]
    along_p = (block.weight * terms.across)[curved] * boost - r
    bends = _Bends(h, r, along_p, terms.tilt[curved], inverse_s[curved])
    if block.noise.stored.parallel:
        return _with_parallel_errors(block.take(curved), u[:-1], bends)
    d, noise = block.shape[1], block.noise.stored
    sparse = sp.issparse(noise.values)
    is_table = isinstance(noise, Diagonal) and not sparse and isinstance(block.X.stored, DenseRows)
    weighed = _weighed_at_once if compile_it and is_table else _weighed
    H, step = np.zeros((d + 1, d + 1)), max(d, SLAB_CELLS // (block.row_cells if sparse else d))
    for slab in (slice(start, start + step) for start in range(0, len(curved), step)):
        H += weighed(block, curved[slab], u[:-1], _Bends(*(x[slab] for x in bends)))
    return H


def _weighed(block: Block, rows: Indices, w: Array, bends: _Bends) -> Array:
    terms = block.take(rows)
    g, p = map(as_rows, levers(terms, w, bends.tilt, bends.inverse_s))
    H = bordered_gram(g, bends.h)
    H[:-1, :-1] += terms.noise.sum(bends.r) - p.gram(np.abs(bends.along_p))
    if len(rising := np.flatnonzero(bends.along_p > 0)):
        H[:-1, :-1] += p.take(rising).gram(2 * bends.along_p[rising])
    return H


def _weighed_at_once(block: Block, rows: Indices, w: Array, bends: _Bends) -> Array:
    """The same for a table of errors. NumPy would go over each slab ten times."""
    (n, d), noise = (len(rows), len(w)), block.noise.stored
    assert isinstance(noise, Diagonal)
    g, p, diagonal = np.empty((n, d + 1)), np.empty((n, d)), np.zeros(d + 1)
    X, errors, w = (
        read_only(np.ascontiguousarray(x)) for x in (block.X.stored.matrix, noise.values, w)
    )
    compiled(_write_levers)(
        X, errors, noise.squared, w, rows // block.X.copies, block.y[rows], *bends, g, p, diagonal
    )
    H, rising = np.dot(g.T, g) + np.diag(diagonal), p[bends.along_p > 0]
    H[:-1, :-1] += 2 * np.dot(rising.T, rising) - np.dot(p.T, p)
    return H


def _write_levers(
    X: Array, errors: Array, squared: bool, w: Array, rows: Indices, y: Array,
    h: Array, r: Array, along_p: Array, tilt: Array, inverse_s: Array,
    g: Array, p: Array, diagonal: Array,
) -> None:  # fmt: skip
    """Each term's g and p, times the roots of their weights; and the sum of r·variances."""
    d = len(w)
    for k, i in enumerate(rows):
        g[k, d], of_p, lean = np.sqrt(h[k]), np.sqrt(abs(along_p[k])), -y[k] * tilt[k]
        of_g, of_variance, over_s = g[k, d], r[k], inverse_s[k]
        for j in range(d):
            variance = errors[i, j] if squared else errors[i, j] ** 2
            own = variance * w[j] * over_s
            g[k, j], p[k, j] = of_g * (X[i, j] + lean * own), of_p * own
            diagonal[j] += of_variance * variance


def _with_parallel_errors(terms: Block, w: Array, bends: _Bends) -> Array:
    """If each p is a multiple of one v, they add a rank of two, and sparse rows stay sparse."""
    size, v = terms.noise.times_parallel(w)
    p, h = size * bends.inverse_s, bends.h
    lean = -terms.y * bends.tilt * p
    across = np.append(terms.X.combine(h * lean), h @ lean)
    across[:-1] += (h @ lean**2 + bends.along_p @ p**2) / 2 * v
    half = np.outer(across, np.append(v, 0))
    H = bordered_gram(terms.X, h) + half + half.T
    H[:-1, :-1] += terms.noise.sum(bends.r)
    return H


def _of_largest(sizes: Array) -> Array:
    return sizes / (sizes.max(initial=0) or 1)


def missing_curvature(program: Program, u: Array, gradient: Array, along_b: float) -> Array:
    """What to add to the Hessian's diagonal so that a step is bounded, shape (d + 1,).

    With no term near its kink only the ridge curves the model. `along_b` is the curvature that the
    terms give b.
    """
    least = (1 - program.penalty.ridge) / (_MOST_WEIGHT_GROWTH * (1 + np.abs(u)))
    least[:-1] = np.maximum(least[:-1] - program.penalty.ridge, 0)
    least[-1] = abs(gradient[-1]) / (_MOST_GROWTH * (1 + abs(u[-1]))) + TINY**0.5
    least[-1] = max(least[-1] - along_b, 0)
    return least


def bounded(program: Program, H: Array, u: Array, gradient: Array) -> Array:
    """H with its `missing_curvature`, and with b pinned if there is no intercept."""
    least = missing_curvature(program, u, gradient, H[-1, -1])
    if not program.ridge_only:  # an active set needs every part of H definite, despite its rounding
        least += 4 * len(u) * EPS * H.diagonal()
    H = H + np.diag(least)
    if not program.intercept:
        pin_intercept(H)
    return H
