"""Learn how a table is to be read: its stand-ins, its categories and its missing errors.

That takes one pass, or two if it has any of the first two. A pass gives a small result for each
part, so the table may be of any size.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.tables import stand_ins
from svmqp.data.tables.pairing import Pairing
from svmqp.data.tables.reading import Reader, Tally
from svmqp.data.tables.schema import Schema
from svmqp.data.tables.spellings import looks_like_an_error
from svmqp.data.tables.table import Table
from svmqp.display.words import counted, joined, listed
from svmqp.errors import InputError

# Given a function of a table, the list of its results on each part.
Gather: TypeAlias = Callable[[Callable[[Table], Any]], Sequence[Any]]

# Text with more values than this is a name or a date, and would swamp the other features.
MAX_CATEGORIES = 200
# The quartile of the errors and the spread of the values are taken from about this many rows.
_SAMPLE_ROWS = 20_000
# Measured values scatter by at least their errors. So a typical error of a few times their spread
# is in the wrong unit, and a single one of ten times is likely a mistake or a stand-in.
_TYPICAL_ERROR_SPREADS, _LARGEST_ERROR_SPREADS = 3, 10
# The largest error grows with the number of rows, by chance alone. So one from outside the sample
# must also be this many times the sample's largest. Log-normal errors of scatter 1 reach about 5
# times in 25 million rows.
_PAST_THE_SAMPLE = 10
_STATE_THEM = "--missing (in Python, missing=)"


@dataclass(frozen=True)
class Survey:
    """The reader, what it meets in the whole table, and what the user should be told of that."""

    reader: Reader
    lengths: list[int]
    tally: Tally
    notes: list[str]


class _Ends(NamedTuple):
    """Of one part: the counts of each numeric column's extreme values, and each text's values."""

    numbers: dict[str, Counter[float]]
    texts: dict[str, list[str]]
    units: Mapping[str, str]
    summary: _Summary | None  # of the cells as they stand, which holds if none is a stand-in


class _Summary(NamedTuple):
    rows: int
    tally: Tally
    largest: dict[str, float]
    sample: dict[str, Array]  # of each feature that has errors: its values and theirs, (2, rows)


def survey(
    gather: Gather,
    parts: int,
    pairing: Pairing,
    schema: Schema,
    text: Collection[str] = (),
    missing: Sequence[float] | None = None,
) -> Survey:
    """`schema` has what is known already. `text` columns are one-hot coded.

    `missing` states the stand-ins of every column, in place of looking for them.
    """
    numeric = [name for name in pairing.columns if name not in text]
    rows = _SAMPLE_ROWS // parts + 1
    # The first pass also summarises the cells as they stand, in the hope that no second is needed.
    summarise = None if text or missing else partial(_summary, Reader(pairing, schema), rows)
    searched = numeric if missing is None else []
    ends = gather(partial(_ends, schema.gap_words, searched, text, summarise))
    counts: dict[str, Counter[float]] = defaultdict(Counter)
    for part in ends:
        for name, found in part.numbers.items():
            counts[name].update(found)
    verdicts = stand_ins.judge(counts)
    marks = {name: verdict.stand_ins for name, verdict in verdicts.items() if verdict.stand_ins}
    units = {name: unit for part in ends[::-1] for name, unit in part.units.items()}
    schema = replace(
        schema,
        stand_ins=dict.fromkeys(numeric, tuple(missing)) if missing else marks,
        ranges={name: verdict.range for name, verdict in verdicts.items() if verdict.range},
        categories={name: _categories(name, ends) for name in text},
        units={name: units[name] for name in pairing.features if name in units},
    )

    summaries: Sequence[Any] = [part.summary for part in ends]
    if marks or not all(summaries) or any(part.units != ends[0].units for part in ends):
        summaries = gather(partial(_summary, Reader(pairing, schema), rows))
    tally = sum((part.tally for part in summaries), Tally())
    largest = {name: max(part.largest[name] for part in summaries) for name in pairing.errors}
    sample = {name: np.hstack([part.sample[name] for part in summaries]) for name in largest}
    sizes = {
        name: stand_ins.largest_ordinary(np.append(sample[name][1], size))
        for name, size in largest.items()
        if size
    }
    tally = replace(tally, missing_errors=Counter({n: tally.missing_errors[n] for n in sizes}))
    notes = [*_about_doubtful(verdicts), *_about_large_errors(sample, largest)]
    reader = Reader(pairing.narrowed(pairing.features, sizes), schema, sizes)
    tally += Tally()  # adding drops the counts of 0
    return Survey(reader, [part.rows for part in summaries], tally, notes)


def about_stand_ins(counts: Mapping[tuple[str, float], int]) -> Iterator[str]:
    found = [
        f"{mark:.10g} in {name!r} ({counted(count, 'cell')})"
        for (name, mark), count in counts.items()
    ]
    if found:
        yield (
            f"Read as stand-ins for a gap: {joined(found)}. "
            f"If these are real values, state the stand-ins, or none, with {_STATE_THEM}."
        )


def about_unpaired(names: Sequence[str], features: Collection[str]) -> Iterator[str]:
    """Of columns that are nobody's errors, those whose names look as if they were."""
    strays = [name for name in names if looks_like_an_error(name)]
    remedy = "To pair one with its value, use --errors VALUE=COLUMN (in Python, errors=)."
    if used := [name for name in strays if name in features]:
        yield f"Used as features, and not as errors: {listed(used)}. {remedy}"
    if unused := [name for name in strays if name not in features]:
        yield f"Not used, though named like errors: {listed(unused)}. {remedy}"


