"""A model's fields as versioned JSON. Reading a file runs none of its content."""

import json
import os
from contextlib import suppress
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from svmqp.data.arrays import Array, Matrix, as_flag
from svmqp.data.tables.schema import Schema
from svmqp.display.words import excerpt
from svmqp.errors import InputError
from svmqp.kernels.expansion import Expansion
from svmqp.kernels.file import expansion_fields, read_expansion
from svmqp.model.calibration import Calibration
from svmqp.model.intervals import Intervals
from svmqp.model.linear import Relation
from svmqp.model.steps.deconvolution import Deconvolution, Mixture
from svmqp.model.steps.error_features import ErrorFeatures
from svmqp.model.steps.mean_filling import MeanFilling
from svmqp.model.steps.memberships import Memberships
from svmqp.model.steps.normal_scores import NormalScores
from svmqp.model.steps.projection import Projection
from svmqp.model.steps.ramps import Ramps
from svmqp.model.steps.scaling import Scaling
from svmqp.model.steps.side_by_side import SideBySide
from svmqp.program.losses import Quantile
from svmqp.runtime.atomic import replacing

FORMAT = "svmqp-model"
VERSION = 3
# What a file means by the keys that it lacks: in version 3, in version 2 and in version 1.
_LACKING: dict[int, dict[str, Any]] = {3: {"quantile": None}}
_LACKING[2] = _LACKING[3] | dict.fromkeys(("relation", "intervals", "training_range"))
_LACKING[1] = _LACKING[2] | {
    "multi_class": "ovo",
    "break_ties": False,
    "calibration": None,
    "schema": None,
}
# NumPy gives every label the room of the longest, so a small file could ask for gigabytes.
_MAX_LABEL_CHARACTERS = 2**24
# So could a type that states its width, such as U99999999. We write text with none.
_WIDEST_NUMBER_BYTES = 16
# What NumPy, SciPy and our own checks raise when a field holds the wrong kind of thing.
_DAMAGE = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)
_FLAGS = ("gaps_only", "reads_errors", "follows_vote")
# A step is a dataclass whose fields are float arrays, numbers, booleans, text or other steps.
STEP_KINDS: dict[str, Any] = {
    "scaling": Scaling,
    "deconvolution": Deconvolution,
    "mixture": Mixture,
    "mean_filling": MeanFilling,
    "normal_scores": NormalScores,
    "error_features": ErrorFeatures,
    "projection": Projection,
    "ramps": Ramps,
    "memberships": Memberships,
    "side_by_side": SideBySide,
    "kernel": read_expansion,
}


def write_model(model: Any, path: str | os.PathLike[str]) -> None:
    document = {"format": FORMAT, "version": VERSION} | {k: getattr(model, k) for k in _SHAPES}
    document["classes"] = None if model.classes is None else _written_classes(model.classes)
    document["schema"] = model.schema and _written_schema(model.schema)
    lines = [
        f' "{key}": {json.dumps(value, allow_nan=False, default=_written)}'
        for key, value in document.items()
    ]
    with replacing(path) as temporary:
        temporary.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def read_model(path: str | os.PathLike[str], build: type) -> Any:
    """The file's fields, passed to `build`."""
    document = _document(path)
    try:
        # Only a field whose default is None may be null.
        stated = [k for k in _SHAPES if document[k] is not None or getattr(build, k, 0) is not None]
        model = build(**{key: _read(_SHAPES[key], document[key]) for key in stated})
        model.check()
    except _DAMAGE as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f"{path} is damaged ({fault}). Save the model again.") from error
    return model


def _document(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not an svmqp model, or was cut short: it is not complete JSON. "
            "Use a file written by Model.save or `svmqp train`."
        ) from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(
            f"{path} is not an svmqp model. Use a file written by Model.save or `svmqp train`."
        )
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise InputError(f"{path} is damaged (it has no version number). Save the model again.")
    if version > VERSION:
        raise InputError(
            f"{path} is a version {version} model file, from a newer svmqp; this one reads "
            f"version {VERSION}. Upgrade svmqp."
        )
    return _LACKING[version] | document


