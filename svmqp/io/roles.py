"""Give each of a table's columns its role: label or target, weight, group, feature, error, none."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pyarrow.compute as pc

from svmqp.data.tables.notes import about_errors
from svmqp.data.tables.pairing import Header, Pairing, pair_columns, stated_errors
from svmqp.data.tables.spellings import folded
from svmqp.data.tables.table import Table
from svmqp.display.words import listed
from svmqp.errors import InputError
from svmqp.io.classes import MAX_CLASSES, Classes, tally_of
from svmqp.io.formats.heading import LABEL_NAMES
from svmqp.io.screening import LEAK, TEXT, reason_to_leave_out

# A numeric column of more distinct values than this is not guessed to hold classes.
_NUMERIC_CLASSES = 20
_OF_ANY_FILE = "classes", "regression", "exact_target"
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
    errors: Mapping[str, Any] = field(default_factory=dict)
    missing: Sequence[float] | None = None
    gap_words: tuple[str, ...] = ()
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
        names = [f.name for f in fields(self) if f.name not in _OF_ANY_FILE]
        options = ["missing" if n == "gap_words" else n for n in names if getattr(self, n)]
        if given := [f"--{option}" for option in dict.fromkeys(options)]:
            hint = " With a regression's --loss, its first field is the target." * bool(self.target)
            raise InputError(
                f"Leave out {' and '.join(given)}: this file is sparse, not a table.{hint}"
            )


@dataclass(frozen=True)
class Roles:
    response: str  # the column of labels or of targets
    weights: str | None
    groups: str | None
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
    if not len(table):
        raise InputError("The table has a header and no rows.")
    if (stated := choices.target or choices.label) is not None:
        return header.find(stated)
    if choices.regression:
        raise InputError("Name the column of numbers to predict with --target.")
    taken = (choices.weights, choices.groups, *table.index, *matching(header, choices.ignore))
    spoken_for = {folded(name) for name in taken if name}
    customary = [column for name in LABEL_NAMES for column in header.candidates(name)]
    chosen = spoken_for | set(map(folded, choices.features))
    customary = [name for name in customary if folded(name) not in chosen] or customary[:1]
    if len(customary) > 1:
        raise InputError(
            f"The classes could be in {listed(customary, 'or')}; name one with --label."
        )
    if customary:
        return header.find(customary[0])
    free = [name for name in header.values() if folded(name) not in spoken_for]
    for name in (*free[-1:], *header.candidates("y")):
        if _holds_classes(table, name, choices.classes):
            return name
    likely = [n for n in free if _holds_classes(table, n, choices.classes)]
    hint = f"; it could be {listed(likely, 'or')}" if likely else ""
    raise InputError(f"Name the column of classes with --label{hint}. For a number, use --target.")


def choose_roles(table: Table, response: str, classes: Classes | None, choices: Choices) -> Roles:
    header = table.header
    weights, groups = (name and header.find(name) for name in (choices.weights, choices.groups))
    roles = {weights: "the weights", groups: "the groups"}
    roles[response] = "the label" if classes else "the target"
    ignored = [name for name in matching(header, choices.ignore) if name not in roles]
    stated = stated_errors(header, choices.errors)
    unused = {*roles, *ignored}
    taken = unused.union(*stated.values())
    values = [name for name in header.values() if name not in taken]

    named = [header.find(name) for name in choices.features if not _is_pattern(header, name)]
    for name in named:
        if name in unused:
            role = roles.get(name, "named by --ignore")
            raise InputError(f"Column {name!r} is {role}, so it cannot be among the --features.")
    offered = matching(header, choices.features) if choices.features else values
    allowed = {*named, *values}  # a pattern takes in no error column, and none that has a role
    offered = [name for name in offered if name in allowed]

    left_out = dict.fromkeys(ignored, "by --ignore")
    unwanted = set(values) - set(offered)
    left_out |= {name: "not in --features" for name in values if name in unwanted}
    pairing = pair_columns(header, offered, stated, unused)
    sample = table.sample
    codes = classes.codes(sample.text(response)) if classes else np.full(len(sample), -1)
    for name in offered:
        screened = name not in named and name not in pairing.errors
        if screened and (reason := reason_to_leave_out(table, name, codes)):
            left_out[name] = reason
    pairing, target = pairing.without(left_out), Pairing((response,))
    rhos = []
    if choices.target and not choices.exact_target:
        joint = pair_columns(header, [*pairing.features, response], stated, unused)
        if response in joint.errors:
            rhos = _bare_correlations(table, [n for n in values if n not in named])
            target = _of_target(header, joint, rhos)
            pairing = pairing.without(target.correlations)
            left_out = {n: why for n, why in left_out.items() if n not in target.correlations}
    overruled = {name for name, owners in header.owners.items() if owners.keys() & stated.keys()}
    left_out |= dict.fromkeys(sorted(overruled - taken - set(offered)), "not in --errors")
    if not pairing.features:
        remedy = f"Name {listed(offered, 'or')} in --features to use it." if offered else ""
        raise InputError(f"No column of measurements is left to train on. {remedy}".strip())
    text = [name for name in named if name not in pairing.errors and not table.is_numeric(name)]
    notes = [*about_errors(header, pairing, stated), *_about_target(header, target, rhos)]
    notes += _notes(table, left_out)
    return Roles(response, weights, groups, pairing, target, text, left_out, notes)


def matching(header: Header, names: Sequence[str]) -> list[str]:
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


def _bare_correlations(table: Table, names: Sequence[str]) -> list[str]:
    """The columns such as rho, which do not name their pair. Past ±1 it is a density, or so."""
    alike = (name for name in names if folded(name) in _BARE_CORRELATIONS)
    return [name for name in alike if not (abs(table.sample.readable(name)) > 1).any()]


def _of_target(header: Header, joint: Pairing, rhos: Sequence[str]) -> Pairing:
    """What concerns the last of the `joint` features.

    A bare correlation is its own only if there is one, and just two columns have errors.
    """
    target = joint.features[-1]
    pairs: dict[str, Any] = {c: pair for c, pair in joint.correlations.items() if target in pair}
    uncertain = set(joint.errors).union(*header.owners.values())
    if len(rhos) == 1 and len(joint.errors) == len(uncertain) == 2 and not pairs:
        pairs = {rhos[0]: tuple(joint.errors)}
    return Pairing((target,), {target: joint.errors[target]}, pairs)


def _about_target(header: Header, target: Pairing, rhos: Sequence[str]) -> Iterator[str]:
    (name,) = target.features
    if own := [c for c in header.owners if name in header.owners[c] and not target.errors]:
        yield f"The errors of {name!r} itself are not used: {listed(own)}."
    for column in rhos:
        if pair := target.correlations.get(column):
            yield (
                f"{column!r} is read as the correlation between the errors of {listed(pair)}. "
                "If it is not, name it in --features or --ignore."
            )
        else:
            yield (
                f"{column!r} is not read as a correlation, since it does not say of what. If it "
                f"is one between errors, rename it FEATURE_{name}_corr."
            )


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
    if wanted and all(Classes.matching(wanted, tally_of(texts)).counts):
        return True
    count = pc.count_distinct(texts).as_py()
    most = _NUMERIC_CLASSES if table.is_numeric(name) else MAX_CLASSES
    return count == 2 or 2 < count <= min(most, len(texts) / 2)
