"""A regression's targets, with the curve that follows them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from svmqp.data.arrays import Array, dense
from svmqp.errors import InputError
from svmqp.model import Model
from svmqp.plot import marks
from svmqp.plot.scene import Scene
from svmqp.plot.style import INK, describe, looks
from svmqp.plot.view import View, most_correlated, of_columns, positions

# A curve through this many points shows no corners.
_CURVE_POINTS = 400
_TUBE_OPACITY = 0.1
# More error bars than this would hide the rows.
_MOST_BARS = 60


class TargetPicture:
    """Targets against one feature, or if there are more, against the model's predictions.

    Draws the scene at once. More models can then be traced, before `finish`.
    """

    def __init__(
        self, ax: Axes, scene: Scene, contrast: Model | None, features: Any, sigmas: float
    ) -> None:
        self.ax, self.scene = ax, scene
        data, model = scene.data, scene.model
        self.view: View | None = None
        if model is not None and features is None and contrast is None and data.shape[1] > 1:
            found = model.assess(data)
            across, spread = found.score, found.spread
        else:
            columns = [most_correlated(data, scene.y)] if features is None else features
            self.view = of_columns(data, positions(columns, data, 1))
            across = dense(self.view.project(data.mean))[:, 0]
            spread = data.spread(self.view.basis[0])
        self._rows(np.column_stack([across, scene.y]), sigmas * spread)
        if model is not None:
            self.trace(model, "prediction", color=INK, lw=1.8, zorder=4)
        if model is not None and scene.tube:
            x, curve = self._curve(model)
            style: dict[str, Any] = {"color": INK, "alpha": _TUBE_OPACITY, "lw": 0}
            ax.fill_between(x, curve - scene.tube, curve + scene.tube, label="no loss", **style)

    def trace(self, model: Model, name: str | None, **style: Any) -> None:
        sliced = name and self.view is not None and self.view.d > 1
        self.ax.plot(
            *self._curve(model), label=f"{name}, in this slice" if sliced else name, **style
        )

    def finish(self) -> Axes:
        across = "prediction" if self.view is None else self.view.labels[0]
        up = getattr(self.scene.model, "label_name", None) or "target"
        describe(self.ax, self.scene.heading(self.drawn, self.notes), across, up)
        return self.ax

    def _rows(self, points: Array, reach: Array) -> None:
        ax, scene = self.ax, self.scene
        whole = np.flatnonzero(~np.isnan(points[:, 0]))
        if not len(whole):
            raise InputError("No row has a value of that feature; choose another.")
        no_ellipses = np.zeros((1, 2, 2))
        self.drawn = len(whole) - marks.set_frame(ax, points[whole], no_ellipses, may_be_log=False)
        marks.draw_marks(ax, points[whole], np.zeros(len(whole), np.intp), ["rows"])
        uncertain = np.random.default_rng(0).permutation(whole[reach[whole] > 0])
        barred, ((colour, _),) = uncertain[:_MOST_BARS], looks(1)
        x, y = points[barred].T
        ax.hlines(y, x - reach[barred], x + reach[barred], colour, lw=0.7)
        self.notes = ["error bars on a few"] * (len(uncertain) > len(barred))
        if len(scene.ringed):
            area = marks.mark_area(len(points))
            marks.draw_rings(ax, points[scene.ringed], scene.strength, area, scene.ring_name)

    def _curve(self, model: Model) -> tuple[Array, Array]:
        x = np.linspace(*self.ax.get_xlim(), _CURVE_POINTS if model.steps else 2)
        if self.view is None:
            return x, x
        return x, self.view.scores(model, np.column_stack([x, 0 * x]), self.scene.data)
