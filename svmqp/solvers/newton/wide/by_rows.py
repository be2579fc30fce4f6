"""Minimise a `RowModel` that has a ridge, by coordinate ascent on its dual.

A row's ½h(g·Δ)² is the maximum over λ of -λ g·Δ - λ²/(2h), so the model is a program of the kind
that `dual_epoch` solves. A large h, as at a sharp kink, does not slow this down as it would a
method on the weights.
"""

import numpy as np

from svmqp.solvers.newton.wide.model import RowModel
from svmqp.solvers.numerics.active_set import Step
from svmqp.solvers.numerics.dual_epoch import DualTerms, Epochs
from svmqp.solvers.run import Run

# It stops at a gap of this share of the model's decrease, about as much as the model is out by.
_FORCING = 0.04


def minimum(model: RowModel, cells: float, run: Run) -> tuple[Step, bool]:
    """The step, and whether it converged within so many `cells`."""
    program = model.program
    constraints = program.constraints
    w = model.here.u[:-1]
    g = model.g
    offset = np.zeros(len(model.h))
    v = -model.here.gradient[:-1]
    if k := constraints.count:
        g = g.stacked(-constraints.G)
        offset = np.append(offset, constraints.excess(w))
        v -= model.mu @ constraints.G
    is_row = np.arange(len(offset)) < len(model.h)
    terms = DualTerms(
        y=1.0,
        floor=np.where(is_row, -np.inf, 0.0),
        cap=np.inf,
        offset=offset,
        softness=np.pad(1 / model.h, (0, k)),
        ones=is_row * program.intercept,
    )
    alpha = np.pad(model.mu, (len(model.h), 0))
    epochs = Epochs(program, g, terms, model.diagonal[:-1], alpha, v, w)
    epochs.imbalance = -model.here.gradient[-1]
    epochs.active = np.flatnonzero(terms.softness < np.inf)

    converged = False
    while not converged and epochs.cells_read < cells and not run.out_of_time:
        gap = epochs.take_one(shrink=False) + abs(epochs.imbalance * epochs.b)
        lam = alpha[model.curved]
        converged = gap <= _FORCING * (epochs.ridge_cost + lam @ (lam / model.h[model.curved]) / 2)
    delta = epochs.w
    if k:  # G w ≤ h is met only as closely as the model is minimised
        end = constraints.restored(w + delta)
        delta = np.where(end == w + delta, delta, end - w)
    return Step(np.append(delta, epochs.b), alpha[~is_row] if k else None), converged
