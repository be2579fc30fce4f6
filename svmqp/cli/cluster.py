"""Run a function on every part of a collection of files, with Dask."""

from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import dask
import numpy as np
import pyarrow as pa

from svmqp.cli import console, sources
from svmqp.data.tables.pairing import Header
from svmqp.display.words import counted
from svmqp.errors import InputError
from svmqp.io.parts import Part, split
from svmqp.io.table import Table
from svmqp.runtime.resources import thread_count

T = TypeVar("T")

_SAMPLED_PARTS = 8
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Collection:
    """`threads` is how many parts can be worked on at once."""

    parts: list[Part]
    threads: int

    @cached_property
    def sample(self) -> Table:
        """Rows from some parts all over the collection, with every column that any of them has."""
        picked = np.unique(np.linspace(0, len(self.parts) - 1, _SAMPLED_PARTS, dtype=int))
        spread = Collection([self.parts[k] for k in picked], self.threads)
        excerpts = spread.gather(_excerpt, "sampling")
        first = excerpts[0]
        names = first.header.names
        for excerpt in excerpts:
            known = Header(names)
            names = [name for name in excerpt.header.names if not known.candidates(name)] + names
        columns = [
            [chunk for t in excerpts for chunk in _text_or_gaps(t, name).chunks] for name in names
        ]
        cells = pa.table([pa.chunked_array(c, pa.string()) for c in columns], names)
        table = Table.of(cells, np.arange(len(cells)), first.decimal, first.notes)
        return replace(table, index=first.index)

    def tasks(self, function: Callable[[Table], Any], columns: Sequence[str] | None) -> list[Any]:
        return [dask.delayed(partial(part.apply, function, columns))() for part in self.parts]

    def gather(
        self, function: Callable[[Table], T], doing: str, columns: Sequence[str] | None = None
    ) -> list[T]:
        """One small result for each part."""
        with console.stage(f"{doing} {counted(len(self.parts), 'part')}"):
            return list(dask.compute(*self.tasks(function, columns)))

    def stream(self, function: Callable[[Table], T], doing: str) -> Iterator[T]:
        """One result for each part, in order, with few of them in memory at a time."""
        tasks, step = self.tasks(function, None), min(2 * self.threads, 64)
        for start in range(0, len(tasks), step):
            with console.stage(f"{doing} part {start + 1:,} of {len(tasks):,}"):
                results = dask.compute(*tasks[start : start + step])
            yield from results


@contextmanager
def opened(files: Sequence[Path], options: Namespace) -> Iterator[Collection]:
    """The files' parts, on the cluster at --scheduler, or else on this machine's threads."""
    if options.labels or options.covariances:
        raise InputError("SVM-GSU files are read whole: give one FILE, and no --scheduler.")
    parts = split(files, sources.hints(options))
    with ExitStack() as stack:
        threads = thread_count()
        if options.scheduler:
            threads = sum(stack.enter_context(_client(options.scheduler)).nthreads().values())
        else:
            stack.enter_context(dask.config.set(num_workers=threads))
        yield Collection(parts, max(threads, 1))


def _client(address: str) -> Any:
    from distributed import Client

    try:
        return Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address} ({error}).") from error


def _excerpt(table: Table) -> Table:
    """Rows that follow each other, which show row numbers, and then some from all over."""
    step = max(1, len(table) // 500)
    return table[np.union1d(np.arange(len(table.top)), np.arange(0, len(table), step))]


def _text_or_gaps(table: Table, name: str) -> Any:
    if table.header.names.count(name) < 2 and table.header.candidates(name):
        return table.text(name)
    return pa.chunked_array([pa.nulls(len(table), pa.string())])
