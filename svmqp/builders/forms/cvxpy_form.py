"""Losses and whole programs as cvxpy expressions."""

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from svmqp.builders.forms.atom import as_expression, gaussian_hinge
from svmqp.builders.forms.planes import DEFAULT_PLANES
from svmqp.data.arrays import Array, Matrix
from svmqp.data.covariance import Covariance, Diagonal
from svmqp.data.gaussians import as_gaussians, is_lazy, require_complete
from svmqp.data.labels import as_labels, signs, two_classes
from svmqp.errors import InputError
from svmqp.program import Program
from svmqp.program.losses import GuardedHinge
from svmqp.runtime.resources import require_room


def expected_hinge(w: Any, b: Any, data: Any, y: Any, planes: int = DEFAULT_PLANES) -> Any:
    """Each sample's E max(0, 1 - y(w·x + b)) as a cvxpy expression, shape (n,).

    w has shape (d,) and b is a scalar; each is a Variable, an affine expression or numbers.
    `y` holds any two labels, of which the larger is +1. `planes` is that of `gaussian_hinge`.
    """
    data = as_gaussians(data, copy=True)
    if is_lazy(data):
        raise InputError("expected_hinge needs the rows in memory; pass X.compute().")
    require_complete(data.mean)
    (n, d), w, b = data.shape, as_expression(w, "w"), as_expression(b, "b")
    if w.shape != (d,):
        raise InputError(f"w must have one entry per feature, shape ({d},), not {w.shape}.")
    if b.size != 1:
        raise InputError(f"b must be a scalar, not of shape {b.shape}.")
    labels = as_labels(y, n)
    # Rows of one class are a fair request here, as long as their labels say which side they are on.
    signed = labels.dtype.kind in "if" and np.isin(labels, (-1, 1)).all()
    sides = signs(labels, np.array([-1, 1]) if signed else two_classes(labels))
    m = shortfall(data.mean, sides, w, cp.sum(b))
    return gaussian_hinge(m, spread(data.noise, w), 1 if data.noise.exact else planes)


def shortfall(X: Matrix, y: Array, w: Any, b: Any) -> Any:
    """m = 1 - y(w·x + b), shape (n,)."""
    # With y outside the product, cvxpy 1.9 and 1.10 infer false bounds on m, and HiGHS and PIQP
    # then return a wrong answer.
    return 1 - cp.Constant(sp.csr_array(sp.csr_array(X) * y[:, None])) @ w - y * b


def spread(noise: Covariance, w: Any) -> Any:
    """s = sqrt(wᵀΣw), shape (n,), or a scalar for all rows. Shared structure costs one cone."""
    if noise.exact:
        return cp.Constant(0.0)
    if isinstance(noise, Diagonal) and noise.values.shape[1] == 1 and not sp.issparse(noise.values):
        return cp.multiply(noise.deviations.squeeze(), cp.norm(w))
    if noise.shared:
        return cp.norm(noise.roots() @ w)
    roots = _packed_roots(noise) if isinstance(noise, Diagonal) else noise.roots()
    n = noise.values.shape[0]
    return cp.norm(cp.reshape(roots @ w, (n, roots.shape[0] // n), order="C"), 2, axis=1)


def _packed_roots(noise: Diagonal) -> sp.csr_array:
    """`roots()` without empty rows, so that a cone is as long as the most errors in one sample."""
    cells = sp.csr_array(noise.deviations)
    n, counts = cells.shape[0], np.diff(cells.indptr)
    length = max(1, int(counts.max()))
    require_room((n, length), "The samples' cones", "Use the 'newton' backend, or fewer rows.")
    rows = np.arange(cells.nnz) + np.repeat(length * np.arange(n) - cells.indptr[:-1], counts)
    return sp.csr_array((cells.data, (rows, cells.indices)), shape=(n * length, noise.d))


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
        return self.m + loss.kappa * self.s if isinstance(loss, GuardedHinge) else None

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
