"""Labels of any type: checked, and turned into signs or into the numbers of their classes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmqp.data.arrays import Array, Indices, read_only
from svmqp.data.masks import unmasked
from svmqp.errors import InputError

# An error message shows this many classes, which is enough to recognise the column.
CLASSES_SHOWN = 5


def as_labels(y: Any, rows: int) -> NDArray[Any]:
    """`y` as an array of shape (rows,) with no label missing."""
    labels, missing = unmasked(y)
    if labels.dtype.kind == "U" and isinstance(y, list | tuple) and missing is None:
        # NumPy has turned any NaN or 1 into text.
        labels, missing = unmasked(np.asarray(y, dtype=object))
    if labels.shape == (rows, 1):
        labels = labels[:, 0]
    if labels.shape != (rows,):
        raise InputError(
            f"y must have one label per row of X, shape ({rows},), not {labels.shape}."
        )
    if missing is None and labels.dtype.kind in "fmM":
        missing = ~np.isfinite(labels)
    if missing is not None and missing.any():
        row = int(missing.argmax())
        raise InputError(
            f"y has no label in row {row} (it is NaN, None, masked or infinite). "
            "Label that row or leave it out."
        )
    return labels


def distinct(labels: NDArray[Any]) -> NDArray[Any]:
    """The labels that occur, sorted."""
    if labels.dtype.kind != "O":
        return np.unique(labels)
    try:
        return np.array(sorted(set(labels)))
    except TypeError as error:
        raise InputError("y mixes text and numbers; use labels of one type.") from error


def two_classes(labels: NDArray[Any]) -> NDArray[Any]:
    """The negative and the positive label."""
    classes = distinct(labels)
    if len(classes) == 2:
        return read_only(classes)
    shown = ", ".join(map(repr, classes[:CLASSES_SHOWN].tolist()))
    shown += ", ..." * (len(classes) > CLASSES_SHOWN)
    if len(classes) > 2:
        raise InputError(
            f"y has {len(classes)} classes ({shown}), and a problem takes two. "
            "Keep two of them, or use svmqp.estimators.SVMClassifier; to predict a number, "
            "use svmqp.Regression."
        )
    found = f"only one class ({shown})" if len(classes) else "no rows"
    raise InputError(f"y has {found}; add rows so that there are two classes.")


def signs(labels: NDArray[Any], classes: NDArray[Any]) -> Array:
    """+1 where the label is classes[1], and -1 where it is classes[0]."""
    return read_only(2.0 * members(labels, classes) - 1)


def members(labels: NDArray[Any], classes: NDArray[Any]) -> Indices:
    """Each label's place among `classes`."""
    place = np.full(len(labels), -1)
    for k, label in enumerate(classes, 1):
        place += k * (labels == label)
    if (unknown := labels[place < 0]).size:
        raise InputError(
            f"y has {unknown.tolist()[0]!r} in row {place.argmin()}; "
            f"the classes are {classes.tolist()}."
        )
    return place
