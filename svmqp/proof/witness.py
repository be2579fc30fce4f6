"""Prove that no plane separates some rows, by a point that lies in both classes' hulls.

Float64 cannot tell touching hulls from hulls 1e-17 apart, so a witness is refined and checked in
doubled precision. It counts only if its two means agree to 24 digits in every coordinate.
"""

import numpy as np

from svmqp.data.arrays import Array, Indices, Matrix, dense, first_copies
from svmqp.data.doubled import Doubled, doubled_product
from svmqp.data.rows import Rows
from svmqp.data.samples import Block
from svmqp.kernels.precision import inner_products, lifted
from svmqp.kernels.rows import KernelRows
from svmqp.program.constraints import nearest_in_cone
from svmqp.program.equilibration import power_of_two
from svmqp.proof.kernel_witness import feature_coordinates

# Doubled precision has 32 digits, and a sum over many rows may lose some.
_AGREEMENT = 1e-24
# A weight that should be 0 converges to about 1e-32, so one under this is dropped.
_VANISHED = _AGREEMENT**1.2
# Hulls that are further apart than this in float64, in whitened units, are not worth refining.
_TOUCHING = 1e-6
# A refinement gains at least four digits.
_REFINEMENTS = 8
# A search ignores directions in which the rows spread less than this. The next one sees as much
# further, and the last sees past `_AGREEMENT`.
_WEAK = 1e-9
_SEARCHES = 3
# A search of this size takes a few seconds.
_MAX_FLOPS = 5e10


def find_witness(block: Block, intercept: bool) -> Array | None:
    """Weights λ ≥ 0 on at most d + 2 of the rows, with Σ λᵢyᵢxᵢ = 0; or None if none is found.

    λ sums to 1 in each class. Without an intercept it sums to 1 in all.
    """
    rows = block.X
    y = block.y
    points = rows.points if isinstance(rows, KernelRows) else rows.matrix
    weights: Array | None
    if (pair := conflicting_copies(points, y)) is not None:
        weights = np.isin(np.arange(len(y)), pair)
    elif (X := _coordinates(rows)) is None or (
        weights := _zero_in_hull(_signed(X, y, intercept))
    ) is None:
        return None
    return weights * (1 + intercept) / weights.sum()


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
    n = rows.shape[0]
    d = len(columns)
    return None if n * d * min(n, d) > _MAX_FLOPS else lifted(dense(rows.matrix[:, columns]))


def _signed(X: Doubled, y: Array, intercept: bool) -> Doubled:
    """y·(x, 1) for each row, or y·x."""
    ones = np.ones((len(y), int(intercept)))
    return Doubled(np.hstack([X.high, ones]), np.hstack([X.low, 0 * ones])) * Doubled(y[:, None])


def _zero_in_hull(Z: Doubled) -> Array | None:
    """λ ≥ 0, not all 0, with Σ λᵢzᵢ = 0. Non-negative least squares proposes it, on whitened rows.

    A column such as x₁ + x₂ differs from the sum by rounding. Exact arithmetic sees a dimension
    there, so if a proposal fails, such directions are magnified until the search sees them too.
    """
    size = power_of_two(np.abs(Z.high).max(axis=0))
    seen = Doubled(Z.high / size, Z.low / size)
    for _ in range(_SEARCHES):
        basis, spreads, directions = np.linalg.svd(seen.high, full_matrices=False)
        equations = np.vstack([np.sqrt(len(basis)) * basis.T[spreads > _WEAK], np.ones(len(basis))])
        weights, residual = nearest_in_cone(equations)
        if not np.linalg.norm(residual) < _TOUCHING:
            break
        used = weights > 0
        if (exact := _refined(Z[used], size, weights[used])) is not None:
            weights[used] = exact
            return weights
        if (spreads > _WEAK).all():
            break
        seen = inner_products(seen, lifted(directions / np.maximum(spreads, _WEAK)[:, None]))
    return None


def _refined(Z: Doubled, size: Array, weights: Array) -> Array | None:
    """The exact weights on these rows, rounded to float64, if they exist and are not negative."""
    # The last equation keeps Σλ as it is.
    inverse = np.linalg.pinv(np.vstack([(Z.high / size).T, np.ones(len(weights))]))[:, :-1]
    exact = lifted(weights)
    for _ in range(_REFINEMENTS):
        exact *= Doubled(exact.high > _VANISHED)
        small = exact.low @ Z.high + exact.high @ Z.low
        error = (doubled_product(Z.high.T, exact.high) + Doubled(small)).high
        if exact.high.any() and (np.abs(error) <= _AGREEMENT * (exact.high @ np.abs(Z.high))).all():
            return exact.high
        exact -= Doubled(inverse @ (error / size))
    return None
