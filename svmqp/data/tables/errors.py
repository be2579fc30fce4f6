"""The size of a column of errors: in its values' unit, and where one of its cells is empty."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.tables import stand_ins
from svmqp.data.tables.pairing import Header
from svmqp.data.tables.spellings import split_unit, underscored
from svmqp.data.tables.units import PERCENT, conversion
from svmqp.display.words import listed
from svmqp.errors import InputError, warn

# An error above this many upper quartiles is an outlier. It is Tukey's far fence, Q3 + 3 (Q3 - Q1),
# at its widest.
_OUTLYING_QUARTILES = 4


def largest_ordinary(deviations: Array) -> float:
    """What stands in for a missing error: the largest that is no outlier, or 0 if there is none."""
    sizes = deviations[deviations > 0]
    if not len(sizes):
        return 0.0
    fence = _OUTLYING_QUARTILES * np.quantile(sizes, 3 / 4, method="lower")
    return float(sizes[sizes <= fence].max())


def to_values_unit(
    units: Mapping[str, str | None], name: str, power: int, feature: str, values: Array
) -> float | Array:
    """What the deviations from column `name` are multiplied by to be in their `values`' unit."""
    unit = _unit(units, name, feature)
    target = _unit(units, feature, name)
    if unit == PERCENT and target not in (PERCENT, None):
        return 1 if "%" in target else np.abs(values) / 100
    subject = f"Column {name!r} holds the errors of {feature!r}."
    return abs(conversion(unit, target, power, subject))


def convert_errors(frame: Any) -> None:
    """Put each error column in its values' unit, so that the frame hides no conversion to come.

    A unit in a column's name is in plain sight. That column stays, as does one that cannot convert.
    """
    units = frame.attrs.get("units", {})
    converted = []
    for name, owners in Header(frame.select_dtypes("number")).owners.items():
        if name not in units or len(owners) > 1 or split_unit(name)[1]:
            continue
        ((feature, spelling),) = owners.items()
        with suppress(InputError):
            factor = to_values_unit(units, name, spelling.power, feature, frame[feature].to_numpy())
            if np.any(factor != 1):
                cells = frame[name].to_numpy()
                scaled = cells * factor**spelling.power
                for _, mark in stand_ins.among([name], cells[:, None]):
                    scaled[stand_ins.cells_of(cells, mark)] = mark
                frame[name] = scaled
                del units[name]
                converted.append(name)
    if converted:
        warn([f"Errors were converted to the unit of their values: {listed(converted)}."])


def _unit(units: Mapping[str, str | None], name: str, partner: str) -> str | None:
    """Brackets that both names have, as log(g) and e_log(g) do, say nothing about a difference."""
    stem, bracket = split_unit(name)
    shared = bracket and underscored(name)[len(stem) :].lstrip("_") in underscored(partner)
    return units.get(name) or (None if shared else bracket)
