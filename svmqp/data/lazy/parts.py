"""One Python object per partition of a table on Dask."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import dask
import dask.array as da
import dask.bag as db
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from svmqp.data.arrays import concatenated
from svmqp.data.lazy.shuffles import Derivation, derived, partitions, unordered_shuffles
from svmqp.errors import InputError
from svmqp.records import record
from svmqp.runtime.resources import serial_blas

T = TypeVar("T")

_OBJECTS = np.empty(0, object)
# A merging task takes this many results: few enough to hold at once, and the tree stays shallow.
_FAN_IN = 8


@record
class Parts:
    """`array` is a 1-D Dask array that has the table's row chunks, and any object as each chunk.

    If there are `shuffles`, the rows of a part come in a new order each time that it is computed.
    """

    array: Any
    shuffles: frozenset[str] = frozenset()
    derivation: Derivation | None = None

    @classmethod
    def of(cls, table: Any) -> Parts:
        """The partitions of a Dask frame, or the bands of whole rows of a Dask array."""
        if isinstance(table, da.Array):
            bands = table.rechunk(dict.fromkeys(range(1, table.ndim), -1))
            tasks = list(bands.to_delayed(optimize_graph=False).flat)
            return cls.of_tasks(tasks).with_lengths(table.chunks[0])
        parts = cls.of_tasks(partitions(table))
        itself = Derivation([table], lambda _, partitions: next(partitions))
        return replace(parts, derivation=itself) if parts.shuffles else parts

    @classmethod
    def of_tasks(cls, tasks: Sequence[Any]) -> Parts:
        """The results of delayed tasks."""
        name = _fresh_name()
        aliases: dict[Any, Any] = {(name, k): task.key for k, task in enumerate(tasks)}
        graph = HighLevelGraph.from_collections(name, aliases, dependencies=tasks)
        array = da.Array(graph, name, ((np.nan,) * len(tasks),), meta=_OBJECTS)
        return cls(array, unordered_shuffles(array))

    @classmethod
    def holding(cls, objects: Sequence[Any]) -> Parts:
        """Parts that are the `objects` themselves."""
        cells = da.from_array(np.fromiter(objects, object, len(objects)), 1, name=False)
        return replace(
            cls(cells).map(np.ndarray.item), derivation=Derivation([], lambda k, _: objects[k])
        )

    @property
    def lengths(self) -> tuple[Any, ...]:
        """The rows in each partition; NaN where Dask does not know."""
        return self.array.chunks[0]

    def with_lengths(self, lengths: Any) -> Parts:
        array = da.Array(self.array.dask, self.array.name, (tuple(lengths),), meta=_OBJECTS)
        return replace(self, array=array)

    def measured(self) -> Parts:
        """These parts with their lengths known, which may cost a pass."""
        if not np.isnan(self.lengths).any():
            return self
        return self.with_lengths(self.reduce(lambda part: [np.shape(part)[0]], list.__add__))

    def beside(self, values: Any, name: str) -> Parts:
        """`values`, which has an entry for each row of this table, cut at the same places."""
        if hasattr(values, "dask"):
            other = Parts.of(values)
        elif shape := np.shape(values):
            other = Parts.holding([deepcopy(values)]).with_lengths(shape[:1])
        else:
            raise InputError(f"{name} must have one entry per row of X, not {values!r}.")
        if self.shuffles != other.shuffles:
            raise InputError(
                f"X and {name} would not line up: Dask shuffles their rows apart, in a new order "
                "each time. Pass columns of one Dask frame as they are, not arrays made from them; "
                "or call persist() on the frame first."
            )
        if len(other.lengths) == len(self.lengths):
            unknown = np.isnan([*self.lengths, *other.lengths]).any()
            if unknown or other.lengths == self.lengths:
                return other
        return other.measured()._recut(self.measured().lengths, name)

    def _recut(self, lengths: tuple[int, ...], name: str) -> Parts:
        """The same rows, in parts of these lengths."""
        tasks = self.array.to_delayed(optimize_graph=False)
        ends = np.cumsum(self.lengths)
        if ends[-1] != sum(lengths):
            raise InputError(f"{name} has {ends[-1]:,} rows, and X has {sum(lengths):,}.")
        pieces = []
        for start, stop in pairwise(np.cumsum([0, *lengths])):
            first, last = np.searchsorted(ends, [start, stop])
            offset = ends[first] - self.lengths[first]
            rows = partial(_rows_between, start - offset, stop - offset)
            pieces.append(dask.delayed(rows, name=_fresh_name())(*tasks[first : last + 1]))
        return Parts.of_tasks(pieces)

    def map(self, function: Callable[..., Any], *others: Parts) -> Parts:
        """`function` of each part, and of the matching part of each of `others`."""
        sources = self, *others
        arguments = [item for parts in sources for item in (parts.array, "i")]
        array = _blockwise(
            function, "i", *arguments, adjust_chunks={"i": self.lengths}, meta=_OBJECTS
        )
        derivation = derived(function, [parts.derivation for parts in sources])
        return Parts(array, self.shuffles, derivation)

    def joined(self, function: Callable[[Any], Any], example: Any) -> Any:
        """`function` of each part, end to end and lazy: an array or a frame like `example`.

        For a shuffled frame it is a Series or a frame, which Dask can line up with that one.
        """
        if self.derivation and example.ndim <= 2:
            return self.derivation.joined(function, example)
        if hasattr(example, "columns"):
            import dask.dataframe as dd

            return dd.from_delayed(list(self.map(function).array.to_delayed()), example[:0])
        axes = "ijk"[: example.ndim]
        trailing = dict(zip(axes[1:], example.shape[1:], strict=True))
        return _blockwise(function, axes, self.array, "i", new_axes=trailing, meta=example[:0])

    def reduce(self, function: Callable[[Any], T], merge: Callable[[T, T], T]) -> T:
        """One pass. The results merge in a tree on the workers, and only the root comes back."""
        results = self.map(lambda part: [function(part)]).array.to_delayed()
        root = db.from_delayed(list(results)).fold(merge, split_every=_FAN_IN)
        with serial_blas():  # the local scheduler already has a thread on each core
            # As a bag it would run in other processes, and as a delayed task it runs on threads.
            return root.to_delayed(optimize_graph=False).compute()


def _rows_between(start: int, stop: int, *parts: Any) -> Any:
    """Of the parts end to end. Masks and sparsity are kept, and a single part is not copied."""
    if len(parts) == 1:
        return parts[0][start:stop]
    masked = any(map(np.ma.isMaskedArray, parts))
    return (np.ma.concatenate if masked else concatenated)(parts)[start:stop]


def _blockwise(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    return da.blockwise(function, *arguments, name=_fresh_name(), align_arrays=False, **options)


def _fresh_name() -> str:
    """It spares Dask from hashing a function, which may hold large arrays."""
    return f"svmqp-{uuid.uuid4().hex}"
