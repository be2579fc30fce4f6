"""One table, in one file or many: held in memory if it is small, or else read anew on each pass."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import filterfalse
from operator import attrgetter
from os.path import getsize
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from svmqp.data.tables.pairing import Header
from svmqp.data.tables.table import Table
from svmqp.display.words import MOST_NAMED, counted, joined, listed
from svmqp.errors import InputError
from svmqp.io.files import open_file
from svmqp.io.folders import OTHER_NAMES, Files
from svmqp.io.formats.content import naming
from svmqp.io.formats.hints import Hints
from svmqp.io.formats.sparse import Lines
from svmqp.io.parts import Columns, Part, parts_of
from svmqp.records import record
from svmqp.runtime.resources import MAX_ARRAY_BYTES, thread_count, threaded_map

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


def quiet(doing: str) -> None:
    """The `Progress` that shows nothing."""


@record
class Source:
    """`workers` is the number of threads on the Dask cluster that is to do the work, if any."""

    parts: Sequence[Part]
    notes: Sequence[str] = ()
    progress: Progress = quiet
    workers: int | None = None
    held: bool = False
    columns: Columns = None

    @property
    def sample(self) -> Table:
        """Rows from parts all over the table, with every column that any of them has.

        It has a decimal mark if one is stated, or if each column shows the same one on its own.
        """
        table = self.parts[0].load() if self.held and len(self.parts) == 1 else self._excerpts()
        if not len(table):
            raise InputError(f"{self.parts[0].path}: The table has a header and no rows.")
        return table.assuming(*table.marks) if len(table.marks) == 1 else table

    def _excerpts(self) -> Table:
        count = len(self.parts) if self.held else _SAMPLED_PARTS
        picked = np.unique(np.linspace(0, len(self.parts) - 1, count).round().astype(int))
        excerpts = self.only(picked).gather(attrgetter("sample"), "sampling")
        names: list[str] = []
        for excerpt in excerpts:
            known = Header(names)
            names = [name for name in excerpt.header.names if not known.candidates(name)] + names
        cells = pa.concat_tables(
            pa.table([_text_or_gaps(excerpt, name) for name in names], names)
            for excerpt in excerpts
        )
        typed = all(excerpt.typed for excerpt in excerpts)
        return Table.of(cells, decimal=excerpts[0].decimal, index=excerpts[0].index, typed=typed)

    def only(self, positions: Any) -> Source:
        return replace(self, parts=[self.parts[k] for k in positions])

    def reading(self, columns: Columns) -> Source:
        return replace(self, columns=columns)

    def changed(self, change: Callable[[Any], Any], hold: bool = False) -> Source:
        """The table with `change` made to each part: now if it is held, or else on each pass."""
        if not hold and not self.held:
            return replace(self, parts=[part.changed(change) for part in self.parts])
        paths = [part.path for part in self.parts]
        return replace(self, parts=list(map(Part.holding, paths, self.gather(change))), held=True)

    def has_room(self, cells: int) -> bool:
        """Whether so many cells are held in memory."""
        return cells <= HELD_CELLS and not self.workers

    def gather(self, function: Callable[[Any], T], doing: str = "measuring") -> list[T]:
        """One small result for each part."""
        self.progress(f"{doing} {counted(len(self.parts), 'part')}" if self.parts[1:] else doing)
        if self.workers:
            import dask

            return list(dask.compute(*self.changed(function).tasks()))
        results = threaded_map(lambda part: part.changed(function).load(self.columns), self.parts)
        return list(results)

    def stream(self, function: Callable[[Any], T], doing: str) -> Iterator[T]:
        """One result for each part, in order, with few of them in memory at a time."""
        step = min(2 * (self.workers or thread_count()), _STREAMED_PARTS)
        for start in range(0, len(self.parts), step):
            self.progress(f"{doing} part {start + 1:,} of {len(self.parts):,}")
            some = replace(self, parts=self.parts[start : start + step], progress=quiet)
            yield from some.gather(function)

    def by_file(self, notes: Sequence[Sequence[str]]) -> list[str]:
        """Each part's notes. If there are several parts, each note names its files."""
        files: dict[str, dict[Path, str]] = defaultdict(dict)
        for part, own in zip(self.parts, notes, strict=True):
            for note in own:
                files[note][part.path] = part.path.name
        if len(self.parts) == 1:
            return list(files)
        return [f"{joined(of.values(), MOST_NAMED)}: {note}" for note, of in files.items()]

    def tasks(self) -> list[Any]:
        import dask

        return [dask.delayed(partial(part.load, self.columns))() for part in self.parts]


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
        return Source([Part.holding(path, content)], (), progress, held=True)
    filled = list(filter(getsize, files.paths)) or files.paths
    parts = [part for path in filled for part in parts_of(path, files.root, hints)]
    unread = [*filter(getsize, files.doubtful), *filterfalse(getsize, files.paths)]
    note = (
        f"Not read, as hidden, empty or not named as a table: {counted(len(unread), 'file')}, "
        f"{listed(map(str, unread))}. {OTHER_NAMES}"
    )
    small = sum(map(getsize, filled)) <= _BYTES_A_CELL * HELD_CELLS
    held = _held(parts) if small and not workers else []
    return Source(held or parts, [note] if unread else [], progress, workers, held=bool(held))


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


def _held(parts: Sequence[Part]) -> list[Part]:
    """The parts in memory, or none if they are too large."""
    held = []
    cells = 0
    for part in parts:
        table = part.load()
        held.append(Part.holding(part.path, table))
        cells += math.prod(table.cells.shape)
        if cells > HELD_CELLS:
            return []
    return held


def _text_or_gaps(table: Table, name: str) -> Any:
    if table.header.names.count(name) < 2 and table.has(name):
        return table.text(name)
    return pa.nulls(len(table), pa.string())
