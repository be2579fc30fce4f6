"""Counts and lists in plain English."""

from collections.abc import Iterable, Mapping
from typing import Any

# Enough of a bad cell to find it by.
_EXCERPT_CHARACTERS = 40
# A message names this many rows or columns, and counts the rest.
MOST_NAMED = 12


def counted(count: int, noun: str) -> str:
    """1 row, 2,000 rows."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def excerpt(cell: Any) -> str:
    """The start of a cell's text, in quotes."""
    return repr(str(cell)[:_EXCERPT_CHARACTERS])


def listed(names: Iterable[Any], conjunction: str = "and", most: int = MOST_NAMED) -> str:
    """'a', 'b' and 'c'."""
    shown = [repr(name) for name in names]
    if len(shown) > most:
        shown[most - 1 :] = [f"{len(shown) - most + 1:,} more"]
    return f" {conjunction} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def joined(texts: Iterable[str], most: int = 40) -> str:
    """a, b, c and 7 more."""
    shown = list(texts)
    return ", ".join(shown[:most]) + f" and {len(shown) - most:,} more" * (len(shown) > most)


def tallied(counts: Mapping[Any, int]) -> str:
    """a (3), b (1,200)."""
    return joined(f"{name} ({count:,})" for name, count in counts.items())
