"""Models among their rows."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import SymLogNorm

from svmqp.builders.problems import Problem
from svmqp.data.arrays import as_non_negative, as_positive
from svmqp.errors import InputError
from svmqp.model import Model
from svmqp.plot.classes import ClassPicture
from svmqp.plot.picture import Picture
from svmqp.plot.scene import Scene, of_model, of_subject, undo_steps
from svmqp.plot.style import axes, colour, entry, require
from svmqp.plot.targets import TargetPicture
from svmqp.solving.solution import Solution

# More planes than this cannot be told apart.
_MOST_PLANES = 25
# The colour key stands beneath the legend: left, bottom, width and height, as shares of the axes.
_KEY_PLACE = (1.04, 0, 0.04, 0.45)


def boundary(
    subject: Solution | Problem | Model,
    X: Any = None,
    y: Any = None,
    contrast: Any = None,
    *,
    contrast_label: str = "contrast",
    sigmas: float = 1.0,
    features: Any = None,
    table: Any = None,
    steps: Sequence[Any] = (),
    y_std: Any = None,
    y_name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The rows, and the boundary or the regression curve that was found for them.

        boundary(solution, contrast=None)      with margin and support vectors, or the overlap
        boundary(problem, contrast=None)       the bare rows
        boundary(model, X, y=None, contrast=None)

    `contrast` is a second Model or Solution, named `contrast_label`. Ellipses and error bars reach
    `sigmas` standard deviations. `features` chooses the axes, by name or position: two for classes,
    and one for a regression. The other features are then held at their medians. If a solution's
    rows were made from `table` by the fitted `steps`, those two draw it in the table's units.
    A regression's targets have the errors `y_std`, one a row, and the name `y_name`.

    Past 60 rows, only a random few show their errors. Past 200, far outliers are left out,
    the classes are painted in turns, and a positive, long-tailed feature gets a logarithmic axis.
    Past 2,000, a sample is drawn, of which a problem's rare class gets at least a quarter. More
    than 200 support vectors get no rings.
    """
    wanted = "a Solution, a problem or a Model, such as a fitted estimator's model_"
    require(subject, Solution | Problem | Model, "subject", wanted)
    if isinstance(subject, Model):
        scene = of_model(subject, X, y)
    elif y is None:
        scene = of_subject(subject)
        contrast = contrast if X is None else X
    else:
        raise InputError("A problem has its own rows. For others: boundary(solution.model, X, y).")
    if table is not None:
        undo_steps(scene, table, steps)
    if y_std is not None:
        scene.y_std = as_non_negative(y_std, "y_std", scene.total, "row")[scene.index]
    scene.y_name = y_name
    scene.sigmas = as_positive(sigmas, "sigmas")
    other = _contrast_model(contrast, scene)
    picture = _picture(ax, scene, other, features)
    if other is not None:
        picture.trace(other, entry(contrast_label), color=colour(2), lw=1.8, ls="-.", zorder=4)
    return picture.finish()


def iterates(
    subject: Solution | Problem,
    seen: Iterable[Any],
    *,
    features: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """A solver's hyperplanes closing in, from pale to dark, over the picture of `boundary`.

    `seen` holds what `callback=` of `solve` or `perceptron` was given. Of many, 25 are drawn.
    The problem may be passed in place of its solution.
    """
    require(subject, Solution | Problem, "subject", "a Solution or a problem")
    problem = subject.problem if isinstance(subject, Solution) else subject
    seen = list(seen)
    if not seen or not all(
        hasattr(step, name) for step in seen for name in ("iteration", "w", "b")
    ):
        raise InputError("seen must be the list that callback=seen.append has filled.")
    if len(seen) > _MOST_PLANES:  # a solver moves most at first
        picks = np.geomspace(1, len(seen), _MOST_PLANES).round().astype(int) - 1
        seen = [seen[i] for i in np.unique(picks)]
    models = [problem.model(*problem.checked_point(step.w, step.b)) for step in seen]
    picture = _picture(ax, of_subject(subject), models[0], features)
    scale = SymLogNorm(linthresh=1, linscale=0.2, vmin=0, vmax=seen[-1].iteration + 1)
    key = ScalarMappable(scale, "viridis_r")
    for model, step in zip(models, seen, strict=True):
        picture.trace(model, None, color=key.to_rgba(step.iteration), lw=1.2)
    place = picture.ax.inset_axes(_KEY_PLACE)
    picture.ax.figure.colorbar(key, place, label="iteration", format="%d")
    return picture.finish()


def _picture(ax: Axes | None, scene: Scene, contrast: Model | None, features: Any) -> Picture:
    kind = TargetPicture if scene.classes is None else ClassPicture
    return kind(axes(ax), scene, contrast, features)


def _contrast_model(contrast: Any, scene: Scene) -> Model | None:
    if contrast is None:
        return None
    require(contrast, Model | Solution, "contrast", "a Model or a Solution")
    model = getattr(contrast, "model", contrast)
    d = scene.data.shape[1]
    if model.n_features != d or (model.classes is None) != (scene.classes is None):
        kind = "a regression" if scene.classes is None else "a classifier"
        raise InputError(f"contrast must be {kind} of the same {d:,} features.")
    return model
