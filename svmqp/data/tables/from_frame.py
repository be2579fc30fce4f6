"""Decide how a caller's data frame is read. The frame may be in memory, or in parts on Dask."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from svmqp.data.tables.notes import about_errors, about_stand_ins
from svmqp.data.tables.numerals import as_number
from svmqp.data.tables.pairing import pair_columns, several, stated_errors
from svmqp.data.tables.schema import Schema
from svmqp.data.tables.survey import Survey, survey
from svmqp.data.tables.table import Table
from svmqp.display.words import joined
from svmqp.errors import InputError, warn


def survey_frame(
    table: Table,
    features: Any = None,
    errors: Mapping[Any, Any] | None = None,
    missing: Any = None,
    gather: Callable[..., Sequence[Any]] | None = None,
    parts: int = 1,
) -> Survey:
    """See `Gaussians.from_frame`.

    With `gather(function, columns)`, which lists `function` of each part, `table` is only a sample.
    """
    missing, words = stated_gaps(missing)
    table = table.without(words)
    header = table.header
    stated = stated_errors(header, errors)
    values = header.values(set().union(*stated.values()))
    chosen = values if features is None else list(map(str, several(features)))
    pairing = pair_columns(header, chosen, stated)
    text = [f for f in pairing.features if f not in pairing.errors and not table.is_numeric(f)]
    if features is None:
        pairing = pairing.without(text)
        text = []
    if not pairing.features:
        raise InputError("The frame has no numeric column to use as a feature.")
    passes = partial(gather, columns=pairing.columns) if gather else lambda read: [read(table)]
    found = survey(passes, parts, pairing, Schema(errors=stated, gap_words=words), text, missing)
    sizes = found.reader.missing_errors
    counts = found.tally.missing_errors
    if missing is None:
        warn(about_stand_ins(found.tally.stand_ins))
    warn(found.notes)
    warn(about_errors(header, pairing, stated))
    if filled := joined(f"{n:,} in {name!r} to {sizes[name]:.3g}" for name, n in counts.items()):
        warn([f"Missing errors were set: {filled}."])
    return found


def stated_gaps(missing: Any) -> tuple[list[float] | None, tuple[str, ...]]:
    """The numbers and the words that stand for a gap. With words alone, numbers are looked for."""
    marks = [str(mark).strip() for mark in several(missing)]
    words = tuple(mark for mark in marks if as_number(mark) is None)
    numbers = [number for number in map(as_number, marks) if number is not None]
    return None if missing is None or (words and not numbers) else numbers, words
