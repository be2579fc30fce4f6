"""Read a new table as a model's training table was read."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from svmqp.data.tables.pairing import Header, pair_columns
from svmqp.data.tables.reading import Reader, Tally
from svmqp.data.tables.schema import Schema
from svmqp.data.tables.survey import about_stand_ins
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
    columns = schema.columns_of(names)
    if absent := [name for name in columns if not header.candidates(name)]:
        raise InputError(f"The model needs {listed(absent)}, and there is no such column.")
    # With no errors in training any may be given now, unless its column is itself a feature.
    barred: Collection[str] = columns if largest_errors else pair_columns(columns, columns).errors
    exact = {name: None for name in (*barred, *schema.categories) if name not in largest_errors}
    stated = {
        name: own
        for name, own in schema.errors.items()
        if name in columns and all(map(header.candidates, own))
    }
    pairing = pair_columns(header.names, columns, exact | stated)
    bare = [name for name in largest_errors if header.find(name) not in pairing.errors]
    if bare and needs_errors:
        raise InputError(
            f"The model needs the errors of {listed(bare)}: they change its predictions. "
            "Add their columns."
        )
    sizes = {header.find(name): size for name, size in largest_errors.items()}
    return Reader(pairing, schema.renamed(header.candidates), sizes), bare


def about_new_rows(tally: Tally, schema: Schema) -> Iterator[str]:
    """Notes on the stand-ins and the categories that new rows have, and training's did not."""
    known = {mark for marks in schema.stand_ins.values() for mark in marks}
    new = {cells: count for cells, count in tally.stand_ins.items() if cells[1] not in known}
    yield from about_stand_ins(new)
    if unseen := [f"{name!r} ({counted(n, 'row')})" for name, n in tally.unseen.items() if n]:
        yield f"Values that training never saw count as none of the known ones: {joined(unseen)}."
