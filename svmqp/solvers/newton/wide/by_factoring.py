"""Minimise a `RowModel` that has a ridge and no G, by a semismooth Newton method on its dual.

Given a multiplier λ = h(g·Δw + Δb) for each row, the best Δw is found weight by weight. Newton's
step in λ then factors a matrix over the rows and the free weights, so no conditioning slows it. If
the same weights are free after a step, the model was quadratic along it and is minimised.
"""

import numpy as np

from svmqp.data.arrays import TINY, Array
from svmqp.data.covariance import Factor
from svmqp.solvers.newton.hessian import FLAT
from svmqp.solvers.newton.wide.model import RowModel
from svmqp.solvers.numerics.active_set import Step
from svmqp.solvers.numerics.dual_epoch import with_lent_ridge
from svmqp.solvers.numerics.linear_systems import MAX_SIDE, newton_system
from svmqp.solvers.run import Run

# The free weights usually settle in under ten steps.
_MAX_TRIES = 30
# A weight without a ridge gets this share of a lent one, which hardly shortens its step.
_LENT = 1e-4


def minimum(model: RowModel, run: Run) -> Step:
    gradient = model.here.gradient
    diagonal = model.diagonal[:-1]
    g = model.g
    h = model.h + (model.diagonal[-1] + FLAT * model.h.sum()) / len(model.h)  # this curves b too
    ones = np.full(len(h), float(model.program.intercept))

    def best_change(lam: Array) -> tuple[Array, Array]:
        """Δw, and whether each weight is then free above its kink (+1), below it (-1), or held."""
        slope = gradient[:-1] + g.combine(lam)
        above = -(slope + model.l1[:-1]) / diagonal
        below = -(slope - model.l1[:-1]) / diagonal
        dw = (-model.here.u[:-1]).clip(above, below).clip(model.low[:-1], model.high[:-1])
        return dw, np.where(dw == above, 1, -1 * (dw == below))

    noise = model.program.block.written_out().noise
    if isinstance(noise, Factor) and len(noise.values) * noise.values.shape[2] <= MAX_SIDE:
        rows = _of_factors(model, noise)
        g = g.stacked(rows)
        h = np.pad(h, (0, len(rows)), constant_values=1)
        ones = np.pad(ones, (0, len(rows)))
        diagonal = model.program.l2
    lent = with_lent_ridge(g, diagonal, np.flatnonzero(model.program.l2 == 0))
    diagonal = np.maximum(diagonal, _LENT * lent)
    factorise = newton_system(g, ones, run)
    lam = -gradient[-1] * ones * h / (h @ ones or 1.0)  # the steps keep this sum
    dw, side = best_change(lam)
    for _ in range(_MAX_TRIES):
        solve = factorise(h, np.where(side, diagonal, np.inf))
        _, db, move = solve(np.zeros(len(dw)), 0.0, g.scores(dw) - lam / h)
        lam += move
        before = side
        dw, side = best_change(lam)
        if (side == before).all() or run.out_of_time:
            break
    return Step(np.append(dw, -db))


def _of_factors(model: RowModel, noise: Factor) -> Array:
    """A diagonal stands poorly for Σ = F Fᵀ. These rows have the Gram matrix Σ (r/s)(Σ - p pᵀ).

    With z = Fᵀw/s, a term's Σ - p pᵀ is RᵀR for R = Fᵀ - z pᵀ / (1 + ε/s).
    """
    w = model.here.u[:-1]
    smoothing = model.here.smoothing
    s = noise.spread(w, smoothing)[:, None, None] + TINY
    R = noise.values.mT - (w @ noise.values)[..., None] * noise.times(w)[:, None] / s / (
        s + smoothing
    )
    r = model.r.sum() if noise.shared else model.r
    return (R * np.sqrt(r).reshape(-1, 1, 1)).reshape(-1, len(w))
