"""The step of a kernel model: rows, and their errors, to coordinates in feature space."""

from __future__ import annotations

from dataclasses import fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import EPS, Array, Matrix, concatenated, dense, first_copies
from svmqp.data.covariance import Covariance, Diagonal, Factor, no_errors
from svmqp.data.gaussians import Gaussians, require_complete
from svmqp.data.rows import CHUNK_CELLS
from svmqp.data.step import Step
from svmqp.display.words import counted
from svmqp.errors import InputError
from svmqp.kernels import moments
from svmqp.kernels.formulas import Formula
from svmqp.kernels.jacobians import Carried
from svmqp.kernels.kernel import Kernel
from svmqp.kernels.products import KernelProduct, doubled_times, slabs
from svmqp.records import record
from svmqp.runtime.resources import require_room

# With this many pairs of points a spread is good to 5%, however many directions the errors have.
MAX_PAIRS = 256
# If float64 would typically leave a larger error in a score, it is summed in doubled precision.
# That is well below the default tolerance, so the scores that were certified are those predicted.
_TOLERABLE_ROUNDING = 1e-8
# The step of a central difference, in standard deviations: about the cube root of rounding.
_DIFFERENCE_STEP = 1e-4


@record
class Expansion(Step):
    """f(x) = k(x, points) @ weights / lengths, for weights of shape (points, outputs), or CSR.

    A column of weights is a vector of feature space, and `lengths` are their lengths, so that each
    output is x's coordinate along a unit vector.
    """

    kernel: Kernel
    points: Matrix
    weights: Matrix
    lengths: Any = 1.0
    reads_errors = False

    def __post_init__(self) -> None:
        shapes = self.points.shape, self.weights.shape
        if list(map(len, shapes)) != [2, 2] or shapes[0][0] != shapes[1][0]:
            raise InputError("A kernel expansion needs a row of weights for each of its points.")
        if np.shape(self.lengths) not in ((), shapes[1][1:]) or not np.all(self.lengths > 0):
            raise InputError("A kernel expansion needs a positive length for each output.")

    def __repr__(self) -> str:
        return f"Expansion({self.kernel}, points={self.points.shape}, weights={self.weights.shape})"

    def __str__(self) -> str:
        return f"{self.kernel}, {counted(self.points.shape[0], 'point')}"

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves out what was worked out for speed."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def side_by_side(cls, parts: list[Any]) -> Expansion:
        """The outputs of all the parts, which share a kernel, with each point held once."""
        points = concatenated([part.points for part in parts])
        kept, place = np.unique(first_copies(points), return_inverse=True)
        merge = sp.csr_array((np.ones(len(place)), (place, np.arange(len(place)))))
        weights = sp.csr_array(merge @ sp.block_diag([sp.csr_array(p.weights) for p in parts]))
        lengths = np.concatenate([np.broadcast_to(p.lengths, p.n_outputs) for p in parts])
        return cls(parts[0].kernel, points[kept], weights, lengths)

    @property
    def n_features(self) -> int:
        return int(self.points.shape[1])

    @property
    def n_outputs(self) -> int:
        return int(self.weights.shape[1])

    @property
    def row_cells(self) -> int:
        return self.n_outputs + (0 if sp.issparse(self.points) else self.n_features)

    @property
    def error_cells(self) -> int:
        """How many more numbers a row may take if it has errors."""
        return self.n_outputs * 2 * min(MAX_PAIRS, self.n_features + moments.SPARE_PAIRS)

    @property
    def shifts_means(self) -> bool:
        """Whether a row's mean output, E f(x), is not its value, f(E x)."""
        return self.kernel.errors == "moments"

    def __call__(self, data: Gaussians) -> Gaussians:
        """The outputs with their errors, whose factors are written out."""
        mean, noise = self.lift(data)
        return Gaussians.assemble(mean, noise.written_out())

    def values(self, data: Gaussians) -> Array:
        return self.at(data.mean)

    def at(self, X: Matrix) -> Array:
        """f of exact rows, shape (n, outputs)."""
        require_complete(X)
        with np.errstate(all="ignore"):
            values = self._doubled(X) if self._cancels and X.shape[0] else self._product(X)
            values /= self.lengths
        if not np.isfinite(values).all():
            raise InputError(
                f"{self.kernel} overflows on X, whose largest value is {abs(X).max():.3g}. "
                "Give the rows in the units of the training rows."
            )
        return values

    def lift(self, data: Gaussians, pairs: int = MAX_PAIRS) -> tuple[Array, Covariance]:
        """The outputs' means and covariances. Moments take at most `pairs` pairs of points."""
        if data.noise.exact or not len(data):
            return self.at(data.mean), no_errors(self.n_outputs)
        if self.shifts_means:
            return self._moments(data, pairs)
        if self.kernel.errors == "jacobian":
            return self.at(data.mean), self._first_order(data)
        variances = data.noise.variances.mean(axis=1)[:, None]
        return self.at(data.mean), Diagonal(variances, self.n_outputs)

    def _moments(self, data: Gaussians, pairs: int) -> tuple[Array, Factor]:
        require_complete(data.mean)
        rank = data.noise.rank
        u = moments.shared_directions(min(pairs, rank + moments.SPARE_PAIRS), rank)
        shape = (len(data), self.n_outputs, 2 * u.shape[1])
        remedy = "Use fewer landmarks, or a built-in kernel with errors='jacobian'."
        require_room(shape, "The lifted errors", remedy)
        mean = np.empty(shape[:2])
        factors = np.empty(shape)
        # A solver could turn the boundary away from too few directions that all rows share.
        too_few = u.shape[1] < min(rank, MAX_PAIRS)
        rng = np.random.default_rng(0)
        row_cells = shape[2] * (self.n_features + self.n_outputs)
        require_room((row_cells,), "One row's errors", "Give the kernel errors='isotropic'.")
        for at in slabs(len(data), row_cells, CHUNK_CELLS):
            part = data[at]
            own = rng.choice([-1.0, 1.0], (len(part), *u.shape[1:])) if too_few else u
            mean[at], factors[at] = moments.matched_moments(
                self.at, dense(part.mean), part.noise, own
            )
        return mean, Factor(factors, self.n_outputs)

    def along(self, direction: Array, length: float) -> Expansion:
        """The one output that is `direction` times these, over its `length`."""
        weights = self.weights @ (direction / self.lengths)[:, None]
        return replace(self, weights=weights, lengths=length)

    @cached_property
    def _product(self) -> KernelProduct:
        return KernelProduct(self.kernel, self.points, self.weights)

    @cached_property
    def _cancels(self) -> bool:
        """Whether the terms of an output are so large that float64 would blur their sum."""
        if not isinstance(self.kernel, Formula):
            return False
        own = np.abs(self.kernel.diagonal(self.points))
        typical = EPS * np.sqrt(own.max() * (own @ self.weights**2).max())
        return bool(typical > _TOLERABLE_ROUNDING)

    def _doubled(self, X: Matrix) -> Array:
        columns = sp.csr_array(self.weights.T)
        each = (columns[[k]] for k in range(self.n_outputs))
        sums = (doubled_times(self.kernel, X, self.points[c.indices], c.data) for c in each)
        return np.column_stack([total.high for total in sums])

    def _first_order(self, data: Gaussians) -> Covariance:
        """JΣJᵀ, where J is f's Jacobian."""
        widest = max(len(data), self.points.shape[0]), self.n_features
        require_room(
            widest, "The errors' directions", "Use fewer landmarks, or errors='isotropic'."
        )
        if isinstance(self.kernel, Formula):
            Z = dense(self.points)
            T = dense(self.weights) / self.lengths
            return Carried.through(self.kernel, Z, T, dense(data.mean), data.noise)
        # A user's function has no known slopes, but is linear over errors that are small enough.
        step = np.full((1, 1), _DIFFERENCE_STEP)
        shrunk = Gaussians.assemble(data.mean, data.noise.scaled(step))
        return self._moments(shrunk, data.noise.rank)[1].scaled(1 / step)
