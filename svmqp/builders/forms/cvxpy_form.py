"""A whole program as a cvxpy problem."""

from typing import Any

import cvxpy as cp
import numpy as np

from svmqp.builders.forms.atom import gaussian_hinge
from svmqp.builders.forms.cvxpy_rows import shortfall, spread
from svmqp.program import Program
from svmqp.program.losses import RobustHinge


class Pieces:
    """A program's variables w and b, its rows' m and s, and its bounds on w as constraints."""

    def __init__(self, program: Program) -> None:
        block = program.block
        self.program = program
        self.w = cp.Variable(block.shape[1], name="w")
        self.b: Any = cp.Variable(name="b") if program.intercept else cp.Constant(0.0)
        self.m = shortfall(block.X.matrix, block.y, self.w, self.b)
        self.s = spread(block.noise, self.w)
        self.bounds = []
        for sign, bound in zip((1, -1), program.box or (), strict=False):
            if (finite := np.flatnonzero(np.isfinite(bound))).size:
                self.bounds.append(sign * self.w[finite] >= sign * bound[finite])

    def hinge_argument(self) -> Any | None:
        """What the loss is the positive part of: m + κs, or m. None for the expected hinge."""
        if self.program.piecewise_linear:
            return self.m
        loss = self.program.loss
        return self.m + loss.kappa * self.s if isinstance(loss, RobustHinge) else None

    def problem(self, scale: float, losses: Any, constraints: list[Any]) -> cp.Problem:
        """min scale · (½‖w‖² + C Σ weight·losses). The hard margin has no losses."""
        objective = scale / 2 * cp.sum_squares(self.w)
        if not self.program.hard:
            objective += (scale * self.program.C * self.program.block.weight) @ losses
        return cp.Problem(cp.Minimize(objective), constraints + self.bounds)


def to_cvxpy(program: Program, scale: float, planes: int) -> tuple[cp.Problem, Any, Any]:
    """(problem, w, b), with w and b the only variables."""
    pieces = Pieces(program)
    if program.hard:
        return pieces.problem(scale, None, [pieces.m <= 0]), pieces.w, pieces.b
    inside = pieces.hinge_argument()
    losses = gaussian_hinge(pieces.m, pieces.s, planes) if inside is None else cp.pos(inside)
    return pieces.problem(scale, losses, []), pieces.w, pieces.b
