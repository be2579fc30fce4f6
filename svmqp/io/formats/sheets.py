"""Choose among the tables of one file."""

from collections.abc import Mapping

from svmqp.data.tables.spellings import folded
from svmqp.display.words import listed
from svmqp.errors import InputError


def choose_sheet(sizes: Mapping[str, int], sheet: str | None) -> tuple[str, list[str]]:
    """The table named `sheet`, or else the largest, with a note if there was a choice."""
    if not sizes:
        raise InputError("The file holds no table.")
    names = [name for name in sizes if not sheet or folded(name) == folded(sheet)]
    if not names:
        raise InputError(f"There is no sheet {sheet!r}; the file has {listed(sizes)}.")
    name = max(names, key=sizes.__getitem__)
    note = f"Table {name!r} is the largest visible one, and was read; --sheet picks another."
    return name, [note] if names[1:] else []
