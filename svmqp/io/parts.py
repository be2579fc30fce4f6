"""Cut files into parts that can each be read alone, in little memory, on any machine.

`pyarrow.dataset` reads the names of Hive's folders. It does not cut a text file, or join small row
groups; Dask does both, but is optional, and cuts text inside quotes.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from svmqp.data.tables.spellings import folded
from svmqp.data.tables.table import Table
from svmqp.display.words import counted, listed
from svmqp.errors import InputError
from svmqp.io.files import WORKBOOKS, Hints, open_file, with_encoding
from svmqp.io.folders import Files
from svmqp.io.formats import astronomy
from svmqp.io.formats.content import UNPACKERS, as_utf8, mapped, naming
from svmqp.io.formats.delimited import read_rows, row_spans
from svmqp.io.formats.dialect import Dialect
from svmqp.io.formats.parquet import PARQUET, read_parquet, row_group_cells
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
    dialect: Dialect | None = None
    changes: tuple[Callable[[Table], Table], ...] = ()
    held: Table | None = None

    def apply(self, function: Callable[[Table], T], columns: Sequence[str] | None = None) -> T:
        """`function` of the part's table, which has at least `columns`."""
        with naming(self.path):
            if self.held is not None:
                return function(self.held)
            try:
                return function(self._read(columns, numbered=False))
            except InputError:
                if not self.span:
                    raise
                return function(self._read(columns))  # the same error, with the right row

    def read(self) -> Table:
        with naming(self.path):
            return self._read()

    def changed(self, change: Callable[[Table], Table]) -> Part:
        if self.held is not None:
            return replace(self, held=self.apply(change))
        return replace(self, changes=(*self.changes, change))

    def _read(self, columns: Sequence[str] | None = None, numbered: bool = True) -> Table:
        """To number a text file's rows truly, all the lines above them have to be counted."""
        if self.groups is not None:
            table = read_parquet(self.path, self.hints.decimal, self.groups, columns)
        elif self.dialect and self.span:
            table = self._lines(self.dialect, self.span, numbered)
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

    def _lines(self, dialect: Dialect, span: range, numbered: bool) -> Table:
        above, start, hints = 0, 0, self.hints
        with self.path.open("rb") as file:
            while numbered and (left := span.start - file.tell()):
                above += file.read(min(left, PART_BYTES)).count(b"\n")
            file.seek(span.start)
            text = as_utf8(file.read(len(span)), hints.encoding, hints.usual_encoding)
        if span.start == 0:
            start, above = dialect.start(text.content), dialect.lines_above
        else:  # what was said of the heading is said once
            dialect = replace(dialect, heading=dialect.heading._replace(notes=()))
        table = read_rows(dialect, text.content, start, above + 1, hints.decimal, hints.verbatim)
        return with_encoding(table, text, hints)


def split(files: Files, hints: Hints) -> tuple[list[Part], list[str]]:
    """The parts of the table, and a note that names the files that are not read.

    A file whose name is not a table's is read if it has most of the table's columns. If no name is
    a table's, the largest file that can be read gives the columns.
    """
    filled = [path for path in files.paths if path.stat().st_size or files.alone]
    sure = [path for path in filled if path not in files.doubtful]
    by_size = sorted(set(filled) - set(sure), key=lambda path: (-path.stat().st_size, path))
    parts = {path: _parts_of(path, files.root, hints) for path in sure}
    wanted = parts[sure[0]][0].apply(_names) if sure and by_size else None
    for path in by_size:
        try:
            cut = _parts_of(path, files.root, hints)
            names = cut[0].apply(_names)
        except InputError:
            if wanted and _most_of(wanted, _first_words(path)):
                raise  # it is a part of the table, with a fault to mend
            continue
        if wanted is None or _most_of(wanted, names):
            parts[path], wanted = cut, wanted or names
    if not parts:
        likeliest = (by_size or files.paths)[0]
        _parts_of(likeliest, files.root, hints)[0].apply(len)  # raises, and says why
    unread = [str(path) for path in (*files.paths, *files.hidden) if path not in parts]
    note = f"Not read, as hidden, empty or no part of the table: {counted(len(unread), 'file')}"
    notes = [f"{note}, {listed(unread)}."] if unread else []
    return [part for path in files.paths for part in parts.get(path, ())], notes


def _names(table: Table) -> set[str]:
    return set(map(folded, table.header.names))


def _first_words(path: Path) -> set[str]:
    with path.open("rb") as file:
        line = file.readline(PART_BYTES).decode(errors="replace")
    return {folded(word) for word in re.split('[,;|\t"]', line) + line.split()}


def _most_of(wanted: set[str], names: set[str]) -> bool:
    return 2 * len(names & wanted) > len(wanted)


def _parts_of(path: Path, root: Path, hints: Hints) -> list[Part]:
    path = Path(os.path.abspath(path))  # a cluster's workers have folders of their own
    whole = Part(path, hints, _partition_keys(path.parent.relative_to(root)))
    with naming(path):
        with path.open("rb") as file:
            head = file.read(PART_BYTES if path.stat().st_size > PART_BYTES else len(PARQUET))
        if head.startswith(PARQUET):
            return [replace(whole, groups=groups) for groups in _batches(row_group_cells(path))]
        # Packed files, UTF-16 and astropy's formats cannot be entered in the middle.
        sealed = head.startswith((*UNPACKERS, *WORKBOOKS)) or b"\0" in head or b"\n" not in head
        if len(head) < PART_BYTES or sealed or astronomy.format_of(head):
            return [whole]
        text = as_utf8(head[: head.rindex(b"\n") + 1], hints.encoding, hints.usual_encoding).content
        if looks_sparse(text):
            raise InputError(_NOT_A_TABLE)
        whole = replace(whole, dialect=Dialect.of(text))
    spans = row_spans(mapped(path), 0, PART_BYTES, quoted=b'"' in head)
    return [replace(whole, span=range(*ends)) for ends in spans]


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
