"""What pictures of classes and of targets share: marks and rings, in a frame that fits the rows."""

from abc import ABC, abstractmethod
from textwrap import wrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from svmqp.data.arrays import Array, Indices, Mask
from svmqp.display.text import printable
from svmqp.errors import InputError
from svmqp.model import Model
from svmqp.plot.scene import CROWD, Scene
from svmqp.plot.style import INK, TINT, colour, describe, marker

# In a crowd the classes take this many turns, so that none is painted over another.
_TURNS = 12
# The marks share this much ink, in square points, and each keeps to this range.
_INK_AREA = 4000
_MARK_AREAS = (8, 40)
# A ring's area, as a multiple of its mark's.
_RING_AREA = 3.5
# Errors are drawn until their boxes would cover this share of the frame, within this range of rows.
_COVERAGE = 0.6
_FEWEST_ERRORS = 12
_MOST_ERRORS = 60
# A crowd's frame reaches from this quantile to its mirror, and up to half that span beyond.
_BULK = 0.02
# The blank at each side of a few rows, as a share of their span, and the most that errors add.
_PADDING = 0.12
_MOST_PADDING = 0.3
# An axis is logarithmic if a positive crowd spans this many times as much as its lower half
# does, as fluxes do.
_SKEW = 8
# This many letters fit above the axes of a figure of the usual size.
_NOTE_WIDTH = 55


class Picture(ABC):
    """Draws the scene at once. More models can then be traced, before `finish`."""

    labels: tuple[str, str]

    def __init__(self, ax: Axes, scene: Scene, contrast: Model | None, features: Any) -> None:
        self.ax = ax
        self.scene = scene
        self._draw(contrast, features)

    @abstractmethod
    def _draw(self, contrast: Model | None, features: Any) -> None:
        """The rows and the scene's own model. It sets the axes' `labels`."""

    @abstractmethod
    def trace(self, model: Model, name: str | None, **style: Any) -> None:
        """The model's curve, under that name in the legend."""

    def finish(self) -> Axes:
        heading = [self.scene.title, *wrap("; ".join(self.scene.notes), _NOTE_WIDTH)]
        describe(self.ax, "\n".join(heading), *self.labels)
        return self.ax

    def _rows(self, points: Array, reach: Array, codes: Indices, may_be_log: bool) -> Indices:
        """Draw the points, whose errors `reach` so far along each axis, and fix the frame.

        `codes` are their classes. Returns the rows whose errors are to be drawn.
        """
        ax = self.ax
        scene = self.scene
        rows = np.flatnonzero(~np.isnan(points).any(axis=1))
        if not len(rows):
            raise InputError(f"No row has both {' and '.join(self.labels)}; choose other features.")
        ax.autoscale()
        if len(rows) > CROWD:
            rows = rows[self._bulk(points[rows], may_be_log)]
        else:
            spans = np.ptp(points[rows], axis=0)
            room = np.median(reach[rows], axis=0) / np.where(spans, spans, 1)
            ax.margins(*np.minimum(_PADDING + room, _MOST_PADDING))
        if len(rows) < scene.total:
            scene.notes.append(f"{len(rows):,} of {scene.total:,} rows drawn")
        area = np.clip(_INK_AREA / len(rows), *_MARK_AREAS)
        self._marks(points[rows], codes[rows], area)
        self._rings(points, rows[scene.weights[rows] > 0], area)
        ax.axis(ax.axis())
        return self._with_errors(points, reach, rows[reach[rows].any(axis=1)])

    def _bulk(self, points: Array, may_be_log: bool) -> Mask:
        """Choose a crowd's scales, and find the rows that are no far outliers on them."""
        low, middle, high = np.quantile(points, [_BULK, 0.5, 1 - _BULK], axis=0)
        long_tailed = (high - low > _SKEW * (middle - low)) & (middle > low)
        across, up = np.where(may_be_log & long_tailed & (points > 0).all(axis=0), "log", "linear")
        self.ax.set(xscale=across, yscale=up)
        placed = self.ax.transScale.transform(points)
        low, high = np.quantile(placed, [_BULK, 1 - _BULK], axis=0)
        return ((np.abs(placed - (low + high) / 2) <= high - low) | (high == low)).all(axis=1)

    def _marks(self, points: Array, codes: Indices, area: float) -> None:
        classes = self.scene.classes
        turns, opacity = (_TURNS, TINT) if len(points) > CROWD else (1, 1)
        for turn in range(turns):
            for code in np.unique(codes):
                name = "rows" if classes is None else printable(f"class {classes[code]}")
                x, y = points[codes == code][turn::turns].T
                self.ax.scatter(
                    x, y, area, colour(code), marker=marker(code), alpha=opacity, lw=0, zorder=3,
                    label=None if turn else name,
                )  # fmt: skip

    def _rings(self, points: Array, rows: Indices, area: float) -> None:
        """The heaviest row's is black, and comes first for the legend."""
        if not len(rows):
            return
        scene = self.scene
        rows = rows[np.argsort(-scene.weights[rows])] if scene.shaded else rows
        shades = np.sqrt(scene.weights[rows] / scene.weights[rows[0]]) if scene.shaded else 1
        x, y = points[rows].T
        self.ax.scatter(
            x, y, _RING_AREA * area, "none", edgecolors=to_rgba_array(INK, shades).tolist(), lw=0.7,
            zorder=2.5, label=scene.ring_name,
        )  # fmt: skip

    def _with_errors(self, points: Array, reach: Array, uncertain: Indices) -> Indices:
        """All of a few rows, or else as many as can be seen through, taken at random."""
        if len(uncertain) <= _MOST_ERRORS:
            return uncertain
        self.scene.notes.append("error bars on a few")
        to_frame = (self.ax.transScale + self.ax.transLimits).transform
        areas = (to_frame(points + reach) - to_frame(points - reach)).prod(axis=1)
        rows = np.random.default_rng(0).permutation(uncertain[areas[uncertain] < _COVERAGE])
        fitting = np.searchsorted(np.cumsum(areas[rows]), _COVERAGE)
        return rows[: np.clip(fitting, _FEWEST_ERRORS, _MOST_ERRORS)]
