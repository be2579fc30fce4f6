"""Check a problem's arguments, and turn them into samples."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmqp.data.alignment import require_same_rows
from svmqp.data.arrays import Array, as_floats, as_vector, refuse_entries
from svmqp.data.covariance import no_errors
from svmqp.data.gaussians import Gaussians, is_lazy, require_complete
from svmqp.data.labels import as_labels, signs, two_classes
from svmqp.data.rows import as_rows
from svmqp.data.samples import Block, Samples
from svmqp.data.weights import as_weights
from svmqp.errors import InputError

# Squares of the values, and of their reciprocals, must stay well inside float64's range.
_LARGEST_VALUE = 1e100


def labelled_samples(
    data: Gaussians, y: Any, sample_weight: Any, use_errors: bool
) -> tuple[Samples, NDArray[Any]]:
    """The samples, and the two classes that their -1 and +1 stand for."""
    labels = as_labels(y, len(data))
    classes = two_classes(labels)
    weight = row_weights(sample_weight, len(data))
    samples = labelled_block(data, labels, classes, weight, use_errors)
    _require_finite(samples)
    require_usable(samples, classes)
    return samples, classes


def labelled_block(
    data: Gaussians,
    labels: NDArray[Any],
    classes: NDArray[Any],
    weight: Array,
    use_errors: bool,
    first_row: int = 0,
) -> Block:
    n, d = data.shape
    noise = data.noise if use_errors else no_errors(d)
    return Block(
        as_rows(data.mean), signs(labels, classes), weight, noise, first_row + np.arange(n)
    )


def targeted_samples(data: Gaussians, target: Any, sample_weight: Any, use_errors: bool) -> Block:
    """A regression's rows, before each becomes two terms."""
    rows = targeted_block(
        data, as_target(target, len(data)), row_weights(sample_weight, len(data)), use_errors
    )
    _require_finite(rows)
    require_rows(rows)
    return rows


def targeted_block(
    data: Gaussians, target: Array, weight: Array, use_errors: bool, first_row: int = 0
) -> Block:
    n, d = data.shape
    noise, index = data.noise if use_errors else no_errors(d), first_row + np.arange(n)
    return Block(as_rows(data.mean), np.ones(n), weight, noise, index, target, margin=0.0)


def as_target(target: Any, rows: int) -> Array:
    values = as_floats(target, "target")
    values = as_vector(values[:, 0] if values.shape == (rows, 1) else values, "target", rows, "row")
    remedy = f"It must be under {_LARGEST_VALUE:g}; change the units."
    refuse_entries(values, lambda t: np.abs(t) > _LARGEST_VALUE, "target", remedy)
    return values


def row_weights(sample_weight: Any, rows: int) -> Array:
    weights = as_weights(sample_weight, rows)
    return np.ones(rows) if weights is None else weights


def require_aligned(X: Any, **columns: Any) -> None:
    for name, column in columns.items():
        require_same_rows(X, column, name)


def require_usable(samples: Samples, classes: NDArray[Any]) -> None:
    summary = samples.summary
    for label, count in zip(classes.tolist(), summary.counts, strict=True):
        if not count:
            raise InputError(
                f"sample_weight is zero for every row of class {label!r}, which leaves one class. "
                "Give both classes some weight."
            )
    _require_moderate(samples)


def require_rows(samples: Samples) -> None:
    if not samples.shape[0]:
        raise InputError("X has no rows; give it at least one.")
    if not samples.summary.counts.any():
        raise InputError("Every sample_weight is zero; give some rows a positive weight.")
    _require_moderate(samples)


def _require_finite(block: Block) -> None:
    """A missing or infinite value shows in the extent, which spares a pass."""
    with np.errstate(all="ignore"):
        if not np.isfinite(block.summary.extent.sizes).all():
            require_complete(block.X.matrix)


def _require_moderate(samples: Samples) -> None:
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
