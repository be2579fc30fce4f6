"""Move a problem's samples into a kernel's feature space.

Exact rows go there exactly. Rows with errors are lifted to finitely many features.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Indices, Matrix, first_copies
from svmqp.data.covariance import no_errors
from svmqp.data.gaussians import Gaussians
from svmqp.data.rows import DenseRows
from svmqp.data.samples import Block, Samples
from svmqp.errors import InputError
from svmqp.kernels import Kernel
from svmqp.kernels.definiteness import definite_to_within, require_bounded_pairs
from svmqp.kernels.expansion import Expansion
from svmqp.kernels.formulas import Formula
from svmqp.kernels.nystrom import affordable_pairs, nystrom
from svmqp.kernels.precomputed import Precomputed
from svmqp.kernels.products import KernelProduct, compact
from svmqp.kernels.rows import KernelRows
from svmqp.kernels.space import FeatureSpace
from svmqp.model import Model
from svmqp.records import record

# Sums of kernel values times multipliers must stay well inside float64's range.
_LARGEST_VALUE = 1e200


@record
class Embedding:
    """What a program's w means: coefficients of the rows in `basis`, or weights of its outputs."""

    basis: FeatureSpace | Expansion

    @property
    def kernel(self) -> Kernel:
        return self.basis.kernel.for_new_rows()

    @property
    def entries(self) -> str:
        """What w has one entry for."""
        return (
            "lifted feature"
            if isinstance(self.basis, Expansion)
            else "row (its coefficient, alpha times y)"
        )

    @property
    def description(self) -> str:
        if isinstance(self.basis, Expansion):
            return f"{self.basis.weights.shape[1]} Nyström features of {self.kernel}"
        return f"the feature space of {self.kernel}"

    def weights(self, model: Model) -> Array:
        """The w of a kernel model, from those of its points that are also in this basis."""
        step = model.steps[-1] if model.steps else None
        basis = self.basis
        if (
            not isinstance(step, Expansion)
            or model.w.shape != (1,)
            or step.n_features != basis.points.shape[1]
        ):
            raise InputError("warm_start must be a kernel model of two classes on these features.")
        coefficients = step.weights @ (model.w / step.lengths)
        n = basis.points.shape[0]
        if isinstance(basis, Expansion):
            scores = KernelProduct(self.kernel, step.points, coefficients[:, None])(basis.points)
            return scores[:, 0] @ basis.weights
        both = sp.vstack([sp.csr_array(basis.points), sp.csr_array(step.points)], format="csr")
        return np.bincount(first_copies(both)[n:], coefficients, n)[:n]

    def step(self, w: Array, length: float) -> Expansion:
        """x → its coordinate along w, whose length is given. The score is `length` times that."""
        basis = self.basis
        length = length or 1.0
        if isinstance(basis, Expansion):
            return basis.along(w, length)
        used = np.flatnonzero(w) if w.any() else [0]
        return Expansion(self.kernel, basis.points[used], w[used, None], length)


def embed(kernel: Any, samples: Samples) -> tuple[Block, Embedding]:
    if not isinstance(samples, Block):
        raise InputError("A kernel needs the rows in memory; pass X.compute(), or no kernel.")
    space = feature_space(kernel, samples.X.matrix, samples.weight > 0, samples.exact)
    if samples.exact:
        # The model is made of these rows, so a lender's later changes must not reach them.
        space = replace(space, points=space.points.copy())
        rows = KernelRows.of(space, samples.weight)
        return replace(samples, X=rows, noise=no_errors(len(space.lengths))), Embedding(space)
    lift = nystrom(space.kernel, space.points[samples.weight > 0])
    data = Gaussians.assemble(space.points, samples.noise)
    mean, noise = lift.lift(data, affordable_pairs(len(data), lift.n_outputs))
    return replace(samples, X=DenseRows(np.ascontiguousarray(mean)), noise=noise), Embedding(lift)


def fitted_kernel(kernel: Any, X: Matrix) -> Kernel:
    """The user's kernel, with every setting that depends on the rows fixed."""
    if not isinstance(kernel, Kernel):
        raise InputError(
            "kernel must be Kernel.rbf(), Kernel.polynomial(), Kernel.precomputed() or "
            f"Kernel(function), not {kernel!r}."
        )
    return kernel.fitted(X)


def model_points(kernel: Kernel, X: Matrix, rows: Indices) -> tuple[Kernel, Matrix]:
    """A fitted kernel as a model keeps it, and the points that stand for these rows of X."""
    kernel, points = kernel.on_points(X)
    return kernel.for_new_rows(), _stored_for(kernel, points[rows])


def _stored_for(kernel: Kernel, X: Matrix) -> Matrix:
    """Any but a built-in formula gets rows stored as they were given."""
    return compact(X) if isinstance(kernel, Formula) else X


def feature_space(kernel: Any, X: Matrix, used: Array, exact: bool = True) -> FeatureSpace:
    """The space of the rows X, once the kernel is found to be sound on those that are `used`."""
    kernel = fitted_kernel(kernel, X)
    if isinstance(kernel, Precomputed) and not exact:
        raise InputError(
            "Errors reach feature space through the kernel's function, which a precomputed kernel "
            "lacks. Give the rows themselves, with Kernel.rbf() or Kernel(function)."
        )
    kernel, X = kernel.on_points(_stored_for(kernel, X))
    with np.errstate(all="ignore"):
        own = kernel.diagonal(X)
    if not np.abs(own).max() < _LARGEST_VALUE:
        raise InputError(
            f"{kernel} overflows on row {np.abs(own).argmax()}. Standardise X, or lower gamma."
        )
    ridge = 0.0
    if not kernel.always_definite:
        ridge = definite_to_within(kernel, X[used])
        if exact:
            require_bounded_pairs(kernel, X[used], own[used])
    terms = int(np.diff(X.indptr).max()) if sp.issparse(X) else X.shape[1]
    return FeatureSpace(kernel, X, np.sqrt(np.abs(own)), terms, ridge)
