"""Fit a table's schema in one pass, and count what reading by it meets in another.

A pass gives a small result for each part, so the table may be of any size.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.tables import stand_ins
from svmqp.data.tables.errors import largest_ordinary
from svmqp.data.tables.notes import about_kept
from svmqp.data.tables.pairing import Pairing
from svmqp.data.tables.reading import Reader, Tally
from svmqp.data.tables.schema import Schema
from svmqp.data.tables.table import Table
from svmqp.display.words import joined
from svmqp.errors import InputError

# Given a function of a table, the list of its results on each part.
Gather: TypeAlias = Callable[[Callable[[Table], Any]], Sequence[Any]]

# Text with more values than this is a name or a date, and would swamp the other features.
MAX_CATEGORIES = 200
# A table is judged by about this many rows, from all its parts.
SAMPLE_ROWS = 20_000
# Measured values scatter by at least their errors. So a typical error of a few times their spread
# is in the wrong unit.
_TYPICAL_ERROR_SPREADS = 3


class Survey(NamedTuple):
    """The reader, each part's rows, what reading meets, and what the user should be told."""

    reader: Reader
    lengths: list[int]
    tally: Tally
    notes: list[str]


def fit_schema(
    gather: Gather,
    known: Schema,
    columns: Sequence[str],
    text: Collection[str],
    missing: Sequence[float] | None,
) -> tuple[Schema, list[str]]:
    """`known`, with the stand-ins, categories and units of these columns; and notes.

    `text` columns are one-hot coded. `missing` states the stand-ins, in place of looking for them.
    """
    numeric = [name for name in columns if name not in text]
    searched = numeric if missing is None else []
    values, stated = zip(*gather(partial(_values, known, searched, text)), strict=True)
    seen = {name: set().union(*(part[name] for part in values)) for name in values[0]}
    marks = {} if missing is None else dict.fromkeys(numeric, tuple(missing))
    kept = []
    for name in searched:
        gaps, doubtful = stand_ins.judge(seen[name])
        kept += [(name, mark) for mark in doubtful]
        if gaps:
            marks[name] = (*gaps, *stand_ins.INFINITIES)
    units = {name: part[name] for part in stated[::-1] for name in columns if name in part}
    schema = replace(
        known,
        stand_ins={**known.stand_ins, **marks},
        categories={name: _categories(name, seen[name] - {""}) for name in text},
        units={**known.units, **units},
    )
    return schema, list(about_kept(kept))


def survey(
    gather: Gather,
    parts: int,
    pairing: Pairing,
    known: Schema,
    text: Collection[str],
    missing: Sequence[float] | None,
) -> Survey:
    """A feature whose error columns are empty, or all 0, is exact."""
    schema, notes = fit_schema(gather, known, pairing.columns, text, missing)
    unfilled = Reader(pairing, schema, dict.fromkeys(pairing.errors, np.nan))
    measure = partial(_measure, unfilled, SAMPLE_ROWS // parts + 1)
    lengths, tallies, samples = zip(*gather(measure), strict=True)
    pooled = {name: np.hstack([part[name] for part in samples]) for name in pairing.errors}
    sample = {name: rows for name, rows in pooled.items() if rows.size}
    sizes = {name: largest_ordinary(errors) for name, (_, errors) in sample.items()}
    tally = sum(tallies, Tally())
    tally = replace(tally, missing_errors=+Counter({n: tally.missing_errors[n] for n in sizes}))
    reader = Reader(pairing.without((), pooled.keys() - sizes), schema, sizes)
    return Survey(reader, list(lengths), tally, [*notes, *_about_large_errors(sample)])


def _values(
    schema: Schema, numeric: Sequence[str], text: Collection[str], table: Table
) -> tuple[dict[str, set[Any]], Mapping[str, str]]:
    """Of one part: each numeric column's ends and each text column's values; and the units."""
    table = schema.prepared(table)
    found = {name: stand_ins.ends(values) for name, values in table.numbers(numeric).items()}
    for name in text:
        # One value too many is enough to refuse the column, and one more may be the empty one.
        found[name] = set(table.text(name).drop_null().unique()[: MAX_CATEGORIES + 2].to_pylist())
    return found, table.units


def _categories(name: str, values: set[str]) -> tuple[str, ...]:
    if not 0 < len(values) <= MAX_CATEGORIES:
        raise InputError(
            f"Column {name!r} is text, so each of its values would become a feature, and it has "
            f"{f'more than {MAX_CATEGORIES}' if values else 'none'}. Leave it out."
        )
    return tuple(sorted(values))


def _measure(reader: Reader, most: int, table: Table) -> tuple[int, Tally, dict[str, Array]]:
    """Of one part: its rows, its tally, and some values that have errors, with those: (2, rows)."""
    values, deviations, _, tally = reader.columns(table)
    sample = {}
    for name, std in deviations.items():
        rows = np.flatnonzero(std > 0)
        if len(rows) > most:
            rows = np.append(rows[:: len(rows) // most], np.nanargmax(std))
        sample[name] = np.array([values[name][rows], std[rows]])
    return len(table), tally, sample


def _about_large_errors(sample: Mapping[str, Array]) -> Iterator[str]:
    large = []
    for name, (values, errors) in sample.items():
        typical = np.median(errors)
        spread = np.std(values)
        if typical > _TYPICAL_ERROR_SPREADS * spread > 0:
            large.append(f"{name!r} ({typical:.3g} against {spread:.3g})")
    if large:
        yield (
            f"The typical error dwarfs the spread of the values in {joined(large)}. "
            "Check that the errors are in the values' unit."
        )
