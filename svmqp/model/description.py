"""A model as a small table, for a terminal or a notebook."""

from typing import Any

import numpy as np

from svmqp.display.tables import Table, listing, number
from svmqp.display.words import counted, joined

# More names or weights than this would no longer be read at a glance.
_SHOWN = 10


def description(model: Any) -> Table:
    """The classes, the steps and the planes. One plane's largest weights are listed by name."""
    features, names = counted(model.n_features, "feature"), model.feature_names
    rows = [("label", model.label_name)] if model.label_name else []
    if model.classes is None:
        title = f"Model: regression on {features}, predicting w·x + b"
    elif len(model.classes) == 2:
        negative, positive = model.classes.tolist()
        title = f"Model: 2 classes, {features}"
        rows.append(("classes", f"{positive} where w·x + b > 0, else {negative}"))
    else:
        title = f"Model: {len(model.classes):,} classes, {features}"
        against = "the rest" if model.multi_class == "ovr" else "one"
        rows.append(("classes", joined(map(str, model.classes.tolist()), _SHOWN)))
        rows.append(("planes", f"{len(model.b):,}, one against {against}"))
    for k, step in enumerate(model.steps, 1):
        first, *others = str(step).split("\n")
        rows += [(f"step {k}", first), *(("", line) for line in others)]
    rows += [("x", "the row after these steps")] if model.steps else []
    by_feature = all(step.keeps_columns for step in model.steps)
    if model.w.ndim == 1 and names and by_feature:
        largest = np.sort(np.argsort(-np.abs(model.w), kind="stable")[:_SHOWN])
        rows += [(f"w[{names[j]}]", number(model.w[j])) for j in largest]
        if len(names) > _SHOWN:
            rows.append(("", f"and {counted(len(names) - _SHOWN, 'weight')} no larger than these"))
    else:
        rows += [("features", joined(names, _SHOWN))] if names else []
        rows += [("w", listing(model.w))] if model.w.ndim == 1 else []
    rows.append(("b", number(model.b) if model.w.ndim == 1 else listing(model.b)))
    if model.calibration:
        source = "the logistic of w·x + b" if model.is_logistic else "calibrated"
        rows.append(("probabilities", source))
    return Table(title, rows)
