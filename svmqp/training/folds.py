"""Split rows into folds: each class in proportion, and each group whole."""

import sys
import warnings
from dataclasses import replace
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
    "class cannot be both. Add rows, or state one model, with no search and no folds."
)


class Fold(NamedTuple):
    seen: Indices
    held: Indices


def search_folds(
    examples: Examples, recipe: Recipe, cv: Any = None, most: int = sys.maxsize, count: int = FOLDS
) -> list[Fold]:
    """The folds that can be trained on and scored, without the rows that have no weight.

    `cv` lists (seen, held) rows, or is a number of folds taken in row order, as scikit-learn takes
    them. By default there are `count`, shuffled, since tables come sorted by date or position. A
    small table gets as many as it can fill.

    A fold trains on at most `most` rows, and holds out at most half as many, in a random order.
    """
    member = checked_classes(with_costs(examples, recipe.class_weight), recipe)[1]
    if cv is None or isinstance(cv, Integral):
        cv = _splits(examples, int(cv or count), not recipe.regression, shuffle=cv is None)
    rows = np.arange(len(examples))
    labels = None if recipe.regression else member
    folds = []
    for split in cv:
        seen, held = (rows[part][member[part] >= 0] for part in split)
        if len(seen) and len(held) and (recipe.regression or np.ptp(member[seen])):
            folds.append(Fold(np.sort(drawn(seen, most, labels)), drawn(held, most // 2, labels)))
    if not folds:
        raise InputError(_TOO_FEW)
    return folds


def exact_folds(examples: Examples, count: int, regression: bool) -> list[Fold]:
    """Just as many folds as were asked for, which hold out every row, whatever its weight."""
    folds = search_folds(
        replace(examples, weights=None), Recipe(regression=regression), count=count
    )
    if len(folds) < count:
        raise InputError(
            f"{count} folds need that many rows, of each class if there are classes, and that many "
            f"groups if there are groups; these rows fill only {len(folds)}."
        )
    return folds


def sample(examples: Examples, most: int, stratified: bool = False) -> Examples:
    """About `most` of the rows that have weight, in a random order."""
    rows = np.flatnonzero(weights_of(examples))
    return examples[drawn(rows, most, examples.y if stratified else None)]


def drawn(rows: Indices | int, most: int, labels: Any = None) -> Indices:
    """About `most` of `rows`, in a fixed random order: each label in proportion, and none lost.

    A number stands for that many rows.
    """
    order = np.random.default_rng(0).permutation(rows)
    if labels is None or len(order) <= most:
        return order[:most]
    by_label = np.argsort(labels[order], kind="stable")
    evenly = by_label[np.arange(most) * len(order) // most]
    return order[np.union1d(evenly, np.unique_all(labels[order]).indices)]


def _splits(examples: Examples, count: int, stratified: bool, shuffle: bool) -> list[Any]:
    """At most `count`, since two classes must reach every fold, and a group cannot be split."""
    # Importing scikit-learn takes a second, which training without folds should not wait for.
    from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

    # It refuses some types of label, such as bytes, so it gets the classes' numbers.
    y = np.unique_inverse(examples.y)[1]
    limits = [count, sorted(np.bincount(y))[-2] if stratified else len(y)]
    splitter = StratifiedKFold if stratified else KFold
    if examples.groups is not None:
        limits.append(len(np.unique(examples.groups)))
        splitter = StratifiedGroupKFold if stratified else GroupKFold
    made = splitter(max(2, min(limits)), shuffle=shuffle, random_state=0 if shuffle else None)
    try:
        with warnings.catch_warnings(action="ignore"):  # that a rare class misses some folds
            return list(made.split(y, y, examples.groups))
    except ValueError:
        raise InputError(_TOO_FEW) from None
