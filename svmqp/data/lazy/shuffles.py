"""Frames that Dask shuffles, as `set_index`, `merge` and `shuffle` do.

Its disk and peer-to-peer shuffles leave a partition's rows in whatever order they arrive, which is
new each time they run. Two things line up, then, only if one run of the shuffle feeds both.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from svmqp.errors import InputError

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


@dataclass(frozen=True, eq=False)
class Derivation:
    """How parts follow from shuffled `frames`: `build(k, {name: k-th partition})` is the k-th.

    Dask shares a shuffle among frames that it computes together, but not between a frame and an
    array. So a result for each row must be a frame too, and this is what makes it one.
    """

    frames: dict[str, Any]
    build: Callable[[int, dict[str, Any]], Any]

    @classmethod
    def of(cls, frame: Any) -> Derivation:
        name = uuid.uuid4().hex
        return cls({name: frame}, lambda _, partitions: partitions[name])

    @classmethod
    def holding(cls, objects: Any) -> Derivation:
        return cls({}, lambda k, _: objects[k])

    def map(self, function: Callable[..., Any], *others: Derivation) -> Derivation:
        frames = {name: frame for each in (self, *others) for name, frame in each.frames.items()}
        return Derivation(frames, partial(_applied, function, [d.build for d in (self, *others)]))

    def joined(self, example: Any) -> Any:
        """The parts, which are arrays or frames like `example`, as a Dask Series or frame."""
        import dask.dataframe as dd

        frames = list(self.frames.values())
        meta = _indexed(example[:0], frames[0]._meta.index)
        task = _Task(list(self.frames), self.build)
        return dd.map_partitions(task, *frames, meta=meta, align_dataframes=False)


class _Task:
    def __init__(self, names: list[str], build: Callable[[int, dict[str, Any]], Any]) -> None:
        self.names, self.build, self.token = names, build, uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self.token  # spares Dask from hashing a model

    def __call__(self, *frames: Any, partition_info: Any = None) -> Any:
        values = self.build(partition_info["number"], dict(zip(self.names, frames, strict=True)))
        return _indexed(values, frames[0].index)


def _indexed(values: Any, index: Any) -> Any:
    import pandas as pd

    if isinstance(values, pd.DataFrame):
        return values.set_axis(index)
    return (pd.Series if np.ndim(values) == 1 else pd.DataFrame)(values, index)


def _applied(function: Any, builds: list[Any], number: int, frames: dict[str, Any]) -> Any:
    return function(*(build(number, frames) for build in builds))
