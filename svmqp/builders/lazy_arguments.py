"""Check a problem's arguments on Dask, in one pass that also finds the classes and the extent."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmqp.builders.arguments import as_block, as_target, row_weights
from svmqp.data.arrays import Array, Indices
from svmqp.data.gaussians import Gaussians, require_complete
from svmqp.data.labels import CLASSES_SHOWN, as_labels, distinct, two_classes
from svmqp.data.lazy.passes import Fingerprint, canonical_order
from svmqp.data.lazy.samples import Partitioned
from svmqp.data.samples import Block, Samples, Summary, Sums, summarise
from svmqp.errors import InputError
from svmqp.records import record

# One more than an error message shows, so that it can tell that there are others.
_LABELS_TRACKED = CLASSES_SHOWN + 1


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


@record
class _Survey(Sums):
    """What the first pass finds. `summary` takes all rows to be of one class.

    Each partition adds its `labels`, and to `totals` the count and the weight of each one's rows.
    """

    fingerprints: list[Fingerprint]
    summary: Summary
    labels: list[Any]
    totals: list[Array]


def read_partitions(
    data: Any, labelled: bool, y: Any, sample_weight: Any, use_errors: bool
) -> tuple[Samples, NDArray[Any] | None]:
    """As `read_block`."""
    parts = data.parts
    columns = [parts.beside(y, "y" if labelled else "target")]
    if sample_weight is not None:
        columns.append(parts.beside(sample_weight, "sample_weight"))
    numbers = parts.holding(range(len(parts.lengths)))
    checked = parts.map(partial(_checked, labelled, bool(parts.shuffles)), numbers, *columns)
    survey = checked.reduce(partial(_survey, labelled), _Survey.__add__)

    summary = survey.summary
    classes = None
    if labelled:
        labels = np.array(survey.labels, dtype=object)
        classes = two_classes(labels)
        counts, weights = np.transpose(survey.totals) @ (labels[:, None] == classes)
        summary = Summary(summary.extent, counts, weights)

    lengths = [fingerprint.rows for fingerprint in survey.fingerprints]
    checked = checked.with_lengths(lengths)
    starts = checked.holding(np.cumsum([0, *lengths[:-1]]).tolist())
    first_seen = checked.holding(survey.fingerprints)
    one = np.ones(1)
    samples = Partitioned(
        checked.map(partial(_block, classes, use_errors), starts, first_seen),
        as_block(data.example, one if classes is None else classes[:1], one, classes, use_errors),
        checked.map(attrgetter("order")) if checked.shuffles else None,
    )
    vars(samples)["summary"] = summary  # spares a second pass
    return samples, classes


def _checked(
    labelled: bool, shuffled: bool, table: Gaussians, number: int, y: Any, weight: Any = None
) -> _Partition:
    with _located(number):
        y = (as_labels if labelled else as_target)(y, len(table))
        part = _Partition(number, table, y, row_weights(weight, len(table)))
        if not shuffled:
            return part
        require_complete(table.mean)
    order = canonical_order(part.arrays)
    return _Partition(number, table[order], y[order], part.weight[order], order)


def _survey(labelled: bool, part: _Partition) -> _Survey:
    number, table, y, weight, _ = part
    with _located(number), np.errstate(over="ignore"):
        require_complete(table.mean)
        labels = distinct(y)[:_LABELS_TRACKED].tolist() if labelled else []
        totals = [np.array([weight > 0, weight]) @ (y == label) for label in labels]
        rows = as_block(table, 0.0 if labelled else y, weight, None, use_errors=False)
        return _Survey([Fingerprint.of(part.arrays)], summarise(rows), labels, totals)


def _block(
    classes: Any, use_errors: bool, part: _Partition, start: int, first_seen: Fingerprint
) -> Block:
    if not first_seen.matches(part.arrays):
        raise InputError(
            f"Partition {part.number} does not hold the rows that it held when the problem was "
            "built, and a solve reads the data several times. Seed any random numbers and leave "
            "the files alone, or call persist() on the data first."
        )
    return as_block(part.table, part.y, part.weight, classes, use_errors, start)


@contextmanager
def _located(number: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"In partition {number}: {error}") from None
