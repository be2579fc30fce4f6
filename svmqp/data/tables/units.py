"""Convert between the units that a table states, with astropy."""

import re
from collections.abc import Callable
from typing import Any

from svmqp.errors import InputError

PERCENT = "%"
# What archives put where a column has no unit.
_NO_UNIT = re.compile(r"[-\s]*|none|n/?a|unitless", re.IGNORECASE)


def unit_in(cell: str) -> str | None:
    """The unit in a cell of a row of units, without any brackets around it."""
    cell = cell.lstrip("# ")
    inside = re.fullmatch(r"\(([^()]*)\)|\[([^\[\]]*)\]", cell.strip())
    unit = (inside[1] or inside[2] or "" if inside else cell).strip()
    return None if _NO_UNIT.fullmatch(unit) else unit


def conversion(unit: str | None, target: str | None, power: int, subject: str) -> float:
    """What a difference in `unit` ** (1 / power) is multiplied by to be in `target`.

    `power` is 2 if `unit` is that of a variance. Where only one unit is stated, it holds for both.
    `subject` is the first sentence of a refusal.
    """
    return _between(unit, target, subject, 1.0, lambda a, b: (step(a) ** (1 / power)).to(step(b)))


def shift(unit: str | None, target: str | None, subject: str) -> float:
    """What 0 in `unit` is in `target`. Between logarithmic units, such as dex(m), that is not 0."""
    return _between(unit, target, subject, 0.0, lambda a, b: a.to(b, 0.0))


def step(unit: Any) -> Any:
    """A difference between two values in mag(AB) is in mag."""
    return getattr(unit, "function_unit", unit)


def _between(
    unit: str | None, target: str | None, subject: str, same: float, measure: Callable[..., float]
) -> float:
    """`measure` of the two as astropy's units, or `same` if they are not known to differ."""
    if not unit or not target or unit == target:
        return same
    try:
        from astropy import units
    except ImportError:
        raise InputError(
            f"{subject} Converting {unit!r} to {target!r} needs astropy: pip install astropy."
        ) from None
    # A word that astropy lacks, as in 1/nanomaggies^2, can still cancel against itself.
    words = set(re.findall("[A-Za-z]+", f"{unit} {target}"))
    parsed = (units.Unit(word, parse_strict="silent") for word in words)
    unknown = [each.name for each in parsed if isinstance(each, units.UnrecognizedUnit)]
    try:
        with units.add_enabled_units(list(map(units.def_unit, unknown))):
            return float(measure(units.Unit(unit), units.Unit(target)))
    except (ValueError, TypeError):
        raise InputError(
            f"{subject} {unit!r} cannot be converted to {target!r}. Give both columns in one unit."
        ) from None
