"""Move a problem's samples into a kernel's feature space.

Exact rows go there exactly. Rows with errors are lifted to finitely many features.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import eigvalsh
from scipy.linalg.lapack import dpotrf

from svmqp.data.arrays import EPS, Array, Matrix
from svmqp.data.covariance import no_errors
from svmqp.data.gaussians import Gaussians
from svmqp.data.kernels import Kernel
from svmqp.data.kernels.lift import Expansion, nystrom
from svmqp.data.kernels.products import compact, first_copies, kernel_matrix, kernel_times
from svmqp.data.kernels.rows import FeatureSpace, KernelRows
from svmqp.data.rows import DenseRows
from svmqp.data.samples import Block, Samples
from svmqp.errors import InputError
from svmqp.model import Model

# More rows than this are checked for definiteness in random groups of at most this many.
MAX_CHECKED_TOGETHER = 4000
# The shares of the largest k(x, x) by which rounding may leave a kernel matrix indefinite.
_RIDGES = (16 * EPS, 1e-13, 1e-11, 1e-9)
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
    X, weighted = compact(samples.X.matrix), np.flatnonzero(samples.weight)
    kernel = kernel.fitted(X)
    with np.errstate(over="ignore", invalid="ignore"):
        own = kernel.diagonal(X)
    if not np.abs(own).max() < _LARGEST_VALUE:
        raise InputError(
            f"{kernel} overflows on row {np.abs(own).argmax()}. Standardise X, or lower gamma."
        )
    ridge = 0.0 if kernel.always_definite else _definite_to_within(kernel, X[weighted])
    if samples.exact:
        terms = samples.summary.extent.terms
        space = FeatureSpace(kernel, X, np.sqrt(np.abs(own)), terms, ridge)
        rows = KernelRows.of(space, samples.weight)
        return replace(samples, X=rows, noise=no_errors(len(own))), Embedding(space)
    lift, data = nystrom(kernel, X[weighted]), Gaussians.assemble(X, samples.noise)
    return replace(samples, X=DenseRows(lift.values(data)), noise=lift.errors(data)), Embedding(
        lift
    )


def _definite_to_within(kernel: Kernel, X: Matrix) -> float:
    """The ridge that makes the kernel matrix positive semidefinite, if rounding explains it."""
    n = X.shape[0]
    groups = np.array_split(np.random.default_rng(0).permutation(n), -(-n // MAX_CHECKED_TOGETHER))
    return max(_ridge(kernel, kernel_matrix(kernel, X[rows], X[rows])) for rows in groups)


def _ridge(kernel: Kernel, K: Array) -> float:
    size = max(K.max(), -K.min()) or 1e-300
    if np.abs(K - K.T).max() > _RIDGES[-1] * size:
        raise InputError(f"{kernel} is not symmetric on these rows: k(x, z) must equal k(z, x).")
    for share in _RIDGES:
        raised = K.copy()
        raised.flat[:: len(K) + 1] += share * size
        if not dpotrf(raised.T, clean=False, overwrite_a=True)[1]:
            return share * size
    raise InputError(
        f"{kernel} is not positive semidefinite on these rows: their kernel matrix has the "
        f"eigenvalue {eigvalsh(K, subset_by_index=[0, 0])[0]:.3g}, so no certificate would hold. "
        "Use Kernel.rbf, a polynomial with coef0 ≥ 0, or a true inner product computed in float64."
    )
