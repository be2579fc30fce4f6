"""Turn the options into a recipe, and the result into a model of the file's own columns."""

import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from svmqp.cli.selection import Inventory
from svmqp.display.words import listed
from svmqp.errors import InputError, NotSeparableError
from svmqp.model import Model
from svmqp.training import Recipe, Training

_BELONGS_TO = {
    "confidence": ("problem", ["chance"]),
    "bound": ("problem", ["chance"]),
    "gamma": ("kernel", ["rbf", "poly"]),
    "degree": ("kernel", ["poly"]),
    "coef0": ("kernel", ["poly"]),
}


def recipe_from(options: Namespace, inventory: Inventory) -> Recipe:
    hard, is_table = options.problem == "hard", inventory.label is not None
    if hard and (options.C or options.lam or options.weights or options.balanced):
        raise InputError("The hard margin has no loss, so no -C, --lam, --weights or --balanced.")
    own_units = options.no_scale or (hard and options.kernel in (None, "linear"))
    return Recipe(
        scale=is_table and not own_units,
        fill=is_table,
        deconvolve=options.deconvolve,
        problem=options.problem or "auto",
        C=options.C,
        lam=options.lam,
        kernel=options.kernel,
        class_weight="balanced" if options.balanced else None,
        backend=options.backend,
        tol=options.tol,
        max_iter=options.max_iter,
        time_limit=options.time_limit,
        progress=sys.stderr.isatty(),
        **_dependent_options(options),
    )


def _dependent_options(options: Namespace) -> dict[str, Any]:
    """Those that were given. Without the choice that it belongs to, one would do nothing."""
    given = {name: value for name in _BELONGS_TO if (value := getattr(options, name)) is not None}
    for name in given:
        owner, choices = _BELONGS_TO[name]
        if getattr(options, owner) not in choices:
            raise InputError(f"--{name} needs --{owner} {' or '.join(choices)}.")
    return given


def model_of(training: Training, inventory: Inventory) -> Model:
    """The model with the file's own labels and names."""
    is_table = inventory.label is not None
    # A sparse file's features need names only to record that they are numbered from 0.
    named = is_table or inventory.features[0] == "0"
    return replace(
        training.model,
        classes=inventory.classes.labels[training.classes],
        feature_names=tuple(inventory.features) if named else None,
        label_name=inventory.label,
        uncertain=tuple(inventory.uncertain) if is_table else (),
        largest_errors=tuple(inventory.largest_errors),
    )


def not_separable(conflict: Mapping[str, Sequence[Any]]) -> NotSeparableError:
    """`conflict` has the two classes, each with its rows as the file numbers them, if known."""
    first, second = (
        f"{name!r} (row{'s' * (len(rows) > 1)} {listed(rows)})" if rows else repr(name)
        for name, rows in conflict.items()
    )
    return NotSeparableError(
        f"The classes are not separable: no plane parts {first} from {second}. "
        "Use --problem soft, which allows rows on the wrong side."
    )
