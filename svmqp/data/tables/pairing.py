"""Decide, from a table's header alone, which columns hold the errors of which."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from svmqp.data.tables.spellings import (
    LOWER,
    REDDENING,
    UPPER,
    Spelling,
    folded,
    readings,
    spelling_of,
    split_unit,
    underscored,
)
from svmqp.display.words import listed
from svmqp.errors import InputError

Name: TypeAlias = Any  # a column's label in a data frame, nearly always text

_CORRELATION = "_corr"


@dataclass(frozen=True)
class Pairing:
    """The feature columns, the one or two error columns of each, and their correlations."""

    features: tuple[Name, ...]
    errors: Mapping[Name, Mapping[Name, Spelling]] = field(default_factory=dict)
    correlations: Mapping[Name, tuple[Name, Name]] = field(default_factory=dict)

    @property
    def columns(self) -> list[Name]:
        """Every column that is read."""
        errors = (column for columns in self.errors.values() for column in columns)
        return list(dict.fromkeys((*self.features, *errors, *self.correlations)))

    def without(self, features: Iterable[Name], errors_of: Iterable[Name] = ()) -> "Pairing":
        """Without these features, and without the errors of some others."""
        dropped = set(features)
        exact = dropped.union(errors_of)
        errors = {name: own for name, own in self.errors.items() if name not in exact}
        pairs = {c: pair for c, pair in self.correlations.items() if exact.isdisjoint(pair)}
        return Pairing(tuple(name for name in self.features if name not in dropped), errors, pairs)


class Header:
    """Column names, looked up exactly if possible, and otherwise in any letter case."""

    def __init__(self, names: Iterable[Name]) -> None:
        self.names = list(names)
        self._counts = Counter(self.names)
        self._spellings: dict[str, list[Name]] = defaultdict(list)
        for name in self._counts:
            self._spellings[folded(name)].append(name)

    def candidates(self, name: Name) -> list[Name]:
        return [name] if name in self._counts else self._spellings.get(folded(name), [])

    def find(self, name: Name) -> Name:
        """The one column that `name` means."""
        found = self.candidates(name)
        if not found:
            close = difflib.get_close_matches(str(name), list(map(str, self.names)))
            hint = f"Did you mean {listed(close, 'or')}?" if close else ""
            raise InputError(
                f"There is no column {name!r}. {hint or f'The columns are {listed(self.names)}.'}"
            )
        if len(found) > 1:
            raise InputError(f"{name!r} could be column {listed(found, 'or')}; spell it exactly.")
        if self._counts[found[0]] > 1:
            raise InputError(f"More than one column is named {found[0]!r}; rename one.")
        return found[0]

    def in_any_unit(self, name: Name) -> list[Name]:
        """The `candidates`, or else the columns of that name in another unit."""
        return self.candidates(name) or self._with_units.get(split_unit(name)[0].lower(), [])

    def find_in_any_unit(self, name: Name) -> Name:
        found = self.in_any_unit(name)
        return self.find(found[0] if len(found) == 1 else name)

    @cached_property
    def owners(self) -> dict[Name, dict[Name, Spelling]]:
        """The `error_owners` of each column that has any."""
        return {name: found for name in self.names if (found := self.error_owners(name))}

    @cached_property
    def summaries(self) -> set[Name]:
        """The error columns that could as well be features, such as x_std."""
        return {name for name, own in self.owners.items() if any(s.summary for s in own.values())}

    def error_owners(self, column: Name) -> dict[Name, Spelling]:
        """The columns whose error this one could be. x_err_1 is x_1's, if there is one, not x's."""
        if REDDENING.fullmatch(underscored(column)) and f"e{column[1:]}" not in self._counts:
            return {}
        name, unit = split_unit(column)
        # Brackets may be part of the stem, as in e_log(g), so the whole name is tried first.
        whole = list(readings(underscored(column)))
        found = [(owner, how) for stem, how in whole for owner in self.candidates(stem)] or [
            (owner, how)
            for stem, how in (*readings(name), *whole)
            for owner in self._named(stem, unit)
            if owner != column
        ]
        longest = max((len(split_unit(owner)[0]) for owner, _ in found), default=0)
        return {owner: how for owner, how in found if len(split_unit(owner)[0]) == longest}

    def correlated(self, column: Name) -> list[tuple[Name, Name]]:
        """The pairs of columns whose correlation this one could be."""
        if not folded(column).endswith(_CORRELATION):
            return []
        stem = underscored(column)[: -len(_CORRELATION)]
        return [
            (first, second)
            for cut in (at for at, letter in enumerate(stem) if letter == "_")
            for first in self.candidates(stem[:cut])
            for second in self.candidates(stem[cut + 1 :])
            if first != second
        ]

    def values(self, taken: Collection[Name] = ()) -> list[Name]:
        """The columns that are neither errors nor correlations, nor `taken`."""
        free = (name for name in self.names if name not in taken)
        return [name for name in free if name not in self.owners and not self.correlated(name)]

    @cached_property
    def _with_units(self) -> dict[str, list[Name]]:
        """The columns that have a unit in their names, by the rest of the name."""
        found = defaultdict(list)
        for name in self._counts:
            stem, unit = split_unit(name)
            if unit:
                found[stem.lower()].append(name)
        return found

    def _named(self, stem: str, unit: str | None) -> list[Name]:
        # Beside a bare x, which may be a percentage itself, x_err (%) could be read in two ways.
        bare = [] if unit == "%" else self.candidates(stem)
        return bare or self._with_units.get(stem.lower(), [])


def pair_columns(
    header: Header,
    features: Sequence[Name],
    errors: Mapping[Name, Sequence[Name]],
    unused: Collection[Name] = (),
) -> Pairing:
    """Pair each feature with its errors. `errors`, by columns' exact names, overrides conventions.

    No `unused` column is paired by its name, and nor is a summary that is one of the features.
    """
    chosen = tuple(map(header.find, features))
    if repeated := [name for name, count in Counter(chosen).items() if count > 1]:
        raise InputError(f"The features name {listed(repeated)} more than once.")
    taken = {*unused, *header.summaries.intersection(chosen)}.union(*errors.values())
    found = _errors_by_name(header, set(chosen) - set(errors), taken)
    for feature, own in errors.items():
        # The 2 of band_2_sigma belongs to band_2's name, whether the pair is stated or not.
        found[feature] = {c: header.owners.get(c, {}).get(feature) or spelling_of(c) for c in own}
    paired = {feature: found[feature] for feature in chosen if found.get(feature)}
    return Pairing(chosen, paired, _correlations_by_name(header, set(paired), taken))


def stated_errors(header: Header, errors: Mapping[Any, Any] | None) -> dict[str, tuple[str, ...]]:
    """The pairs that a user states, by the columns' exact names."""
    stated = {
        header.find(str(name)): tuple(header.find(str(column)) for column in several(own))
        for name, own in (errors or {}).items()
    }
    if crowded := [feature for feature, columns in stated.items() if len(columns) > 2]:
        raise InputError(f"Give {listed(crowded)} one error column, or an upper and a lower one.")
    return stated


