"""Read a Dask frame's values and errors. Two passes decide how; the rows stay lazy."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from svmqp.data.lazy.gaussians import LazyGaussians
from svmqp.data.lazy.parts import Parts
from svmqp.data.tables.from_frame import survey_frame
from svmqp.data.tables.pairing import Header, several
from svmqp.data.tables.survey import SAMPLE_ROWS
from svmqp.data.tables.table import Table
from svmqp.errors import InputError


def read_frame(frame: Any, features: Any, errors: Any, missing: Any) -> LazyGaussians:
    """As `Gaussians.from_frame`."""
    if not hasattr(frame, "columns"):
        raise InputError(f"frame must be a data frame or a table, not {type(frame).__name__}.")
    table = Table.of_frame(_sample(frame, features))
    found = survey_frame(
        table, features, errors, missing, partial(_gather, frame), frame.npartitions
    )
    reader = found.reader
    names = reader.names if table.named else None
    parts = _parts(frame, reader.pairing.columns).with_lengths(found.lengths)
    form = "cov" if reader.pairing.correlations else "std" if reader.pairing.errors else None
    rows = parts.map(partial(_of_frame, reader.rows))
    return LazyGaussians.in_form(rows, len(reader.names), form, names)


def _sample(frame: Any, features: Any) -> pd.DataFrame:
    """Made-up rows of the frame's types, with real cells of any text that could be a feature."""
    text = [label for label, dtype in frame.dtypes.items() if dtype.kind == "O"]
    if features is not None:
        header = Header(map(str, frame.columns))
        chosen = {header.find(str(name)) for name in several(features)}
        text = [label for label in text if str(label) in chosen]
    if not text:
        return frame._meta
    rows = SAMPLE_ROWS // frame.npartitions + 1
    cells = frame[text].map_partitions(pd.DataFrame.head, rows).compute()
    sample = frame._meta_nonempty.iloc[np.zeros(len(cells), int)].reset_index(drop=True)
    sample[text] = cells.reset_index(drop=True)
    return sample


def _parts(frame: Any, columns: Sequence[str]) -> Parts:
    """In the frame's own order, or every read would copy the columns."""
    used = set(columns)
    return Parts.of(frame[[label for label in frame.columns if str(label) in used]])


def _gather(frame: Any, function: Callable[[Table], Any], columns: Sequence[str]) -> list[Any]:
    return _parts(frame, columns).reduce(lambda part: [_of_frame(function, part)], list.__add__)


def _of_frame(function: Callable[[Table], Any], part: pd.DataFrame) -> Any:
    return function(Table.of_frame(part))
