"""From a column of labels, as people spell them, to classes."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from svmqp.data.arrays import Indices
from svmqp.data.tables.numerals import NO_VALUE
from svmqp.display.words import joined, listed
from svmqp.errors import InputError
from svmqp.records import record

# A column of more values is seldom meant as classes.
MAX_CLASSES = 100
# Past this many classes, a table must also have two rows for each on average.
_CLASSES_OF_ANY_TABLE = 10
_NUMBER = re.compile(r"(?i)[+-]?[0-9]+(\.[0-9]*)?(e[+-]?[0-9]{1,3})?")
_STAND_IN = re.compile(r"-99+(\.0*)?")
# Labels of at most this many letters, as the genotypes AA and Aa, may differ in their case alone.
_SYMBOL_LETTERS = 2


@record
class Classes:
    """The classes' names in order, their rows, and what was decided for the user.

    `others` counts the rows of each label that is not among them; "" stands for none.
    """

    names: list[str]
    counts: list[int]
    others: dict[str, int]
    notes: list[str]

    @classmethod
    def choose(
        cls,
        tally: Counter[str],
        wanted: Sequence[str],
        what: str,
        or_else: str = "to predict a number, use --target",
    ) -> Classes:
        """The `wanted` classes or else all, if they can be trained on.

        `what` holds the labels, and `or_else` says how to predict them as numbers.
        """
        names = _names(tally, wanted)
        meanings = _meanings(names, tally)
        marks = [text for text, meaning in meanings.items() if text and not meaning]
        rows: Counter[str] = Counter()
        for text, meaning in meanings.items():
            rows[meaning] += tally[text]
        counts = [rows.pop(name) for name in names]
        if len(names) < 2:
            found = f"only one class, {names[0]!r}" if names else "no labels"
            hint = f" If {listed(marks, 'or')} is a class, name it in --classes." if marks else ""
            raise InputError(f"{what} has {found}; training needs two or more classes.{hint}")
        if len(names) > np.clip(sum(counts) / 2, _CLASSES_OF_ANY_TABLE, MAX_CLASSES):
            raise InputError(
                f"{what} has {len(names):,} different values in {sum(counts):,} rows, too many "
                f"for classes (the most is {MAX_CLASSES}). Name another with --label, or some "
                f"with --classes; {or_else}."
            )
        notes = _notes(names, counts, meanings, marks)
        return cls(names, counts, dict(rows.most_common()), list(notes))

    @property
    def labels(self) -> NDArray[Any]:
        """The names, as numbers if those are written the same."""
        names = np.array(self.names)
        for kind in (np.int64, np.float64):
            with suppress(ValueError, OverflowError):
                numbers = names.astype(kind)
                if np.all((numbers.astype(str) == names) & np.isfinite(numbers)):
                    return numbers
        return names


def class_codes(names: Sequence[str], texts: Any) -> Indices:
    """Each label's place among the classes' `names`, or -1. `texts` is an Arrow array."""
    texts = texts.fill_null("")
    spellings = texts.unique()
    meanings = _meanings(names, spellings.to_pylist())
    return pd.Index(names).get_indexer([*meanings.values()])[pc.index_in(texts, spellings)]


def tally_of(texts: Any) -> Counter[str]:
    counts = pc.value_counts(texts.fill_null("")).to_pylist()
    return Counter({each["values"]: each["counts"] for each in counts})


def _key(text: str) -> str:
    """What spellings of one label share: Benign and benign., or +1, 1.0 and 1,0."""
    key = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    key = re.sub(r"^([+-]?[0-9]+),([0-9]{1,2})$", r"\1.\2", key)
    if _NUMBER.fullmatch(key) and not re.match(r"0\d", key):
        return str(Decimal(key).normalize() + 0)
    return key.removesuffix(".") or key


def _meanings(names: Sequence[str], spellings: Iterable[str]) -> dict[str, str]:
    """Each spelling's class; or "" for a mark such as NA; or else the spelling itself."""
    exact = set(names)
    loose = dict.fromkeys(NO_VALUE, "") | {_key(name): name for name in names}
    return {text: text if text in exact else loose.get(_key(text), text) for text in spellings}


def _names(tally: Counter[str], wanted: Sequence[str]) -> list[str]:
    """Each class goes by its most common spelling, unless its spellings are to be told apart."""
    spellings = defaultdict(list)
    for text, _ in tally.most_common():
        spellings[_key(text)].append(text)
    groups = [texts for key, texts in spellings.items() if key not in NO_VALUE]
    names = {texts[0] for texts in groups}
    if wanted:
        names = {_meant(name, wanted, spellings) for name in wanted}
    elif len(groups) == 1 and max(map(len, groups[0])) <= _SYMBOL_LETTERS:
        names = set(groups[0])
    return sorted(sorted(names), key=Decimal if all(map(_NUMBER.fullmatch, names)) else str)


def _meant(name: str, wanted: Sequence[str], spellings: dict[str, list[str]]) -> str:
    if not (texts := spellings.get(_key(name))):
        present = [texts[0] for key, texts in spellings.items() if key]
        raise InputError(f"No row has the label {name!r}; the labels are {listed(present)}.")
    told_apart = any(other != name and _key(other) == _key(name) for other in wanted)
    return name if told_apart and name in texts else texts[0]


def _notes(
    names: list[str], counts: list[int], meanings: dict[str, str], marks: list[str]
) -> Iterator[str]:
    if pairs := [f"{t!r} as {name!r}" for t, name in meanings.items() if name not in (t, "")]:
        yield f"Labels were read as one class: {joined(pairs)}. --classes can keep them apart."
    if marks:
        yield f"{listed(marks)} was read as a missing label. --classes can name one as a class."
    if odd := list(filter(_STAND_IN.fullmatch, names)):
        yield f"{listed(odd)} is a class. If it means no label, leave it out of --classes."
    lone = [name for name, count in zip(names, counts, strict=True) if count == 1]
    if lone and np.mean(counts) > _CLASSES_OF_ANY_TABLE:
        yield f"Only one row has the label {listed(lone, 'or')}. --classes can leave it out."
