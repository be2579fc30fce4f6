"""Frames that Dask shuffles, as `set_index`, `merge` and `shuffle` do.

Its disk and peer-to-peer shuffles leave a partition's rows in whatever order they arrive, which is
new each time they run. Two things line up, then, only if one run of the shuffle feeds both.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmqp.errors import InputError
from svmqp.records import record

# How the names of those shuffles' tasks begin.
_UNORDERED = ("diskshuffle", "shuffle-barrier")


def partitions(frame: Any) -> list[Any]:
    """A frame's partitions as delayed tasks.

    Optimising would merge small reads, and so cut a column elsewhere than its frame. Simplifying
    reads only the columns in use, but would give each choice of columns a shuffle of its own.
    """
    tasks = frame.to_delayed(optimize_graph=False)
    if any("shuffle" in name for name in _task_names(tasks[0])):
        return tasks
    return frame.simplify().to_delayed(optimize_graph=False)


def unordered_shuffles(collection: Any) -> frozenset[str]:
    """The names of the shuffles in a collection's graph that do not keep the order of rows."""
    return frozenset(name for name in _task_names(collection) if name.startswith(_UNORDERED))


def computed(collection: Any) -> Any:
    """A Dask collection that goes with rows in memory, which it cannot if it is shuffled."""
    if unordered_shuffles(collection):
        raise InputError(
            "A shuffled Dask column comes in a new order each time, so it would not line up with "
            "rows in memory. Compute the whole frame once, and take every column from the result."
        )
    return collection.compute()


def _task_names(collection: Any) -> set[str]:
    graph = collection.__dask_graph__()
    keys = graph.get_all_external_keys() if hasattr(graph, "layers") else graph
    return {str(key[0] if isinstance(key, tuple) else key) for key in keys}


@record
class Derivation:
    """How parts follow from shuffled `frames`.

    `build(k, partitions)` is the k-th part. It takes each frame's k-th partition in turn from the
    iterator. Dask shares a shuffle among frames that it computes together, but not between a frame
    and an array. So a result for each row must be a frame too, and this is what makes it one.
    """

    frames: list[Any]
    build: Callable[[int, Iterator[Any]], Any]

    def joined(self, function: Callable[[Any], Any], example: Any) -> Any:
        """A Dask Series or frame of `function` of each part, which is like `example`."""
        import dask.dataframe as dd

        meta = _indexed(example[:0], self.frames[0]._meta.index)
        task = _Task(function, self.build, uuid.uuid4().hex)
        return dd.map_partitions(task, *self.frames, meta=meta, align_dataframes=False)


def derived(function: Callable[..., Any], sources: list[Any]) -> Derivation | None:
    """That of `function` of the `sources`' parts, if every source is a Derivation."""
    if not all(sources):
        return None
    builds = [source.build for source in sources]
    return Derivation(
        [frame for source in sources for frame in source.frames],
        lambda k, partitions: function(*[build(k, partitions) for build in builds]),
    )


@dataclass(eq=False)
class _Task:
    function: Callable[[Any], Any]
    build: Callable[[int, Iterator[Any]], Any]
    token: str

    def __dask_tokenize__(self) -> str:
        return self.token  # spares Dask from hashing a model

    def __call__(self, *frames: Any, partition_info: Any = None) -> Any:
        part = self.build(partition_info["number"], iter(frames))
        return _indexed(self.function(part), frames[0].index)


def _indexed(values: Any, index: Any) -> Any:
    import pandas as pd

    if isinstance(values, pd.DataFrame):
        return values.set_axis(index)
    return (pd.Series if np.ndim(values) == 1 else pd.DataFrame)(values, index)
