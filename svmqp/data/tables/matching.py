"""Line up new rows with the columns that something was fitted on.

Frames are read with pandas and Arrow, which are imported only when one arrives.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import columns_at, stored, transposed
from svmqp.data.gaussians import Gaussians, as_gaussians
from svmqp.data.tables import stand_ins
from svmqp.data.tables.errors import largest_ordinary
from svmqp.data.tables.frames import as_pandas
from svmqp.data.tables.notes import about_kept
from svmqp.data.tables.pairing import Header
from svmqp.data.tables.schema import Schema
from svmqp.errors import InputError, warn


class Measured(NamedTuple):
    data: Gaussians
    schema: Schema | None = None  # of a frame that has errors or units


def measured(X: Any, copy: bool = False, keep_summaries: bool = False) -> Measured:
    """Training rows for whatever uses errors. A frame's error columns become errors.

    Its numbers are taken as they are, as an array's would be: a stand-in only gets a warning.
    With `keep_summaries`, columns such as x_std are features.
    """
    X = as_pandas(X)
    header = Header(map(str, getattr(X, "columns", ())))
    values = {*header.values(), *(header.summaries if keep_summaries else ())}
    plain = values.issuperset(header.names)
    if hasattr(X, "dask"):
        return Measured(as_gaussians(X) if plain else Gaussians.from_frame(X, missing=[]))
    data = as_gaussians(X, copy and plain)  # which refuses text
    if hasattr(X, "columns") and not sp.issparse(data.mean):
        warn(about_kept(stand_ins.among(header.names, data.mean)))
    if plain:
        units = X.attrs.get("units") if hasattr(X, "iloc") else None
        return Measured(data, Schema(units=dict(units)) if units else None)
    from svmqp.data.tables.from_frame import survey_frame
    from svmqp.data.tables.table import Table

    table = Table.of_frame(X)
    features = [name for name in header.names if name in values]
    reader = survey_frame(table, features, missing=[]).reader
    return Measured(reader.rows(table), reader.schema)


def matched(
    X: Any,
    count: int,
    names: tuple[str, ...] | None,
    missing_errors: Mapping[str, float],
    owner: str = "the model",
    *,
    schema: Schema | None = None,
    needs_errors: bool = False,
) -> Gaussians:
    """`X` as `count` features: by name where both sides have names, else by position."""
    X = as_pandas(X)
    columns = list(getattr(X, "columns", ()))
    named = any(isinstance(column, str) for column in columns)
    if names and named and (schema or missing_errors or set(columns) != set(names)):
        X = _from_frame(X, names, missing_errors, schema or Schema(), needs_errors)
    elif schema and schema.positions and sp.issparse(X) and X.shape[1] != count:
        X = columns_at(sp.csr_array(X), schema.positions)
    data = as_gaussians(X)
    if names and data.feature_names and data.feature_names != names:
        if absent := [name for name in names if name not in data.feature_names]:
            raise InputError(f"X lacks the features {absent}, which the model was trained on.")
        data = data[:, list(names)]
    if data.shape[1] != count:
        raise InputError(
            f"X has {data.shape[1]} features, but {owner} is expecting {count} features as input."
        )
    if needs_errors and not isinstance(X, Gaussians):
        raise InputError(
            f"X has no errors, and {owner} needs them: they change its predictions. Pass "
            "Gaussians(X, std=...), or Gaussians(X) to say that the rows are exact."
        )
    return data


def largest_errors(data: Gaussians) -> dict[str, float]:
    """The largest standard deviation, outliers apart, of each named feature that has errors."""
    noise = data.noise
    if not data.feature_names or noise.exact:
        return {}
    columns = map(stored, transposed(noise.deviations))
    largest = np.broadcast_to(list(map(largest_ordinary, columns)), noise.d).tolist()
    return {name: size for name, size in zip(data.feature_names, largest, strict=True) if size}


def _from_frame(
    frame: Any,
    names: tuple[str, ...],
    missing_errors: Mapping[str, float],
    schema: Schema,
    needs_errors: bool,
) -> Gaussians:
    from svmqp.data.tables.as_trained import about_new_rows, reader_as_trained
    from svmqp.data.tables.table import Table

    table = Table.of_frame(frame)
    reader, _ = reader_as_trained(table.header, names, missing_errors, schema, needs_errors)
    data, tally = reader(table, names)
    warn(about_new_rows(tally))
    return data
