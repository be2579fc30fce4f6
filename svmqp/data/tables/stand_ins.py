"""Tell the numbers that stand for a gap, such as -999, 99.99 and -inf, from real values.

A stand-in repeats, and lies far outside the rest of its column. Both show in the few lowest and
highest distinct values, with their counts, and those can be gathered part by part.
"""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from svmqp.data.arrays import Array

# At each end of a column, this many different stand-ins are looked for, as in -9, -99 and -999.
_MOST_AT_AN_END = 3
# This many distinct values show that a column is a measurement, and how closely its values lie.
_NEIGHBOURS = 8
_KEPT_AT_AN_END = _MOST_AT_AN_END + _NEIGHBOURS
# How far outside the rest a value must lie, in lengths of the rest's range. 99.99 is just past 2
# from magnitudes of 5 to 35. A number that is not customary may be a real cap, so needs far more.
_FAR_IF_CUSTOMARY, _FAR = 2, 30
_MANY_TIMES = 10  # an order of magnitude
# The digits of 99, 99.99, -9998, -888, the limits of 16-bit and 32-bit integers, and 1e30.
_CUSTOMARY = re.compile(
    r"-9|-?(9{2,}\d?|7{3,}|8{3,}|3276[78]|65535|214748364[78]|(1|9+)e\+(2\d|3[0-7]))|-10{2,}"
)
# Enough values to bound a column's ends closely, so that few have to be sorted.
_SAMPLE_SIZE = 4000
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
# An error above this many upper quartiles is an outlier. It is Tukey's far fence, Q3 + 3 (Q3 - Q1),
# at its widest.
_OUTLYING_QUARTILES = 4
# New rows may well reach -9 where training's happened to stay above 0.
_PLAUSIBLY_NEGATIVE = -10


class Verdict(NamedTuple):
    """Of one column. `doubtful` values stand out too little to be gaps, and are kept."""

    stand_ins: tuple[float, ...]
    doubtful: tuple[float, ...]
    range: tuple[float, ...]  # the lowest and the highest real value, if there are two


