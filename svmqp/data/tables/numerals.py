"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5, and the marks for a gap."""

import re
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from svmqp.data.arrays import Mask

Cells: TypeAlias = Any  # a pyarrow array of text

# float64 holds every whole number below this.
EXACT_INTEGERS = 2**53
NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "null", "<na>", "?")
_NO_NUMBER = pa.array([*NO_VALUE, "none", "-", "--", "—", "."])


def _numeral(decimal: str, thousands: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands} '’]\d{{3}})+)"
    finite = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?"
    return rf"^[+-]?({finite}|[iI]nf(inity)?)$"


_WITH_POINT = _numeral(".", ",")
_WITH_COMMA = _numeral(",", ".")
_ANY_NUMERAL = re.compile(f"{_WITH_POINT}|{_WITH_COMMA}")
TWO_WAYS = r"^[-+−]?[1-9]\d{0,2}[.,]\d{3}([eE][+-]?\d+)?$"  # a fraction, or thousands
# Numbers with more to them, which no float can stand for.
LIMIT = r"(?i)^\s*[<>≤≥]=?\s*([-+]?[\d.,]+(e[-+]?\d+)?|l?lo[dq]|m?[dr]l)\s*$"
SIGNED = r"^[-+(\s]*([A-Z]*\p{Sc}[-\s\pZ]*\d[\d.,\pZ]*|\d[\d.,\pZ]*[%\p{Sc}])[)\s]*$"


def is_number(cell: str) -> bool:
    return bool(_ANY_NUMERAL.match(cell.strip().replace("−", "-").replace("\xa0", " ")))


def as_number(cell: str) -> float | None:
    """None for a word, and for a numeral that could be read in two ways."""
    return parse(pa.array([cell]), None)[0][0].as_py() if is_number(cell) else None


def matching(cells: Cells, pattern: str) -> Mask:
    """Which cells hold the pattern. A gap holds none."""
    return np.array(pc.match_substring_regex(cells, pattern).fill_null(False), bool)


def marks(cells: Cells) -> set[str | None]:
    """The decimal mark that a column shows, or None if it needs one and does not show it."""
    cells = _tidied(cells)
    mark = _shown_mark(cells, *_readable(cells))
    return {mark} if mark or matching(cells, TWO_WAYS).any() else set()


def parse(cells: Cells, mark: str | None, wary: bool = False) -> tuple[Any, Mask]:
    """The cells as floats, null where there is none, and a mask of those that hold other text.

    1,234 and 1.234 go by the column's other cells, or else by `mark`. With neither, they are left
    unread, except that a column without commas has decimal points unless the caller is `wary`.
    """
    by_point = mark == "." or not (mark or wary)
    # Most columns need no tidying, and most others no more than that.
    if by_point and (values := plain(cells) or plain(_tidied(cells))):
        return values, np.zeros(len(cells), bool)
    cells = _tidied(cells)
    point, comma = _readable(cells)
    mark = _shown_mark(cells, point, comma) or mark
    if not mark and (wary or np.any(comma & matching(cells, ","))):
        clear = ~matching(cells, TWO_WAYS)
        point = point & clear
        comma = comma & clear
    if mark == ",":
        point = point & ~comma
    with_point = pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", ".")
    digits = pc.if_else(point, cells, pc.if_else(comma, with_point, None))
    values = pc.replace_substring_regex(digits, "[, '’]", "").cast(pa.float64())
    return values, np.asarray(cells.is_valid()) & ~(point | comma)


def plain(cells: Cells) -> Any:
    """The floats, if every cell is written as a program would write it: much the fastest way."""
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.float64())
    return None


def _shown_mark(cells: Cells, point: Mask, comma: Mask) -> str | None:
    """The mark of the cells that can be read in one way only, if they agree."""
    only_comma = comma & ~point
    if np.any(point & ~comma):
        return None if only_comma.any() else "."
    # 1.234,5 shows that 12.001 is twelve thousand and one. 1,2 does not: it may be a typo.
    dotted = comma & matching(cells, r"\.")
    return "," if np.any(only_comma & dotted if dotted.any() else only_comma) else None


def _readable(cells: Cells) -> tuple[Mask, Mask]:
    """The cells that can be read with a decimal point, and those that can with a comma."""
    return matching(cells, _WITH_POINT), matching(cells, _WITH_COMMA)


def _tidied(cells: Cells) -> Cells:
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        # NFKC would make plain digits of raised ones, and so 103 of 10³.
        cells = pc.replace_substring_regex(cells, r"\p{No}", "^")
        cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "−", "-")
    cells = pc.ascii_lower(pc.ascii_trim_whitespace(cells))
    for word, digit in (("true", "1"), ("false", "0")):
        cells = pc.if_else(pc.equal(cells, word), digit, cells)
    return pc.if_else(pc.is_in(cells, _NO_NUMBER), None, cells)
