"""Cut files into parts that can each be read alone, in little memory, on any machine.

`pyarrow.dataset` reads the names of Hive's folders. It does not cut a text file, or join small row
groups; Dask does both, but is optional, and cuts text inside quotes.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from svmqp.data.tables.table import Table
from svmqp.display.words import counted, listed
from svmqp.errors import InputError
from svmqp.io.files import WORKBOOKS, Hints, open_file, with_encoding
from svmqp.io.folders import OTHER_NAMES, Files
from svmqp.io.formats import astronomy
from svmqp.io.formats.arff import looks_like_arff
from svmqp.io.formats.content import UNPACKERS, as_utf8, naming
from svmqp.io.formats.delimited import read_rows
from svmqp.io.formats.dialect import Dialect
from svmqp.io.formats.parquet import PARQUET, is_astropys, read_parquet, row_group_cells
from svmqp.io.formats.sparse import looks_sparse

T = TypeVar("T")

# Each is about 16 MiB in memory: little for a thread to hold, and much beside a task's overhead.
PART_CELLS = 2**21
PART_BYTES = 2**24
_NOT_A_TABLE = "Only tables are read in parts; give a LIBSVM file alone."


@dataclass(frozen=True)
class Part:
    """Row groups of a Parquet file, the lines in a range of bytes, or else a whole file.

    `constants` are the columns that the folders' names give, as in `year=2024/`. `changes` are
    made to the table each time that it is read, unless it is `held` with them made.
    """

    path: Path
    hints: Hints
    constants: Mapping[str, str | None] = field(default_factory=dict)
    groups: range | None = None
    span: range | None = None
    lines_above: int = 0  # the span
    dialect: Dialect | None = None
    changes: tuple[Callable[[Table], Table], ...] = ()
    held: Table | None = None

    def apply(self, function: Callable[[Table], T], columns: Sequence[str] | None = None) -> T:
        """`function` of the part's table, which has at least `columns`."""
        with naming(self.path):
            return function(self.read(columns) if self.held is None else self.held)

    def changed(self, change: Callable[[Table], Table]) -> Part:
        if self.held is not None:
            return replace(self, held=self.apply(change))
        return replace(self, changes=(*self.changes, change))

    def read(self, columns: Sequence[str] | None = None) -> Table:
        if self.groups is not None:
            table = read_parquet(self.path, self.hints.decimal, self.groups, columns)
        elif self.dialect and self.span:
            table = self._lines(self.dialect, self.span)
        elif isinstance(content := open_file(self.path, self.hints), Table):
            table = content
        else:
            raise InputError(_NOT_A_TABLE)
        for name, value in reversed(list(self.constants.items())):
            if name not in table.cells.column_names:
                cells = pa.repeat(pa.scalar(value, pa.string()), len(table))
                table = replace(table, cells=table.cells.add_column(0, name, cells))
        for change in self.changes:
            table = change(table)
        return table

    def _lines(self, dialect: Dialect, span: range) -> Table:
        hints = self.hints
        with self.path.open("rb") as file:
            file.seek(span.start)
            text = as_utf8(file.read(len(span)), hints.encoding)
        if span.start == 0:
            body, above = dialect.body(text.content), dialect.lines_above
        else:  # what was said of the heading is said once
            body, above = text.content, self.lines_above
            dialect = replace(dialect, heading=dialect.heading._replace(notes=()))
        table = read_rows(dialect, body, above + 1, hints.decimal, hints.verbatim)
        return with_encoding(table, text, hints)


def split(files: Files, hints: Hints) -> tuple[list[Part], list[str]]:
    """The parts of the table, and a note that names the files that are not read."""
    empty = [path for path in files.paths if not path.stat().st_size]
    filled = [path for path in files.paths if path.stat().st_size] or empty
    parts = [part for path in filled for part in _parts_of(path, files.root, hints)]
    unread = [str(path) for path in files.doubtful if path.stat().st_size] + list(map(str, empty))
    note = (
        f"Not read, as hidden, empty or not named as a table: {counted(len(unread), 'file')}, "
        f"{listed(unread)}. {OTHER_NAMES}"
    )
    return parts, [note] if unread else []


def _parts_of(path: Path, root: Path, hints: Hints) -> list[Part]:
    path = Path(os.path.abspath(path))  # a cluster's workers have folders of their own
    whole = Part(path, hints, _partition_keys(path.parent.relative_to(root)))
    with naming(path):
        with path.open("rb") as file:
            head = file.read(PART_BYTES if path.stat().st_size > PART_BYTES else len(PARQUET))
        if head.startswith(PARQUET) and not is_astropys(path):
            return [replace(whole, groups=groups) for groups in _batches(row_group_cells(path))]
        # Packed files, UTF-16 and astropy's formats cannot be entered in the middle.
        sealed = head.startswith((*UNPACKERS, *WORKBOOKS)) or b"\0" in head or b"\n" not in head
        if len(head) < PART_BYTES or sealed or astronomy.format_of(head):
            return [whole]
        text = as_utf8(head[: head.rindex(b"\n") + 1], hints.encoding).content
        if looks_like_arff(text):
            return [whole]
        if looks_sparse(text):
            raise InputError(_NOT_A_TABLE)
        return list(_cut_between_rows(replace(whole, dialect=Dialect.of(text))))


def _cut_between_rows(whole: Part) -> Iterator[Part]:
    start = above = 0
    with whole.path.open("rb") as file:
        while block := file.read(PART_BYTES) + file.readline():
            lines, quotes = block.count(b"\n"), block.count(b'"')
            limit = file.tell() + PART_BYTES  # a stray quote may never close
            while quotes % 2 and file.tell() < limit and (line := file.readline()):
                lines, quotes = lines + 1, quotes + line.count(b'"')
            yield replace(whole, span=range(start, file.tell()), lines_above=above)
            start, above = file.tell(), above + lines


def _partition_keys(folder: Path) -> dict[str, Any]:
    """What Hive's key=value folders say. Its null partition says None."""
    keys = dict.fromkeys(name.partition("=")[0] for name in folder.parts if "=" in name[1:])
    if not keys:
        return {}
    from pyarrow import dataset

    hive = dataset.HivePartitioning(pa.schema([(key, pa.string()) for key in keys]))
    return keys | dataset.get_partition_keys(hive.parse(f"/{folder.as_posix()}/file"))


def _batches(cells: Sequence[int]) -> Iterator[range]:
    start = held = 0
    for group, size in enumerate(cells):
        if held and held + size > PART_CELLS:
            yield range(start, group)
            start, held = group, 0
        held += size
    yield range(start, len(cells))
