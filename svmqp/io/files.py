"""Open a file as what its content shows it to be, whatever its name."""

import io
from dataclasses import dataclass
from typing import Any

import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray

from svmqp.errors import InputError
from svmqp.io.content import ZIP, PathLike, as_utf8, naming, read_content
from svmqp.io.delimited import read_delimited
from svmqp.io.parquet import PARQUET, read_parquet
from svmqp.io.sparse import Lines, looks_sparse
from svmqp.io.table import Table
from svmqp.io.workbook import read_workbook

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
        return read_parquet(io.BytesIO(content), hints.decimal)
    if content.startswith(WORKBOOKS):
        return read_workbook(content, hints.sheet, hints.decimal)
    content = as_utf8(content, hints.encoding)
    return Lines.of(content) if looks_sparse(content) else read_delimited(content, hints.decimal)
