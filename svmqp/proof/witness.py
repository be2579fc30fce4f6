"""Prove that no plane separates some rows, by a point that lies in both classes' hulls.

Float64 cannot tell touching hulls from hulls 1e-17 apart, so a witness is refined and checked in
doubled precision. It counts only if its two means agree to 24 digits in every coordinate.
"""

import numpy as np
from scipy.linalg import lstsq, qr

from svmqp.data.arrays import Array, Indices, Matrix, dense, first_copies
from svmqp.data.doubled import Doubled, doubled_product
from svmqp.data.rows import Rows
from svmqp.data.samples import Block
from svmqp.kernels.precision import lifted
from svmqp.kernels.rows import KernelRows
from svmqp.program.constraints import nonnegative_fit
from svmqp.proof.kernel_witness import feature_coordinates

# Doubled precision has 32 digits, and a sum over many rows may lose some.
_AGREEMENT = 1e-24
# A weight that should be 0 converges to about 1e-32, so one under this is dropped.
_VANISHED = _AGREEMENT**1.2
# Hulls that are further apart than this in float64, in whitened units, are not worth refining.
_TOUCHING = 1e-6
# A refinement gains at least four digits. A search is repeated for each depth of weak columns.
_REFINEMENTS = 8
_SEARCHES = 3
# A column that the others explain to this share of its size is left out of the search at first.
_WEAK = 1e-9
# A search, and the doubled products that magnify weak columns, may each take a few seconds.
_MAX_FLOPS = 5e10
_MAX_DOUBLED_TERMS = 2e8


def find_witness(block: Block, intercept: bool) -> Array | None:
    """Weights λ ≥ 0 on at most d + 2 of the rows, with Σ λᵢyᵢxᵢ = 0; or None if none is found.

    λ sums to 1 in each class. Without an intercept it sums to 1 in all.
    """
    rows, y = block.X, block.y
    points = rows.points if isinstance(rows, KernelRows) else rows.matrix
    if (pair := conflicting_copies(points, y)) is not None:
        return np.isin(np.arange(len(y)), pair) * (1.0 if intercept else 0.5)
    groups = block.classes if intercept else np.ones((1, len(y)))
    if not groups.any(axis=1).all() or (X := _coordinates(rows)) is None:
        return None
    sizes = np.abs(X.high).max(axis=0, initial=0)
    for _ in range(_SEARCHES):
        basis, strong, weak = _whiten(X.high, intercept)
        found = _nearest_overlap(basis, y, groups)
        if found is None:
            return None
        used = np.flatnonzero(found)
        exact = _refined(X[used], y[used], groups[:, used], found[used], intercept)
        if exact is not None:
            found[used] = exact
            return found
        if not len(weak) or len(y) * len(strong) * len(weak) > _MAX_DOUBLED_TERMS:
            return None
        # A column such as x₁ + x₂ differs from the sum by rounding. Exact arithmetic sees a
        # dimension there, so magnify it until the search does too.
        X.high[:, weak] = _unexplained(X[:, strong], X[:, weak], intercept)
        X.low[:, weak] = 0
        real = np.abs(X.high).max(axis=0) > _AGREEMENT * sizes
        X = X[:, real]
        sizes = sizes[real]
    return None


def conflicting_copies(X: Matrix, y: Array) -> Indices | None:
    """Two rows that are one point with both labels: the commonest conflict, and the plainest."""
    first = first_copies(X)
    rows = np.flatnonzero(y != y[first])
    return np.array([first[rows[0]], rows[0]]) if len(rows) else None


def _coordinates(rows: Rows) -> Doubled | None:
    """The rows written out, or None if a search among them would take too long."""
    if isinstance(rows, KernelRows):
        return feature_coordinates(rows)
    columns = rows.used_columns()
    n, d = rows.shape[0], len(columns)
    return None if n * d * min(n, d) > _MAX_FLOPS else lifted(dense(rows.matrix[:, columns]))


def _levelled(X: Array, intercept: bool) -> tuple[Array, Array, Array]:
    """(X - centre) / scale with columns of about unit size, the centre and the scale."""
    centre = np.median(X, axis=0) if intercept else np.zeros(X.shape[1])
    scale = np.abs(X - centre).max(axis=0)
    scale[scale == 0] = np.inf
    return (X - centre) / scale, centre, scale


def _whiten(X: Array, intercept: bool) -> tuple[Array, Array, Array]:
    """Orthonormal coordinates for the rows, the columns that span them, and the other columns."""
    level = _levelled(X, intercept)[0]
    Q, R, order = qr(level - intercept * level.mean(axis=0), mode="economic", pivoting=True)
    rank = np.count_nonzero(np.abs(np.diag(R)) > _WEAK)
    return Q[:, :rank], order[:rank], order[rank:]


def _nearest_overlap(basis: Array, y: Array, groups: Array) -> Array | None:
    equations = np.vstack([np.sqrt(len(y)) * basis.T * y, groups])
    target = np.repeat([0.0, 1.0], [basis.shape[1], len(groups)])
    weights = nonnegative_fit(equations, target)
    if weights is None or np.linalg.norm(equations @ weights - target) >= _TOUCHING:
        return None
    return weights


def _refined(X: Doubled, y: Array, groups: Array, weights: Array, intercept: bool) -> Array | None:
    """The exact weights on these rows, rounded to float64, if they exist and are not negative."""
    d = X.high.shape[1]
    equations = np.vstack([X.high.T * y, groups])
    target = Doubled(np.repeat([0.0, 1.0], [d, len(groups)]))
    level, centre, scale = _levelled(X.high, intercept)
    inverse = np.linalg.pinv(np.vstack([level.T * y, groups]))
    exact = lifted(weights)
    for _ in range(_REFINEMENTS):
        kept = exact.high > _VANISHED
        exact = Doubled(exact.high * kept, exact.low * kept)
        reached = doubled_product(equations, exact.high) + Doubled(equations @ exact.low)
        error = (target - reached).high
        error[:d] -= (exact.high * y) @ X.low
        if np.all(np.abs(error) <= _AGREEMENT * (np.abs(equations) @ exact.high)):
            return exact.high
        error[:d] = (error[:d] - centre * (error[-1] - error[d])) / scale
        exact += Doubled(inverse @ error)
    return None


def _unexplained(strong: Doubled, weak: Doubled, intercept: bool) -> Array:
    """What is left of each weak column after a least-squares fit by the strong ones."""
    level, centre, scale = _levelled(strong.high, intercept)
    ones = np.full((len(level), 1), float(intercept))
    fit = lstsq(np.hstack([level, ones]), weak.high)[0]
    fit[:-1] /= scale[:, None]
    fit[-1] -= centre @ fit[:-1]
    regressors = np.hstack([strong.high, ones])
    rest = weak - Doubled(strong.low @ fit[:-1])
    columns = [(rest[:, j] - doubled_product(regressors, c)).high for j, c in enumerate(fit.T)]
    return np.column_stack(columns)
