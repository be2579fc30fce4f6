"""Choose a table's rows and columns, and learn how they are read, in a few passes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from svmqp.data.arrays import Indices
from svmqp.data.examples import Examples
from svmqp.data.tables.from_frame import stated_gaps
from svmqp.data.tables.reading import Reader, Tally
from svmqp.data.tables.schema import Schema
from svmqp.data.tables.survey import Survey, survey
from svmqp.data.tables.table import Table
from svmqp.display.words import listed
from svmqp.errors import InputError
from svmqp.io.classes import Classes, class_codes, tally_of
from svmqp.io.dataset import Dataset, Inventory, end_to_end, on_dask
from svmqp.io.formats.content import naming
from svmqp.io.roles import Choices, Roles, choose_roles, response_column
from svmqp.io.source import Source


def select(source: Source, choices: Choices) -> Dataset:
    """The label or target is read first, so that a row without one plays no part in the rest."""
    missing, words = stated_gaps(choices.missing)
    source = source.changed(partial(Table.without, words=words))
    sample = source.sample
    source = source.changed(partial(Table.assuming, decimal=sample.decimal))
    first = source.parts[0].path
    with naming(first):
        name = response_column(sample, choices)
    census = partial(_census, None if choices.target else name)
    labels, remarks, code_pages = zip(*source.reading([name]).gather(census), strict=True)
    if len(pages := sorted(set(code_pages) - {None})) > 1:
        raise InputError(
            f"The text could be in {listed(pages, 'or')}. State which with --encoding."
        )
    with naming(first):
        classes = None
        if not choices.target:
            classes = Classes.choose(sum(labels, Counter()), choices.classes, f"Column {name!r}")
        roles = choose_roles(sample, name, classes, choices)

    schema = Schema(errors=roles.stated_errors, gap_words=words, decimal=sample.decimal)
    if classes:
        target = Survey(Reader(roles.target, schema), [], Tally(), classes.notes)
        source = source.changed(partial(_of_classes, name, classes, range(len(classes.names))))
    else:
        gather = source.reading(roles.target.columns).gather
        target = survey(gather, len(source.parts), roles.target, schema, (), missing)
        if target.tally.missing_values[name] == sum(target.lengths):
            raise InputError(f"Column {name!r} holds no number to predict.")
        source = source.changed(target.reader.where_measured)

    source = source.reading(roles.read)
    schema = target.reader.schema
    found = survey(source.gather, len(source.parts), roles.pairing, schema, roles.text, missing)
    rows = sum(found.lengths)
    gaps = found.tally.missing_values
    empty = [feature for feature in gaps if gaps[feature] == rows]
    reader = replace(found.reader, pairing=found.reader.pairing.without(empty))
    if not reader.names:
        raise InputError(f"{first}: There is no value in {listed(empty, 'or')}.")
    if all(map(gaps.get, reader.names)):  # a row may lack them all
        source = source.changed(reader.where_measured)
    read = partial(_examples, roles, classes, target.reader, reader)
    examples = source.changed(read, hold=source.has_room(rows * len(roles.read)))

    sizes = np.array(examples.gather(partial(_sizes, classes), "counting"))
    featureless = rows - int(sizes.sum())
    inventory = Inventory(
        rows=rows - featureless,
        classes=classes and replace(classes, counts=sizes.sum(axis=0).tolist()),
        features=reader.names,
        uncertain=list(reader.missing_errors),
        response=name,
        rows_left_out=+Counter(classes.others if classes else {"": sum(target.lengths) - rows}),
        featureless_rows=featureless,
        target_errors=list(target.reader.pairing.errors.get(name, ())),
        left_out=roles.left_out | dict.fromkeys(empty, "empty"),
        largest_errors=reader.missing_errors,
        tally=replace(
            found.tally,
            missing_values=+Counter({each: gaps[each] - featureless for each in reader.names}),
            stand_ins=target.tally.stand_ins + found.tally.stand_ins,
        ),
        schema=reader.schema,
        notes=[*source.notes, *source.by_file(remarks), *target.notes, *roles.notes, *found.notes],
    )
    if examples.held:
        whole = end_to_end([part.load() for part in examples.parts])
        groups = pd.factorize(whole.groups)[0] if roles.groups else None
        return Dataset(replace(whole, groups=groups), inventory)

    def parts(codes: Sequence[int]) -> Source:
        """Other classes' rows go first, which spares reading their features."""
        chosen = source.changed(partial(_of_classes, name, classes, codes)) if classes else source
        return chosen.changed(read)

    correlated = bool(reader.pairing.correlations)
    lazy = on_dask(inventory, examples.tasks(), sizes.sum(axis=1), correlated, bool(roles.weights))
    return Dataset(lazy, inventory, parts, sizes)


def _census(label: str | None, table: Table) -> tuple[Counter[str], Sequence[str], str | None]:
    """A part's rows by label, its notes and its code page."""
    return tally_of(table.text(label)) if label else Counter(), table.notes, table.code_page


def _of_classes(label: str, classes: Classes, codes: Sequence[int], table: Table) -> Table:
    return table[np.isin(class_codes(classes.names, table.text(label)), codes)]


def _examples(
    roles: Roles, classes: Classes | None, target: Reader, reader: Reader, table: Table
) -> Examples:
    weights = groups = y_std = y_corr = None
    if roles.weights:
        weights = table.numbers([roles.weights])[roles.weights]
        bad = ~(np.isfinite(weights) & (weights >= 0))
        table.refuse(roles.weights, bad, "is not a weight", "Give every row one of 0 or more.")
    if roles.groups:
        groups = table.text(roles.groups).fill_null("").to_numpy()
        table.refuse(roles.groups, groups == "", "is not a group", "Give every row one.")
    y: Any
    if classes:
        y = class_codes(classes.names, table.text(roles.response))
    else:
        values, deviations, correlations, _ = target.columns(table)
        y = values[roles.response]
        y_std = deviations.get(roles.response)
        if each := [
            np.outer(rho, np.isin(reader.names, pair)) for pair, rho in correlations.items()
        ]:
            y_corr = sum(each)
    return Examples(reader.rows(table), y, weights, groups, table.rows, y_std, y_corr)


def _sizes(classes: Classes | None, rows: Examples) -> Indices | list[int]:
    """How many rows each class has. A regression's count as one class."""
    return np.bincount(rows.y, minlength=len(classes.names)) if classes else [len(rows)]
