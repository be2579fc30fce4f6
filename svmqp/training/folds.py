"""Split rows into folds: each class in proportion, and each group whole."""

import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from svmqp.data.arrays import Indices
from svmqp.data.examples import Examples
from svmqp.errors import InputError


class Fold(NamedTuple):
    seen: Indices
    held: Indices


def most_folds(examples: Examples, stratified: bool) -> int:
    """Two classes must reach every fold, and a group cannot be split."""
    most = len(examples)
    if stratified:
        most = np.sort(np.unique(examples.y, return_counts=True)[1])[-2:][0]
    return int(most if examples.groups is None else min(most, len(np.unique(examples.groups))))


def make_folds(
    examples: Examples, count: int, stratified: bool, shuffle: bool = True
) -> list[Fold]:
    """`count` folds. By default they are shuffled, since tables come sorted by date or position."""
    largest = np.unique(examples.y, return_counts=True)[1].max() if stratified else len(examples)
    if largest < count or (examples.groups is not None and len(np.unique(examples.groups)) < count):
        raise _too_few()
    # Importing scikit-learn takes a second, which training without folds should not wait for.
    from sklearn import model_selection

    name = "Stratified" * stratified + "Group" * (examples.groups is not None) + "KFold"
    splitter = getattr(model_selection, name)(
        count, shuffle=shuffle, random_state=0 if shuffle else None
    )
    with warnings.catch_warnings(action="ignore"):  # that a rare class misses some folds
        splits = splitter.split(examples.y, examples.y, examples.groups)
        return [Fold(seen, held) for seen, held in splits if len(held)]


def usable_folds(
    splits: Iterable[tuple[Any, Any]], examples: Examples, stratified: bool
) -> list[Fold]:
    """The splits that can be trained on and scored, without the rows that have no weight."""
    rows, folds = np.arange(len(examples)), []
    counted = np.ones(len(rows), bool) if examples.weights is None else examples.weights > 0
    for split in splits:
        seen, held = (rows[part][counted[part]] for part in split)
        labels = examples.y[seen]
        if len(seen) and len(held) and not (stratified and (labels == labels[0]).all()):
            folds.append(Fold(seen, held))
    if not folds:
        raise _too_few()
    return folds


def thinned(fold: Fold, examples: Examples, most: int, stratified: bool) -> Fold:
    """At most `most` rows to train on, and half as many to hold out, in a random order."""
    labels = examples.y if stratified else None
    return Fold(np.sort(drawn(fold.seen, most, labels)), drawn(fold.held, most // 2, labels))


def drawn(rows: Indices, most: int, labels: Any = None) -> Indices:
    """About `most` of `rows`, in a fixed random order: each label in proportion, and none lost."""
    rows = np.random.default_rng(0).permutation(rows)
    if labels is None or len(rows) <= most:
        return rows[:most]
    _, member, counts = np.unique(labels[rows], return_inverse=True, return_counts=True)
    place = np.empty(len(rows), np.intp)
    place[np.argsort(member, kind="stable")] = np.arange(len(rows))
    place_in_class = place - (np.cumsum(counts) - counts)[member]
    return rows[place_in_class < np.ceil(counts * most / len(rows))[member]]


def _too_few() -> InputError:
    return InputError(
        "There are too few rows or groups to train on some and hold out others: one sample of a "
        "class cannot be both. Add rows, or state one model in place of the search."
    )
