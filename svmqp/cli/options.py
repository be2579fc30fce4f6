"""The parsed options, as the arguments of the functions that do the work."""

import errno
import os
import sys
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from svmqp.errors import InputError
from svmqp.io.files import Hints
from svmqp.io.folders import Files, find_files
from svmqp.io.roles import Choices

# Each of these would do nothing without one of the choices that it belongs to.
_BELONGS_TO = {
    "confidence": ("problem", ["chance"]),
    "bound": ("problem", ["chance"]),
    "gamma": ("kernel", ["rbf", "poly"]),
    "degree": ("kernel", ["poly"]),
    "coef0": ("kernel", ["poly"]),
}
_ABOUT_THE_MODEL = ("problem", "C", "lam", "kernel", "deconvolve", *_BELONGS_TO)
_ABOUT_SOLVING = ("backend", "tol", "max_iter", "time_limit")


def files(options: Namespace) -> Files:
    """The input files. No output may be one of them."""
    found = find_files(options.files)
    others = options.labels, options.covariances, getattr(options, "model", None)
    for output in filter(None, [options.output]):
        # A model saved in the table's folder may be saved there again.
        stray = output.suffix == ".json"
        inputs = [path for path in found.paths if not (stray and path in found.doubtful)]
        _require_safe(output, [*inputs, *map(Path, filter(None, others))])
    return found


def hints(options: Namespace) -> Hints:
    return Hints(**_given(options, (field.name for field in fields(Hints))))


def choices(options: Namespace) -> Choices:
    given = _given(options, (field.name for field in fields(Choices)))
    errors: dict[str, tuple[str, ...]] = {}
    for value, column in options.errors or ():
        errors[value] = errors.get(value, ()) + (column,) * bool(column)
    given["errors"] = errors
    return Choices(**given)


def settings(options: Namespace) -> dict[str, Any]:
    """The fields of a `Recipe` that the options state."""
    given = _given(options, (*_ABOUT_THE_MODEL, *_ABOUT_SOLVING))
    for name in given.keys() & _BELONGS_TO:
        owner, values = _BELONGS_TO[name]
        if given.get(owner) not in values:
            raise InputError(f"--{name} needs --{owner} {' or '.join(values)}.")
    weighted = options.C or options.lam or options.weights or options.balanced
    if options.problem == "hard" and weighted:
        raise InputError("The hard margin has no loss, so no -C, --lam, --weights or --balanced.")
    if options.no_scale:
        given["scale"] = False
    if options.balanced:
        given["class_weight"] = "balanced"
    return given | {"progress": sys.stderr.isatty()}


def _given(options: Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}


def _require_safe(output: Path, inputs: list[Path]) -> None:
    """Fail now, and not after the work."""
    if output.is_file() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is an input, and would be overwritten. Give -o another name.")
    if output.is_dir():
        raise InputError(f"{output} is a folder. Give -o the name of a file.")
    if not output.parent.is_dir():
        raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), str(output.parent))
