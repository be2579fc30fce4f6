"""Check a problem's arguments on Dask, in one pass that also finds the classes and the extent."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmqp.builders.arguments import labelled_block, require_usable, row_weights
from svmqp.data.arrays import Array, Indices
from svmqp.data.gaussians import Gaussians, require_complete
from svmqp.data.labels import as_labels, distinct, two_classes
from svmqp.data.lazy.gaussians import LazyGaussians
from svmqp.data.lazy.parts import Parts
from svmqp.data.lazy.passes import Fingerprint, canonical_order
from svmqp.data.lazy.samples import Partitioned
from svmqp.data.rows import Extent, as_rows
from svmqp.data.samples import Block, Samples, Summary
from svmqp.errors import InputError

# One more than an error message shows, so that it can tell that there are others.
_LABELS_TRACKED = 6


class _Partition(NamedTuple):
    """One partition's checked arguments. If they were sorted, `order` has where each row was."""

    number: int
    table: Gaussians
    y: NDArray[Any]
    weight: Array
    order: Indices | None = None

    @property
    def arrays(self) -> list[Any]:
        """All that has an entry for each row."""
        noise = self.table.noise
        return [self.y, self.weight, self.table.mean] + [noise.values] * (not noise.shared)


@dataclass(frozen=True)
class _Survey:
    """`tally` maps a label to the (count, total weight) of its weighted rows."""

    fingerprints: list[Fingerprint]
    extent: Extent
    tally: dict[Any, Any]

    def __add__(self, other: _Survey) -> _Survey:
        labels = list(self.tally | other.tally)[:_LABELS_TRACKED]
        tally = {label: self.tally.get(label, 0) + other.tally.get(label, 0) for label in labels}
        return _Survey(self.fingerprints + other.fingerprints, self.extent + other.extent, tally)


def partitioned_samples(
    data: LazyGaussians, y: Any, sample_weight: Any, use_errors: bool
) -> tuple[Samples, NDArray[Any]]:
    """The samples, and the two classes that their -1 and +1 stand for."""
    parts = data.parts
    columns = [Parts.holding(range(len(parts.lengths))), parts.beside(y, "y")]
    if sample_weight is not None:
        columns.append(parts.beside(sample_weight, "sample_weight"))
    checked = parts.map(partial(_checked, bool(parts.shuffles)), *columns)
    survey = checked.reduce(_survey, _Survey.__add__)
    classes = two_classes(np.array(list(survey.tally), dtype=object))

    lengths = [fingerprint.rows for fingerprint in survey.fingerprints]
    checked, starts = checked.with_lengths(lengths), np.cumsum([0, *lengths[:-1]]).tolist()
    blocks = checked.map(
        partial(_block, classes, use_errors), *map(Parts.holding, (starts, survey.fingerprints))
    )
    orders = checked.map(attrgetter("order")) if parts.shuffles else None
    noise, d = data.example.noise, data.shape[1]
    has_errors = use_errors and not noise.exact
    samples = Partitioned(blocks, d, d + has_errors * noise.cells, has_errors, orders=orders)
    counts, weights = np.transpose([survey.tally[label] for label in classes.tolist()])
    vars(samples)["summary"] = Summary(survey.extent, counts, weights)  # spares a second pass
    require_usable(samples, classes)
    return samples, classes


def _checked(
    shuffled: bool, table: Gaussians, number: int, y: Any, sample_weight: Any = None
) -> _Partition:
    try:
        part = _Partition(
            number, table, as_labels(y, len(table)), row_weights(sample_weight, len(table))
        )
    except InputError as error:
        raise InputError(f"In partition {number}: {error}") from None
    if not shuffled:
        return part
    order = canonical_order(part.arrays)
    return _Partition(number, table[order], part.y[order], part.weight[order], order)


def _survey(part: _Partition) -> _Survey:
    try:
        require_complete(part.table.mean)
    except InputError as error:
        raise InputError(f"In partition {part.number}: {error}") from None
    counted = np.array([part.weight > 0, part.weight])
    found = distinct(part.y)[:_LABELS_TRACKED].tolist()
    tally = {label: counted @ (part.y == label) for label in found}
    with np.errstate(over="ignore"):
        return _Survey([Fingerprint.of(part.arrays)], as_rows(part.table.mean).extent(), tally)


def _block(
    classes: NDArray[Any], use_errors: bool, part: _Partition, start: int, first_seen: Fingerprint
) -> Block:
    if not first_seen.matches(part.arrays):
        raise InputError(
            f"Partition {part.number} does not hold the rows that it held when the problem was "
            "built, and a solve reads the data several times. Seed any random numbers and leave "
            "the files alone, or call persist() on the data first."
        )
    return labelled_block(part.table, part.y, classes, part.weight, use_errors, start)
