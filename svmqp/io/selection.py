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
from svmqp.data.tables.pairing import stated_errors
from svmqp.data.tables.reading import Reader, Tally
from svmqp.data.tables.schema import Schema
from svmqp.data.tables.survey import survey
from svmqp.data.tables.table import Table
from svmqp.display.words import counted, joined, listed, tallied
from svmqp.errors import InputError
from svmqp.io.classes import Classes, tally_of
from svmqp.io.formats.content import naming
from svmqp.io.roles import Choices, Roles, choose_roles, response_column
from svmqp.io.source import Source


@dataclass(frozen=True, kw_only=True)
class Inventory:
    """What is used of a file. A regression has no `classes`, and a sparse file no `response`."""

    rows: int
    classes: Classes | None
    features: Sequence[str]
    uncertain: Sequence[str] = ()
    response: str | None = None
    rows_left_out: Mapping[str, int] = field(default_factory=dict)  # by label; "" for none
    featureless_rows: int = 0  # which are left out too
    target_errors: Sequence[str] = ()  # their columns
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
        if self.featureless_rows:
            yield "left out", f"{counted(self.featureless_rows, 'row')} with none of the features"
        if others:
            rows = counted(sum(others.values()), "row")
            yield "left out", f"{rows} by --classes: {tallied(others)}"
        for reason in dict.fromkeys(self.left_out.values()):
            columns = (name for name, own in self.left_out.items() if own == reason)
            yield "left out", f"{reason}: {joined(columns)}"
        if tally.stand_ins:
            cells = {f"{mark:.10g} in {name}": n for (name, mark), n in tally.stand_ins.items()}
            yield (
                "sentinels",
                f"read as missing (--missing states others, or none): {tallied(cells)}",
            )
        if gaps := tally.missing_values:
            values = counted(gaps.total(), "missing value")
            yield "filled", f"{values}, estimated from the data: {tallied(gaps)}"
        if gaps := tally.missing_errors:
            errors = counted(gaps.total(), "missing error")
            sizes = {f"{self.largest_errors[name]:.3g} in {name}": n for name, n in gaps.items()}
            yield "filled", f"{errors}, with the largest error short of outliers: {tallied(sizes)}"


@dataclass(frozen=True)
class Response:
    """The column that is to be predicted: `classes`, or else numbers that `reader` reads."""

    name: str
    classes: Classes | None
    reader: Reader

    def values(self, table: Table) -> NDArray[Any]:
        if self.classes:
            return self.classes.codes(table.text(self.name))
        return self.reader.columns(table)[0][self.name]

    def errors(self, table: Table, features: Sequence[str]) -> tuple[Array | None, Array | None]:
        """The `y_std` and the `y_corr` of `Examples`."""
        if not (largest := self.reader.missing_errors.get(self.name)):
            return None, None
        y_std = np.nan_to_num(self.reader.columns(table)[1][self.name], nan=largest)
        each = [
            np.outer(rho, np.isin(features, pair)) for pair, rho in self.reader.correlations(table)
        ]
        return y_std, np.sum(each, axis=0) if each else None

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
        data, response = self.reader.rows(table), self.response.values(table)
        errors = self.response.errors(table, self.reader.names)
        return Examples(
            data, response, self._weights(table), self._groups(table), table.rows, *errors
        )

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


def select(source: Source, choices: Choices) -> Selected:
    """Choose the rows and the columns, and learn how they are read, in a few passes."""
    source = source.changed(partial(Table.without, words=choices.gap_words))
    sample, first = source.sample, source.parts[0].path
    with naming(first):
        name = response_column(sample, choices)
        errors = stated_errors(sample.header, choices.errors)
    schema = Schema(errors=errors, gap_words=choices.gap_words, decimal=sample.decimal)
    source = source.changed(partial(Table.assuming, decimal=sample.decimal))
    census, doing = partial(_census, None if choices.target else name), f"looking at {name!r} in"
    labels, remarks, encodings = zip(*source.gather(census, doing, [name]), strict=True)
    if len(pages := sorted(set(encodings) - {None})) > 1:
        raise InputError(
            f"The text could be in {listed(pages, 'or')}. State which with --encoding."
        )
    counts: Counter[str] = sum(labels, Counter())

    with naming(first):
        classes = None if choices.target else Classes.choose(counts, choices.classes)
        if classes:
            classes.require_trainable(f"Column {name!r}")
        roles = choose_roles(sample, name, classes, choices)
    gather = partial(source.gather, doing=doing, columns=roles.target.columns)
    if classes:
        own, notes = Reader(roles.target, schema), list(classes.notes)
    else:
        own, _, _, notes = survey(
            gather, len(source.parts), roles.target, schema, (), choices.missing
        )
        schema = own.schema
        if choices.missing is None and name in schema.stand_ins:
            marks = joined(f"{mark:.10g}" for mark in schema.stand_ins[name] if np.isfinite(mark))
            notes.append(
                f"{marks} in {name!r} was read as missing. --missing states others, or none."
            )

    response = Response(name, classes, own)
    source = source.changed(response.where_known)
    gather = partial(source.gather, doing="measuring", columns=roles.read)
    found = survey(gather, len(source.parts), roles.pairing, schema, roles.text, choices.missing)
    rows, tally = sum(found.lengths), found.tally
    if not rows:
        raise InputError(f"Column {name!r} holds no number to predict.")
    empty = [feature for feature, gaps in tally.missing_values.items() if gaps == rows]
    reader = replace(found.reader, pairing=found.reader.pairing.without(empty))
    if not reader.names:
        raise InputError(f"{first}: There is no value in {listed(empty, 'or')}.")
    for feature in empty:
        del tally.missing_values[feature]
    unknown = classes.others if classes else dict(counts - Counter({"": rows}))
    lengths = found.lengths
    if all(tally.missing_values[feature] for feature in reader.names):  # a row may lack them all
        source = source.changed(reader.where_measured)
        labels, _, _ = zip(*source.gather(census, "counting", roles.read), strict=True)
        lengths = [part.total() for part in labels]
        classes = classes and replace(classes, tally=sum(labels, Counter()))
    featureless = rows - sum(lengths)
    tally = replace(
        tally,
        missing_values=tally.missing_values - Counter(dict.fromkeys(reader.names, featureless)),
    )
    inventory = Inventory(
        rows=sum(lengths),
        classes=classes,
        features=list(reader.names),
        uncertain=list(reader.missing_errors),
        response=name,
        rows_left_out=unknown,
        featureless_rows=featureless,
        target_errors=list(own.pairing.errors.get(name, ())),
        left_out=roles.left_out | dict.fromkeys(empty, "empty"),
        largest_errors=reader.missing_errors,
        tally=tally,
        schema=reader.schema,
        notes=[*source.notes, *source.by_file(remarks), *notes, *roles.notes, *found.notes],
    )
    sizes = np.array(lengths)[:, None]
    if classes:
        sizes = np.array([replace(classes, tally=part).counts for part in labels])
    return Selected(source, Selection(response, roles, reader), inventory, sizes)


def _census(label: str | None, table: Table) -> tuple[Counter[str], Sequence[str], str | None]:
    """A part's rows by label, its notes and its code page. A regression's rows count under ""."""
    labels = tally_of(table.text(label)) if label else Counter({"": len(table)})
    return labels, table.notes, table.encoding
