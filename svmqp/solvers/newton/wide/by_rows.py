"""Minimise a `RowModel` that has a ridge, by coordinate ascent on its dual.

A row's ½h(g·Δ)² is the maximum over λ of -λ g·Δ - λ²/(2h), so the model is a program of the kind
that `dual_epoch` solves, once each weight is scaled to a curvature of 1. A large h, as at a sharp
kink, does not slow this down as it would a method on the weights.
"""

import numpy as np

from svmqp.solvers.newton.active_set import Step
from svmqp.solvers.newton.wide.model import RowModel
from svmqp.solvers.numerics.dual_epoch import DualTerms, Epochs, Shrinkage
from svmqp.solvers.run import Run

# It stops at a gap of this share of the model's decrease, about as much as the model is out by. A
# row with this share of the ridge's curvature, and of the mean row's, hardly turns the step.
_FORCING = 0.04


def minimum(model: RowModel, cells: float, run: Run) -> tuple[Step, bool]:
    """The step, and whether it converged within so many `cells`."""
    program, constraints = model.program, model.program.constraints
    w = model.here.u[:-1]
    n, k = len(model.h), constraints.count
    root = np.sqrt(model.diagonal[:-1])
    g = (model.g.stacked(-constraints.G) if k else model.g).scaled(1 / root)

    def joined(of_rows: float, of_constraints: float) -> np.ndarray:
        return np.repeat([of_rows, of_constraints], [n, k])

    terms = DualTerms(
        y=joined(1.0, 1.0),
        floor=joined(-np.inf, 0.0),
        cap=joined(np.inf, np.inf),
        offset=np.append(np.zeros(n), constraints.excess(w) if k else []),
        softness=np.append(1 / model.h, np.zeros(k)),
        ones=joined(program.intercept, 0.0),
        squares=g.squared_norms(),
    )
    stops = -w, model.low[:-1], model.high[:-1]
    kink, low, high = (stop * root for stop in stops)
    shaped = program.l1.any() or program.box is not None
    shrinkage = Shrinkage(1.0, kink, program.l1 / root, low, high) if shaped else None
    v = -(model.here.gradient[:-1] + (model.mu @ constraints.G if k else 0)) / root
    epochs = Epochs(g, terms, shrinkage, np.append(np.zeros(n), model.mu), v)
    epochs.imbalance = -model.here.gradient[-1]
    stiffness = model.h * terms.squares[:n]
    turning = stiffness > _FORCING * min(stiffness.mean(), 1)
    epochs.active = np.flatnonzero(np.append(turning, np.ones(k)))

    converged = False
    while not converged and epochs.cells_read < cells and not run.out_of_time:
        gap = epochs.take_one(shrink=False) + abs(epochs.imbalance * epochs.b)
        lam = epochs.alpha[model.curved]
        converged = (
            gap <= _FORCING * (epochs.w @ epochs.w + lam @ (lam / model.h[model.curved])) / 2
        )
    delta = epochs.w / root
    if shaped:  # scaling back must not move a weight off its kink or bound
        delta = np.select([epochs.w == stop for stop in (kink, low, high)], stops, delta)
    if k:  # G w ≤ h is met only as closely as the model is minimised
        end = constraints.restored(w + delta)
        delta = np.where(end == w + delta, delta, end - w)
    return Step(np.append(delta, epochs.b), epochs.alpha[n:] if k else None), converged
