"""Cut files into parts that can each be read alone, in little memory, on any machine.

`pyarrow.dataset` does not cut a text file, or join small row groups. Dask does both, but is
optional, and cuts text inside quotes.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

from svmqp.data.tables.table import Table
from svmqp.errors import InputError
from svmqp.io.files import WORKBOOKS, open_file
from svmqp.io.formats import astronomy
from svmqp.io.formats.arff import looks_like_arff
from svmqp.io.formats.content import UNPACKERS, as_utf8, naming
from svmqp.io.formats.delimited import read_delimited
from svmqp.io.formats.dialect import Dialect
from svmqp.io.formats.hints import Hints
from svmqp.io.formats.parquet import PARQUET, is_astropys, read_parquet, runs_of_groups
from svmqp.io.formats.sparse import looks_sparse
from svmqp.records import record

# The columns that are needed, or None for all. A part may give others too.
Columns: TypeAlias = Sequence[str] | None
Read: TypeAlias = Callable[[Columns], Any]

# Each is about 16 MiB in memory: little for a thread to hold, and much beside a task's overhead.
PART_CELLS = 2**21
PART_BYTES = 2**24
_HIVES_NULL = "__HIVE_DEFAULT_PARTITION__"


@record
class Part:
    """Row groups of a Parquet file, the lines in a range of bytes, or else a whole file.

    It is read as a `Table`, or as whatever that has been `changed` into.
    """

    path: Path
    read: Read

    @classmethod
    def holding(cls, path: Path, content: Any) -> Part:
        return cls(path, lambda columns: content)

    def load(self, columns: Columns = None) -> Any:
        with naming(self.path):
            return self.read(columns)

    def changed(self, change: Callable[[Any], Any]) -> Part:
        return Part(self.path, lambda columns: change(self.read(columns)))


def parts_of(path: Path, root: Path, hints: Hints) -> list[Part]:
    """Below `root`, the name of a folder such as `year=2024/` gives a column."""
    path = Path(os.path.abspath(path))  # a cluster's workers have folders of their own
    keys = _partition_keys(path.parent.relative_to(root))
    with_keys = partial(Table.including, constants=keys)
    with naming(path):
        return [Part(path, read).changed(with_keys) for read in _cut(path, hints)]


def _cut(path: Path, hints: Hints) -> Iterable[Read]:
    with path.open("rb") as file:
        head = file.read(PART_BYTES)
    if head.startswith(PARQUET) and not is_astropys(path):
        runs = runs_of_groups(path, PART_CELLS)
        return [partial(read_parquet, path, hints, groups) for groups in runs]
    # Packed files, UTF-16 and astropy's formats cannot be entered in the middle.
    sealed = head.startswith((*UNPACKERS, *WORKBOOKS)) or b"\0" in head or b"\n" not in head
    if len(head) == PART_BYTES and not sealed and not astronomy.format_of(head):
        text, _ = as_utf8(head[: head.rindex(b"\n") + 1], hints.encoding)
        if not looks_like_arff(text) and not looks_sparse(text):
            return _cut_between_rows(path, hints, Dialect.of(text))
    return [partial(_read_whole, path, hints)]


def _read_whole(path: Path, hints: Hints, columns: Columns) -> Table:
    if not isinstance(table := open_file(path, hints), Table):
        raise InputError("Only tables are read in parts; give a LIBSVM file alone.")
    return table


def _read_lines(
    path: Path, hints: Hints, dialect: Dialect, span: range, above: int, columns: Columns
) -> Table:
    with path.open("rb") as file:
        file.seek(span.start)
        text, code_page = as_utf8(file.read(len(span)), hints.encoding)
    return read_delimited(text, code_page, dialect, hints, above)


def _cut_between_rows(path: Path, hints: Hints, dialect: Dialect) -> Iterator[Read]:
    start = above = 0
    with path.open("rb") as file:
        while block := file.read(PART_BYTES) + file.readline():
            lines = block.count(b"\n")
            quotes = block.count(b'"')
            limit = file.tell() + PART_BYTES  # a stray quote may never close
            while quotes % 2 and file.tell() < limit and (line := file.readline()):
                lines += 1
                quotes += line.count(b'"')
            yield partial(_read_lines, path, hints, dialect, range(start, file.tell()), above)
            start = file.tell()
            above += lines
            dialect = replace(dialect, lines_above=0)  # only the first part has the heading


def _partition_keys(folder: Path) -> dict[str, Any]:
    """What Hive's key=value folders say. Its null partition says None."""
    pairs = (name.partition("=") for name in folder.parts if "=" in name[1:])
    return {
        unquote(key): None if value == _HIVES_NULL else unquote(value) for key, _, value in pairs
    }
