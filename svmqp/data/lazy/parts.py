"""One Python object per partition of a table on Dask."""

from __future__ import annotations

import functools
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from svmqp.errors import InputError

T = TypeVar("T")

_OBJECTS = np.empty(0, object)
_FAN_IN = 8


@dataclass(frozen=True, eq=False)
class Parts:
    """`array` is a 1-D Dask array that has the table's row chunks, and any object as each chunk."""

    array: Any

    @classmethod
    def of(cls, table: Any) -> Parts:
        """The partitions of a Dask frame, or the bands of whole rows of a Dask array."""
        if not isinstance(table, da.Array):
            return cls.of_tasks(partitions(table))
        axes = "ijk"[: table.ndim]
        return cls(_blockwise(_whole_rows, "i", table, axes, concatenate=False, meta=_OBJECTS))

    @classmethod
    def of_tasks(cls, tasks: Sequence[Any]) -> Parts:
        """The results of delayed tasks."""
        name = _fresh_name()
        aliases: dict[Any, Any] = {(name, k): task.key for k, task in enumerate(tasks)}
        graph = HighLevelGraph.from_collections(name, aliases, dependencies=tasks)
        return cls(da.Array(graph, name, ((np.nan,) * len(tasks),), meta=_OBJECTS))

    @property
    def lengths(self) -> tuple[Any, ...]:
        """The rows in each partition; NaN where Dask does not know."""
        return self.array.chunks[0]

    def with_lengths(self, lengths: Any) -> Parts:
        array = self.array
        return Parts(da.Array(array.dask, array.name, (tuple(lengths),), meta=_OBJECTS))

    def beside(self, values: Any, name: str) -> Parts:
        """`values`, which has an entry for each row of this table, cut at the same places."""
        lazy = hasattr(values, "dask")
        parts = Parts.of(values if lazy else da.from_array(np.asarray(values), -1, name=False))
        unknown = np.isnan([*self.lengths, *parts.lengths]).any()
        if len(parts.lengths) == len(self.lengths) and (unknown or parts.lengths == self.lengths):
            return parts
        ours, theirs = self.measured().lengths, parts.measured().lengths
        if sum(ours) != sum(theirs):
            raise InputError(f"{name} has {sum(theirs):,} rows, and X has {sum(ours):,}.")
        dtype = values.dtype if isinstance(getattr(values, "dtype", None), np.dtype) else object
        example = np.empty((0, *(values.shape[1:] if lazy else np.shape(values)[1:])), dtype)
        whole = parts.with_lengths(theirs).joined(np.asarray, example)
        return Parts.of(whole.rechunk({0: ours}))

    def measured(self) -> Parts:
        """These parts with their lengths known, which may cost a pass."""
        if not np.isnan(self.lengths).any():
            return self
        return self.with_lengths(self.reduce(lambda part: [len(part)], list.__add__))

    def numbered(self, numbers: Any) -> Parts:
        """Parts that hold one of `numbers` each."""
        return Parts(da.from_array(np.asarray(numbers), 1, name=False)).map(np.ndarray.item)

    def map(self, function: Callable[..., Any], *others: Parts) -> Parts:
        """`function` of each part, and of the matching part of each of `others`."""
        arguments = [item for parts in (self, *others) for item in (parts.array, "i")]
        chunks = {"i": self.lengths}
        return Parts(_blockwise(function, "i", *arguments, adjust_chunks=chunks, meta=_OBJECTS))

    def joined(self, function: Callable[[Any], Any], example: Any) -> Any:
        """A lazy array of `function` of each part. `example` has its dtype and trailing shape."""
        axes = "ijk"[: example.ndim]
        trailing = dict(zip(axes[1:], example.shape[1:], strict=True))
        return _blockwise(function, axes, self.array, "i", new_axes=trailing, meta=example[:0])

    def reduce(self, function: Callable[[Any], T], merge: Callable[[T, T], T]) -> T:
        """One pass. The results merge in a tree on the workers, and only the root comes back."""
        root = da.reduction(
            self.map(partial(_boxed, function)).array,
            _keep,
            partial(_merge_boxes, merge),
            concatenate=False,
            split_every=_FAN_IN,
            dtype=object,
            meta=_OBJECTS,
            name="svmqp-merge",
        )
        return root.to_delayed().item().compute().value


def _whole_rows(chunks: Any) -> Any:
    """One band's chunks, which Dask nests in a list for each further axis. One is not copied."""
    only = chunks
    while isinstance(only, list) and len(only) == 1:
        only = only[0]
    return np.block(chunks) if isinstance(only, list) else np.asarray(only)


def partitions(frame: Any) -> list[Any]:
    """A frame's partitions as delayed tasks.

    Optimising would merge small reads, and so cut a column elsewhere than its frame.
    """
    return frame.simplify().to_delayed(optimize_graph=False)


@dataclass(frozen=True)
class _Box:
    """Hides a list or a tuple from Dask, which would look inside it."""

    value: Any


def _boxed(function: Callable[[Any], Any], part: Any) -> _Box:
    return _Box(function(part))


def _keep(box: Any, axis: Any, keepdims: bool, computing_meta: bool = False) -> Any:
    return box


def _merge_boxes(
    merge: Callable[[Any, Any], Any],
    boxes: Any,
    axis: Any,
    keepdims: bool,
    computing_meta: bool = False,
) -> Any:
    if computing_meta or isinstance(boxes, _Box):
        return boxes
    return _Box(functools.reduce(merge, (box.value for box in boxes)))


def _blockwise(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    return da.blockwise(function, *arguments, name=_fresh_name(), align_arrays=False, **options)


def _fresh_name() -> str:
    """It spares Dask from hashing a function, which may hold large arrays."""
    return f"svmqp-{uuid.uuid4().hex}"
