"""Check a problem's arguments on Dask, in one pass that also finds the classes and the extent."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmqp.builders.arguments import as_weights, labelled_block, require_usable
from svmqp.data.gaussians import Gaussians, require_complete
from svmqp.data.labels import as_labels, distinct, two_classes
from svmqp.data.lazy.gaussians import LazyGaussians
from svmqp.data.lazy.samples import Partitioned
from svmqp.data.rows import Extent, as_rows
from svmqp.data.samples import Block, Samples, Summary
from svmqp.errors import InputError

_LABELS_TRACKED = 6


@dataclass(frozen=True)
class _Survey:
    """`tally` maps a label to the (count, total weight) of its weighted rows."""

    lengths: list[int]
    extent: Extent
    tally: dict[Any, Any]

    def __add__(self, other: "_Survey") -> "_Survey":
        labels = list(self.tally | other.tally)[:_LABELS_TRACKED]
        tally = {label: self.tally.get(label, 0) + other.tally.get(label, 0) for label in labels}
        return _Survey(self.lengths + other.lengths, self.extent + other.extent, tally)


def partitioned_samples(
    data: LazyGaussians, y: Any, sample_weight: Any, use_errors: bool
) -> tuple[Samples, NDArray[Any]]:
    """The samples, and the two classes that their -1 and +1 stand for."""
    parts = data.parts
    columns = [parts.beside(y, "y")]
    if sample_weight is not None:
        columns.append(parts.beside(sample_weight, "sample_weight"))
    numbers = parts.numbered(np.arange(len(parts.lengths)))
    survey = parts.map(_survey, numbers, *columns).reduce(_same, _Survey.__add__)
    classes = two_classes(np.array(list(survey.tally), dtype=object))

    starts = parts.numbered(np.cumsum([0, *survey.lengths[:-1]]))
    blocks = parts.with_lengths(survey.lengths).map(
        partial(_block, classes, use_errors), starts, *columns
    )
    noise, d = data.example.noise, data.shape[1]
    has_errors = use_errors and not noise.exact
    samples = Partitioned(blocks, d, d + has_errors * noise.cells, has_errors)
    counts, weights = np.transpose([survey.tally[label] for label in classes.tolist()])
    vars(samples)["summary"] = Summary(survey.extent, counts, weights)  # spares a second pass
    require_usable(samples, classes)
    return samples, classes


def _same(survey: _Survey) -> _Survey:
    return survey


def _survey(table: Gaussians, number: int, y: Any, sample_weight: Any = None) -> _Survey:
    try:
        labels, weight = as_labels(y, len(table)), as_weights(sample_weight, len(table))
        require_complete(table.mean)
    except InputError as error:
        raise InputError(f"In partition {number}: {error}") from None
    found = distinct(labels)[:_LABELS_TRACKED].tolist()
    tally = {label: np.array([weight > 0, weight]) @ (labels == label) for label in found}
    with np.errstate(over="ignore"):
        return _Survey([len(table)], as_rows(table.mean).extent(), tally)


def _block(
    classes: NDArray[Any],
    use_errors: bool,
    table: Gaussians,
    start: int,
    y: Any,
    sample_weight: Any = None,
) -> Block:
    n = len(table)
    return labelled_block(
        table, as_labels(y, n), classes, as_weights(sample_weight, n), use_errors, start
    )
