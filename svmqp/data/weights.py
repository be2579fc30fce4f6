"""Weights of rows and of classes, for any number of classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmqp.data.arrays import Array, Indices, as_non_negative
from svmqp.data.labels import distinct, two_classes
from svmqp.errors import InputError


def as_weights(sample_weight: Any, rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = as_non_negative(sample_weight, "sample_weight", rows, "row")
    if not weights.any():
        raise InputError("Every sample_weight is zero; give some rows a positive weight.")
    return weights


def weighed_classes(
    labels: NDArray[Any], weights: Array | None, class_weight: Any
) -> tuple[NDArray[Any], Indices, Array | None]:
    """The classes that carry weight, each row's class (-1 if it has no weight), and its weight."""
    classes = distinct(labels)
    member = np.searchsorted(classes, labels)
    if class_weight is not None:
        factors = _class_factors(class_weight, classes, np.bincount(member, weights))
        weights = factors[member] * (1 if weights is None else weights)
    if weights is not None:
        kept = np.unique(member[weights > 0])
        if len(kept) < 2 <= len(classes):
            raise InputError("At most one class has any weight; give two classes some.")
        classes = classes[kept]
        member = np.where(weights > 0, np.searchsorted(kept, member), -1)
    return two_classes(classes) if len(classes) <= 2 else classes, member, weights


def _class_factors(class_weight: Any, classes: NDArray[Any], totals: NDArray[Any]) -> Array:
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals[totals > 0].mean() / np.where(totals > 0, totals, np.inf)
    if not isinstance(class_weight, Mapping):
        raise InputError(
            f"class_weight must be None, 'balanced' or {{label: weight}}, not {class_weight!r}."
        )
    labels = classes.tolist()
    # A fold may lack a class, so a stray key is a mistake only if some class goes unnamed.
    if (stray := class_weight.keys() - labels) and labels - class_weight.keys():
        raise InputError(f"class_weight names {list(stray)}, but the classes are {labels}.")
    factors = [class_weight.get(label, 1) for label in labels]
    return as_non_negative(factors, "class_weight", len(labels), "class")
