"""Move a problem's samples into a kernel's feature space.

Exact rows go there exactly. Rows with errors are lifted to finitely many features.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, first_copies
from svmqp.data.covariance import no_errors
from svmqp.data.gaussians import Gaussians
from svmqp.data.rows import DenseRows
from svmqp.data.samples import Block, Samples
from svmqp.errors import InputError
from svmqp.kernels import Kernel
from svmqp.kernels.definiteness import definite_to_within, require_bounded_pairs
from svmqp.kernels.lift import Expansion, nystrom
from svmqp.kernels.products import compact, kernel_times
from svmqp.kernels.rows import FeatureSpace, KernelRows
from svmqp.model import Model

_LARGEST_VALUE = 1e200


@dataclass(frozen=True, eq=False)
class Embedding:
    """What a program's w means: coefficients of the rows in `basis`, or weights of its outputs."""

    basis: FeatureSpace | Expansion

    @property
    def kernel(self) -> Kernel:
        return self.basis.kernel

    @property
    def entries(self) -> str:
        """What w has one entry for."""
        return "lifted feature" if isinstance(self.basis, Expansion) else "row (its coefficient αy)"

    @property
    def description(self) -> str:
        if isinstance(self.basis, Expansion):
            return f"{self.basis.weights.shape[1]} Nyström features of {self.kernel}"
        return f"the feature space of {self.kernel}"

    def weights(self, model: Model) -> Array:
        """The w of a kernel model, from those of its points that are also in this basis."""
        step, basis = model.steps[-1] if model.steps else None, self.basis
        if (
            not isinstance(step, Expansion)
            or model.w.shape != (1,)
            or step.n_features != basis.points.shape[1]
        ):
            raise InputError("warm_start must be a kernel model of two classes on these features.")
        coefficients, n = step.weights @ model.w, basis.points.shape[0]
        if isinstance(basis, Expansion):
            return (
                kernel_times(self.kernel, basis.points, step.points, coefficients) @ basis.weights
            )
        both = sp.vstack([sp.csr_array(basis.points), sp.csr_array(step.points)], format="csr")
        return np.bincount(first_copies(both)[n:], coefficients, n)[:n]

    def step(self, w: Array, length: float) -> Expansion:
        """x → its coordinate along w, whose length is given. The score is `length` times that."""
        basis, unit = self.basis, w / (length or 1.0)
        if isinstance(basis, Expansion):
            return basis.along(unit)
        used = np.flatnonzero(w) if w.any() else [0]
        return Expansion(self.kernel, basis.points[used], unit[used, None])


def embed(kernel: Any, samples: Samples, bounds: Any) -> tuple[Block, Embedding]:
    if not isinstance(kernel, Kernel):
        raise InputError(
            f"kernel must be Kernel.rbf(), Kernel.polynomial() or Kernel(function), not {kernel!r}."
        )
    if bounds is not None:
        raise InputError("bounds confine w, which a kernel model lacks; leave out one of the two.")
    if not isinstance(samples, Block):
        raise InputError("A kernel needs the rows in memory; pass X.compute(), or no kernel.")
    X, weighted = samples.X.matrix, np.flatnonzero(samples.weight)
    if kernel.function is None:  # a user's function gets rows stored as they were given
        X = compact(X)
    kernel = kernel.fitted(X)
    with np.errstate(over="ignore", invalid="ignore"):
        own = kernel.diagonal(X)
    if not np.abs(own).max() < _LARGEST_VALUE:
        raise InputError(
            f"{kernel} overflows on row {np.abs(own).argmax()}. Standardise X, or lower gamma."
        )
    ridge = 0.0 if kernel.always_definite else definite_to_within(kernel, X[weighted])
    if samples.exact:
        if not kernel.always_definite:
            require_bounded_pairs(kernel, X[weighted], own[weighted])
        terms = samples.summary.extent.terms
        # The model is made of these rows, so the caller's later changes must not reach them.
        space = FeatureSpace(kernel, X.copy(), np.sqrt(np.abs(own)), terms, ridge)
        rows = KernelRows.of(space, samples.weight)
        return replace(samples, X=rows, noise=no_errors(len(own))), Embedding(space)
    lift, data = nystrom(kernel, X[weighted]), Gaussians.assemble(X, samples.noise)
    lifted = replace(samples, X=DenseRows(lift.values(data)), noise=lift.errors(data))
    return lifted, Embedding(lift)
