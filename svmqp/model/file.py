"""A model's fields as versioned JSON. Reading a file runs none of its content."""

import json
import os
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmqp.errors import InputError
from svmqp.kernels.file import expansion_fields, read_expansion
from svmqp.kernels.lift import Expansion
from svmqp.model.steps.deconvolution import Deconvolution
from svmqp.model.steps.scaling import Scaling
from svmqp.runtime.atomic import replacing

FORMAT = "svmqp-model"
VERSION = 1
# A step is a dataclass whose fields are float arrays, numbers, booleans or text.
STEP_KINDS: dict[str, Any] = {
    "scaling": Scaling,
    "deconvolution": Deconvolution,
    "kernel": read_expansion,
}


def write_model(model: Any, path: str | os.PathLike[str]) -> None:
    document = {
        "format": FORMAT,
        "version": VERSION,
        "classes": _written_classes(model.classes),
        "label_name": model.label_name,
        "feature_names": model.feature_names,
        "uncertain": model.uncertain,
        "largest_errors": model.largest_errors,
        "steps": [_written_step(step) for step in model.steps],
        "w": model.w,
        "b": model.b,
    }
    lines = [
        f' "{key}": {json.dumps(value, allow_nan=False, default=lambda array: array.tolist())}'
        for key, value in document.items()
    ]
    with replacing(path) as temporary:
        temporary.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def read_model(path: str | os.PathLike[str], build: type) -> Any:
    """The file's fields, passed to `build`."""
    document = _document(path)
    try:
        names, label = document["feature_names"], document["label_name"]
        model = build(
            w=_numbers(document["w"]),
            b=_numbers(document["b"])[()],
            classes=_read_classes(**document["classes"]),
            feature_names=None if names is None else _texts(names),
            steps=tuple(_read_step(**step) for step in document["steps"]),
            label_name=None if label is None else _texts([label])[0],
            uncertain=_texts(document["uncertain"]),
            largest_errors=tuple(map(float, _numbers(document["largest_errors"]))),
        )
        model.check()
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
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
    return document


def _written_step(step: Any) -> dict[str, Any]:
    if isinstance(step, Expansion):
        return {"kind": "kernel"} | expansion_fields(step)
    for kind, step_type in STEP_KINDS.items():
        if type(step) is step_type:
            return {"kind": kind} | {f.name: getattr(step, f.name) for f in fields(step)}
    raise InputError(f"A model with a step of type {type(step).__name__} cannot be saved.")


def _read_step(kind: str, **values: Any) -> Any:
    if kind not in STEP_KINDS:
        raise ValueError(f"it has a step of unknown kind {kind!r}, perhaps from a newer svmqp")
    return STEP_KINDS[kind](
        **{name: _numbers(v) if isinstance(v, list) else v for name, v in values.items()}
    )


def _written_classes(classes: NDArray[Any]) -> dict[str, Any]:
    kind = classes.dtype.kind
    values = (classes.astype(str) if kind in "SM" else classes).tolist()
    if not all(isinstance(value, str | int | float) for value in values):
        raise InputError(
            f"Labels of type {type(values[0]).__name__} cannot be saved; use text or numbers."
        )
    return {"dtype": kind if kind in "US" else classes.dtype.name, "values": values}


def _read_classes(dtype: str, values: list[Any]) -> NDArray[Any]:
    # A stated width could ask for any amount of memory.
    if np.dtype(dtype).kind not in "biufUSMO" or np.dtype(dtype).itemsize > 16:
        raise ValueError(f"its labels have the unknown type {dtype!r}")
    return np.array(values, dtype=dtype)


def _numbers(values: Any) -> NDArray[np.float64]:
    numbers = np.array(values)
    if numbers.dtype.kind not in "if" or not np.isfinite(numbers).all():
        raise ValueError("it has something else in place of a finite number")
    return numbers.astype(np.float64)


def _texts(values: Any) -> tuple[str, ...]:
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise ValueError("its column names are not text")
    return tuple(values)