def ends(values: Array) -> Counter[float]:
    """How often each of the lowest and the highest few values occurs. These counts add up."""
    sample = np.unique(values[:: max(1, len(values) // _SAMPLE_SIZE)])
    sample = sample[~np.isnan(sample)]
    if len(sample) > 2 * _KEPT_AT_AN_END:
        values = values[(values <= sample[_KEPT_AT_AN_END]) | (values >= sample[-_KEPT_AT_AN_END])]
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    kept = _both_ends(range(len(counts)))
    pairs = zip(distinct[kept].tolist(), counts[kept].tolist(), strict=True)
    return Counter({_as_typed(value): count for value, count in pairs})


def judge(columns: Mapping[str, Counter[float]]) -> dict[str, Verdict]:
    """Each column's stand-ins, from its `ends`. A customary one may repeat across columns."""
    everywhere: Counter[float] = Counter()
    for counts in columns.values():
        everywhere.update({value: n for value, n in counts.items() if _is_customary(value)})
    return {name: _verdict(counts, everywhere) for name, counts in columns.items()}


def beyond(values: Array, low: float, high: float) -> list[float]:
    """The stand-ins among new values, told by the range that their column had in training."""
    reach = _FAR_IF_CUSTOMARY * (high - low)
    floor = max(low - reach, _PLAUSIBLY_NEGATIVE) if low >= 0 else low - reach
    outside = map(_as_typed, np.unique(values[(values < floor) | (values > high + reach)]))
    return [value for value in outside if math.isinf(value) or _is_customary(value)]


def cells_of(values: Array, stand_in: float) -> Array:
    """Where the stand-in is. A column of float32 holds 99.99 as 99.98999786."""
    single = float(np.float32(stand_in)) if abs(stand_in) <= _LARGEST_FLOAT32 else stand_in
    rounded = _as_typed(single) == stand_in != single
    return (values == stand_in) | (values == single) if rounded else values == stand_in


def largest_ordinary(deviations: Array) -> float:
    """What stands in for a missing error: the largest that is no outlier, or 0 if there is none."""
    sizes = deviations[deviations > 0]
    if not len(sizes):
        return 0.0
    fence = _OUTLYING_QUARTILES * np.quantile(sizes, 3 / 4, method="lower")
    return float(sizes[sizes <= fence].max())


def _verdict(counts: Counter[float], everywhere: Counter[float]) -> Verdict:
    infinite = tuple(value for value in counts if math.isinf(value))
    values = _both_ends(sorted(counts.keys() - set(infinite)))
    repeated = {value for value in values if max(counts[value], everywhere[value]) > 1}
    outer, rest = _peeled(values, repeated)
    extremes = (rest[0], rest[-1]) if len(rest) > 1 else ()
    doubtful = (v for v in extremes if _is_doubtful(v, [r for r in rest if r != v], counts[v] > 1))
    return Verdict((*infinite, *outer), tuple(doubtful), extremes)


def _peeled(values: list[float], repeated: Collection[float]) -> tuple[list[float], list[float]]:
    """(outer, rest): as many values from the two ends as all repeat and stand out from the rest."""
    if not repeated:
        return [], values
    depths = sorted(product(range(_MOST_AT_AN_END + 1), repeat=2), key=sum, reverse=True)
    for low, high in depths:
        stop = len(values) - high
        outer, rest = values[:low] + values[stop:], values[low:stop]
        if low <= stop and all(v in repeated and _stands_out(v, rest) for v in outer):
            return outer, rest
    return [], values


def _stands_out(value: float, rest: Sequence[float]) -> bool:
    """Whether a repeated value is a stand-in. `rest` has the column's other end values, rising."""
    customary, measured = _is_customary(value), len(rest) >= _NEIGHBOURS
    if len(rest) < 2:  # a column of two whole numbers, such as 0 and 99, is a yes or a no
        return customary and (value < 0 or any(other % 1 for other in rest))
    if customary or (value == -1 and measured):
        only_negative = value < 0 <= rest[0] and _is_detached(value, rest)
        far = _distance(value, rest) > _FAR_IF_CUSTOMARY
        return only_negative or far or (customary and _dwarfs(value, rest))
    natural_limit = value in (0, 1)
    return measured and not natural_limit and _distance(value, rest) > _FAR


def _is_doubtful(value: float, rest: Sequence[float], repeats: bool) -> bool:
    if _is_customary(value):
        return len(rest) < 2 or _is_detached(value, rest)
    measured = len(rest) >= _NEIGHBOURS
    return repeats and measured and _distance(value, rest) > _FAR_IF_CUSTOMARY


def _distance(value: float, rest: Sequence[float]) -> float:
    """How far outside the rest it lies, in lengths of their range."""
    return max(rest[0] - value, value - rest[-1]) / (rest[-1] - rest[0])


def _dwarfs(value: float, rest: Sequence[float]) -> bool:
    """Whether it is many times the size of all but a few outliers, which stretch the range."""
    if len(rest) < 2 * _NEIGHBOURS:
        return False
    return abs(value) > _MANY_TIMES * max(abs(rest[_NEIGHBOURS - 1]), abs(rest[-_NEIGHBOURS]))


def _is_detached(value: float, rest: Sequence[float]) -> bool:
    """Whether it is farther from its nearest neighbours than they are from each other."""
    return _distance(value, rest[:_NEIGHBOURS] if value < rest[0] else rest[-_NEIGHBOURS:]) > 1


def _is_customary(value: float) -> bool:
    return abs(value) > 1 and bool(_CUSTOMARY.fullmatch(f"{value:.10g}".replace(".", "")))


def _as_typed(value: float) -> float:
    """A customary number that float32 has rounded, as it was meant."""
    if abs(value) > _LARGEST_FLOAT32 or float(np.float32(value)) != value:
        return float(value)
    short = float(f"{value:.7g}")
    return short if _is_customary(short) and float(np.float32(short)) == value else float(value)


def _both_ends(rising: Sequence[Any]) -> list[Any]:
    return [*rising[:_KEPT_AT_AN_END], *rising[_KEPT_AT_AN_END:][-_KEPT_AT_AN_END:]]
