"""Decide, from a table's header alone, which columns hold the errors of which."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from svmqp.display.words import listed
from svmqp.errors import InputError

Name: TypeAlias = Any  # a column's label in a data frame, nearly always text

_UPPER_AND_LOWER = ("_err1", "_err2")
_SUFFIXES = ("_err", "_error", "_std", "_sd", "_se", "_sigma", "_var", *_UPPER_AND_LOWER)
_PREFIXES = ("e_", "err_", "sig_", "sigma_")
_CORRELATION = "_corr"
_UNIT = re.compile(r"_?(\([^()]*\)|\[[^\[\]]*\])$")
_ERROR_WORD = re.compile(r"(^|[\W_])(err[12]?|error|unc|uncertainty)([\W_]|$)|._se$|^e_.")


@dataclass(frozen=True)
class Pairing:
    """The feature columns, the one or two error columns of each, and their correlations."""

    features: tuple[Name, ...]
    errors: Mapping[Name, tuple[Name, ...]]
    correlations: Mapping[Name, tuple[Name, Name]]

    @property
    def columns(self) -> list[Name]:
        """Every column that is read."""
        errors = (column for columns in self.errors.values() for column in columns)
        return list(dict.fromkeys((*self.features, *errors, *self.correlations)))

    def narrowed(self, features: Sequence[Name], uncertain: Sequence[Name]) -> "Pairing":
        """Only these features, and the errors of only the `uncertain` ones."""
        errors = {feature: self.errors[feature] for feature in uncertain}
        pairs = {c: pair for c, pair in self.correlations.items() if errors.keys() >= set(pair)}
        return Pairing(tuple(features), errors, pairs)


class Header:
    """Column names, looked up exactly if possible, and otherwise in any letter case."""

    def __init__(self, names: Iterable[Name]) -> None:
        self.names = list(names)
        self._counts = Counter(self.names)
        self._spellings: dict[str, list[Name]] = defaultdict(list)
        self._without_units: dict[str, list[Name]] = defaultdict(list)
        for name in self._counts:
            self._spellings[folded(name)].append(name)
            if (stem := _without_unit(name)) != _joined(name):
                self._without_units[stem.lower()].append(name)

    def candidates(self, name: Name) -> list[Name]:
        return [name] if name in self._counts else self._spellings.get(folded(name), [])

    def find(self, name: Name) -> Name:
        """The one column that `name` means."""
        found = self.candidates(name)
        if not found:
            close = difflib.get_close_matches(str(name), list(map(str, self.names)), 3)
            hint = f"Did you mean {listed(close, 'or')}?" if close else ""
            raise InputError(
                f"There is no column {name!r}. {hint or f'The columns are {listed(self.names)}.'}"
            )
        if len(found) > 1:
            raise InputError(f"{name!r} could be column {listed(found, 'or')}; spell it exactly.")
        if self._counts[found[0]] > 1:
            raise InputError(f"More than one column is named {found[0]!r}; rename one.")
        return found[0]

    def error_owners(self, column: Name) -> list[Name]:
        """The columns whose error this one could be."""
        whole, name = _joined(column), _without_unit(column)
        owners = [owner for stem in _stems(whole) for owner in self.candidates(stem)]
        if unit := whole[len(name) :]:  # x_err (mm) belongs to x (mm), and never to x (cm)
            owners += [owner for stem in _stems(name) for owner in self.candidates(stem + unit)]
        elif not owners:
            owners = [owner for s in _stems(name) for owner in self._without_units[s.lower()]]
        return list(dict.fromkeys(owners))

    def correlated(self, column: Name) -> list[tuple[Name, Name]]:
        """The pairs of columns whose correlation this one could be."""
        if not folded(column).endswith(_CORRELATION):
            return []
        stem = _joined(column)[: -len(_CORRELATION)]
        return [
            (first, second)
            for cut in (at for at, letter in enumerate(stem) if letter == "_")
            for first in self.candidates(stem[:cut])
            for second in self.candidates(stem[cut + 1 :])
            if first != second
        ]

    def values(self) -> list[Name]:
        """The columns that are neither errors nor correlations."""
        return [n for n in self.names if not self.error_owners(n) and not self.correlated(n)]


def pair_columns(
    names: Iterable[Name],
    features: Sequence[Name] | None = None,
    errors: Mapping[Name, Any] | None = None,
) -> Pairing:
    """Pair each feature with its errors. `errors` overrides the names' conventions."""
    header = Header(names)
    stated = {
        header.find(feature): tuple(map(header.find, _several(columns)))
        for feature, columns in (errors or {}).items()
    }
    taken = {column for columns in stated.values() for column in columns}
    if features is None:
        features = [name for name in header.values() if name not in taken]
    chosen = tuple(map(header.find, _several(features)))
    if repeated := [name for name, count in Counter(chosen).items() if count > 1]:
        raise InputError(f"The features name {listed(repeated)} more than once.")
    found = _errors_by_name(header, set(chosen) - set(stated), taken) | stated
    paired = {feature: found[feature] for feature in chosen if found.get(feature)}
    return Pairing(chosen, paired, _correlations_by_name(header, set(paired)))


