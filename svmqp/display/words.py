"""Counts and lists in plain English."""

from collections.abc import Iterable
from typing import Any


def counted(count: int, noun: str) -> str:
    """1 row, 2,000 rows."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Iterable[Any], conjunction: str = "and", most: int = 12) -> str:
    """'a', 'b' and 'c'."""
    shown = [repr(name) for name in names]
    if len(shown) > most:
        shown[most - 1 :] = [f"{len(shown) - most + 1:,} more"]
    return f" {conjunction} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
