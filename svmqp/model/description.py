"""A model as a small table, for a terminal or a notebook."""

from collections.abc import Iterator
from math import floor, log10
from typing import Any

import numpy as np

from svmqp.data.arrays import dense
from svmqp.display.tables import Table, listing, number
from svmqp.display.words import counted, joined
from svmqp.model.planes import Planes, lengths

# More names or weights than this would no longer be read at a glance.
_SHOWN = 20


def description(model: Any) -> Table:
    """The classes, the steps and the planes."""
    features = counted(model.n_features, "feature")
    names = model.feature_names
    rows = [("label", model.label_name)] if model.label_name else []
    if model.classes is None:
        title = f"Model: regression on {features}"
    elif len(model.classes) == 2:
        negative, positive = model.classes.tolist()
        title = f"Model: 2 classes, {features}"
        rows.append(("classes", f"{positive} where the score is positive, else {negative}"))
    else:
        title = f"Model: {len(model.classes):,} classes, {features}"
        against = "the rest" if model.multi_class == "ovr" else "one"
        rows.append(("classes", joined(map(str, model.classes.tolist()), _SHOWN)))
        rows.append(("hyperplanes", f"{len(model.b):,}, one against {against}"))
    for k, step in enumerate(model.steps, 1):
        first, *others = str(step).split("\n")
        rows += [(f"step {k}", first), *(("", line) for line in others)]
    if model.coefficients:
        rows += [("coefficients", "in the table's units"), *terms(model, names)]
    elif names:
        rows.append(("features", joined(names, _SHOWN)))
    if model.calibration:
        source = "the logistic of the score" if model.is_logistic else "calibrated"
        rows.append(("probabilities", source))
    return Table(title, rows)


def terms(model: Any, names: Any, digits: int = 6) -> Iterator[tuple[str, str]]:
    """The features that a linear model weighs most with their coefficients, then its intercept."""
    coef, intercept, coef_std, intercept_std = model.coefficients
    W = Planes(coef).W
    sizes = lengths(Planes(model.w).W.T)
    for j in np.sort(np.argsort(-sizes, kind="stable")[:_SHOWN]):
        value = _figure(dense(W[:, [j]])[:, 0], model.relation and coef_std[j], digits)
        yield names[j] if names else f"x{j + 1}", value
    if len(sizes) > _SHOWN:
        yield "", f"and {len(sizes) - _SHOWN:,} more, none with a larger weight"
    yield "intercept", _figure(np.atleast_1d(intercept), intercept_std, digits)
    if model.relation:
        yield "scatter", number(model.relation.scatter, 3)


def _figure(by_plane: Any, error: float | None, digits: int) -> str:
    """A standard error has two digits, and its value as many decimals."""
    if not error:
        return listing(by_plane) if len(by_plane) > 1 else number(by_plane[0], digits)
    decimals = max(0, 1 - floor(log10(error)))
    return f"{by_plane[0]:.{decimals}f} ± {error:.{decimals}f}"
