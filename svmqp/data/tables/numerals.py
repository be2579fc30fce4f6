"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5, and the marks for a gap."""

import re
from contextlib import suppress
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

Cells: TypeAlias = Any  # a pyarrow array of text

# float64 holds every whole number below this.
EXACT_INTEGERS = 2**53
NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "null", "<na>", "?")
_NO_NUMBER = pa.array([*NO_VALUE, "none", "-", "--", "—", "."])


def _numeral(decimal: str, thousands: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands} '’]\d{{3}})+)"
    finite = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?"
    return rf"^[+-]?({finite}|[iI]nf(inity)?)$"


_NUMERALS = {".": _numeral(".", ","), ",": _numeral(",", ".")}
_ANY_NUMERAL = re.compile("|".join(_NUMERALS.values()))
TWO_WAYS = r"^[-+−]?[1-9]\d{0,2}[.,]\d{3}([eE][+-]?\d+)?$"  # a fraction, or thousands
# Numbers with more to them, which no float can stand for.
LIMIT = r"(?i)^\s*[<>≤≥]=?\s*([-+]?[\d.,]+(e[-+]?\d+)?|l?lo[dq]|m?[dr]l)\s*$"
SIGNED = r"^[-+(\s]*([A-Z]*\p{Sc}[-\s\pZ]*\d[\d.,\pZ]*|\d[\d.,\pZ]*[%\p{Sc}])[)\s]*$"


def is_number(cell: str) -> bool:
    return bool(_ANY_NUMERAL.match(cell.strip().replace("−", "-").replace("\xa0", " ")))


def as_number(cell: str) -> float | None:
    """None for a word, and for a numeral that could be read in two ways."""
    return parse(pa.array([cell]), None)[0][0].as_py() if is_number(cell) else None


def marks(cells: Cells) -> set[str | None]:
    """The decimal mark that a column shows, or None if it needs one and does not show it."""
    cells = _tidied(cells)
    mark = _shown_mark(cells, *_readable(cells))
    return {mark} if mark or _any(pc.match_substring_regex(cells, TWO_WAYS)) else set()


def parse(cells: Cells, mark: str | None, wary: bool = False) -> tuple[Any, Any]:
    """The cells as floats, null where there is none, and a mask of those that hold other text.

    1,234 and 1.234 go by the column's other cells, or else by `mark`. With neither, they are left
    unread, except that a column without commas has decimal points unless the caller is `wary`.
    """
    by_point = mark == "." or not (mark or wary)
    if by_point and (values := plain(cells)) is not None:
        return values, pa.repeat(False, len(cells))
    cells = _tidied(cells)
    if by_point and (values := plain(cells)) is not None:
        return values, pa.repeat(False, len(cells))
    point, comma = _readable(cells)
    mark = _shown_mark(cells, point, comma) or mark
    if not mark and (wary or _any(pc.and_(comma, pc.match_substring(cells, ",")))):
        two_ways = pc.match_substring_regex(cells, TWO_WAYS)
        point, comma = pc.and_not(point, two_ways), pc.and_not(comma, two_ways)
    if mark == ",":
        point = pc.and_not(point, comma)
    with_point = pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", ".")
    digits = pc.if_else(point, cells, pc.if_else(comma, with_point, None))
    values = pc.replace_substring_regex(digits, "[, '’]", "").cast(pa.float64())
    return values, pc.and_(values.is_null(), cells.is_valid())


def plain(cells: Cells) -> Any:
    """The floats, if every cell is written as a program would write it: much the fastest way."""
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.float64())
    return None


def _shown_mark(cells: Cells, point: Any, comma: Any) -> str | None:
    """The mark of the cells that can be read in one way only, if they agree."""
    only_comma = pc.and_not(comma, point)
    if _any(pc.and_not(point, comma)):
        return None if _any(only_comma) else "."
    # 1.234,5 shows that 12.001 is twelve thousand and one. 1,2 does not: it may be a typo.
    dotted = pc.and_(comma, pc.match_substring(cells, "."))
    return "," if _any(pc.and_(only_comma, dotted) if _any(dotted) else only_comma) else None


def _any(mask: Any) -> bool:
    return bool(pc.any(mask).as_py())


def _readable(cells: Cells) -> tuple[Any, Any]:
    point, comma = (pc.match_substring_regex(cells, pattern) for pattern in _NUMERALS.values())
    return point, comma


def _tidied(cells: Cells) -> Cells:
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        # NFKC would make plain digits of raised ones, and so 103 of 10³.
        cells = pc.replace_substring_regex(cells, r"\p{No}", "^")
        cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "−", "-")
    cells = pc.ascii_lower(pc.ascii_trim_whitespace(cells))
    for word, digit in (("true", "1"), ("false", "0")):
        cells = pc.if_else(pc.equal(cells, word), digit, cells)
    return pc.if_else(pc.is_in(cells, _NO_NUMBER), None, cells)
