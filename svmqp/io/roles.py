"""Give each of a table's columns its role: label or target, weight, group, feature, error, none."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import pyarrow.compute as pc

from svmqp.data.tables.notes import about_errors
from svmqp.data.tables.pairing import Header, Pairing, pair_columns, several, stated_errors
from svmqp.data.tables.spellings import folded
from svmqp.data.tables.table import Table
from svmqp.display.words import listed
from svmqp.errors import InputError
from svmqp.io.classes import MAX_CLASSES, Classes, class_codes
from svmqp.io.formats.heading import LABEL_NAMES
from svmqp.io.screening import LEAK, TEXT, reason_to_leave_out
from svmqp.records import record

# A numeric column of more distinct values than this is not guessed to hold classes.
_NUMERIC_CLASSES = 20
_OF_A_TABLE = "label", "target", "features", "ignore", "errors", "missing", "weights", "groups"
# What tables of isochrons call the correlation between the errors of their two ratios.
_BARE_CORRELATIONS = "rho", "rhoxy", "rho_xy", "rxy"


@dataclass(frozen=True, kw_only=True)
class Choices:
    """What a user states about the rows and columns. See `read_dataset`."""

    label: str | None = None
    target: str | None = None
    classes: Sequence[str] = ()
    features: Sequence[str] = ()
    ignore: Sequence[str] = ()
    errors: Mapping[str, Any] | None = None
    missing: Any = None
    weights: str | None = None
    groups: str | None = None
    regression: bool = False  # a sparse file's first field is a target; `target` implies it
    exact_target: bool = False  # its errors will not be used, so they are not read

    def __post_init__(self) -> None:
        if (self.target or self.regression) and (self.label or self.classes):
            raise InputError(
                "A regression has no classes, so it goes without --label and --classes."
            )

    def require_no_columns(self) -> None:
        if given := [f"--{name}" for name in _OF_A_TABLE if several(getattr(self, name))]:
            hint = " With a regression's --loss, its first field is the target." * bool(self.target)
            raise InputError(
                f"Leave out {' and '.join(given)}: this file is sparse, not a table.{hint}"
            )


@record
class Roles:
    response: str  # the column of labels or of targets
    weights: str | None
    groups: str | None
    stated_errors: dict[str, tuple[str, ...]]
    pairing: Pairing
    target: Pairing  # the response, its errors, and their correlations with the features'
    text: list[str]  # the features that are one-hot coded
    left_out: dict[str, str]  # each with its reason
    notes: list[str]

    @property
    def read(self) -> list[str]:
        return [
            *self.target.columns,
            *filter(None, [self.weights, self.groups]),
            *self.pairing.columns,
        ]


def response_column(table: Table, choices: Choices) -> str:
    """The stated column, or else the customary one that can hold classes."""
    header = table.header
    if (stated := choices.target or choices.label) is not None:
        return header.find(stated)
    if choices.regression:
        raise InputError("Name the column of numbers to predict with --target.")
    spoken_for = filter(None, [choices.weights, choices.groups, *choices.ignore])
    taken = {*table.index, *matching(header, spoken_for)}
    chosen = taken.union(*map(header.candidates, choices.features))
    customary = [column for name in LABEL_NAMES for column in header.candidates(name)]
    customary = [name for name in customary if name not in chosen] or customary[:1]
    if len(customary) > 1:
        raise InputError(
            f"The classes could be in {listed(customary, 'or')}; name one with --label."
        )
    if customary:
        return header.find(customary[0])
    holds_classes = partial(_holds_classes, table, wanted=choices.classes)
    free = header.values(taken)
    if guess := next(filter(holds_classes, free[-1:] + header.candidates("y")), None):
        return guess
    likely = listed(filter(holds_classes, free), "or")
    hint = f"; it could be {likely}" if likely else ""
    raise InputError(f"Name the column of classes with --label{hint}. For a number, use --target.")


def choose_roles(table: Table, response: str, classes: Classes | None, choices: Choices) -> Roles:
    header = table.header
    weights, groups = (name and header.find(name) for name in (choices.weights, choices.groups))
    roles = {weights: "the weights", groups: "the groups"}
    roles[response] = "the label" if classes else "the target"
    left_out = {n: "by --ignore" for n in matching(header, choices.ignore) if n not in roles}
    stated = stated_errors(header, choices.errors)
    unused = {*roles, *left_out}
    taken = unused.union(*stated.values())
    values = header.values(taken)

    named = [header.find(name) for name in choices.features if not _is_pattern(header, name)]
    for name in named:
        if name in unused:
            role = roles.get(name, "named by --ignore")
            raise InputError(f"Column {name!r} is {role}, so it cannot be among the --features.")
    allowed = {*named, *values}  # a pattern takes in no error column, and none that has a role
    offered = [name for name in matching(header, choices.features or values) if name in allowed]
    spoken_for = taken.union(offered)
    left_out |= {name: "not in --features" for name in values if name not in spoken_for}

    with_errors = [response] if choices.target and not choices.exact_target else []
    joint = pair_columns(header, offered + with_errors, stated, unused)
    codes = class_codes(classes.names, table.sample.text(response)) if classes else None
    for name in offered:
        screened = name not in named and name not in joint.errors
        if screened and (reason := reason_to_leave_out(table, name, codes)):
            left_out[name] = reason
    joint = joint.without(left_out)
    target, notes = _of_target(table, joint, response, [n for n in values if n not in named])
    pairing = joint.without([response, *target.correlations])
    if not pairing.features:
        remedy = f" Name {listed(offered, 'or')} in --features to use it." if offered else ""
        raise InputError(f"No column of measurements is left to train on.{remedy}")

    for column in target.correlations:
        left_out.pop(column, None)
    for column, owners in header.owners.items():
        if owners.keys() & stated.keys() and column not in spoken_for:
            left_out[column] = "not in --errors"
    text = [name for name in named if name not in pairing.errors and not table.is_numeric(name)]
    notes = [*about_errors(header, pairing, stated), *notes, *_notes(table, left_out)]
    return Roles(response, weights, groups, stated, pairing, target, text, left_out, notes)


def matching(header: Header, names: Iterable[str]) -> list[str]:
    """The columns that these names and patterns stand for. Each must stand for some."""
    found = []
    for name in names:
        if not _is_pattern(header, name):
            found += header.candidates(name) or [header.find(name)]
        elif matches := [c for c in header.names if fnmatchcase(folded(c), folded(name))]:
            found += matches
        else:
            raise InputError(f"No column matches {name!r}; the columns are {listed(header.names)}.")
    return list(dict.fromkeys(found))


def _of_target(
    table: Table, joint: Pairing, name: str, others: Sequence[str]
) -> tuple[Pairing, list[str]]:
    """What of the `joint` pairing concerns the response, with notes.

    Among the `others`, a column such as rho does not name its pair. It is the target's only if it
    is alone, and just two columns have errors. Past ±1 it is a density, or so.
    """
    owners = table.header.owners
    if name not in joint.errors:
        own = listed(column for column in owners if name in owners[column])
        notes = [f"The errors of {name!r} itself are not used: {own}."] if own else []
        return Pairing((name,)), notes
    pairs: dict[str, Any] = {c: pair for c, pair in joint.correlations.items() if name in pair}
    alike = (column for column in others if folded(column) in _BARE_CORRELATIONS)
    rhos = [column for column in alike if not (abs(table.sample.readable(column)) > 1).any()]
    uncertain = set(joint.errors).union(*owners.values())
    if len(rhos) == 1 and len(joint.errors) == len(uncertain) == 2 and not pairs:
        pairs = {rhos[0]: tuple(joint.errors)}
        notes = [
            f"{rhos[0]!r} is read as the correlation between the errors of {listed(joint.errors)}. "
            "If it is not, name it in --features or --ignore."
        ]
    else:
        notes = [
            f"{column!r} is not read as a correlation, since it does not say of what. If it "
            f"is one between errors, rename it FEATURE_{name}_corr."
            for column in rhos
        ]
    return Pairing((name,), {name: joint.errors[name]}, pairs), notes


def _notes(table: Table, left_out: dict[str, str]) -> Iterator[str]:
    if leaks := [name for name, reason in left_out.items() if reason == LEAK]:
        yield (
            f"Left out as seemingly derived from the label: {listed(leaks)}. "
            f'To use such a column, name it: --features "*,{leaks[0]}".'
        )
    text = (name for name, reason in left_out.items() if reason == TEXT)
    if coded := [name for name in text if _holds_classes(table, name, ())]:
        yield (
            f"Text such as {listed(coded)} is used only if it is named, and is then one-hot "
            f'coded: --features "*,{coded[0]}".'
        )


def _is_pattern(header: Header, name: str) -> bool:
    return not header.candidates(name) and any(wildcard in name for wildcard in "*?[")


def _holds_classes(table: Table, name: str, wanted: Sequence[str]) -> bool:
    texts = table.sample.text(name)
    if wanted and set(class_codes(wanted, texts)).issuperset(range(len(wanted))):
        return True
    count = pc.count_distinct(texts).as_py()
    most = _NUMERIC_CLASSES if table.is_numeric(name) else MAX_CLASSES
    return count == 2 or 2 < count <= min(most, len(texts) / 2)
