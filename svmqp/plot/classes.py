"""Classes in a flat view, with the curves that part them."""

from functools import cached_property
from typing import Any

import numpy as np
from contourpy import contour_generator
from matplotlib.patches import Ellipse
from scipy.spatial import ConvexHull

from svmqp.data.arrays import Array
from svmqp.display.text import printable
from svmqp.model import Model
from svmqp.plot.picture import Picture
from svmqp.plot.scene import CROWD
from svmqp.plot.style import INK, TINT, WASH, colour
from svmqp.plot.view import choose_view

# Curves are traced on a grid of this side, or on wide rows of as many cells as this.
_GRID_SIDE = 200
_GRID_CELLS = 2**20
# Right angles are drawn true unless one axis spans this many times the other.
_MOST_STRETCH = 3


class ClassPicture(Picture):
    def _draw(self, contrast: Model | None, features: Any) -> None:
        ax = self.ax
        scene = self.scene
        self.view = view = choose_view(scene.data, scene.y, scene.model, contrast, features)
        self.labels = view.labels
        points = view.project(scene.data.mean)
        # Planes through the origin are in conflict with it too.
        origins = int(scene.conflict is not None and not scene.conflict.fit_intercept)
        origin = view.project(np.zeros((origins, view.d)))
        ax.update_datalim(origin)

        covariances = scene.sigmas**2 * view.covariances()
        reach = np.sqrt(np.einsum("nii->ni", covariances))
        for row in self._rows(points, reach, scene.y, view.of_columns and not scene.conflict):
            self._ellipse(points[row], covariances[row], colour(scene.y[row]))
        # A crowd needs the room, and two columns chosen from many are seldom in one unit.
        geometric = len(points) <= CROWD and (view.d <= 2 or not view.of_columns)
        if geometric and 1 / _MOST_STRETCH <= ax.get_data_ratio() <= _MOST_STRETCH:
            ax.set_aspect("equal")
        if view.d == 1:
            ax.set_yticks([])

        if scene.model is not None:
            self._boundary(scene.model)
        elif scene.conflict is not None and scene.conflict.kernel is None:
            self._overlap(points, origin)  # a kernel's hulls meet in feature space, not here

    def trace(self, model: Model, name: str | None, **style: Any) -> None:
        self._trace(self._leads(model), name and self.view.qualified(name, model), **style)

    def _ellipse(self, centre: Any, covariance: Array, ink: str) -> None:
        variances, ((x, _), (y, _)) = np.linalg.eigh(covariance)
        ellipse = Ellipse(
            centre, *2 * np.sqrt(variances.clip(0)), angle=np.degrees(np.arctan2(y, x)),
            fc=(ink, WASH), ec=(ink, TINT), lw=0.6, in_layout=False,
        )  # fmt: skip
        self.ax.add_artist(ellipse)

    def _boundary(self, model: Model) -> None:
        predicted = np.unique(model.predict(self.scene.data))
        if len(predicted) == 1:
            self.scene.notes.append(f"all are predicted {printable(str(predicted[0]))}")
        leads = self._leads(model)
        name = self.view.qualified("boundary", model)
        if len(leads) > 1:
            self._trace(leads, name, color=INK, lw=0.6)  # votes jump, and show the grid's steps
            for code, lead in enumerate(leads):
                self._shade(lead, 0, np.inf, colour(code))
        elif leads.min() < 0 < leads.max():  # a constant model's ±1 would draw a false margin
            self._trace(leads, name, color=INK, lw=1.8, zorder=4)
            if self.scene.has_margin:
                edge, name = (np.log(3), "25% and 75%") if model.is_logistic else (1, "margin")
                self._shade(leads[0], -edge, edge, INK)
                self._trace([leads[0] + edge, leads[0] - edge], name, color=INK, lw=0.8, ls="--")

    def _shade(self, surface: Array, low: float, high: float, ink: str) -> None:
        self.ax.contourf(*self._grid, surface, [low, high], colors=ink, alpha=WASH)

    @cached_property
    def _grid(self) -> Array:
        """Points that are evenly spread over the picture, whatever its scales: (2, side, side)."""
        side = int(np.clip(np.sqrt(_GRID_CELLS / self.view.d), 2, _GRID_SIDE))
        shares = np.indices((side, side)).reshape(2, -1).T / (side - 1)
        to_data = (self.ax.transScale + self.ax.transLimits).inverted().transform
        return to_data(shares).T.reshape(2, side, side)

    def _leads(self, model: Model) -> Array:
        """On the grid: the score, or with more classes each one's lead over the best other."""
        scores = self.view.scores(model, self._grid.reshape(2, -1).T).T
        if scores.ndim == 2:
            second, first = np.sort(scores, axis=0)[-2:]
            scores = scores - np.where(scores == first, second, first)
        return scores.reshape(-1, *self._grid[0].shape)

    def _trace(self, surfaces: Any, name: str | None, **style: Any) -> None:
        """The curves on which any of the surfaces is 0, under one name in the legend."""
        x, y = self._grid
        for surface in surfaces:
            for curve in contour_generator(x, y, surface).lines(0):
                self.ax.plot(*np.asarray(curve).T, label=name, **style)
                name = None

    def _overlap(self, points: Array, origin: Array) -> None:
        """Both classes' hulls, and the witness that lies in both."""
        scene = self.scene
        for code in (0, 1):
            corners = np.vstack([points[(scene.y == code) & ~np.isnan(points).any(axis=1)], origin])
            if len(corners) > 2:
                level = self.ax.transLimits.transform(corners)
                # Joggling lets Qhull outline points that all lie on one line.
                corners = corners[ConvexHull(level, qhull_options="QJ").vertices]
            self.ax.fill(*corners.T, fc=(colour(code), WASH), ec=colour(code), lw=1.5)
        if (used := scene.weights * scene.y > 0).any():
            x, y = self.view.project(scene.weights[None, used] @ scene.data.mean[used]).T
            self.ax.scatter(x, y, 220, "gold", marker="*", ec=INK, label="witness", zorder=5)
