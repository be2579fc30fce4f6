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


_NUMERAL = {".": _numeral(".", ","), ",": _numeral(",", ".")}
_ANY_NUMERAL = re.compile("|".join(_NUMERAL.values()))


def is_number(cell: str) -> bool:
    return bool(_ANY_NUMERAL.match(cell.strip().replace("−", "-").replace("\xa0", " ")))


def as_number(cell: str) -> float | None:
    """None for a word, and for a numeral that could be read in two ways."""
    return parse(pa.array([cell]), None)[0][0].as_py() if is_number(cell) else None


def decimal_mark(cells: Cells) -> str | None:
    """The mark of most of the cells that can be read in one way only. None if there are none."""
    point, comma = _readable(_tidied(cells))
    lead = pc.sum(point, min_count=0).as_py() - pc.sum(comma, min_count=0).as_py()
    return None if lead == 0 else "." if lead > 0 else ","


def parse(cells: Cells, table_mark: str | None) -> tuple[Any, Any]:
    """The cells as floats, null where there is none, and a mask of those that hold other text.

    1,234 and 1.234 go by the column's other cells, or else by the table's. With neither to go by,
    a point is a decimal point, and a comma is not guessed at.
    """
    if (values := _plain(cells, table_mark)) is not None:
        return values, pa.repeat(False, len(cells))
    cells = _tidied(cells)
    if (values := _plain(cells, table_mark)) is not None:
        return values, pa.repeat(False, len(cells))
    point, comma = _readable(cells)
    mark = decimal_mark(cells) or table_mark
    if mark == ",":
        point = pc.and_not(point, comma)
    elif mark is None:
        point = pc.and_not(point, pc.and_(comma, pc.match_substring(cells, ",")))
        comma = pc.and_not(comma, _readable(cells)[0])
    with_point = pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", ".")
    plain = pc.if_else(point, cells, pc.if_else(comma, with_point, None))
    values = pc.replace_substring_regex(plain, "[, '’]", "").cast(pa.float64())
    return values, pc.and_(values.is_null(), cells.is_valid())


def _plain(cells: Cells, table_mark: str | None) -> Any:
    """The floats, if every cell is written as a program would write it: much the fastest way."""
    if table_mark != ",":
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.float64())
    return None


def _readable(cells: Cells) -> tuple[Any, Any]:
    point, comma = (pc.match_substring_regex(cells, pattern) for pattern in _NUMERAL.values())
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