def several(names: Any) -> list[Name]:
    """None, one name or some, as a list."""
    if names is None:
        return []
    return [names] if np.isscalar(names) else list(names)


def _errors_by_name(
    header: Header, features: set[Name], taken: set[Name]
) -> dict[Name, dict[Name, Spelling]]:
    found: dict[Name, dict[Name, Spelling]] = defaultdict(dict)
    for column, possible in header.owners.items():
        owners = {
            owner: how for owner, how in possible.items() if owner in features or owner not in taken
        }
        if column in taken or features.isdisjoint(owners):
            continue
        if len(owners) > 1:
            raise _ambiguous(f"Column {column!r} could be the error of {listed(owners, 'or')}")
        ((owner, spelling),) = owners.items()
        found[owner][header.find(column)] = spelling
    for feature, columns in found.items():
        if len(columns) > 1 and not _are_two_sides(columns):
            raise _ambiguous(f"The error of {feature!r} could be {listed(columns, 'or')}")
    return found


def _are_two_sides(columns: Mapping[Name, Spelling]) -> bool:
    """VizieR's e_x is a whole error when alone, and the lower one beside E_x."""
    by_word = {spelling.side for spelling in columns.values()} == {UPPER, LOWER}
    return len(columns) == 2 and (by_word or {underscored(c)[:2] for c in columns} == {"e_", "E_"})


def _correlations_by_name(
    header: Header, uncertain: set[Name], taken: set[Name]
) -> dict[Name, tuple[Name, Name]]:
    found: dict[Name, tuple[Name, Name]] = {}
    seen: dict[frozenset[Name], Name] = {}
    for column in header.names:
        pairs = header.correlated(column)
        if column in taken or not any(uncertain.issuperset(pair) for pair in pairs):
            continue
        if len(pairs) > 1:
            raise _ambiguous(f"Column {column!r} could correlate {listed(pairs, 'or')}")
        earlier = seen.setdefault(frozenset(pairs[0]), header.find(column))
        if earlier != column:
            raise _ambiguous(f"Columns {earlier!r} and {column!r} correlate the same features")
        found[column] = pairs[0]
    return found


def _ambiguous(problem: str) -> InputError:
    return InputError(
        f"{problem}. Leave out the column that is not meant, or state the pair with "
        "--errors VALUE=COLUMN (in Python, errors=)."
    )
