"""A regression's targets, with the curve that follows them."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from svmqp.data.arrays import Array, dense
from svmqp.display.text import printable
from svmqp.errors import InputError
from svmqp.model import Model
from svmqp.model.description import terms
from svmqp.plot import marks
from svmqp.plot.scene import Scene
from svmqp.plot.style import INK, WASH, describe, looks
from svmqp.plot.view import View, most_correlated, of_columns, positions

# A curve through this many points shows no corners.
_CURVE_POINTS = 400
# A title's line holds so many letters, and its few lines an equation in this many features.
_TITLE_WIDTH, _MOST_TERMS = 60, 4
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
        reach = sigmas * np.column_stack(np.broadcast_arrays(spread, scene.y_std))
        self._rows(np.column_stack([across, scene.y]), reach)
        if model is None:
            return
        # Deconvolving draws a noisy row's prediction towards the mean. The line is an exact row's.
        plane = model.coefficients
        line = Model(plane.coef, plane.intercept) if plane else model
        self.trace(line, "fit" if model.relation else "prediction", color=INK, lw=1.8, zorder=4)
        if model.intervals:  # as wide as a typical row's
            below, above = np.median(model.intervals.offsets(model, data, 0.9), axis=0)
            measured = replace(model, relation=None)  # so that the curve is given typical errors
            self._band(measured, below, above, "90% prediction\ninterval")
        elif scene.tube:
            self._band(line, -scene.tube, scene.tube, "no loss")

    def trace(self, model: Model, name: str | None, **style: Any) -> None:
        sliced = name and self.view is not None and self.view.d > 1
        self.ax.plot(
            *self._curve(model), label=f"{name}, in this slice" if sliced else name, **style
        )

    def finish(self) -> Axes:
        across = "prediction" if self.view is None else self.view.labels[0]
        scene, model = self.scene, self.scene.model
        up = scene.y_name or getattr(model, "label_name", None) or "target"
        if model and model.coefficients and model.n_features <= _MOST_TERMS:
            caveat = " (inaccurate)" * ("(inaccurate)" in scene.title)
            scene = replace(scene, title=_equation(model, up) + caveat)
        describe(self.ax, scene.heading(self.drawn, self.notes), across, up)
        return self.ax

    def _band(self, model: Model, below: float, above: float, name: str) -> None:
        x, curve = self._curve(model)
        self.ax.fill_between(
            x, curve + below, curve + above, label=name, color=INK, alpha=WASH, lw=0
        )

    def _rows(self, points: Array, reach: Array) -> None:
        ax, scene = self.ax, self.scene
        whole = np.flatnonzero(~np.isnan(points[:, 0]))
        if not len(whole):
            raise InputError("No row has a value of that feature; choose another.")
        no_ellipses = np.zeros((1, 2, 2))
        self.drawn = len(whole) - marks.set_frame(ax, points[whole], no_ellipses, may_be_log=False)
        marks.draw_marks(ax, points[whole], np.zeros(len(whole), np.intp), ["rows"])
        uncertain = np.random.default_rng(0).permutation(whole[reach[whole].any(axis=1)])
        barred = uncertain[:_MOST_BARS]
        ((colour, _),) = looks(1)
        x, y = points[barred].T
        across, up = reach[barred].T
        ax.hlines(y, x - across, x + across, colour, lw=0.7)
        ax.vlines(x, y - up, y + up, colour, lw=0.7)
        self.notes = ["error bars on a few"] * (len(uncertain) > len(barred))
        if len(scene.ringed):
            area = marks.mark_area(len(points))
            marks.draw_rings(ax, points[scene.ringed], scene.strength, area, scene.ring_name)

    def _curve(self, model: Model) -> tuple[Array, Array]:
        x = np.linspace(*self.ax.get_xlim(), _CURVE_POINTS if model.steps else 2)
        if self.view is None:
            return x, x
        return x, self.view.scores(model, np.column_stack([x, 0 * x]), self.scene.data)


def _equation(model: Model, target: str) -> str:
    """Such as y = (-9.42 ± 0.32) x + (-2.30 ± 0.70), scatter 0.21. No line ends within a term."""
    lines = [f"{target} ="]
    d = model.n_features
    for k, (name, value) in enumerate(terms(model, model.feature_names, digits=4)):
        figure = f"({value})" if "±" in value else value
        term = f"+ {figure}".replace("+ -", "- ") if k else figure
        term = f" {term} {name}" if k < d else f" {term}" if k == d else f", {name} {value}"
        if len(lines[-1] + term) > _TITLE_WIDTH:
            lines.append(term.lstrip(", "))
        else:
            lines[-1] += term
    return "\n".join(map(printable, lines))
