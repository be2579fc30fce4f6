"""Check a problem's arguments on Dask, in one pass that also finds the classes and the extent."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmqp.builders.arguments import (
    as_target,
    labelled_block,
    require_rows,
    require_usable,
    targeted_block,
)
from svmqp.data.arrays import Array, Indices, as_non_negative
from svmqp.data.gaussians import Gaussians, require_complete
from svmqp.data.labels import CLASSES_SHOWN, as_labels, distinct, two_classes
from svmqp.data.lazy.passes import Fingerprint, canonical_order
from svmqp.data.lazy.samples import Partitioned
from svmqp.data.rows import Extent, as_rows
from svmqp.data.samples import Block, Samples, Summary, Sums, summarise
from svmqp.errors import InputError

if TYPE_CHECKING:  # importing it imports Dask
    from svmqp.data.lazy.parts import Parts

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


_Check = Callable[[Any, int], NDArray[Any]]  # labels or targets, given the number of rows
_Build = Callable[[_Partition, int], Block]  # a block, given the number of its first row


@dataclass(frozen=True)
class _Tally:
    """The rows' extent, and for each label the (count, total weight) of its weighted rows."""

    extent: Extent
    totals: dict[Any, Any]

    @classmethod
    def of(cls, part: _Partition) -> _Tally:
        counted = np.array([part.weight > 0, part.weight])
        found = distinct(part.y)[:_LABELS_TRACKED].tolist()
        return cls(as_rows(part.table.mean).extent(), {y: counted @ (part.y == y) for y in found})

    def __add__(self, other: _Tally) -> _Tally:
        labels = list(self.totals | other.totals)[:_LABELS_TRACKED]
        totals = {y: self.totals.get(y, 0) + other.totals.get(y, 0) for y in labels}
        return _Tally(self.extent + other.extent, totals)


@dataclass(frozen=True)
class _Survey(Sums):
    """What the first pass finds: each partition's fingerprint, and what they add up to."""

    fingerprints: list[Fingerprint]
    found: Any


def labelled_partitions(
    data: Any, y: Any, sample_weight: Any, use_errors: bool
) -> tuple[Samples, NDArray[Any]]:
    """The samples, and the two classes that their -1 and +1 stand for."""
    checked = _checked_parts(data, as_labels, "y", y, sample_weight)
    survey = checked.reduce(partial(_survey, _Tally.of), _Survey.__add__)
    tally = survey.found
    classes = two_classes(np.array(list(tally.totals), dtype=object))
    counts, weights = np.transpose([tally.totals[label] for label in classes.tolist()])
    build = partial(_labelled, classes, use_errors)
    samples = _samples(checked, survey, build, _Partition(0, data.example, classes[:1], np.ones(1)))
    vars(samples)["summary"] = Summary(tally.extent, counts, weights)  # spares a second pass
    require_usable(samples, classes)
    return samples, classes


def targeted_partitions(data: Any, target: Any, sample_weight: Any, use_errors: bool) -> Samples:
    """A regression's rows, before each becomes two terms."""
    checked = _checked_parts(data, as_target, "target", target, sample_weight)
    build = partial(_targeted, use_errors)
    survey = checked.reduce(partial(_survey, partial(_summary, build)), _Survey.__add__)
    samples = _samples(checked, survey, build, _Partition(0, data.example, np.ones(1), np.ones(1)))
    vars(samples)["summary"] = survey.found
    require_rows(samples)
    return samples


def _checked_parts(data: Any, check: _Check, name: str, y: Any, sample_weight: Any) -> Parts:
    parts = data.parts
    columns = [parts.holding(range(len(parts.lengths))), parts.beside(y, name)]
    if sample_weight is not None:
        columns.append(parts.beside(sample_weight, "sample_weight"))
    return parts.map(partial(_checked, check, bool(parts.shuffles)), *columns)


def _samples(checked: Parts, survey: _Survey, build: _Build, example: _Partition) -> Partitioned:
    lengths = [fingerprint.rows for fingerprint in survey.fingerprints]
    checked, starts = checked.with_lengths(lengths), np.cumsum([0, *lengths[:-1]]).tolist()
    first_seen = checked.holding(survey.fingerprints)
    blocks = checked.map(partial(_block, build), checked.holding(starts), first_seen)
    orders = checked.map(attrgetter("order")) if checked.shuffles else None
    return Partitioned(blocks, build(example, 0), orders)


def _checked(
    check: _Check, shuffled: bool, table: Gaussians, number: int, y: Any, weight: Any = None
) -> _Partition:
    n = len(table)
    with _located(number):
        weight = (
            np.ones(n) if weight is None else as_non_negative(weight, "sample_weight", n, "row")
        )
        part = _Partition(number, table, check(y, n), weight)
        if not shuffled:
            return part
        require_complete(table.mean)
    order = canonical_order(part.arrays)
    return _Partition(number, table[order], part.y[order], part.weight[order], order)


def _survey(find: Callable[[_Partition], Any], part: _Partition) -> _Survey:
    with _located(part.number), np.errstate(over="ignore"):
        require_complete(part.table.mean)
        return _Survey([Fingerprint.of(part.arrays)], find(part))


def _summary(build: _Build, part: _Partition) -> Summary:
    return summarise(build(part, 0))


def _block(build: _Build, part: _Partition, start: int, first_seen: Fingerprint) -> Block:
    if not first_seen.matches(part.arrays):
        raise InputError(
            f"Partition {part.number} does not hold the rows that it held when the problem was "
            "built, and a solve reads the data several times. Seed any random numbers and leave "
            "the files alone, or call persist() on the data first."
        )
    return build(part, start)


def _labelled(classes: NDArray[Any], use_errors: bool, part: _Partition, start: int) -> Block:
    return labelled_block(part.table, part.y, classes, part.weight, use_errors, start)


def _targeted(use_errors: bool, part: _Partition, start: int) -> Block:
    return targeted_block(part.table, part.y, part.weight, use_errors, start)


@contextmanager
def _located(number: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"In partition {number}: {error}") from None
