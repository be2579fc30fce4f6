"""One table, in one file or many: held in memory if it is small, or else read anew on each pass."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from svmqp.data.tables.pairing import Header
from svmqp.data.tables.table import Table
from svmqp.display.words import counted, joined
from svmqp.errors import InputError
from svmqp.io.files import Hints, open_file
from svmqp.io.folders import Files
from svmqp.io.formats.content import naming
from svmqp.io.formats.sparse import Lines
from svmqp.io.parts import Part, split
from svmqp.runtime.resources import MAX_ARRAY_BYTES, thread_count

T = TypeVar("T")
# Is told what is being waited for, in a few words.
Progress: TypeAlias = Callable[[str], None]

# Files of no more cells than this in all are one table in memory, where every option works on it.
# That is 128 MiB as floats, and under 1 GiB at the peak of training.
HELD_CELLS = 2**24
_BYTES_A_CELL = 16  # about the most that a number takes in a file
# The columns of a table that is not held are chosen from this many of its parts.
_SAMPLED_PARTS = 8
# However large the cluster, no more parts' results than this wait in the client's memory.
_STREAMED_PARTS = 64
_CONNECT_SECONDS = 10
_FILES_NAMED = 5


def quiet(doing: str) -> None:
    """The `Progress` that shows nothing."""


@dataclass(frozen=True)
class Source:
    """`workers` is the number of threads on the Dask cluster that is to do the work, if any."""

    parts: Sequence[Part]
    notes: Sequence[str] = ()
    progress: Progress = quiet
    workers: int | None = None

    @property
    def held(self) -> bool:
        return self.parts[0].held is not None

    @cached_property
    def sample(self) -> Table:
        """Rows from parts all over the table, with every column that any of them has.

        It has a decimal mark if one is stated, or if each column shows the same one on its own.
        """
        table = self.parts[0].held
        if table is None or self.parts[1:]:
            table = self._excerpts()
        return table.assuming(*table.marks) if len(table.marks) == 1 else table

    def _excerpts(self) -> Table:
        count = len(self.parts) if self.held else _SAMPLED_PARTS
        picked = np.unique(np.linspace(0, len(self.parts) - 1, count).round().astype(int))
        excerpts = self.only(picked).gather(attrgetter("sample"), "sampling")
        names = excerpts[0].header.names
        for excerpt in excerpts:
            known = Header(names)
            names = [name for name in excerpt.header.names if not known.candidates(name)] + names
        columns = [[c for t in excerpts for c in _text_or_gaps(t, name).chunks] for name in names]
        cells = pa.table([pa.chunked_array(column, pa.string()) for column in columns], names)
        return Table.of(
            cells,
            np.arange(len(cells)),
            self.parts[0].hints.decimal,
            index=excerpts[0].index,
            typed=all(excerpt.typed for excerpt in excerpts),
        )

    def only(self, positions: Any) -> Source:
        return replace(self, parts=[self.parts[k] for k in positions])

    def changed(self, change: Callable[[Table], Table]) -> Source:
        """The table with `change` made to each part."""
        return replace(self, parts=[part.changed(change) for part in self.parts])

    def gather(
        self, function: Callable[[Table], T], doing: str, columns: Sequence[str] | None = None
    ) -> list[T]:
        """One small result for each part."""
        self.progress(f"{doing} {counted(len(self.parts), 'part')}" if self.parts[1:] else doing)
        if self.held:
            return [part.apply(function) for part in self.parts]
        with threads_of_dask() as dask:
            return list(dask.compute(*self.tasks(function, columns)))

    def stream(self, function: Callable[[Table], T], doing: str) -> Iterator[T]:
        """One result for each part, in order, with few of them in memory at a time."""
        step = 1 if self.held else min(2 * (self.workers or thread_count()), _STREAMED_PARTS)
        for start in range(0, len(self.parts), step):
            self.progress(f"{doing} part {start + 1:,} of {len(self.parts):,}")
            some = replace(self, parts=self.parts[start : start + step], progress=quiet)
            yield from some.gather(function, doing)

    def by_file(self, notes: Sequence[Sequence[str]]) -> list[str]:
        """Each part's notes. If there are several files, each note names those that it is of."""
        files = defaultdict(list)
        for part, own in zip(self.parts, notes, strict=True):
            for note in own:
                files[note].append(part.path.name)
        if len(self.parts) == 1:
            return list(files)
        return [f"{joined(names, _FILES_NAMED)}: {note}" for note, names in files.items()]

    def tasks(self, function: Callable[[Table], Any], columns: Sequence[str] | None) -> list[Any]:
        import dask

        return [dask.delayed(partial(part.apply, function, columns))() for part in self.parts]


def open_source(
    files: Files, hints: Hints, progress: Progress = quiet, workers: int | None = None
) -> Source | Lines:
    """The table in these files, or the lines of one sparse file."""
    path = files.paths[0]
    progress(f"reading {path}")
    if files.alone and not workers and path.stat().st_size <= MAX_ARRAY_BYTES:
        with naming(path):
            content = open_file(path, hints)
        if isinstance(content, Lines):
            return content
        return Source([Part(path, hints, held=content)], (), progress)
    parts, notes = split(files, hints)
    size = sum(path.stat().st_size for path in {part.path for part in parts})
    held = _held(parts) if not workers and size <= _BYTES_A_CELL * HELD_CELLS else None
    return Source(held or parts, notes, progress, workers)


@contextmanager
def threads_of_dask() -> Iterator[Any]:
    """Dask, kept to svmqp's number of threads where it works on this machine."""
    import dask

    with dask.config.set(num_workers=thread_count()):
        yield dask


@contextmanager
def cluster(address: str | None) -> Iterator[int | None]:
    """Send Dask's work to the scheduler at `address`, if there is one. Gives its threads."""
    if address is None:
        yield None
        return
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address} ({error}).") from error
    with client:
        yield max(1, sum(client.nthreads().values()))


def _held(parts: Sequence[Part]) -> list[Part] | None:
    """The parts in memory, or None if they are too large."""
    held, cells = [], 0
    for part in parts:
        with naming(part.path):
            table = part.read()
        held.append(replace(part, held=table))
        cells += len(table) * table.cells.num_columns
        if cells > HELD_CELLS:
            return None
    return held


def _text_or_gaps(table: Table, name: str) -> Any:
    if table.header.names.count(name) < 2 and table.has(name):
        return table.text(name)
    return pa.chunked_array([pa.nulls(len(table), pa.string())])
