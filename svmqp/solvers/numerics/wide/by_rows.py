"""Minimise a `RowModel` that has a ridge, by coordinate descent on its dual.

A row's ½h(g·Δ)² is the maximum over λ of -λ g·Δ - λ²/(2h), so the model is a program of the kind
that `dual_epoch` solves, once each weight is scaled to a curvature of 1. A large h, as at a sharp
kink, does not slow this down as it would a method on the weights.
"""

import numpy as np

from svmqp.data.arrays import read_only
from svmqp.runtime.compiling import compiled
from svmqp.solvers.numerics.dual_epoch import BALANCE_STIFFNESS, CELLS_A_CALL, epoch, flat, shuffle
from svmqp.solvers.numerics.model_minimum import Step
from svmqp.solvers.numerics.wide.model import RowModel
from svmqp.solvers.run import Run

# A row with this share of the ridge's curvature, and of the mean row's, hardly turns the step.
_SLIGHT = 0.05


def by_rows(model: RowModel, forcing: float, cells: float, run: Run) -> Step | None:
    """A step whose gap is `forcing`² of its decrease, or None if that takes too many `cells`."""
    program, constraints, n = model.program, model.program.constraints, len(model.h)
    w, root, k = model.u[:-1], np.sqrt(model.diagonal[:-1]), constraints.count
    g = (model.g.stacked(-constraints.G) if k else model.g).scaled(1 / root)
    softness = np.append(1 / model.h, np.zeros(k))
    ones = np.append(np.full(n, float(program.intercept)), np.zeros(k))
    norms = g.squared_norms()
    rho = BALANCE_STIFFNESS * (norms[:n].mean() or 1.0)
    offset = np.append(np.zeros(n), constraints.excess(w) if k else [])
    floor, cap = np.append(np.full(n, -np.inf), np.zeros(k)), np.full(n + k, np.inf)
    columns = np.ones(n + k), floor, cap, norms + rho * ones + softness, offset, softness, ones
    table = read_only(np.column_stack(columns))

    # v and `scaled` are the scaled Δw, before and after its kinks and bounds.
    pull = np.append(model.mu @ constraints.G if k else np.zeros(len(w)), 0.0)
    v = scaled = -(model.slope + pull)[:-1] / root
    shape = np.zeros((0, 4))
    if model.l1.any() or program.box is not None:
        scaled = model.separable_minimum(pull, model.diagonal)[0][:-1] * root
        low, high = (side[:-1] * root for side in model.limits)
        shape = np.column_stack([-w * root, model.l1[:-1] / root, low, high])
    fixed = *flat(g.matrix), table, 1.0, read_only(shape)

    lam, db, excess = np.append(np.zeros(n), model.mu), 0.0, -model.slope[-1]
    stiffness = model.h * norms[:n]
    slight = _SLIGHT * min(stiffness.mean(), 1)
    curved = model.curved[stiffness[model.curved] >= slight]
    active, rng = np.append(curved, np.arange(n, n + k)), np.random.default_rng(0)
    while cells > 0 and not run.out_of_time:
        compiled(shuffle)(active, rng.random(len(active)))
        _, excess, gap, _, read = compiled(epoch)(
            *fixed, lam, v, scaled, db, excess, rho, active, np.inf
        )
        db, cells = db + rho * excess, cells - read - CELLS_A_CALL
        of_rows = lam[model.curved]
        decrease = (scaled @ scaled + of_rows @ (of_rows / model.h[model.curved])) / 2
        if gap + abs(excess * db) <= forcing**2 * decrease:
            delta = scaled / root
            if len(shape):  # scaling back must not move a weight off its kink or bound
                exact = -w, model.limits[0][:-1], model.limits[1][:-1]
                delta = np.select([scaled == shape[:, j] for j in (0, 2, 3)], exact, delta)
            return Step(np.append(delta, db), lam[n:] if k else None)
    return None
