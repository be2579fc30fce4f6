"""Read a new table as a model's training table was read."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from svmqp.data.tables.notes import about_kept, about_stand_ins
from svmqp.data.tables.pairing import Header, pair_columns
from svmqp.data.tables.reading import Reader, Tally
from svmqp.data.tables.schema import Schema
from svmqp.data.tables.spellings import split_unit
from svmqp.display.words import counted, joined, listed
from svmqp.errors import InputError


def reader_as_trained(
    header: Header,
    names: Sequence[str],
    largest_errors: Mapping[str, float],
    schema: Schema,
    needs_errors: bool,
) -> tuple[Reader, list[str]]:
    """The reader of the features `names`, and those that had errors in training and have none now.

    `largest_errors` has the features that had errors. If any did, the others stay exact.
    """
    trained = schema.columns_of(names)
    if absent := [name for name in trained if not header.in_any_unit(name)]:
        raise InputError(f"The model needs {listed(absent)}, and there is no such column.")
    now = {name: header.find_in_any_unit(name) for name in trained}
    # With no errors in training any may be given now, unless its column is itself a feature.
    barred = trained if largest_errors else pair_columns(Header(trained), trained, {}).errors
    exact = [now[name] for name in (*barred, *schema.categories) if name not in largest_errors]
    errors: dict[str, Sequence[str]] = dict.fromkeys(exact, ())
    for name, own in schema.errors.items():
        if name in now and all(map(header.in_any_unit, own)):
            errors[now[name]] = list(map(header.find_in_any_unit, own))
    pairing = pair_columns(header, list(now.values()), errors)
    bare = [name for name in largest_errors if now[name] not in pairing.errors]
    if bare and needs_errors:
        raise InputError(
            f"The model needs the errors of {listed(bare)}: they change its predictions. "
            "Add their columns."
        )
    renamed = [name for name in trained if not header.candidates(name)]
    units = {name: split_unit(name)[1] for name in renamed} | dict(schema.units)
    schema = replace(schema, units=units).renamed(header.in_any_unit)
    sizes = {now[name]: size for name, size in largest_errors.items()}
    named_units = {now[name]: split_unit(now[name])[1] for name in renamed}
    return Reader(pairing, schema, sizes, named_units), bare


def about_new_rows(tally: Tally) -> Iterator[str]:
    """Notes on what new rows have that training's may not have had."""
    yield from about_stand_ins({at: n for at, n in tally.stand_ins.items() if math.isinf(at[1])})
    if tally.converted:
        yield f"Converted to the unit that training had: {listed(tally.converted)}."
    yield from about_kept(tally.kept)
    if unseen := [f"{name!r} ({counted(n, 'row')})" for name, n in tally.unseen.items() if n]:
        yield f"Values that training never saw count as none of the known ones: {joined(unseen)}."
