"""Open a file as what its content shows it to be, whatever its name."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp
from numpy.typing import NDArray

from svmqp.data.pairing import folded
from svmqp.errors import InputError
from svmqp.io.content import ZIP, PathLike, as_utf8, naming, read_content
from svmqp.io.delimited import read_delimited
from svmqp.io.sparse import Lines, looks_sparse
from svmqp.io.table import Table
from svmqp.io.workbook import read_workbook
from svmqp.resources import require_room

PARQUET = b"PAR1"
WORKBOOKS = (ZIP, b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class Hints:
    """What a user may state where a file does not show it."""

    encoding: str | None = None
    decimal: str | None = None
    sheet: str | None = None


def read_table(
    path: PathLike,
    *,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """A text, Parquet or spreadsheet table, ready for `Gaussians.from_frame`."""
    with naming(path):
        table = open_file(path, Hints(encoding, decimal, sheet))
        if isinstance(table, Lines):
            raise InputError("This is a LIBSVM file; read it with read_libsvm.")
        return table.to_frame()


def read_libsvm(
    path: PathLike, n_features: int | None = None, *, first_index: int | None = None
) -> tuple[sp.csr_array, NDArray[Any]]:
    """X and y. `n_features` pads or cuts the rows of a test file to the training file's width.

    Indices start at 1, or at 0 if the file has such an index.
    """
    with naming(path):
        lines = Lines.of(as_utf8(read_content(path)))
        start = lines.first_index if first_index is None else first_index
        return lines.matrix(n_features, start), lines.labels()


def open_file(path: PathLike, hints: Hints) -> Table | Lines:
    content = read_content(path)
    if content.startswith(PARQUET):
        return read_parquet(io.BytesIO(content), hints)
    if content.startswith(WORKBOOKS):
        return read_workbook(content, hints.sheet, hints.decimal)
    content = as_utf8(content, hints.encoding)
    return Lines.of(content) if looks_sparse(content) else read_delimited(content, hints.decimal)


def read_parquet(
    source: Any, hints: Hints, groups: range | None = None, columns: Sequence[str] | None = None
) -> Table:
    """All of a Parquet file, or some of its row groups and columns."""
    with _parquet(source) as file:
        groups = range(file.num_row_groups) if groups is None else groups
        sizes = [file.metadata.row_group(k).num_rows for k in range(groups.stop)]
        names = file.schema_arrow.names
        if columns is not None:
            wanted = set(map(folded, columns))
            names = [name for name in names if folded(name) in wanted] or names[:1]
        shape = (sum(sizes[groups.start :]), len(names))
        require_room(shape, "The table", "Give the command its folder, which it reads in parts.")
        cells = file.read_row_groups(groups, None if columns is None else names)
        saved_by_pandas = file.schema_arrow.pandas_metadata or {}
    table = Table.of(cells, sum(sizes[: groups.start]) + 1 + np.arange(len(cells)), hints.decimal)
    index = [name for name in saved_by_pandas.get("index_columns", ()) if isinstance(name, str)]
    return replace(table, index=tuple(index))


def row_group_cells(path: PathLike) -> list[int]:
    with _parquet(path) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        return [group.num_rows * group.num_columns for group in groups]


@contextmanager
def _parquet(source: Any) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(source) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"The Parquet file is damaged or cut short ({error}).") from error
