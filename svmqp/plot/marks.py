"""Rows as marks, ellipses and rings, in a frame that holds most of them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Ellipse

from svmqp.data.arrays import Array, Indices
from svmqp.plot.style import INK, TINT, WASH, entry, looks

# Up to this many rows each can be told from the others. More are a crowd, drawn as a density.
CROWD = 200
# In a crowd the classes take this many turns, so that none is painted over another.
_TURNS = 12
# The marks share this much ink, in square points, and each keeps to this range.
_INK_AREA, _MARK_AREAS = 4000, (8, 40)
# A ring's area, as a multiple of its mark's.
_RING_AREA = 3.5
# Ellipses are drawn until they would cover the frame this many times, within this range of counts.
_COVERAGE, _ELLIPSE_COUNTS = 0.5, (12, 60)
# The frame reaches from this quantile to its mirror, and up to half that span beyond to hold more.
_BULK = 0.02
# The blank at each side, as a share of the rows' span: for a few rows, for a crowd, and the most
# that is allowed for ellipses' sake.
_PADDING, _CROWD_PADDING, _MOST_PADDING = 0.12, 0.04, 0.3
# An axis is logarithmic if a positive crowd spans this many times as much as its lower half
# does, as fluxes do.
_SKEW = 8


def mark_area(rows: int) -> float:
    return float(np.clip(_INK_AREA / max(rows, 1), *_MARK_AREAS))


def draw_marks(ax: Axes, points: Array, codes: Indices, names: list[str]) -> None:
    """One series for each name. `codes` say to which a row belongs."""
    crowded = len(points) > CROWD
    turns, area = _TURNS if crowded else 1, mark_area(len(points))
    style: dict[str, Any] = {"s": area, "lw": 0, "alpha": TINT if crowded else 1}
    series = [points[codes == code] for code in range(len(names))]
    for turn in range(turns):
        for rows, name, (colour, marker) in zip(series, names, looks(len(names)), strict=True):
            x, y = rows[turn::turns].T
            label = None if turn or not len(rows) else entry(name)
            ax.scatter(x, y, c=colour, marker=marker, label=label, zorder=3, **style)


def draw_rings(ax: Axes, points: Array, strength: Array, area: float, name: str) -> None:
    """Rings round marks of that area. The strongest is black, and comes first for the legend."""
    order = np.argsort(-strength, kind="stable")
    inks = [to_rgba(INK, share) for share in strength[order] / (strength.max(initial=0) or 1.0)]
    style: dict[str, Any] = {"c": "none", "edgecolors": inks, "lw": 0.7, "zorder": 2.5}
    ax.scatter(points[order, 0], points[order, 1], s=_RING_AREA * area, label=name, **style)


def draw_ellipses(ax: Axes, points: Array, covariances: Array, colours: list[str]) -> int:
    """As many as can be seen through, of rows taken at random. Returns how many were left out."""
    variances, directions = np.linalg.eigh(covariances)
    lengths = 2 * np.sqrt(np.maximum(variances, 0))
    angles = np.degrees(np.arctan2(directions[:, 1, 1], directions[:, 0, 1]))
    uncertain = np.flatnonzero(lengths[:, 1] > 0)
    chosen = np.random.default_rng(0).permutation(uncertain)
    if len(chosen) > _ELLIPSE_COUNTS[1]:
        # On a logarithmic axis an ellipse that reaches 0 has no end.
        reach, log = _reach(covariances), [ax.get_xscale() == "log", ax.get_yscale() == "log"]
        chosen = chosen[~((points <= reach) & log)[chosen].any(axis=1)]
        to_frame = (ax.transScale + ax.transLimits).transform
        sides = to_frame((points + reach)[chosen]) - to_frame((points - reach)[chosen])
        areas = np.pi / 4 * np.abs(sides).prod(axis=1)
        chosen, areas = chosen[areas < _COVERAGE], areas[areas < _COVERAGE]
        chosen = chosen[: np.clip(np.searchsorted(np.cumsum(areas), _COVERAGE), *_ELLIPSE_COUNTS)]
    for i in np.sort(chosen):
        ellipse = Ellipse(tuple(points[i]), *lengths[i, ::-1], angle=angles[i], in_layout=False)
        ellipse.set(facecolor=(colours[i], WASH), edgecolor=(colours[i], TINT), linewidth=0.6)
        ax.add_artist(ellipse)
    return len(uncertain) - len(chosen)


def set_frame(ax: Axes, points: Array, covariances: Array, may_be_log: bool) -> int:
    """Limits that are set by the rows, and by no outlier or ellipse. Returns the rows outside."""
    reach, inside = np.median(_reach(covariances), axis=0), np.ones(len(points), bool)
    fallback = float(np.ptp(points, axis=0).max()) / 2 or 1.0
    for name, values, typical in zip("xy", points.T, reach, strict=True):
        log = may_be_log and _is_logarithmic(values)
        placed, typical = (np.log(values[values > 0]), 0.0) if log else (values, typical)
        limits = _limits(placed, typical, fallback)
        limits = np.exp(limits) if log else limits
        ax.set(**{f"{name}scale": "log" if log else "linear", f"{name}lim": limits})
        inside &= (limits[0] <= values) & (values <= limits[1])
    return int(np.count_nonzero(~inside))


def _limits(values: Array, reach: float, fallback_span: float) -> Array:
    low, high = np.quantile(values, [_BULK, 1 - _BULK])
    if (crowded := len(values) > CROWD) and high > low:
        values = values[np.abs(values - (low + high) / 2) <= high - low]
    low, high = values.min(), values.max()
    if high - low <= np.spacing(max(abs(low), abs(high), fallback_span)) * len(values):
        low, high = low - fallback_span / 2, high + fallback_span / 2
    share = _CROWD_PADDING if crowded else _PADDING
    padding = min(share * (high - low) + reach, _MOST_PADDING * (high - low))
    return np.array([low - padding, high + padding])


def _is_logarithmic(values: Array) -> bool:
    low, middle, high = np.quantile(values, [_BULK, 0.5, 1 - _BULK])
    return bool(
        len(values) > CROWD and values.min() > 0 and high - low > _SKEW * (middle - low) > 0
    )


def _reach(covariances: Array) -> Array:
    """How far each ellipse reaches along each axis, shape (n, 2)."""
    return np.sqrt(np.einsum("nii->ni", covariances))