def _about_doubtful(verdicts: Mapping[str, stand_ins.Verdict]) -> Iterator[str]:
    found = [f"{v:.10g} in {name!r}" for name, each in verdicts.items() for v in each.doubtful]
    if found:
        yield (
            f"Kept as real values, though they stand apart: {joined(found)}. "
            f"If they stand for gaps, state that with {_STATE_THEM}."
        )


def _about_large_errors(sample: Mapping[str, Array], largest: Mapping[str, float]) -> Iterator[str]:
    typical, single = [], []
    for name, (values, errors) in sample.items():
        values, errors = values[~np.isnan(values)], errors[errors > 0]
        if not len(errors) or not (spread := float(np.std(values))):
            continue
        limit, sampled = _LARGEST_ERROR_SPREADS * spread, errors.max()
        if (median := np.median(errors)) > _TYPICAL_ERROR_SPREADS * spread:
            typical.append(f"{name!r} ({median:.3g} against {spread:.3g})")
        elif sampled > limit or largest[name] > max(limit, _PAST_THE_SAMPLE * sampled):
            single.append(f"{name!r} ({largest[name]:.3g} against {spread:.3g})")
    if typical:
        yield (
            f"The typical error dwarfs the spread of the values in {joined(typical)}. "
            "Check that the errors are in the values' unit."
        )
    if single:
        yield f"The largest error dwarfs the spread of the values in {joined(single)}."


def _ends(
    words: Sequence[str],
    numeric: Sequence[str],
    text: Collection[str],
    summarise: Any,
    table: Table,
) -> _Ends:
    table = table.without(words)
    numbers = {name: stand_ins.ends(values) for name, values in table.numbers(numeric).items()}
    # One value too many is enough to refuse the column, and one more may be the empty one.
    texts = {n: table.text(n).drop_null().unique()[: MAX_CATEGORIES + 2].to_pylist() for n in text}
    with suppress(InputError):  # a negative error, say, may yet prove to be a stand-in
        return _Ends(numbers, texts, table.units, summarise and summarise(table))
    return _Ends(numbers, texts, table.units, None)


def _categories(name: str, ends: Sequence[_Ends]) -> tuple[str, ...]:
    values = {value for part in ends for value in part.texts[name]} - {""}
    if not 0 < len(values) <= MAX_CATEGORIES:
        raise InputError(
            f"Column {name!r} is text, so each of its values would become a feature, and it has "
            f"{f'more than {MAX_CATEGORIES}' if values else 'none'}. Leave it out."
        )
    return tuple(sorted(values))


def _summary(reader: Reader, most: int, table: Table) -> _Summary:
    values, deviations, tally = reader.columns(table)
    rows = np.linspace(0, len(table) - 1, min(len(table), most)).round().astype(int)
    largest = {name: float(np.fmax.reduce(std, initial=0)) for name, std in deviations.items()}
    sample = {name: np.array([values[name][rows], std[rows]]) for name, std in deviations.items()}
    return _Summary(len(table), tally, largest, sample)
