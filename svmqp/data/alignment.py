"""Match labelled input to the features by name, or refuse it.

Position decides only where one side has no labels, so that nothing can contradict it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from svmqp.data.arrays import Indices
from svmqp.data.tables.frames import as_pandas
from svmqp.data.tables.pairing import Header
from svmqp.display.words import listed
from svmqp.errors import InputError


def in_feature_order(
    values: Any, names: Sequence[Any] | None, what: str, default: float | None = None
) -> Any:
    """`values`, with its last axis in the order of the features' `names`.

    A dict, a Series and a frame's columns are labelled; anything else comes back as it is.
    A feature that they leave out gets `default`, or is an error if there is none.
    """
    values = as_pandas(values)
    labels = _labels(values)
    if labels is None or (names is None and not isinstance(values, Mapping)):
        return values
    if names is None:
        raise InputError(f"{what} is given by name, but X's columns have none. Pass X as a frame.")
    if isinstance(values, Mapping):
        values = list(values.values())
    places = _places(labels, names, what, partial=default is not None)
    cells = np.asarray(values)
    if default is None:
        return cells[..., places]
    return np.where(np.less(places, 0), default, cells[..., places])


def feature_places(columns: Any, names: Sequence[str] | None, d: int) -> Indices:
    """The positions of `columns`: a name or a position, a list of them, a slice or a mask."""
    wanted: Any = columns if columns is ... or isinstance(columns, slice) else np.ravel(columns)
    if isinstance(wanted, np.ndarray) and wanted.dtype.kind in "OU":
        if names is None:
            raise InputError("These features have no names; choose them by position.")
        header = Header(names)
        place = {name: j for j, name in enumerate(names)}
        wanted = [place[header.find(name)] for name in wanted.tolist()]
    try:
        places = np.arange(d)[wanted if np.size(wanted) else []]
    except IndexError as error:
        raise InputError(f"{columns!r} does not choose among {d} features.") from error
    if not places.size:
        raise InputError("No column was chosen; choose at least one feature.")
    return places


def errors_in_order(form: str, errors: Any, mean: Any) -> Any:
    """The `std`, `var`, `cov` or `factor` of `mean`, with its features in the order of mean's."""
    names = _labels(mean)
    labels = _labels(errors)
    if names is None or not hasattr(errors, "iloc"):
        return errors
    if form in ("cov", "factor") and errors.ndim == 2:
        if (rows := _labels(errors.T)) is not None:
            errors = errors.iloc[_places(_owners(rows, names), names, form)]
        if form == "factor":
            return errors
    elif errors.ndim == 2:
        require_same_rows(mean, errors, form)
    elif len(errors) != len(names):
        return errors  # no list of the features: its shape is refused
    if labels is None:
        return errors
    owners = _owners(labels, names)
    if len(labels) == 1 and owners[0] not in names:
        return errors  # one error for the whole of each row
    places = _places(owners, names, form)
    return errors.iloc[places] if errors.ndim == 1 else errors.iloc[:, places]


def require_same_rows(X: Any, other: Any, what: str) -> None:
    """Refuse pandas objects that have the same rows in different orders.

    Either the index or the position could be the mistake, so neither is trusted.
    """
    if not all(hasattr(getattr(each, "index", None), "equals") for each in (X, other)):
        return
    ours = X.index
    theirs = other.index
    if len(ours) == len(theirs) and not ours.equals(theirs) and ours.isin(theirs).all():
        raise InputError(
            f"{what} has the same index as the rows of X, in another order. Pass "
            f"{what}.loc[X.index] to match them by index, or {what}.to_numpy() by position."
        )


def _labels(values: Any) -> list[Any] | None:
    """The labels along the last axis. pandas' own numbering 0, 1, 2, … labels nothing."""
    if isinstance(values, Mapping):
        return list(values)
    if not hasattr(values, "columns") and not hasattr(values, "iloc"):
        return None
    labels = list(values.index if values.ndim == 1 else values.columns)
    return None if labels == list(range(len(labels))) else labels


def _owners(labels: list[Any], names: list[Any]) -> list[Any]:
    """The feature that each label of an error speaks of, or else the label itself."""
    if set(labels) == set(names):
        return labels
    header = Header(names)
    return [next(iter(header.error_owners(label)), label) for label in labels]


def _places(labels: list[Any], names: Sequence[Any], what: str, partial: bool = False) -> list[int]:
    """Where each name is among the labels; -1 for one that is absent, if they may be `partial`."""
    if labels == list(names):
        return list(range(len(names)))
    place = {label: k for k, label in enumerate(labels)}
    known = set(names)
    if unknown := [label for label in labels if label not in known]:
        fault = f"has {listed(unknown)}, which cannot be matched to the features, {listed(names)}"
    elif len(place) < len(labels) or len(known) < len(names):
        fault = "cannot be matched to the features, because a name occurs twice"
    elif not partial and (absent := [name for name in names if name not in place]):
        fault = f"has nothing for {listed(absent)}"
    else:
        return [place.get(name, -1) for name in names]
    raise InputError(
        f"{what} {fault}. Label it with the features' names, or pass an array in their order."
    )
