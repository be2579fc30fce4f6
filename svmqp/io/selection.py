"""The rows and columns of a table that are trained on, with an account of all that was left out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmqp.data.arrays import Array
from svmqp.data.examples import Examples
from svmqp.data.gaussians import Gaussians
from svmqp.data.tables.pairing import Pairing
from svmqp.data.tables.reading import Reader, Tally
from svmqp.data.tables.schema import Schema
from svmqp.data.tables.survey import about_stand_ins, survey
from svmqp.data.tables.table import Table
from svmqp.display.words import counted, joined, listed, tallied
from svmqp.errors import InputError
from svmqp.io.classes import Classes, tally_of
from svmqp.io.formats.content import naming
from svmqp.io.roles import Choices, Roles, choose_roles, response_column
from svmqp.io.source import Source, commonest


@dataclass(frozen=True, kw_only=True)
class Inventory:
    """What is used of a file. A regression has no `classes`, and a sparse file no `response`."""

    rows: int
    classes: Classes | None
    features: Sequence[str]
    uncertain: Sequence[str] = ()
    response: str | None = None
    rows_left_out: Mapping[str, int] = field(default_factory=dict)  # by label; "" for none
    left_out: Mapping[str, str] = field(default_factory=dict)  # columns, each with its reason
    largest_errors: Mapping[str, float] = field(default_factory=dict)
    tally: Tally = field(default_factory=Tally)
    schema: Schema | None = None
    notes: Sequence[str] = ()

    @property
    def omissions(self) -> Iterator[tuple[str, str]]:
        """What was "left out" and what is "filled", each with its account in words."""
        others, tally = dict(self.rows_left_out), self.tally
        if unknown := others.pop("", 0):
            lacking = "label" if self.classes else "target"
            yield "left out", f"{counted(unknown, 'row')} with no {lacking}"
        if others:
            rows = counted(sum(others.values()), "row")
            yield "left out", f"{rows} by --classes: {tallied(others)}"
        for reason in dict.fromkeys(self.left_out.values()):
            columns = (name for name, own in self.left_out.items() if own == reason)
            yield "left out", f"{reason}: {joined(columns)}"
        if tally.stand_ins:
            cells = {f"{mark:.10g} in {name}": n for (name, mark), n in tally.stand_ins.items()}
            yield "stand-ins", f"read as gaps (--missing states others, or none): {tallied(cells)}"
        if gaps := tally.missing_values:
            values = counted(gaps.total(), "missing value")
            yield "filled", f"{values}, from the other columns: {tallied(gaps)}"
        if gaps := tally.missing_errors:
            errors = counted(gaps.total(), "missing error")
            sizes = {f"{self.largest_errors[name]:.3g} in {name}": n for name, n in gaps.items()}
            yield "filled", f"{errors}, with the largest that is no outlier: {tallied(sizes)}"


@dataclass(frozen=True)
class Response:
    """The column that is to be predicted: `classes`, or else numbers that `reader` cleans."""

    name: str
    classes: Classes | None
    reader: Reader | None = None

    def values(self, table: Table) -> NDArray[Any]:
        if self.classes:
            return self.classes.codes(table.text(self.name))
        assert self.reader
        return self.reader.columns(table).values[self.name]

    def where_known(self, table: Table) -> Table:
        values = self.values(table)
        return table[values >= 0 if self.classes else ~np.isnan(values)]


@dataclass(frozen=True)
class Selection:
    """Turns a table, or each of its parts, into rows to train on. Each must have a response."""

    response: Response
    roles: Roles
    reader: Reader

    def __call__(self, table: Table) -> Examples:
        mean, noise, _ = self.reader(table)
        data = Gaussians.assemble(mean, noise, self.reader.names)
        response = self.response.values(table)
        return Examples(data, response, self._weights(table), self._groups(table), table.rows)

    def _weights(self, table: Table) -> Array | None:
        if not (name := self.roles.weights):
            return None
        weights = table.numbers([name])[name]
        bad = ~(np.isfinite(weights) & (weights >= 0))
        table.refuse(name, bad, "is not a weight", "Give every row one of 0 or more.")
        return weights

    def _groups(self, table: Table) -> NDArray[Any] | None:
        if not (name := self.roles.groups):
            return None
        groups = table.text(name).fill_null("").to_numpy()
        table.refuse(name, groups == "", "is not a group", "Give every row one.")
        return groups


class Selected(NamedTuple):
    """`source` has only the rows that have a response. `sizes` is (parts, classes or 1)."""

    source: Source
    selection: Selection
    inventory: Inventory
    sizes: NDArray[Any]


class _Census(NamedTuple):
    labels: Counter[str]
    decimal: str | None
    notes: Sequence[str]


def select(source: Source, choices: Choices) -> Selected:
    """Choose the rows and the columns, and learn how they are read, in a few passes."""
    source = source.changed(partial(Table.without, words=choices.gap_words))
    sample, first = source.sample, source.parts[0].path
    with naming(first):
        name = response_column(sample, choices)
    source = source.written_alike(None, sample.encoding)
    count = partial(_census, None if choices.target else name)
    census = source.gather(count, "counting the labels in", [name])
    decimal = commonest([part.decimal for part in census]) or sample.decimal
    source = source.written_alike(decimal, sample.encoding)
    notes = [*source.notes, *source.by_file([part.notes for part in census])]

    if choices.target:
        response, others, target_notes = _targets(source, name, choices)
        notes += target_notes
    else:
        with naming(first):
            classes = Classes.choose(sum((p.labels for p in census), Counter()), choices.classes)
            classes.require_trainable(f"Column {name!r}")
        response, others = Response(name, classes), classes.others
        notes += classes.notes
    with naming(first):
        roles = choose_roles(sample, name, response.classes, choices)

    source = source.changed(response.where_known)
    stated = {sample.header.find(feature): own for feature, own in choices.errors.items()}
    known = Schema(
        errors=stated, gap_words=choices.gap_words, decimal=decimal, encoding=sample.encoding
    )
    gather = partial(source.gather, doing="measuring", columns=roles.read)
    found = survey(gather, len(source.parts), roles.pairing, known, roles.text, choices.missing)
    rows, tally, reader = sum(found.lengths), found.tally, found.reader

    features = reader.pairing.features
    empty = [feature for feature in features if tally.missing_values[feature] == rows]
    if len(empty) == len(features):
        raise InputError(f"{first}: There is no value in {listed(empty, 'or')}.")
    for feature in empty:
        del tally.missing_values[feature]
    filled = [feature for feature in features if feature not in empty]
    reader = replace(reader, pairing=reader.pairing.narrowed(filled, reader.missing_errors))
    inventory = Inventory(
        rows=rows,
        classes=response.classes,
        features=list(reader.names),
        uncertain=list(reader.missing_errors),
        response=name,
        rows_left_out=others,
        left_out=roles.left_out | dict.fromkeys(empty, "empty"),
        largest_errors=reader.missing_errors,
        tally=tally,
        schema=_with_target(reader.schema, response),
        notes=[*notes, *roles.notes, *found.notes],
    )
    sizes = np.array(found.lengths)[:, None]
    if response.classes:
        sizes = np.array([replace(response.classes, tally=part.labels).counts for part in census])
    return Selected(source, Selection(response, roles, reader), inventory, sizes)


def _census(label: str | None, table: Table) -> _Census:
    return _Census(tally_of(table.text(label)) if label else Counter(), table.decimal, table.notes)


def _targets(
    source: Source, name: str, choices: Choices
) -> tuple[Response, dict[str, int], list[str]]:
    """The response, how many rows lack it, and notes. Its stand-ins are gaps too."""
    gather = partial(source.gather, doing="measuring the target in", columns=[name])
    found = survey(gather, len(source.parts), Pairing((name,)), Schema(), (), choices.missing)
    if (gaps := found.tally.missing_values[name]) == sum(found.lengths):
        raise InputError(f"Column {name!r} holds no number to predict.")
    return (
        Response(name, None, found.reader),
        {"": gaps} if gaps else {},
        [*about_stand_ins(found.tally.stand_ins), *found.notes],
    )


def _with_target(schema: Schema, response: Response) -> Schema:
    """`predict` reads the true targets as training did."""
    if response.reader is None:
        return schema
    own = response.reader.schema
    return replace(
        schema,
        stand_ins={**schema.stand_ins, **own.stand_ins},
        ranges={**schema.ranges, **own.ranges},
        units={**schema.units, **own.units},
    )
