"""The ways in which archives name an error column, and what each name says that it holds.

A name is cut into the stem, which names the value's column, and an error word. The word may come
first (Unc_x), last (xERR, Ca ±1σ) or in the middle (psfMagErr_u, FLUX_IVAR_G).
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from svmqp.errors import InputError

UPPER = "upper"
LOWER = "lower"

# A word's edge: the name's end, punctuation, or a capital inside camelCase.
_EDGE = r"(?:^|$|(?<=[\W_])|(?=[\W_])|(?<=[a-z0-9])(?=[A-Z]))"
# No other word ends in these, so they need no edge before them. "se" does: a dose is no do's error.
_CLEAR_WORD = r"errors?|err|ivar|inv_?var|uncertainty|±|\+/?-|σ"
_SHORT_WORD = r"std_?(?:dev|error|err)|stdev|std|sd|sem|se|sigma|sig|uncert|unc|variance|var"
_MULTIPLE = r"[123](?:_?σ|_?sigma|sig|sd|se)|(?<=±)[123]s"
_WORD = f"(?i:{_MULTIPLE}|{_CLEAR_WORD}|{_SHORT_WORD})"
_PHRASE = f"(?:{_EDGE}|(?=(?i:{_CLEAR_WORD}))){_WORD}(?:_?{_WORD}|_(?i:abs))*"
_SIDES = (
    f"(?i:(?P<{UPPER}>_?(?:1|upper|up|high|hi|plus|pos|max)|[pu])"
    f"|(?P<{LOWER}>_?(?:2|lower|down|low|lo|minus|neg|min)|[ml]))"
)
# WISE joins its error word to the rest, as in w1sigmpro, and many write errx.
_JOINED = r"(?<=\d)sig(?=[a-z])|^(?i:err)(?!or)"
_ERROR_WORDS = [
    re.compile(f"(?P<phrase>{_PHRASE}){_SIDES}{_EDGE}"),
    re.compile(f"(?P<phrase>{_PHRASE}){_EDGE}"),
    re.compile(f"(?P<phrase>{_JOINED}|^[eE](?=_))"),
]
_ANY_ERROR_WORD = re.compile(f"{_PHRASE}{_SIDES}?{_EDGE}|{_JOINED}|^[eE]_.")
# std_age is as often a standardised age, var_x a variable, and x_sig a significance.
_NOT_FIRST = ("std", "var")
_NOT_LAST = ("sig",)
# Names that are never paired, and still look like errors: eTeff, COV_x1_c.
_HINT = re.compile(r"^e[A-Z][a-z]|^(?i:cov)_")
# A colour excess, unless e_B-V stands beside it.
REDDENING = re.compile(r"E_(\w+-\w+|B_?V|BP_RP)")
_BRACKET = re.compile(r"(?<=.)_?(?:\(([^()]*)\)|\[([^\[\]]*)\]|(?<=_)/_(.+))$")
# As often as an error, such a column is a summary of the row's own readings, like their mean.
_SUMMARY = re.compile(r"std(_?dev)?|stdev|sd|var(iance)?")


class Spelling(NamedTuple):
    """The column holds (times · σ) ** power. `side` marks one half of an uneven error bar."""

    power: int = 1
    times: int = 1
    side: str | None = None
    summary: bool = False


def readings(name: str) -> Iterator[tuple[str, Spelling]]:
    """Each way to read an underscored name as an error: its stem, and what it then holds."""
    if not _ANY_ERROR_WORD.search(name):
        return
    for start in range(len(name)):
        for found in filter(None, (word.match(name, start) for word in _ERROR_WORDS)):
            before = name[:start]
            phrase = found["phrase"].lower()
            after = name[found.end() :]
            if (not before and phrase in _NOT_FIRST) or (not after and phrase in _NOT_LAST):
                continue
            multiple = re.search("[123]", phrase)
            spelling = Spelling(
                power=-2 if re.search("i(nv_?)?var", phrase) else 2 if "var" in phrase else 1,
                times=int(multiple[0]) if multiple else 1,
                side=found.lastgroup if found.lastgroup in (UPPER, LOWER) else None,
                summary=bool(_SUMMARY.fullmatch(found[0].lower())),
            )
            if before:
                yield re.sub(r"[_.-]$", "", before) + after, spelling
            if after:
                yield before + re.sub(r"^[_.-]", "", after), spelling


def spelling_of(column: Any) -> Spelling:
    """What a column holds that the user has stated to be the error of an unlike name."""
    if re.search("_[23]_(sigma|σ)", folded(column)):
        raise InputError(
            f"The number in {column!r} could belong to the name, or multiply the error. "
            "Rename the column to end in _err, or in _2sigma or _3sigma."
        )
    return next((spelling for _, spelling in readings(split_unit(column)[0])), Spelling())


def looks_like_an_error(column: Any) -> bool:
    name = split_unit(column)[0]
    return bool(_ANY_ERROR_WORD.search(name) or _HINT.match(name))


def split_unit(column: Any) -> tuple[str, str | None]:
    """'x (mm)' and 'x / mm' are ('x', 'mm'). The brackets of 'Ca (2σ)' hold no unit."""
    name = underscored(column)
    if not (bracket := _BRACKET.search(name)):
        return name, None
    stem = name[: bracket.start()]
    inside = bracket[bracket.lastindex or 0]
    if re.fullmatch(_PHRASE, inside):
        return f"{stem}_{inside}", None
    return stem, inside.replace("_", " ") or None


def underscored(name: Any) -> str:
    return "_".join(str(name).split())


def folded(name: Any) -> str:
    """`name` without its letter case and spacing: ' Radius Err' is 'radius_err'."""
    return underscored(name).lower()
