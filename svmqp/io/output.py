"""Write rows as CSV or Parquet, so that no cell can act as a formula or a terminal command."""

import io
import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv as arrow_csv

from svmqp.data.tables.numerals import is_number, matching
from svmqp.data.tables.table import is_text
from svmqp.errors import InputError
from svmqp.runtime.atomic import replacing

_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
_FORMULA = r"^\s*[=+\-@＝＋－＠]\s*\S"
# With no letter, bracket or = a cell can call nothing. An angle such as -12:34:56.7 is one.
_HARMLESS = r"[0-9+\-:., ]*"
# Any other name gets CSV. Under one of these, no program would open it.
_OTHER_FORMAT = re.compile(
    r"\.(xlsx?|ods|json|png|svg|pdf|fits?|vot|ecsv|pq|parq|feather|h5|zip|bz2|xz|zst|parquet\.gz)$"
)


def require_writable_format(path: Path) -> None:
    if _OTHER_FORMAT.search(path.name.lower()):
        raise InputError(f"Cannot write {path}: end its name with .csv, .tsv or .parquet.")


def write_file(parts: Iterable[pa.Table], path: Path) -> None:
    """The format goes by the name: .parquet, .tsv, or else CSV; .gz compresses text."""
    name = path.name.lower()
    with replacing(path) as temporary:
        if name.endswith(".parquet"):
            parts = iter(parts)
            first = next(parts)
            with pq.ParquetWriter(temporary, first.schema) as writer:
                for part in chain([first], parts):
                    writer.write_table(_conformed(part, first.schema))
            return
        compression = "gzip" if name.endswith(".gz") else None
        with pa.output_stream(temporary.open("wb"), compression) as stream:
            for text in as_text(parts, "\t" if name.removesuffix(".gz").endswith(".tsv") else ","):
                stream.write(text)


def as_text(parts: Iterable[pa.Table], separator: str = ",") -> Iterable[bytes]:
    for count, part in enumerate(parts):
        if count == 0:
            yield _lines(pa.table({name: [name] for name in part.column_names}), separator)
        yield _lines(part, separator)


def _lines(table: pa.Table, separator: str) -> bytes:
    columns = list(map(_inert_column, table.columns))
    # Arrow quotes all text or none.
    quoted = any(_matches(column, f'["\n{separator}]') for column in columns)
    options = arrow_csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style="needed" if quoted else "none"
    )
    rows = io.BytesIO()
    arrow_csv.write_csv(pa.table(columns, table.column_names), rows, options)
    return rows.getvalue()


def _conformed(part: pa.Table, schema: pa.Schema) -> pa.Table:
    try:
        return part.cast(schema)
    except pa.ArrowException as error:
        raise InputError(
            f"A column's type differs between the files ({error}). Write CSV."
        ) from error


def _inert_column(column: Any) -> Any:
    if not _matches(column, f"{_CONTROL}|{_FORMULA}"):
        return column
    distinct = column.drop_null().unique()
    safe = pa.array(map(_inert, distinct.to_pylist()), pa.string())
    return safe.take(pc.index_in(column, distinct))


def _matches(column: Any, pattern: str) -> bool:
    return bool(is_text(column) and matching(column, pattern).any())


def _inert(text: str) -> str:
    text = re.sub(_CONTROL, lambda match: ascii(match.group())[1:-1], text)
    harmless = re.fullmatch(_HARMLESS, text) or is_number(text)
    return f"'{text}" if re.match(_FORMULA, text) and not harmless else text
