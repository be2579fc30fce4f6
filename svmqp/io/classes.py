"""From a column of labels, as people spell them, to classes."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from svmqp.data.arrays import Indices
from svmqp.data.tables.numerals import NO_VALUE
from svmqp.display.words import joined, listed
from svmqp.errors import InputError

# A column of more values is seldom meant as classes.
MAX_CLASSES = 100
# Past this many classes, a table must also have two rows for each on average.
_CLASSES_OF_ANY_TABLE = 10
# Labels of at most this many letters, as the genotypes AA and Aa, may differ in their case alone.
_SYMBOL_LETTERS = 2
_STAND_IN = re.compile(r"-99+(\.0*)?")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]*)?(e[+-]?[0-9]{1,3})?")


@dataclass(frozen=True)
class Classes:
    """The classes' names, in order, and what became of each spelling in the column."""

    names: tuple[str, ...]
    code_of: dict[str, int]
    tally: Counter[str]

    @classmethod
    def choose(cls, tally: Counter[str], wanted: Sequence[str] | None = None) -> Classes:
        """The `wanted` classes or else all, each named by its most common spelling."""
        spellings: dict[str, list[str]] = defaultdict(list)
        for text, _ in tally.most_common():
            spellings[_key(text)].append(text)
        if wanted:
            names = [_meant(name, wanted, spellings) for name in wanted]
        else:
            groups = [texts for key, texts in spellings.items() if key not in NO_VALUE]
            # If letter case is all that tells the labels apart, as in AA and Aa, it is meant.
            only_case = len(groups) == 1 and max(map(len, groups[0])) <= _SYMBOL_LETTERS
            names = groups[0] if only_case else [texts[0] for texts in groups]
        return cls.matching(_in_order(list(dict.fromkeys(names))), tally)

    @classmethod
    def matching(cls, names: Sequence[str], tally: Counter[str]) -> Classes:
        exact = {name: code for code, name in enumerate(names)}
        loose = {_key(name): code for name, code in exact.items()}
        codes = {text: exact.get(text, loose.get(_key(text), -1)) for text in tally}
        return cls(tuple(names), codes, tally)

    def require_trainable(
        self, what: str, or_else: str = "to predict a number, use --target"
    ) -> None:
        count, rows = len(self.names), sum(self.counts)
        if count < 2:
            found = f"only one class, {self.names[0]!r}" if count else "no labels"
            marks = self.marks_for_none
            hint = f" If {listed(marks, 'or')} is a class, name it in --classes." * bool(marks)
            raise InputError(f"{what} has {found}; training needs two or more classes.{hint}")
        if count > MAX_CLASSES or count > max(_CLASSES_OF_ANY_TABLE, rows / 2):
            raise InputError(
                f"{what} has {count:,} different values in {rows:,} rows, too many for classes "
                f"(the most is {MAX_CLASSES}). Name another with --label, or some with --classes; "
                f"{or_else}."
            )

    def codes(self, texts: Any) -> Indices:
        """Each row's class, or -1 if it has none of them."""
        known = pc.index_in(texts.fill_null(""), pa.array(self.code_of, pa.string()))
        return np.array([*self.code_of.values(), -1])[np.asarray(known.fill_null(-1))]

    @property
    def labels(self) -> NDArray[Any]:
        """The names, as numbers if those are written the same."""
        for kind in (np.int64, np.float64):
            with suppress(ValueError, OverflowError):
                numbers = np.array(self.names).astype(kind)
                if tuple(map(str, numbers.tolist())) == self.names and np.isfinite(numbers).all():
                    return numbers
        return np.array(self.names)

    @property
    def counts(self) -> list[int]:
        counts = [0] * (len(self.names) + 1)
        for text, code in self.code_of.items():
            counts[code] += self.tally[text]
        return counts[:-1]

    @property
    def others(self) -> dict[str, int]:
        """How many rows have each label that is not among the classes; "" stands for none."""
        others: Counter[str] = Counter()
        for text, code in self.code_of.items():
            if code < 0:
                others["" if _key(text) in NO_VALUE else text] += self.tally[text]
        return dict(others.most_common())

    @property
    def marks_for_none(self) -> list[str]:
        """Labels such as NA that were taken to mean that a row has none."""
        left_out = (text for text, code in self.code_of.items() if code < 0)
        return [text for text in left_out if text and _key(text) in NO_VALUE]

    @property
    def notes(self) -> Iterator[str]:
        """What was decided for the user, and how to decide otherwise."""
        used = {text: self.names[code] for text, code in self.code_of.items() if code >= 0}
        if pairs := [f"{text!r} as {name!r}" for text, name in used.items() if text != name]:
            yield f"Labels were read as one class: {joined(pairs)}. --classes can keep them apart."
        if marks := self.marks_for_none:
            yield f"{listed(marks)} was read as a missing label. --classes can name one as a class."
        if marks := [name for name in self.names if _STAND_IN.fullmatch(name)]:
            yield f"{listed(marks)} is a class. If it means no label, leave it out of --classes."
        lone = [name for name, count in zip(self.names, self.counts, strict=True) if count == 1]
        if lone and sum(self.counts) > _CLASSES_OF_ANY_TABLE * len(self.names):
            yield f"Only one row has the label {listed(lone, 'or')}. --classes can leave it out."


def tally_of(texts: Any) -> Counter[str]:
    counts = pc.value_counts(texts.fill_null(""))
    return Counter(dict(zip(*(field.to_pylist() for field in counts.flatten()), strict=True)))


def label_texts(labels: NDArray[Any]) -> Any:
    distinct, position = np.unique(labels, return_inverse=True)
    return pa.array(map(str, distinct.tolist()), pa.string()).take(position)


def _key(text: str) -> str:
    """What spellings of one label share: Benign and benign., or +1, 1.0 and 1,0."""
    key = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    key = re.sub(r"^([+-]?[0-9]+),([0-9]{1,2})$", r"\1.\2", key)
    if _NUMBER.fullmatch(key) and not re.match(r"0\d", key):
        return str(Decimal(key).normalize() + 0)
    return key.removesuffix(".") or key


def _meant(name: str, wanted: Sequence[str], spellings: dict[str, list[str]]) -> str:
    texts = spellings.get(_key(name), [])
    if not texts:
        present = [texts[0] for key, texts in spellings.items() if key]
        raise InputError(f"No row has the label {name!r}; the labels are {listed(present)}.")
    told_apart = sum(_key(other) == _key(name) for other in set(wanted)) > 1
    return name if told_apart and name in texts else texts[0]


def _in_order(names: list[str]) -> list[str]:
    numeric = all(_NUMBER.fullmatch(name.lower()) for name in names)
    return sorted(names, key=Decimal) if numeric else sorted(names)
