"""What a model remembers of how its table was read, so that new rows are read the same way."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Schema:
    """Each mapping is by a column's name."""

    # Error columns that were stated, in place of those that the names suggest.
    errors: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Numbers that stand for a gap, such as -999.
    stand_ins: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    gap_words: tuple[str, ...] = ()  # stated for every column, such as ND
    # The lowest and the highest real value, by which a stand-in that is new can be told.
    ranges: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    # The values of a text column. Each became a feature of 0 and 1, named column=value.
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    # These two decide only where a new file's own content does not.
    decimal: str | None = None
    encoding: str | None = None
    # Of a sparse file that uses few of its indices: the columns that became features, rising.
    positions: tuple[int, ...] = ()

    def coded(self, column: str) -> list[str]:
        """The features that a column becomes."""
        return [f"{column}={value}" for value in self.categories.get(column, ())] or [column]

    def columns_of(self, features: Iterable[str]) -> list[str]:
        """The columns that these features come from."""
        owners = {name: column for column in self.categories for name in self.coded(column)}
        return list(dict.fromkeys(owners.get(name, name) for name in features))

    def renamed(self, new_names: Callable[[str], Iterable[str]]) -> Schema:
        """What is known of each column, under the names that another table has for it."""
        by_column: dict[str, Any] = {
            key: {new: fact for old, fact in getattr(self, key).items() for new in new_names(old)}
            for key in ("stand_ins", "ranges", "categories", "units")
        }
        return replace(self, **by_column)

    def to_json(self) -> dict[str, Any]:
        """JSON has no infinity, so stand-ins are written as text."""
        marks = {name: list(map(repr, values)) for name, values in self.stand_ins.items()}
        return {name: value for name, value in (vars(self) | {"stand_ins": marks}).items() if value}

    @classmethod
    def from_json(cls, fields: Any) -> Schema:
        """Raises ValueError if `fields` is not what `to_json` gives."""
        try:
            return cls(**{name: _READERS[name](value) for name, value in fields.items()})
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError("its schema is not one that svmqp writes") from error


def _one(kind: Any, value: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError(value)
    return value


def _several(kind: Any, values: Any) -> tuple[Any, ...]:
    return tuple(_one(kind, value) for value in _one(list | tuple, values))


def _by_column(kind: Any) -> Any:
    return lambda columns: {name: _several(kind, values) for name, values in columns.items()}


_READERS = {
    "errors": _by_column(str),
    "stand_ins": lambda columns: {
        n: tuple(map(float, _several(str, v))) for n, v in columns.items()
    },
    "gap_words": lambda words: _several(str, words),
    "ranges": _by_column(int | float),
    "categories": _by_column(str),
    "units": lambda units: {name: _one(str, unit) for name, unit in units.items()},
    "decimal": {".": ".", ",": ","}.__getitem__,
    "encoding": lambda name: _one(str, name),
    "positions": lambda positions: _several(int, positions),
}
