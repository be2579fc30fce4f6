"""Parquet files, whole or by row groups."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise, starmap
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from svmqp.data.arrays import Indices
from svmqp.data.tables.spellings import folded
from svmqp.data.tables.table import Table
from svmqp.errors import InputError
from svmqp.io.formats.hints import Hints, PathLike
from svmqp.runtime.resources import require_room

PARQUET = b"PAR1"


def read_parquet(
    source: Any,
    hints: Hints,
    groups: range | None = None,
    columns: Sequence[str] | None = None,
) -> Table:
    """All of a Parquet file, or some of its row groups and columns."""
    with _parquet(source) as file:
        groups = range(file.num_row_groups) if groups is None else groups
        start, stop = _first_rows(file)[[groups.start, groups.stop]].tolist()
        names = file.schema_arrow.names
        if columns is not None:
            wanted = set(map(folded, columns))
            names = [name for name in names if folded(name) in wanted] or names[:1]
        shape = (stop - start, len(names))
        require_room(shape, "The table", "Give the command its folder, which it reads in parts.")
        cells = file.read_row_groups(groups, None if columns is None else names)
        saved_by_pandas = file.schema_arrow.pandas_metadata or {}
    rows = range(start + 1, stop + 1)
    index = [name for name in saved_by_pandas.get("index_columns", ()) if isinstance(name, str)]
    return Table.of(cells, rows, decimal=hints.decimal, index=tuple(index))


def is_astropys(source: Any) -> bool:
    """Whether astropy wrote it, with masks and units that only astropy reads back."""
    with _parquet(source) as file:
        return b"table_meta_yaml" in (file.schema_arrow.metadata or {})


def runs_of_groups(path: PathLike, cells: int) -> list[range]:
    """The file's row groups, cut into runs of about so many cells."""
    with _parquet(path) as file:
        shares = _first_rows(file)[:-1] * file.metadata.num_columns // cells
    cuts = np.flatnonzero(np.diff(shares)) + 1
    return list(starmap(range, pairwise([0, *cuts, len(shares)])))


def _first_rows(file: pq.ParquetFile) -> Indices:
    """Where each row group starts, and where the last ends."""
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    return np.cumsum([0, *(group.num_rows for group in groups)])


@contextmanager
def _parquet(source: Any) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(source) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"The Parquet file is damaged or cut short ({error}).") from error
