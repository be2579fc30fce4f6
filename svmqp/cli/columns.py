"""Give each of a table's columns its part: label, weight, group, feature, error, or none."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import filterfalse

from svmqp.cli.classes import Classes, tally_of
from svmqp.cli.screening import TEXT, reason_to_leave_out
from svmqp.data.tables.pairing import Header, Pairing, folded, pair_columns
from svmqp.display.words import listed
from svmqp.errors import InputError
from svmqp.io.table import Table


@dataclass(frozen=True)
class Columns:
    label: str
    weights: str | None
    groups: str | None
    pairing: Pairing
    left_out: dict[str, str]  # each with its reason

    @property
    def read(self) -> list[str]:
        return [self.label, *filter(None, [self.weights, self.groups]), *self.pairing.columns]


def label_column(table: Table, options: Namespace) -> str:
    """The stated column, or the first of the customary ones that can hold classes."""
    header = table.header
    if not len(table):
        raise InputError("The table has a header and no rows.")
    if options.label is not None:
        return header.find(options.label)
    for name in ("label", "class", "target"):
        if header.candidates(name):
            return header.find(name)
    taken = (options.weights, options.groups, *table.index, *matching(header, options.ignore or []))
    spoken_for = {folded(name) for name in taken if name}
    free = [name for name in header.values() if folded(name) not in spoken_for]
    for name in (*free[-1:], *header.candidates("y")):
        if _holds_classes(table, name, options.classes):
            return name
    likely = [name for name in free[:200] if _holds_classes(table, name, options.classes)]
    hint = f"; it could be {listed(likely, 'or', 6)}" if likely else ""
    raise InputError(f"Name the column of classes with --label{hint}.")


def choose_columns(table: Table, label: str, classes: Classes, options: Namespace) -> Columns:
    header = table.header
    weights, groups = (name and header.find(name) for name in (options.weights, options.groups))
    roles = {label: "the label", weights: "the weights", groups: "the groups"}
    ignored = [name for name in matching(header, options.ignore or []) if name not in roles]
    spoken_for = {*roles, *ignored}
    usable = [name for name in header.names if name not in spoken_for]
    values = [name for name in header.values() if name not in spoken_for]

    named = [header.find(name) for name in options.features or [] if not _is_pattern(header, name)]
    for name in named:
        if name in roles or name in ignored:
            role = roles.get(name, "named by --ignore")
            raise InputError(f"Column {name!r} is {role}, so it cannot be among the --features.")
    offered = matching(header, options.features) if options.features else values
    offered = list(filter({*named, *values}.__contains__, offered))

    left_out = dict.fromkeys(ignored, "by --ignore")
    left_out |= dict.fromkeys(filterfalse(set(offered).__contains__, values), "not in --features")
    measured = pair_columns(usable, offered).errors
    codes = classes.codes(table.sample.text(label))
    for name in offered:
        screened = name not in named and name not in measured
        if screened and (reason := reason_to_leave_out(table, name, codes)):
            left_out[name] = reason
    features = [name for name in offered if name not in left_out]
    if not features:
        doubted = [name for name in offered if left_out[name] != TEXT]
        remedy = f"Name {listed(doubted, 'or')} in --features to use it." if doubted else ""
        raise InputError(f"No column of measurements is left to train on. {remedy}".strip())
    return Columns(label, weights, groups, pair_columns(usable, features), left_out)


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


def _is_pattern(header: Header, name: str) -> bool:
    return not header.candidates(name) and any(wildcard in name for wildcard in "*?[")


def _holds_classes(table: Table, name: str, wanted: Sequence[str] | None) -> bool:
    tally = tally_of(table.sample.text(name))
    if wanted and all(Classes.matching(wanted, tally).counts):
        return True
    with suppress(InputError):
        classes = Classes.choose(tally)
        few = len(classes.names) <= max(2, len(table.sample) / 2)
        if few and (not table.is_numeric(name) or len(classes.names) <= 20):
            classes.require_trainable(name)
            return True
    return False
