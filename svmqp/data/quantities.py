"""Errors that state a unit: a `Quantity` of astropy's or pint's, or a table's columns."""

from typing import Any

import numpy as np

from svmqp.data.arrays import as_floats
from svmqp.data.tables.units import conversion, step
from svmqp.errors import InputError


def in_units_of(mean: Any, form: str, errors: Any) -> Any:
    """The `std`, `var`, `cov` or `factor` in the units of `mean`. One with no unit has mean's."""
    if _is_list_of_quantities(mean) and len(units := {str(_unit(row)) for row in mean}) > 1:
        raise InputError(f"mean has rows in {' and in '.join(sorted(units))}; use one unit.")
    if _is_list_of_quantities(errors):
        first = mean[:1] if isinstance(mean, list | tuple) else mean
        return [in_units_of(first, form, each) for each in errors]
    if form in ("std", "var") and (_column_units(mean) or _column_units(errors)):
        return _by_column(mean, form, errors)
    if (given := _unit(errors)) is None:
        return errors
    if (unit := _unit(mean)) is None:
        raise InputError(
            f"{form} is in {given or 'a dimensionless unit'}, and mean has no unit. "
            "Give both a unit, or neither."
        )
    try:
        if form in ("var", "cov"):
            converted = errors.to(step(unit) ** 2)
        else:
            converted = errors.to(unit if given == unit else step(unit))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{form} is in {given}, which cannot be converted for a mean in {unit}. "
            "Convert it first."
        ) from error
    if hasattr(errors, "mask") and not hasattr(converted, "mask"):  # a MaskedColumn drops it
        return np.ma.array(converted.value, mask=errors.mask)
    return converted.magnitude if hasattr(converted, "magnitude") else converted.value


def _by_column(mean: Any, form: str, errors: Any) -> Any:
    units = (_column_units(each) or [str(_unit(each) or "")] for each in (errors, mean))
    try:
        pairs = np.broadcast(*map(np.array, units))
    except ValueError:
        return errors  # its shape will be refused
    power = 2 if form == "var" else 1
    subject = f"{form} is not in the unit of mean."
    factors = np.abs([conversion(str(e), str(m), power, subject) for e, m in pairs])
    return errors if (factors == 1).all() else as_floats(errors, form) * factors**power


def _column_units(frame: Any) -> list[str]:
    """The unit of each column, "" where there is none; or nothing if the frame states none."""
    stated = hasattr(frame, "iloc") and getattr(frame, "attrs", {}).get("units")
    return [stated.get(name, "") for name in getattr(frame, "columns", ())] if stated else []


def _unit(values: Any) -> Any:
    if _is_list_of_quantities(values):
        return _unit(values[0])
    if not hasattr(type(values), "to"):  # a frame may have a column named unit
        return None
    return getattr(values, "unit", getattr(values, "units", None))


def _is_list_of_quantities(values: Any) -> bool:
    return isinstance(values, list | tuple) and bool(values) and _unit(values[0]) is not None
