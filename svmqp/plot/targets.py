"""A regression's targets, with the curve that follows them."""

from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.data.arrays import Array
from svmqp.display.text import printable
from svmqp.model import Model
from svmqp.model.description import terms
from svmqp.plot.picture import Picture
from svmqp.plot.style import INK, WASH, colour
from svmqp.plot.view import View, most_telling, on_columns, positions

# A curve through this many points shows no corners.
_CURVE_POINTS = 400
# A title's line holds so many letters, and its few lines an equation in this many features.
_TITLE_WIDTH = 60
_MOST_TERMS = 4


class TargetPicture(Picture):
    """Targets against one feature, or if there are more, against the model's predictions."""

    view: View | None = None

    def _draw(self, contrast: Model | None, features: Any) -> None:
        scene = self.scene
        data = scene.data
        model = scene.model
        if model is not None and features is None and contrast is None and data.shape[1] > 1:
            found = model.assess(data)
            across = "prediction"
            x = found.score
            spread = found.spread
        else:
            if features is None:
                features = most_telling(data, scene.y > np.median(scene.y))[0]
            self.view = view = on_columns(data, positions(features, data, 1))
            across = view.labels[0]
            x = view.project(data.mean)[:, 0]
            spread = data.spread(view.basis[0])
        self.labels = across, scene.y_name or getattr(model, "label_name", None) or "target"

        reach = scene.sigmas * np.column_stack(np.broadcast_arrays(spread, scene.y_std))
        barred = self._rows(np.column_stack([x, scene.y]), reach, np.zeros(len(x), int), False)
        x_error, y_error = reach[barred].T
        self.ax.errorbar(x[barred], scene.y[barred], y_error, x_error, "none", c=colour(0), lw=0.7)
        if model is not None:
            self._fit(model)

    def trace(self, model: Model, name: str | None, **style: Any) -> None:
        if name and self.view:
            name = self.view.qualified(name, model)
        self.ax.plot(*self._curve(model), label=name, **style)

    def _fit(self, model: Model) -> None:
        scene = self.scene
        plane = model.coefficients
        if plane and model.n_features <= _MOST_TERMS:
            scene.title = _equation(model, self.labels[1])
        # Deconvolving draws a noisy row's prediction towards the mean. The line is an exact row's.
        line = Model(plane.coef, plane.intercept) if plane else model
        self.trace(line, "fit" if model.relation else "prediction", color=INK, lw=1.8, zorder=4)
        if model.intervals:  # as wide as a typical row's
            below, above = np.median(model.intervals.offsets(model, scene.data, 0.9), axis=0)
            measured = replace(model, relation=None)  # so that the curve is given typical errors
            self._band(measured, below, above, "90% prediction\ninterval")
        elif scene.tube:
            self._band(line, -scene.tube, scene.tube, "no loss")

    def _band(self, model: Model, below: float, above: float, name: str) -> None:
        x, y = self._curve(model)
        self.ax.fill_between(x, y + below, y + above, label=name, color=INK, alpha=WASH, lw=0)

    def _curve(self, model: Model) -> tuple[Array, Array]:
        x = np.linspace(*self.ax.get_xlim(), _CURVE_POINTS if model.steps else 2)
        return x, self.view.scores(model, np.column_stack([x, 0 * x])) if self.view else x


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
