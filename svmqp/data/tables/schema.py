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
    # Numbers that stand for a gap, such as -999. A column that is absent has only ±inf.
    stand_ins: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    gap_words: tuple[str, ...] = ()  # stated for every column, such as ND
    # The values of a text column. Each became a feature of 0 and 1, named column=value.
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    units: Mapping[str, str | None] = field(default_factory=dict)
    decimal: str | None = None  # for the columns of a new file that do not show their own
    # Of a sparse file that uses few of its indices: the columns that became features, rising.
    positions: tuple[int, ...] = ()

    def prepared(self, table: Any) -> Any:
        """The table with the decimal mark and the words for a gap that hold for every column."""
        return table.assuming(self.decimal).without(self.gap_words)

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
            for key in ("stand_ins", "categories", "units")
        }
        return replace(self, **by_column)