def is_variance(column: Name) -> bool:
    return _without_unit(column).lower().endswith("_var")


def is_one_sided(column: Name) -> bool:
    return _without_unit(column).lower().endswith(_UPPER_AND_LOWER)


def named_like_an_error(column: Name) -> bool:
    return bool(_ERROR_WORD.search(folded(column)))


def folded(name: Name) -> str:
    """`name` without its letter case and spacing: ' Radius Err' is 'radius_err'."""
    return _joined(name).lower()


def _errors_by_name(
    header: Header, features: set[Name], taken: set[Name]
) -> dict[Name, tuple[Name, ...]]:
    found: dict[Name, tuple[Name, ...]] = {}
    for column in header.names:
        owners = header.error_owners(column)
        if column in taken or features.isdisjoint(owners):
            continue
        if len(owners) > 1:
            raise _ambiguous(f"Column {column!r} could be the error of {listed(owners, 'or')}")
        found[owners[0]] = (*found.get(owners[0], ()), header.find(column))
    for feature, columns in found.items():
        sides = sorted(_without_unit(column).lower()[-5:] for column in columns)
        if len(columns) > 1 and tuple(sides) != _UPPER_AND_LOWER:
            raise _ambiguous(f"The error of {feature!r} could be {listed(columns, 'or')}")
    return found


def _correlations_by_name(header: Header, uncertain: set[Name]) -> dict[Name, tuple[Name, Name]]:
    found: dict[Name, tuple[Name, Name]] = {}
    seen: dict[frozenset[Name], Name] = {}
    for column in header.names:
        pairs = header.correlated(column)
        if not any(uncertain.issuperset(pair) for pair in pairs):
            continue
        if len(pairs) > 1:
            raise _ambiguous(f"Column {column!r} could correlate {listed(pairs, 'or')}")
        earlier = seen.setdefault(frozenset(pairs[0]), header.find(column))
        if earlier != column:
            raise _ambiguous(f"Columns {earlier!r} and {column!r} correlate the same features")
        found[column] = pairs[0]
    return found


def _ambiguous(problem: str) -> InputError:
    return InputError(f"{problem}. Rename or leave out the column that is not meant.")


def _joined(name: Name) -> str:
    return "_".join(str(name).split())


def _stems(name: str) -> list[str]:
    """What is left of `name` without each affix of an error that it has."""
    stems = [name[: -len(suffix)] for suffix in _SUFFIXES if name.lower().endswith(suffix)]
    return stems + [name[len(prefix) :] for prefix in _PREFIXES if name.lower().startswith(prefix)]


def _without_unit(name: Name) -> str:
    return _UNIT.sub("", _joined(name))


def _several(names: Any) -> list[Hashable]:
    if names is None:
        return []
    return [names] if isinstance(names, str | int) else list(names)
