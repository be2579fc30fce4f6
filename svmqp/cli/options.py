"""The parsed options, as the arguments of the functions that do the work."""

import errno
import os
import sys
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from svmqp.errors import InputError
from svmqp.io.folders import Files, find_files
from svmqp.io.formats.hints import Hints
from svmqp.io.roles import Choices
from svmqp.program.penalties import ElasticNet
from svmqp.training.named_losses import REGRESSION_LOSSES
from svmqp.training.recipe import Recipe
from svmqp.training.tables import NOT_OF_A_RELATION


def files(options: Namespace) -> Files:
    """The input files. No output may be one of them."""
    found = find_files(options.files)
    others = options.labels, options.covariances, options.model
    for output in filter(None, [options.output, options.plot]):
        # A model saved in the table's folder may be saved there again.
        unread = [] if output.suffix == ".json" else found.doubtful
        _require_safe(output, [*found.paths, *unread, *map(Path, filter(None, others))])
    return found


def hints(options: Namespace) -> Hints:
    return Hints(**_fields_of(Hints, options))


def choices(options: Namespace) -> Choices:
    given = _fields_of(Choices, options)
    errors: dict[str, list[str]] = defaultdict(list)
    for pair in options.errors or ():
        value, sign, column = map(str.strip, pair.partition("="))
        if not (value and sign):
            raise InputError(f"--errors needs pairs such as flux=dflux, not {pair!r}.")
        errors[value] += [column] if column else []
    given |= {"errors": errors, "regression": _is_regression(options)}
    return Choices(**given, exact_target=bool(stated(options, NOT_OF_A_RELATION)))


def settings(options: Namespace) -> dict[str, Any]:
    """The fields of a `Recipe` that the options state."""
    given = _fields_of(Recipe, options)
    if options.epsilon is not None:
        given.setdefault("loss", "epsilon_insensitive")
    for name in stated(options, options.belongs_to):
        owner, values = options.belongs_to[name]
        if given.get(owner) not in values:
            raise InputError(f"--{name.replace('_', '-')} needs --{owner} {' or '.join(values)}.")
    weighted = stated(options, ("C", "lam")) or options.weights or options.class_weight
    if options.problem == "hard" and (weighted or options.loss):
        raise InputError(
            "The hard margin has no loss, so no -C, --lam, --loss, --weights or --balanced."
        )
    for_classes = options.class_weight or options.problem in ("hard", "chance")
    if _is_regression(options) and (for_classes or options.loss not in (None, *REGRESSION_LOSSES)):
        raise InputError(
            "A regression takes --problem soft or expected, no --balanced, and --loss "
            f"{' or '.join(REGRESSION_LOSSES)}."
        )

    if options.penalty == "none":
        given["penalty"] = None
    if options.penalty == "elasticnet":
        given["penalty"] = ElasticNet(**stated(options, ["l1_ratio"]))
    return given | {"progress": sys.stderr.isatty()}


def stated(options: Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}


def _fields_of(kind: Any, options: Namespace) -> dict[str, Any]:
    """The stated options that are named as fields of this dataclass."""
    return stated(options, (field.name for field in fields(kind)))


def _is_regression(options: Namespace) -> bool:
    return options.loss in REGRESSION_LOSSES or bool(stated(options, ("target", "epsilon")))


def _require_safe(output: Path, inputs: list[Path]) -> None:
    """Fail now, and not after the work."""
    if output.is_file() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is an input, and would be overwritten. Give -o another name.")
    if output.is_dir():
        raise InputError(f"{output} is a folder. Give -o the name of a file.")
    if not output.parent.is_dir():
        raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), str(output.parent))
