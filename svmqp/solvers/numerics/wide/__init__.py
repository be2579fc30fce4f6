"""The proximal Newton step on data too wide for its Hessian to be formed.

Coordinate descent is tried first, for about as long as factoring would take. Once it has failed,
the model is too badly conditioned for it, and later steps go straight to the sturdier method.
"""

import numpy as np

from svmqp.data.arrays import Array
from svmqp.program import Program
from svmqp.solvers.numerics.linear_systems import MAX_SIDE
from svmqp.solvers.numerics.matrix_free import (
    hessian_is_sturdier,
    matrix_free_step,
    needs_many_products,
)
from svmqp.solvers.numerics.model_minimum import Step
from svmqp.solvers.numerics.wide.by_columns import by_columns
from svmqp.solvers.numerics.wide.by_factoring import FIRST_DAMPING, DualNewton
from svmqp.solvers.numerics.wide.by_rows import by_rows
from svmqp.solvers.numerics.wide.columns import Columns
from svmqp.solvers.numerics.wide.model import RowModel
from svmqp.solvers.run import Run

# Conjugate gradients leave this range of shares of the gradient, less as the minimum nears.
_CG_FORCING = 1e-4, 0.03
# Descent by columns leaves this range of shares of the worst violation.
_FORCING = 1e-3, 0.1
# Descent by rows leaves this share of the step, about as much as the model itself is out by.
_ROW_FORCING = 0.2
# Without a ridge the gap is about the worst violation, and this share of the tolerance is aimed at.
_AIM = 0.2
# A step by factoring takes about as long as reading this many cells for each flop of one factor.
_CELLS_A_FLOP = 0.3
# Coordinate descent is begun only with time for so many passes, and ends by so many.
_LEAST_PASSES, _MOST_PASSES = 20, 1000
# Forming the Hessian of sparse rows takes about as long as this many.
_HESSIAN_PASSES = 50
# These steps may factor hundreds of times, and the interior-point method about twenty. So past
# this share of the whole problem's side, it is faster to solve that.
_FACTORED_SHARE = 0.25


class TooMuchToFactorError(Exception):
    """A step would factor a matrix larger than its caller allowed."""


def most_worth_factoring(program: Program) -> float:
    """The side past which the interior-point method is the faster, for a quadratic program."""
    side = min(program.samples.shape)
    return _FACTORED_SHARE * side if side <= MAX_SIDE else np.inf


class WideSteps:
    """The steps of one descent. `unsolved` is the gap that the last one's inexactness leaves.

    `max_factored` limits the side of the matrix that `DualNewton` starts from.
    """

    def __init__(self, program: Program, run: Run, max_factored: float) -> None:
        self.program, self.run, self.max_factored = program, run, max_factored
        self.by_coordinates = not program.ridge_only or needs_many_products(program)
        self.damping, self.unsolved = FIRST_DAMPING, 0.0
        self.columns: Columns | None = None

    def __call__(
        self, u: Array, smoothing: float, gradient: Array, value: float, mu: Array | None
    ) -> Step | None:
        """None if coordinate descent has failed, and the Hessian should be formed after all."""
        program, run, self.unsolved = self.program, self.run, 0.0
        if self.by_coordinates or not program.ridge_only:
            model = RowModel.at(program, u, smoothing, gradient, mu)
            step = self._by_coordinates(model) if self.by_coordinates else None
            if step is None and hessian_is_sturdier(program):
                return None
            if step is None and not program.ridge_only:
                if min(len(model.curved), model.is_free.sum()) > self.max_factored:
                    raise TooMuchToFactorError
                step, self.damping = DualNewton(model, run).minimum(self.damping)
            if step is not None:
                return _feasible(program, u, step)
        size = np.linalg.norm(gradient)
        accuracy = size * np.clip(size / np.sqrt(value), *_CG_FORCING)
        return Step(matrix_free_step(program, u, smoothing, gradient, accuracy, run))

    def _by_coordinates(self, model: RowModel) -> Step | None:
        """A step within the time that factoring would take, or None."""
        program, one_pass = self.program, model.g.cells
        side, longer = sorted([len(model.curved), max(model.is_free.sum(), len(model.h) // 2)])
        flops = side**2 * (side + min(longer, one_pass / len(model.h)))
        cells = min(_CELLS_A_FLOP * flops, _MOST_PASSES * one_pass)
        if hessian_is_sturdier(program):
            cells = min(cells, _CELLS_A_FLOP * len(model.u) ** 3 + _HESSIAN_PASSES * one_pass)
        if cells < _LEAST_PASSES * one_pass * len(model.curved) / len(model.h) or not side:
            return None
        if program.penalty.ridge:
            step = by_rows(model, _ROW_FORCING, cells, self.run)
        elif program.constraints.count:
            step = None
        else:
            step = self._by_columns(model, cells, must=side > MAX_SIDE)
        self.by_coordinates = step is not None
        return step

    def _by_columns(self, model: RowModel, cells: float, must: bool) -> Step | None:
        """None if it does not converge, unless it `must` do because nothing can be factored."""
        if self.columns is None or not self.program.block.exact:
            self.columns = Columns(model.g.matrix)
        l1, worst = model.l1[0], model.violations.max()
        least, most = _FORCING
        share = max(worst / l1, _AIM * self.run.tol * l1 / worst)
        target = worst * np.clip(share, least if self.program.block.exact else most, most)
        delta, converged = by_columns(model, self.columns, target, cells, self.run)
        if not (converged or must or self.run.out_of_time):
            return None
        self.unsolved = target / l1
        return Step(delta)


def _feasible(program: Program, u: Array, step: Step) -> Step:
    """These methods meet G w ≤ h only as closely as they minimise."""
    w, delta = u[:-1], step.delta
    if program.constraints.count:
        end = program.constraints.restored(w + delta[:-1])
        delta[:-1] = np.where(end == w + delta[:-1], delta[:-1], end - w)
    return step
