"""Open a file as what its content shows it to be, whatever its name."""

import re
from typing import Any

import pandas as pd
import pyarrow as pa
import scipy.sparse as sp
from numpy.typing import NDArray

from svmqp.data.tables.errors import convert_errors
from svmqp.data.tables.table import Table
from svmqp.errors import InputError, warn
from svmqp.io.formats import astronomy
from svmqp.io.formats.arff import looks_like_arff, read_arff
from svmqp.io.formats.content import (
    ZIP,
    as_utf8,
    naming,
    read_content,
    read_text,
)
from svmqp.io.formats.delimited import read_delimited
from svmqp.io.formats.dialect import Dialect
from svmqp.io.formats.hints import Hints, PathLike
from svmqp.io.formats.parquet import PARQUET, is_astropys, read_parquet
from svmqp.io.formats.sparse import Lines, looks_sparse
from svmqp.io.formats.workbook import read_workbook
from svmqp.runtime.resources import require_room

WORKBOOKS = (ZIP, b"\xd0\xcf\x11\xe0")
# scikit-learn says so in the comments at the top, if it writes any.
_STATED_BASE = re.compile(rb"(?:#.*\n)*?# Column indices are (zero|one)-based")


def read_table(
    path: PathLike,
    *,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """A table of any format, ready for `Gaussians.from_frame`. Warnings count what was skipped.

    Errors come in their values' units, which are in `frame.attrs["units"]`.
    """
    with naming(path):
        table = open_file(path, Hints(encoding=encoding, decimal=decimal, sheet=sheet))
        if isinstance(table, Lines):
            raise InputError("This is a LIBSVM file; read it with read_libsvm.")
        frame = table.to_frame()
    warn(table.notes)
    convert_errors(frame)
    return frame


def read_libsvm(
    path: PathLike, n_features: int | None = None, *, first_index: int | None = None
) -> tuple[sp.csr_array, NDArray[Any]]:
    """X and y. `n_features` pads or cuts the rows of a test file to the training file's width.

    Indices start at `first_index`: by default 1, or 0 if the file has such an index or says so.
    """
    with naming(path):
        text = read_text(path)
        lines = Lines.of(text)
        stated = _STATED_BASE.match(text)
        if first_index is None and stated:
            first_index = int(stated[1] == b"one")
        start = lines.first_index if first_index is None else first_index
        X = lines.matrix(n_features, start)
        require_room(X.shape[1:], "A weight for every index", "Number the features consecutively.")
    if first_index is None and start == 1 and lines.index.max(initial=0) < (n_features or 0):
        warn([
            f"{path} has neither index 0 nor index {n_features}, so it does not show where its "
            "indices start, and 1 was taken. Pass the training file's first_index=, 0 or 1."
        ])  # fmt: skip
    warn(lines.notes)
    return X, lines.labels()


def open_file(path: PathLike, hints: Hints) -> Table | Lines:
    content = read_content(path)
    if content.startswith(PARQUET) and not is_astropys(pa.BufferReader(content)):
        return read_parquet(pa.BufferReader(content), hints)
    if content.startswith(WORKBOOKS):
        return read_workbook(content, hints)
    if kind := astronomy.format_of(content):
        return astronomy.read_catalogue(content, kind, hints.sheet)
    content, code_page = as_utf8(content, hints.encoding)
    if looks_like_arff(content):
        return read_arff(content)
    if looks_sparse(content):
        return Lines.of(content)
    return read_delimited(content, code_page, Dialect.of(content), hints)
