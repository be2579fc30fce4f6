"""Check a problem's arguments, and turn them into samples."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmqp.data.arrays import Array, as_floats, as_non_negative, read_only, refuse_entries
from svmqp.data.covariance import no_errors
from svmqp.data.gaussians import Gaussians, is_lazy, require_complete
from svmqp.data.labels import as_labels, signs, two_classes
from svmqp.data.rows import as_rows
from svmqp.data.samples import Block, Samples
from svmqp.errors import InputError

# Squares of the values, and of their reciprocals, must stay well inside float64's range.
_LARGEST_VALUE = 1e100


def labelled_samples(
    data: Gaussians, y: Any, sample_weight: Any, use_errors: bool
) -> tuple[Samples, NDArray[Any]]:
    """The samples, and the two classes that their -1 and +1 stand for."""
    if is_lazy(data):
        from svmqp.builders.lazy_arguments import partitioned_samples

        return partitioned_samples(data, y, sample_weight, use_errors)  # type: ignore[arg-type]
    labels = as_labels(y, len(data))
    classes = two_classes(labels)
    weight = as_weights(sample_weight, len(data))
    samples = labelled_block(data, labels, classes, weight, use_errors)
    with np.errstate(all="ignore"):
        extent = samples.summary.extent
    if not np.isfinite([extent.low, extent.high]).all():
        require_complete(data.mean)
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


def as_weights(sample_weight: Any, rows: int) -> Array:
    if sample_weight is None:
        return np.ones(rows)
    return as_non_negative(sample_weight, "sample_weight", rows, "row").copy()


def require_usable(samples: Samples, classes: NDArray[Any]) -> None:
    summary = samples.summary
    for label, count in zip(classes.tolist(), summary.counts, strict=True):
        if not count:
            raise InputError(
                f"sample_weight is zero for every row of class {label!r}, which leaves one class. "
                "Give both classes some weight."
            )
    sizes = np.maximum(-summary.extent.low, summary.extent.high)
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


def as_box(bounds: Any, d: int) -> tuple[Array, Array] | None:
    """`bounds=(low, high)` as two arrays of shape (d,). None or infinity leaves a side open."""
    if bounds is None:
        return None
    try:
        low, high = bounds
    except (TypeError, ValueError):
        raise InputError("bounds must be a pair (low, high), such as (0, None).") from None
    sides = []
    for name, side, open_end in (("low", low, -np.inf), ("high", high, np.inf)):
        cells = np.asarray(side, dtype=object)
        values = as_floats(np.where(cells == None, open_end, cells), "bounds")  # noqa: E711
        if values.shape not in ((), (d,)):
            raise InputError(
                f"bounds: {name} must be a scalar or have shape ({d},), not {values.shape}."
            )
        refuse_entries(values, np.isnan, f"bounds: {name}", "Use None for no bound.")
        sides.append(read_only(np.broadcast_to(values, d).copy()))
    low, high = sides
    empty = (low > high) | (low == np.inf) | (high == -np.inf)
    if empty.any():
        j = empty.argmax()
        raise InputError(
            f"bounds leave no value for feature {j}: low is {low[j]:g} and high is {high[j]:g}."
        )
    return (low, high) if np.isfinite(sides).any() else None