def _written(value: Any) -> Any:
    """What JSON holds for an array, a sparse matrix, a record or a step."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if sp.issparse(value):
        layout = {"values": value.data, "columns": value.indices, "starts": value.indptr}
        return {"width": value.shape[1]} | layout
    if isinstance(value, Calibration | Relation | Intervals):
        return _fields(value)
    if isinstance(value, Expansion):
        return {"kind": "kernel"} | expansion_fields(value)
    for kind, step_type in STEP_KINDS.items():
        if type(value) is step_type:
            return {"kind": kind} | _fields(value)
    raise InputError(f"A model with a step of type {type(value).__name__} cannot be saved.")


def _read(shape: Any, value: Any) -> Any:
    """`value`, checked against its shape. Its lists become tuples.

    A shape is a type, [each item's shape], {str: each entry's shape}, or a function that reads it.
    """
    match shape:
        case [item]:
            return tuple(_read(item, each) for each in _read(list, value))
        case dict():
            return {name: _read(shape[str], each) for name, each in value.items()}
        case type() if type(value) is not shape:
            raise ValueError(f"it has {excerpt(value)} in place of a {shape.__name__}")
    return shape(value)


def _written_schema(schema: Schema) -> dict[str, Any]:
    """JSON has no infinity, so stand-ins are written as text."""
    marks = {name: list(map(repr, values)) for name, values in schema.stand_ins.items()}
    return {name: value for name, value in (vars(schema) | {"stand_ins": marks}).items() if value}


def _read_schema(stated: dict[str, Any]) -> Schema:
    keys = stated.keys() - {"ranges", "encoding"}  # of some files of version 2; nothing reads them
    if keys - _SCHEMA.keys() or stated.get("decimal", ".") not in (".", ","):
        raise ValueError("its schema is not one that svmqp writes")
    return Schema(**{key: _read(_SCHEMA[key], stated[key]) for key in keys})


def _read_step(stated: dict[str, Any]) -> Any:
    if (kind := stated.pop("kind")) not in STEP_KINDS:
        raise ValueError(f"it has a step of unknown kind {kind!r}, perhaps from a newer svmqp")
    return _built(STEP_KINDS[kind], stated)


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _built(build: Any, values: dict[str, Any]) -> Any:
    return build(**{name: _read_field(name, value) for name, value in values.items()})


def _read_field(name: str, value: Any) -> Any:
    if name in _FLAGS:
        return as_flag(value, name)
    match value:
        case {"kind": _}:
            return _read_step(value)
        case [[dict(), *_], *_]:
            return _read([[_read_step]], value)
        case list() | {"starts": _}:
            return _matrix(value)
    return value


def _written_classes(classes: NDArray[Any]) -> dict[str, Any]:
    kind = classes.dtype.kind
    values = (classes.astype(str) if kind in "SM" else classes).tolist()
    if not _are_plain(values):
        raise InputError(
            f"Labels of type {type(values[0]).__name__} cannot be saved; use text or numbers."
        )
    return {"dtype": kind if kind in "US" else classes.dtype.name, "values": values}


def _read_classes(dtype: str, values: list[Any]) -> NDArray[Any]:
    if np.dtype(dtype).kind not in "biufUSMO" or np.dtype(dtype).itemsize > _WIDEST_NUMBER_BYTES:
        raise ValueError(f"its labels have the unknown type {dtype!r}")
    if not _are_plain(values):
        raise ValueError("its labels are not text or numbers")
    if len(values) * max(len(str(value)) for value in values) > _MAX_LABEL_CHARACTERS:
        raise ValueError("its labels are too long")
    return np.array(values, dtype=dtype)


def _are_plain(labels: list[Any]) -> bool:
    return all(isinstance(label, str | int | float) for label in labels)


def _matrix(stated: Any) -> Matrix:
    if not isinstance(stated, dict):
        return _numbers(stated)
    columns, starts = (np.array(stated[key], np.int64) for key in ("columns", "starts"))
    shape = (len(starts) - 1, stated["width"])
    matrix = sp.csr_array((_numbers(stated["values"]), columns, starts), shape)
    matrix.check_format()
    return matrix


def _numbers(values: Any) -> Array:
    with suppress(TypeError, ValueError):
        if np.isfinite(numbers := np.array(values, np.float64)).all():
            return numbers
    raise ValueError("it has something else in place of a finite number")


_SCHEMA = {
    "errors": {str: [str]},
    "stand_ins": {str: [lambda text: float(_read(str, text))]},
    "gap_words": [str],
    "categories": {str: [str]},
    "units": {str: str},
    "decimal": str,
    "positions": [int],
}
# A model's fields in the file's order, and how `_read` reads each.
_SHAPES = {
    "classes": lambda classes: _read_classes(**classes),
    "multi_class": str,
    "break_ties": bool,
    "label_name": str,
    "feature_names": [str],
    "uncertain": [str],
    "largest_errors": lambda errors: tuple(map(float, _numbers(errors))),
    "schema": _read_schema,
    "steps": [_read_step],
    "w": _matrix,
    "b": lambda b: _numbers(b)[()],
    "calibration": partial(_built, Calibration),
    "relation": partial(_built, Relation),
    "intervals": partial(_built, Intervals),
    "training_range": _numbers,
    "quantile": lambda share: Quantile(share).q,
}
