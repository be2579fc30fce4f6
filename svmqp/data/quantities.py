"""Errors that state a unit, as astropy's `Quantity` and `Column` and pint's `Quantity` do."""

from typing import Any

import numpy as np

from svmqp.errors import InputError


def in_units_of(mean: Any, form: str, errors: Any) -> Any:
    """The `std`, `var`, `cov` or `factor` in the units of `mean`. One with no unit has mean's."""
    if _is_list_of_quantities(mean) and len(units := {str(_unit(row)) for row in mean}) > 1:
        raise InputError(f"mean has rows in {' and in '.join(sorted(units))}; use one unit.")
    if _is_list_of_quantities(errors):
        first = mean[:1] if isinstance(mean, list | tuple) else mean
        return [in_units_of(first, form, each) for each in errors]
    if (given := _unit(errors)) is None:
        return errors
    if (unit := _unit(mean)) is None:
        raise InputError(
            f"{form} is in {given or 'a dimensionless unit'}, and mean has no unit. "
            "Give both a unit, or neither."
        )
    step = getattr(unit, "function_unit", unit)  # two AB magnitudes differ by plain ones
    try:
        if form in ("var", "cov"):
            converted = errors.to(step**2)
        else:
            converted = errors.to(unit if given == unit else step)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{form} is in {given}, which cannot be converted for a mean in {unit}. "
            "Convert it first."
        ) from error
    if hasattr(errors, "mask") and not hasattr(converted, "mask"):  # a MaskedColumn drops it
        return np.ma.array(converted.value, mask=errors.mask)
    return converted.magnitude if hasattr(converted, "magnitude") else converted.value


def _unit(values: Any) -> Any:
    if _is_list_of_quantities(values):
        return _unit(values[0])
    if not hasattr(type(values), "to"):  # a frame may have a column named unit
        return None
    return getattr(values, "unit", getattr(values, "units", None))


def _is_list_of_quantities(values: Any) -> bool:
    return isinstance(values, list | tuple) and bool(values) and _unit(values[0]) is not None
