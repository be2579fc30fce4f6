"""The Hessian of the smoothed objective's differentiable part.

With h, q, c and r a term's curvature, tilt, across and ∂loss/∂s, and p = Σw/s, it is

    ridge·I + C Σ weight · [ h g gᵀ + c p pᵀ + (r/s)(Σ - p pᵀ) ]        where g = (x - y q p, 1)
"""

from functools import partial

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import EPS, TINY, Array
from svmqp.data.rows import SLAB_CELLS, as_rows
from svmqp.data.samples import Block
from svmqp.program import Program
from svmqp.program.evaluation import levers, term_derivatives
from svmqp.program.losses import Loss
from svmqp.solvers.numerics.linear_systems import bordered_gram, pin_intercept

# Where nothing curves it, a step takes b no further than this many times its own size.
_MOST_GROWTH = 100
# Without a ridge the same goes for w. Its gradient is taken to be the penalty's slope, which is
# too large near the optimum, so this factor is larger.
_MOST_WEIGHT_GROWTH = 1e4


def hessian(program: Program, u: Array, smoothing: float, negligible: float) -> Array:
    """Terms whose curvature is under `negligible` times the largest are skipped."""
    of_block = partial(_term_hessians, program.loss, u, smoothing, negligible)
    H = program.C * program.samples.reduce(of_block)
    H[:-1, :-1] += program.penalty.ridge * np.eye(len(u) - 1)
    return H


def _term_hessians(
    loss: Loss, u: Array, smoothing: float, negligible: float, block: Block
) -> Array:
    d = block.shape[1]
    terms, inverse_s = term_derivatives(loss, u, smoothing, block)
    h, r = block.weight * terms.curvature, block.weight * terms.by_s * inverse_s
    matters = terms.curvature > negligible * terms.curvature.max(initial=0)
    if block.exact:
        curved = np.flatnonzero(matters)
        return bordered_gram(block.X.take(curved), h[curved])
    curved = np.flatnonzero(matters | (terms.by_s > negligible * terms.by_s.max(initial=0)))
    along_p = block.weight * terms.across - r
    row_cells = block.row_cells if sp.issparse(block.noise.stored.values) else d
    H, step = np.zeros((d + 1, d + 1)), max(d, SLAB_CELLS // row_cells)
    for start in range(0, len(curved), step):
        slab = curved[start : start + step]
        part, c = block.take(slab), along_p[slab]
        g, p = map(as_rows, levers(part, u[:-1], terms.tilt[slab], inverse_s[slab]))
        H += bordered_gram(g, h[slab])
        H[:-1, :-1] += part.noise.sum(r[slab]) - p.gram(np.abs(c))
        if len(rising := np.flatnonzero(c > 0)):
            H[:-1, :-1] += p.take(rising).gram(2 * c[rising])
    return H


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
