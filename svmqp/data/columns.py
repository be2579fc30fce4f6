"""Line up new rows with the columns that something was fitted on."""

from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.data.arrays import Matrix, refuse_entries
from svmqp.data.gaussians import Gaussians, as_gaussians
from svmqp.errors import InputError


def matched(
    X: Any, count: int, names: tuple[str, ...] | None, owner: str = "the model"
) -> Gaussians:
    """`X` as `count` features: by name where both sides have names, else by position."""
    columns = list(getattr(X, "columns", ()))
    if names and any(isinstance(c, str) for c in columns) and set(columns) != set(names):
        X = Gaussians.from_frame(X, features=names)
        X = Gaussians.assemble(X.mean, X.noise, names)  # as spelled when fitted
    data = as_gaussians(X)
    if names and data.feature_names and data.feature_names != names:
        data = _selected(data, data.feature_names, names)
    if data.shape[1] != count:
        raise InputError(
            f"X has {data.shape[1]} features, but {owner} is expecting {count} features as input."
        )
    return data


def refuse_infinite(mean: Matrix) -> None:
    """Steps take gaps, but would spread an infinity over its row or its column."""
    refuse_entries(mean, np.isinf, "X", "Correct the value, or mark it as missing with NaN.")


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
