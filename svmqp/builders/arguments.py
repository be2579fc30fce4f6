"""Check a problem's arguments, and turn them into samples."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmqp.data.alignment import require_same_rows
from svmqp.data.arrays import Array, as_floats, as_non_negative, as_vector, refuse_entries
from svmqp.data.covariance import no_errors
from svmqp.data.gaussians import Gaussians, is_lazy, require_complete
from svmqp.data.labels import as_labels, signs, two_classes
from svmqp.data.rows import as_rows
from svmqp.data.samples import Block, Samples
from svmqp.errors import InputError

# Squares of the values, and of their reciprocals, must stay well inside float64's range.
_LARGEST_VALUE = 1e100


def read_block(
    data: Gaussians, labelled: bool, y: Any, sample_weight: Any, use_errors: bool
) -> tuple[Samples, NDArray[Any] | None]:
    """The rows, and if y is `labelled`, the two classes that their -1 and +1 stand for."""
    y = (as_labels if labelled else as_target)(y, len(data))
    classes = two_classes(y) if labelled else None
    block = as_block(data, y, row_weights(sample_weight, len(data)), classes, use_errors)
    # A missing or infinite value shows in the extent, which spares a pass.
    with np.errstate(all="ignore"):
        if not np.isfinite(block.summary.extent.sizes).all():
            require_complete(data.mean)
    return block, classes


def as_block(
    data: Gaussians, y: Any, weight: Array, classes: Any, use_errors: bool, first_row: int = 0
) -> Block:
    """Without `classes`, y is a regression's target, and each row is yet to become two terms."""
    n, d = data.shape
    noise = data.noise if use_errors else no_errors(d)
    rows = Block(as_rows(data.mean), np.ones(n), weight, noise, first_row + np.arange(n))
    if classes is None:
        return replace(rows, target=y, margin=0.0)
    return replace(rows, y=signs(y, classes))


def as_target(target: Any, rows: int) -> Array:
    values = as_floats(target, "target")
    values = as_vector(values[:, 0] if values.shape == (rows, 1) else values, "target", rows, "row")
    remedy = f"It must be under {_LARGEST_VALUE:g}; change the units."
    refuse_entries(values, lambda t: np.abs(t) > _LARGEST_VALUE, "target", remedy)
    return values


def row_weights(sample_weight: Any, rows: int) -> Array:
    if sample_weight is None:
        return np.ones(rows)
    return as_non_negative(sample_weight, "sample_weight", rows, "row")


def require_aligned(X: Any, **columns: Any) -> None:
    for name, column in columns.items():
        require_same_rows(X, column, name)


def require_usable(samples: Samples, classes: NDArray[Any] | None) -> None:
    if not samples.shape[0]:
        raise InputError("X has no rows; give it at least one.")
    counts = samples.summary.counts
    if not counts.any():
        raise InputError("Every sample_weight is zero; give some rows a positive weight.")
    if classes is not None and not counts.all():
        raise InputError(
            f"sample_weight is zero for every row of class {classes.tolist()[counts.argmin()]!r}, "
            "which leaves one class. Give both classes some weight."
        )
    sizes = samples.summary.extent.sizes
    if sizes.max() > _LARGEST_VALUE or 0 < sizes.max() < 1 / _LARGEST_VALUE:
        raise InputError(
            f"X's largest value, in column {sizes.argmax()}, is {sizes.max():.3g}; it must lie "
            f"between {1 / _LARGEST_VALUE:g} and {_LARGEST_VALUE:g}. Change the units."
        )


def require_whole_numbers_kept(X: Any, data: Gaussians) -> None:
    """Integers past 2⁵³ are rounded, which could merge two rows, and prove a false overlap."""
    if is_lazy(data) or isinstance(X, Gaussians) or not isinstance(data.mean, np.ndarray):
        return
    if max(data.mean.max(), -data.mean.min()) < 2**53:
        return
    remedy = "Float64 would round this integer; subtract the column's least value first."
    rounded = np.asarray(X, dtype=object) != data.mean.astype(object)
    refuse_entries(data.mean, lambda _: rounded, "X", remedy)
