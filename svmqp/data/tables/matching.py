"""Line up new rows with the columns that something was fitted on."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.linalg import norm

from svmqp.data.covariance import Diagonal
from svmqp.data.gaussians import Gaussians, as_gaussians
from svmqp.data.tables.frames import as_pandas
from svmqp.data.tables.pairing import Header, Name, Pairing, pair_columns
from svmqp.data.tables.schema import Schema
from svmqp.display.words import listed
from svmqp.errors import InputError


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
    if names and named and (missing_errors or set(columns) != set(names)):
        X = _from_frame(X, names, missing_errors, needs_errors)
    data = as_gaussians(X)
    if names and data.feature_names and data.feature_names != names:
        data = _selected(data, data.feature_names, names)
    if data.shape[1] != count:
        raise InputError(
            f"X has {data.shape[1]} features, but {owner} is expecting {count} features as input."
        )
    return data


def largest_errors(data: Gaussians) -> dict[str, float]:
    """The largest standard deviation of each named feature that has errors."""
    if not data.feature_names:
        return {}
    noise = data.noise
    deviations = noise.deviations if isinstance(noise, Diagonal) else norm(noise.values, axis=2)
    largest = np.broadcast_to(deviations.max(axis=0, initial=0), noise.d).tolist()
    return {name: size for name, size in zip(data.feature_names, largest, strict=True) if size}


def pair_as_trained(
    columns: Iterable[Name], names: Sequence[str], uncertain: Collection[str]
) -> Pairing:
    """The columns of these features. One that was exact among uncertain ones stays exact."""
    # With no errors in training any may be given now, unless its column is itself a feature.
    barred = names if uncertain else pair_columns(names, names).errors
    return pair_columns(columns, names, {name: None for name in barred if name not in uncertain})


def _from_frame(
    frame: Any, names: tuple[str, ...], missing_errors: Mapping[str, float], needs_errors: bool
) -> Gaussians:
    from svmqp.data.tables.reading import read_gaussians, survey

    pairing = pair_as_trained(frame.columns, names, missing_errors)
    found = Header(frame.columns).find
    if needs_errors and (bare := [n for n in missing_errors if found(n) not in pairing.errors]):
        raise InputError(f"The model needs the errors of {listed(bare)}; add their columns.")
    largest = survey(frame, pairing).stand_ins(names, missing_errors)
    data = read_gaussians(frame, pairing, largest)
    return Gaussians.assemble(data.mean, data.noise, names)


def _selected(data: Gaussians, present: tuple[str, ...], wanted: tuple[str, ...]) -> Gaussians:
    position = {name: index for index, name in enumerate(present)}
    if absent := [name for name in wanted if name not in position]:
        raise InputError(f"X lacks the features {absent}, which the model was trained on.")
    if len(position) < len(present) or len(set(wanted)) < len(wanted):
        raise InputError("Features that share a name cannot be matched by name; rename them.")
    order = [position[name] for name in wanted]
    values = data.noise.values
    errors = values if values.shape[1] == 1 else values.take(order, axis=1)
    noise = replace(data.noise, values=errors, d=len(order))
    return Gaussians.assemble(data.mean.take(order, axis=1), noise, wanted)
