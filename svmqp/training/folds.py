"""Split rows into folds: each class in proportion, and each group whole."""

import warnings
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from svmqp.data.arrays import Indices
from svmqp.data.examples import Examples
from svmqp.errors import InputError
from svmqp.training.planes import checked_classes
from svmqp.training.recipe import Recipe
from svmqp.training.weighing import weights_of, with_costs

# Each model then sees four fifths of the rows, and so behaves much as the final one will.
FOLDS = 5
_TOO_FEW = (
    "There are too few rows or groups to train on some and hold out others: one sample of a "
    "class cannot be both. Add rows, or state one model in place of the search."
)


class Fold(NamedTuple):
    seen: Indices
    held: Indices


def search_folds(examples: Examples, recipe: Recipe, cv: Any) -> list[Fold]:
    """The folds that can be trained on and scored, without the rows that have no weight.

    `cv` lists (seen, held) rows, or is a number of folds taken in row order, as scikit-learn takes
    them. By default there are five, shuffled. A small table gets as many as it can fill.
    """
    stratified = not recipe.regression
    member = checked_classes(with_costs(examples, recipe.class_weight), recipe)[1]
    if cv is None or isinstance(cv, Integral):
        count = min(int(cv or FOLDS), max(2, _most_folds(examples, stratified)))
        cv = make_folds(examples, count, stratified, shuffle=cv is None)
    rows, folds = np.arange(len(examples)), []
    for split in cv:
        seen, held = (rows[part][member[part] >= 0] for part in split)
        if len(seen) and len(held) and (recipe.regression or np.ptp(member[seen])):
            folds.append(Fold(seen, held))
    if not folds:
        raise InputError(_TOO_FEW)
    return folds


def exact_folds(examples: Examples, count: int, stratified: bool) -> list[Fold]:
    """Just as many folds as were asked for, which hold out every row."""
    if count > (most := _most_folds(examples, stratified)):
        needs = " of each class" * stratified
        needs += ", and that many groups" * (examples.groups is not None)
        raise InputError(f"{count} folds need that many rows{needs}; there are only {most}.")
    folds = make_folds(examples, count, stratified)
    if stratified and any(len(np.unique(examples.y[fold.seen])) < 2 for fold in folds):
        raise InputError("A class lies in too few groups to be both trained on and held out.")
    return folds


def make_folds(
    examples: Examples, count: int, stratified: bool, shuffle: bool = True
) -> list[Fold]:
    """`count` folds. By default they are shuffled, since tables come sorted by date or position."""
    # Importing scikit-learn takes a second, which training without folds should not wait for.
    from sklearn import model_selection

    name = "Stratified" * stratified + "Group" * (examples.groups is not None) + "KFold"
    splitter = getattr(model_selection, name)(
        count, shuffle=shuffle, random_state=0 if shuffle else None
    )
    # It refuses some types of label, such as bytes, so it gets the classes' numbers.
    y = np.unique_inverse(examples.y)[1] if stratified else examples.y
    try:
        with warnings.catch_warnings(action="ignore"):  # that a rare class misses some folds
            splits = list(splitter.split(y, y, examples.groups))
    except ValueError:
        raise InputError(_TOO_FEW) from None
    return [Fold(seen, held) for seen, held in splits if len(held)]


def thinned(fold: Fold, examples: Examples, most: int, stratified: bool) -> Fold:
    """At most `most` rows to train on, and half as many to hold out, in a random order."""
    labels = examples.y if stratified else None
    return Fold(np.sort(drawn(fold.seen, most, labels)), drawn(fold.held, most // 2, labels))


def sample(examples: Examples, most: int, stratified: bool = False) -> Examples:
    """About `most` of the rows that have weight, in a random order."""
    rows = np.flatnonzero(weights_of(examples))
    return examples[drawn(rows, most, examples.y if stratified else None)]


def drawn(rows: Indices, most: int, labels: Any = None) -> Indices:
    """About `most` of `rows`, in a fixed random order: each label in proportion, and none lost."""
    rows = np.random.default_rng(0).permutation(rows)
    if labels is None or len(rows) <= most:
        return rows[:most]
    by_label = np.argsort(labels[rows], kind="stable")
    evenly = by_label[np.arange(most) * len(rows) // most]
    firsts = np.unique(labels[rows], return_index=True)[1]
    return rows[np.union1d(evenly, firsts)]


def _most_folds(examples: Examples, stratified: bool) -> int:
    """Two classes must reach every fold, and a group cannot be split."""
    most = sorted(np.unique_counts(examples.y).counts)[-2] if stratified else len(examples)
    return most if examples.groups is None else min(most, len(np.unique(examples.groups)))
