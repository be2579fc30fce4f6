"""A whole program as a cvxpy problem."""

from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from svmqp.builders.forms.atom import as_plane_count, gaussian_hinge
from svmqp.builders.forms.averaged import AveragedLoss
from svmqp.builders.forms.cvxpy_rows import shortfall, spread
from svmqp.builders.forms.expected_hinge import LabelledRows, row_losses
from svmqp.builders.forms.quadratic import on_weights
from svmqp.data.gaussians import Gaussians
from svmqp.errors import InputError
from svmqp.program import Program
from svmqp.program.losses import HINGE


class Pieces:
    """A program's variables w and b, its terms' m and s, and its constraints on w."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.w = cp.Variable(program.block.shape[1], name="w")
        self.b: Any = cp.Variable(name="b") if program.intercept else cp.Constant(0.0)

    @cached_property
    def m(self) -> Any:
        block = self.program.block
        return shortfall(block.X.matrix, block.y, self.w, self.b, block.offset)

    @cached_property
    def s(self) -> Any:
        """Shape (n,), or a scalar for all. A regression's two terms share one cone."""
        noise = self.program.block.noise
        s = spread(noise.stored, self.w)
        copies = self.m.size
        return s if s.size in (1, copies) else s[np.arange(copies) * s.size // copies]

    def exact_argument(self) -> Any | None:
        """Where the loss is taken: at m, or at m + κs. None if it is averaged over the errors."""
        if self.program.samples.exact:
            return self.m
        kappa = self.program.loss.kappa
        return None if kappa is None else self.m + kappa * self.s

    def problem(self, scale: float, cost: Any, constraints: list[Any]) -> cp.Problem:
        """min scale · (R(w) + q·w + constant + cost), where `cost` is that of the terms."""
        program = self.program
        objective = program.penalty.expression(self.w) + cost
        if program.linear is not None:
            objective += program.linear @ self.w
        objective = scale * (objective + program.constant)
        limits, equal = on_weights(program.constraints, sp.eye_array(self.w.size, format="csr"))
        stated = [A @ self.w >= c for _, A, c in limits if len(c)]
        if len(equal.c):
            stated.append(equal.A @ self.w == equal.c)
        return cp.Problem(cp.Minimize(objective), constraints + stated)


def total(program: Program, losses: Any) -> Any:
    """C Σ weight·losses."""
    return (program.C * program.block.weight) @ losses


def to_cvxpy(
    program: Program, scale: float, planes: int, classes: Any, names: tuple[str, ...] | None
) -> tuple[cp.Problem, Any, Any]:
    """(problem, w, b), with w and b the only variables. `classes` and `names` label the rows."""
    pieces = Pieces(program)
    planes = as_plane_count(planes)
    w, b, block, loss = pieces.w, pieces.b, program.block, program.loss
    if program.hard:
        return pieces.problem(scale, 0, [pieces.m <= 0]), w, b
    if program.mixed:
        raise InputError("This problem's terms have losses of several kinds; use qp() instead.")
    is_hinge = loss.quadratic == HINGE and loss.kappa is None
    losses: Any
    if is_hinge and classes is not None:  # which svmqp's backends can read back
        data = Gaussians.assemble(block.X.matrix, block.noise, names)
        losses = row_losses(w, b, LabelledRows(data, block.y, classes), planes)
    elif (
        block.X.copies == 2
        and not block.margin
        and (shape := loss.quadratic)
        and shape.cap == np.inf
    ):
        # Least squares: each of a row's two terms takes half of E r² = m² + s².
        losses = (cp.square(pieces.m) + cp.square(pieces.s)) / (4 * shape.softness)
    elif (argument := pieces.exact_argument()) is not None:
        losses = loss.expression(argument)
    elif is_hinge:
        losses = gaussian_hinge(pieces.m, pieces.s, planes)
    else:
        loss.expression(pieces.m)  # a loss that has none should say so now, and not when solved
        losses = AveragedLoss(pieces.m, cp.multiply(np.ones(pieces.m.size), pieces.s), planes, loss)
    return pieces.problem(scale, total(program, losses), []), w, b
