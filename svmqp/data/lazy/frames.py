"""Read a Dask frame's values and errors. Two passes decide how; the rows stay lazy."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from svmqp.data.covariance import Covariance, Diagonal, Factor, no_errors
from svmqp.data.gaussians import Gaussians
from svmqp.data.lazy.parts import Parts
from svmqp.data.tables.from_frame import survey_frame
from svmqp.data.tables.reading import Reader
from svmqp.data.tables.table import Table
from svmqp.errors import InputError

# So many rows of each partition show whether a column of text spells numbers.
_SAMPLE_ROWS = 100


def read_frame(frame: Any, features: Any, errors: Any, missing: Any) -> tuple[Parts, Gaussians]:
    """A `Gaussians` for each partition, and a made-up row of the same form."""
    if not hasattr(frame, "columns"):
        raise InputError(f"frame must be a data frame or a table, not {type(frame).__name__}.")
    sample = frame._meta
    if any(dtype.kind == "O" for dtype in frame.dtypes):
        sample = frame.map_partitions(pd.DataFrame.head, _SAMPLE_ROWS).compute()
    table = Table.of_frame(sample)
    found = survey_frame(
        table, features, errors, missing, partial(_gather, frame), frame.npartitions
    )
    reader, names = found.reader, found.reader.names if table.named else None
    parts = _parts(frame, reader.pairing.columns).with_lengths(found.lengths)
    row = np.ones((1, d := len(reader.names)))
    noise: Covariance = Diagonal(row, d, squared=False) if reader.pairing.errors else no_errors(d)
    noise = Factor(np.eye(d)[None], d) if reader.pairing.correlations else noise
    return parts.map(partial(_read, reader, names)), Gaussians.assemble(row, noise, names)


def _parts(frame: Any, columns: Sequence[str]) -> Parts:
    """In the frame's own order, or every read would copy the columns."""
    used = set(columns)
    return Parts.of(frame[[label for label in frame.columns if str(label) in used]])


def _gather(frame: Any, function: Callable[[Table], Any], columns: Sequence[str]) -> list[Any]:
    return _parts(frame, columns).reduce(partial(_listed, function), list.__add__)


def _listed(function: Callable[[Table], Any], part: pd.DataFrame) -> list[Any]:
    return [function(Table.of_frame(part))]


def _read(reader: Reader, names: Any, part: pd.DataFrame) -> Gaussians:
    mean, noise, _ = reader(Table.of_frame(part))
    return Gaussians.assemble(mean, noise, names)
