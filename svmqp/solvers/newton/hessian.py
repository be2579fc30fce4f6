"""The Hessian of the smoothed objective's differentiable part.

A term's loss has the Hessian h·[1, q]ᵀ[1, q] + c·[0, 1]ᵀ[0, 1] in (m, s), and the slope r in s.
With p = Σw/s, which is the gradient of s, the objective's is

    diag(l2) + C Σ weight · [ h g gᵀ + c p pᵀ + (r/s)(Σ - p pᵀ) ]        where g = (x - y q p, 1)
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import TINY, Array, Indices, Matrix, dense, product
from svmqp.data.rows import as_rows
from svmqp.data.samples import Block
from svmqp.program import Program
from svmqp.program.evaluation import Evaluation, term_derivatives
from svmqp.program.losses import Loss
from svmqp.solvers.numerics.linear_systems import bordered_gram

# A term with under this share of the mean curvature changes no step.
FLAT = 1e-12
# Where nothing curves it, a step takes b no further than this many times its own size. Without a
# ridge the same goes for w, but with the square of this: its gradient is taken to be the penalty's
# slope, if it has one, which is too large near the optimum.
_MOST_GROWTH = 100
# A row of G is made stiff beside its softest weight. So a weight that is in no row gets this
# share of the others' curvature, and each step then leaves about as much of its error.
_BORROWED = 1e-4
# A draw has this many terms for each feature, and is good to the root of the reciprocal.
_DRAWN_A_FEATURE = 100


class Curvatures(NamedTuple):
    """For each term, with its weight in them: h, r/s, and (c - r/s)/s². Then -y·q/s.

    So g = x + shift·Σw, and the terms in p pᵀ are `along` · Σw (Σw)ᵀ.
    """

    h: Array
    r: Array
    along: Array
    shift: Array

    @classmethod
    def of(cls, loss: Loss, u: Array, smoothing: float, block: Block) -> "Curvatures":
        terms, inverse_s = term_derivatives(loss, u, smoothing, block)
        h = block.weight * terms.curvature
        if block.exact:
            return cls(h, h, h, h)  # the others multiply Σ, which is 0
        r = block.weight * terms.by_s * inverse_s
        along = (block.weight * terms.across - r) * inverse_s**2
        return cls(h, r, along, -block.y * terms.coupling * inverse_s)

    def curved(self, flat: float = FLAT) -> Indices:
        least = flat / (len(self.h) or 1)
        return np.flatnonzero((self.h > least * self.h.sum()) | (self.r > least * self.r.sum()))


def hessian(program: Program, u: Array, smoothing: float, flat: float = FLAT) -> Array:
    """Shape (d + 1, d + 1). Terms with under `flat` times the mean curvature are left out."""
    H = program.C * program.samples.reduce(partial(_of_block, program.loss, u, smoothing, flat))
    return H + np.diag(np.append(program.l2, 0))


def shifted(X: Matrix, shift: Array, errors_times_w: Matrix) -> Matrix:
    """The rows g = x + shift·Σw. They are sparse if the errors are."""
    g = product(errors_times_w, shift[:, None])
    g += X if sp.issparse(g) else dense(X)
    return g


def _of_block(loss: Loss, u: Array, smoothing: float, flat: float, block: Block) -> Array:
    terms = Curvatures.of(loss, u, smoothing, block)
    curved = terms.curved(flat)
    if block.exact:
        return bordered_gram(block.X.take(curved), terms.h[curved])
    method = _with_parallel_errors if block.noise.stored.parallel else _with_errors
    return method(block.take(curved), u[:-1], Curvatures(*(each[curved] for each in terms)))


def _with_errors(block: Block, w: Array, terms: Curvatures) -> Array:
    errors_times_w = as_rows(block.noise.times(w))
    H = bordered_gram(as_rows(shifted(block.X.matrix, terms.shift, errors_times_w.matrix)), terms.h)
    # A Gram matrix takes no negative weights, and nearly all of these are negative.
    H[:-1, :-1] += block.noise.sum(terms.r) - errors_times_w.gram(np.abs(terms.along))
    if len(rising := np.flatnonzero(terms.along > 0)):
        H[:-1, :-1] += errors_times_w.take(rising).gram(2 * terms.along[rising])
    return H


def _with_parallel_errors(block: Block, w: Array, terms: Curvatures) -> Array:
    """If each Σw is a multiple of one v, they add a rank of two, and sparse rows stay sparse."""
    size, v = block.noise.times_parallel(w)
    h = terms.h
    shift = terms.shift * size
    mixed = np.append(block.X.combine(h * shift), h @ shift)
    mixed[:-1] += (h @ shift**2 + np.sum(terms.along * size**2)) / 2 * v
    half = np.outer(mixed, np.append(v, 0))
    H = bordered_gram(block.X, h) + half + half.T
    H[:-1, :-1] += block.noise.sum(terms.r)
    return H


def drawn_terms(program: Program, here: Evaluation) -> Block:
    """A few of many terms with errors, drawn and reweighted so that they have nearly their Hessian.

    This is importance sampling, with chances in proportion to curvature. So the stiff terms, whose
    errors are small and whose kinks are near, all count, and a sample stands for the gentle rest.
    """
    block = program.block
    count = _DRAWN_A_FEATURE * block.shape[1]
    slope = np.concatenate(here.slopes)
    if program.loss.kappa is None:  # an averaged loss curves in m by as much as r/s
        chance = _chances(slope, count)
    else:  # a robust one is stiff at its kink, and past it has the gentle curvature of s
        past = block.weight * slope
        chance = np.maximum(_chances(past, count), _chances(past * (1 - slope), count))
    running = np.cumsum(chance)
    drawn = np.searchsorted(running, np.arange(0.5, running[-1]))
    if not len(drawn):
        return block
    kept = block.take(drawn)
    return replace(kept, weight=kept.weight / chance[drawn])


def _chances(sizes: Array, count: int) -> Array:
    """In proportion to the sizes, so that about `count` are drawn, and at most 1."""
    return np.clip(count * sizes / (sizes.sum() + TINY), 0, 1)


def missing_curvature(program: Program, here: Evaluation, along_b: float) -> Array:
    """What to add to the Hessian's diagonal so that a step is bounded, shape (d + 1,).

    With no term near its kink only the ridge curves the model. `along_b` is the curvature that the
    terms give b.
    """
    growth = _MOST_GROWTH * (1 + np.abs(here.u))
    slope = np.where(
        program.l1 + program.l2 > 0, program.l1, np.abs(here.gradient[:-1]) + TINY**0.5
    )
    of_w = slope / (_MOST_GROWTH * growth[:-1]) - program.l2
    of_b = abs(here.gradient[-1]) / growth[-1] + TINY**0.5 - along_b
    return np.maximum(np.append(of_w, of_b), 0)


def bounded(program: Program, H: Array, here: Evaluation) -> Array:
    """H with its `missing_curvature`. A weight that only constraints hold borrows some."""
    added = missing_curvature(program, here, H[-1, -1])
    if program.constraints.count:
        curvature = H.diagonal()[:-1]
        unseen = (curvature == 0) & (program.extent.sizes == 0)
        added[:-1][unseen] += _BORROWED * np.median(
            curvature[curvature > 0] if curvature.any() else 0
        )
    return H + np.diag(added)
