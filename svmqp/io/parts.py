"""Cut files into parts that can each be read alone, in little memory, on any machine."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

import pyarrow as pa

from svmqp.errors import InputError
from svmqp.io.content import UNPACKERS, as_utf8, naming
from svmqp.io.delimited import Layout
from svmqp.io.files import WORKBOOKS, Hints, open_file
from svmqp.io.parquet import PARQUET, read_parquet, row_group_cells
from svmqp.io.sparse import looks_sparse
from svmqp.io.table import Table

T = TypeVar("T")

PART_CELLS = 2**21
PART_BYTES = 2**24
_NOT_A_TABLE = "Only tables are read in parts; give a LIBSVM file alone."


@dataclass(frozen=True)
class Part:
    """Row groups of a Parquet file, the lines in a range of bytes, or else a whole file.

    `constants` are the columns that the folders' names give, as in `year=2024/`.
    """

    path: Path
    hints: Hints
    constants: dict[str, str]
    groups: range | None = None
    span: range | None = None
    layout: Layout | None = None

    def apply(self, function: Callable[[Table], T], columns: Sequence[str] | None = None) -> T:
        """`function` of the part's table, which has at least `columns`."""
        with naming(self.path):
            try:
                return function(self.read(columns, numbered=False))
            except InputError:
                if not self.span:
                    raise
                return function(self.read(columns))  # the same error, with the right row

    def read(self, columns: Sequence[str] | None = None, numbered: bool = True) -> Table:
        """To number a text file's rows truly, all the lines above them have to be counted."""
        if self.groups is not None:
            table = read_parquet(self.path, self.hints.decimal, self.groups, columns)
        elif self.layout and self.span:
            table = self._lines(self.layout, self.span, numbered)
        elif isinstance(content := open_file(self.path, self.hints), Table):
            table = content
        else:
            raise InputError(_NOT_A_TABLE)
        cells = table.cells
        for name in self.constants.keys() - cells.column_names:
            cells = cells.add_column(0, name, pa.repeat(self.constants[name], len(table)))
        return replace(table, cells=cells)

    def _lines(self, layout: Layout, span: range, numbered: bool) -> Table:
        above = 0
        with self.path.open("rb") as file:
            while numbered and (left := span.start - file.tell()):
                above += file.read(min(left, PART_BYTES)).count(b"\n")
            file.seek(span.start)
            text = as_utf8(file.read(len(span)), self.hints.encoding)
        if span.start == 0:
            text, above = layout.body(text), layout.lines_above
        return layout.read(text, above + 1, self.hints.decimal)


def split(files: Sequence[Path], hints: Hints) -> list[Part]:
    paths = [file.absolute() for file in files]
    root, parts = os.path.commonpath([path.parent for path in paths]), []
    for path in paths:
        folders = (folder.partition("=") for folder in path.parent.relative_to(root).parts)
        whole = Part(path, hints, {key: unquote(value) for key, _, value in folders if value})
        with naming(path):
            parts += _parts_of(whole)
    return parts


def _parts_of(whole: Part) -> list[Part]:
    with whole.path.open("rb") as file:
        head = file.read(PART_BYTES if whole.path.stat().st_size > PART_BYTES else len(PARQUET))
    if head.startswith(PARQUET):
        return [replace(whole, groups=groups) for groups in _batches(row_group_cells(whole.path))]
    # Packed files and UTF-16 cannot be entered in the middle.
    sealed = head.startswith((*UNPACKERS, *WORKBOOKS)) or b"\0" in head or b"\n" not in head
    if len(head) < PART_BYTES or sealed:
        return [whole]
    text = as_utf8(head[: head.rindex(b"\n") + 1], whole.hints.encoding)
    if looks_sparse(text):
        raise InputError(_NOT_A_TABLE)
    layout = Layout.of(text)
    return [replace(whole, span=span, layout=layout) for span in _spans(whole.path)]


def _batches(cells: Sequence[int]) -> Iterator[range]:
    start = held = 0
    for group, size in enumerate(cells):
        if held and held + size > PART_CELLS:
            yield range(start, group)
            start, held = group, 0
        held += size
    yield range(start, len(cells))


def _spans(path: Path) -> Iterator[range]:
    start, size = 0, path.stat().st_size
    with path.open("rb") as file:
        while start < size:
            stop = min(size, file.seek(start + PART_BYTES) + len(file.readline()))
            yield range(start, stop)
            start = stop
