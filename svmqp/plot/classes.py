"""Classes in a flat view, with the curves that part them."""

from functools import cached_property
from typing import Any

import numpy as np
from contourpy import contour_generator
from matplotlib.axes import Axes
from matplotlib.patches import Polygon
from scipy.spatial import ConvexHull

from svmqp.data.arrays import Array
from svmqp.display.text import printable
from svmqp.errors import InputError
from svmqp.model import Model
from svmqp.plot import marks
from svmqp.plot.scene import Scene
from svmqp.plot.style import INK, WASH, describe, looks
from svmqp.plot.view import choose_view

# Curves are traced on a grid of this side, or on wide rows of as many cells as this.
_GRID_SIDE, _GRID_CELLS = 200, 2**20
# Right angles are drawn true unless one axis spans this many times the other.
_MOST_STRETCH = 3


class ClassPicture:
    """Draws the scene at once. More models can then be traced, before `finish`."""

    def __init__(
        self, ax: Axes, scene: Scene, contrast: Model | None, features: Any, sigmas: float
    ) -> None:
        self.ax, self.scene = ax, scene
        self.view = choose_view(scene.data, scene.y, scene.model, contrast, features)
        points = self.view.project(scene.data.mean)
        self.whole = ~np.isnan(points).any(axis=1)
        self._rows(points, sigmas)
        if len(scene.ringed):
            strength = scene.strength if scene.conflict is None else np.ones(len(scene.ringed))
            area = marks.mark_area(len(points))
            marks.draw_rings(ax, points[scene.ringed], strength, area, scene.ring_name)
        if scene.model is not None:
            self._boundary(scene.model)
        elif scene.conflict is not None and scene.conflict.kernel is None:
            self._overlap(points)  # a kernel's hulls meet in feature space, not here

    def trace(self, model: Model, name: str | None, **style: Any) -> None:
        """The curves on which the model's prediction changes."""
        self._trace(self._leads(model), name and self._qualified(name, model), **style)

    def finish(self) -> Axes:
        describe(self.ax, self.scene.heading(self.drawn, self.notes), *self.view.labels)
        return self.ax

    def _rows(self, points: Array, sigmas: float) -> None:
        ax, scene, view, whole = self.ax, self.scene, self.view, self.whole
        assert scene.classes is not None
        if not whole.any():
            raise InputError(f"No row has both {' and '.join(view.labels)}; choose other features.")
        points, codes = points[whole], scene.y[whole]
        covariances = sigmas**2 * view.covariances(scene.data)[whole]
        framed = np.vstack([points, self._origin()])
        outside = marks.set_frame(
            ax, framed, covariances, bool(view.columns and not scene.conflict)
        )
        spans = np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)
        # A crowd needs the room, and two columns chosen from many are seldom in one unit.
        geometric = len(points) <= marks.CROWD and (view.d <= 2 or not view.columns)
        if geometric and max(spans) <= _MOST_STRETCH * min(spans):
            ax.set_aspect("equal")
        if view.d == 1:
            ax.set_yticks([])
        marks.draw_marks(ax, points, codes, [f"class {label}" for label in scene.classes])
        colours = [colour for colour, _ in looks(len(scene.classes))]
        without = marks.draw_ellipses(ax, points, covariances, [colours[code] for code in codes])
        self.drawn, self.notes = len(points) - outside, ["ellipses on a few"] * bool(without)

    def _origin(self) -> Array:
        """The origin, if the conflict is with planes through it; else no point."""
        conflict = self.scene.conflict
        count = int(conflict is not None and not conflict.fit_intercept)
        return self.view.project(np.zeros((count, self.view.d)))

    def _boundary(self, model: Model) -> None:
        predicted = np.unique(model.predict(self.scene.data)).tolist()
        if len(predicted) == 1:
            self.notes.append(f"all are predicted {printable(str(predicted[0]))}")
        leads = self._leads(model)
        if len(leads) == 1 and not leads[0].min() < 0 < leads[0].max():
            return  # a constant model's scores are ±1 and rounding, which would draw a false margin
        width = 1.8 if len(leads) == 1 else 0.6  # votes jump, so their curves show the grid's steps
        self._trace(leads, self._qualified("boundary", model), color=INK, lw=width, zorder=4)
        if len(leads) > 1:
            for lead, (colour, _) in zip(leads, looks(len(leads)), strict=True):
                self._shade(lead, 0, np.inf, colour)
        elif self.scene.has_margin:
            edge, name = (np.log(3), "25% and 75%") if model.is_logistic else (1, "margin")
            self._shade(leads[0], -edge, edge, INK)
            self._trace([leads[0] + edge, leads[0] - edge], name, color=INK, lw=0.8, ls="--")

    def _shade(self, surface: Array, low: float, high: float, colour: str) -> None:
        self.ax.contourf(*self._grid, surface, [low, high], colors=[colour], alpha=WASH)

    def _qualified(self, name: str, model: Model) -> str:
        """Rows need not lie on their own side of a curve that holds only in the slice."""
        return name if self.view.shows_all_of(model) else f"{name}, in this slice"

    @cached_property
    def _grid(self) -> Array:
        """Points that are evenly spread over the picture, whatever its scales: (2, side, side)."""
        side = int(np.clip(np.sqrt(_GRID_CELLS / self.view.d), 2, _GRID_SIDE))
        shares = np.indices((side, side)).reshape(2, -1).T / (side - 1)
        to_data = (self.ax.transScale + self.ax.transLimits).inverted().transform
        return to_data(shares).T.reshape(2, side, side)

    def _leads(self, model: Model) -> list[Array]:
        """On the grid: the score, or with more classes each one's lead over the best other."""
        scores = self.view.scores(model, self._grid.reshape(2, -1).T, self.scene.data)
        if scores.ndim == 2:
            second, first = np.sort(scores, axis=1)[:, -2:].T[:, :, None]
            scores = scores - np.where(scores == first, second, first)
        return list(scores.T.reshape(-1, *self._grid[0].shape))

    def _trace(self, surfaces: list[Array], name: str | None, **style: Any) -> None:
        """The curves on which any of the surfaces is 0, under one name in the legend."""
        x, y = self._grid
        curves = [c for z in surfaces for c in contour_generator(x, y, z).lines(0)]
        for i, curve in enumerate(curves):
            self.ax.plot(*np.asarray(curve).T, label=None if i else name, **style)

    def _overlap(self, points: Array) -> None:
        """Both classes' hulls, and the witness that lies in both."""
        scene = self.scene
        for code, (colour, _) in enumerate(looks(2)):
            corners = np.vstack([points[self.whole & (scene.y == code)], self._origin()])
            if len(corners) > 2:
                spans = np.ptp(corners, axis=0)
                level = (corners - corners[0]) / np.where(spans, spans, 1)
                # Joggling lets Qhull outline points that all lie on one line.
                corners = corners[ConvexHull(level, qhull_options="QJ").vertices]
            self.ax.add_patch(Polygon(corners, fc=(colour, WASH), ec=colour, lw=1.5))
        if not len(scene.ringed):
            return
        weights = scene.strength * scene.y[scene.ringed]
        meeting = self.view.project((weights @ scene.data.mean[scene.ringed])[None, :])
        style: dict[str, Any] = {"s": 220, "c": "gold", "marker": "*", "edgecolors": INK}
        self.ax.scatter(*meeting.T, label="witness", zorder=5, **style)
