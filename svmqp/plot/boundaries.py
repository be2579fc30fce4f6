"""Models among their rows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from svmqp.builders.problems import Problem
from svmqp.data.arrays import as_non_negative, as_positive
from svmqp.errors import InputError
from svmqp.model import Model
from svmqp.plot.classes import ClassPicture
from svmqp.plot.scene import Scene, before_steps, of_model, of_problem, of_solution
from svmqp.plot.style import CONTRAST, axes, entry, require
from svmqp.plot.targets import TargetPicture
from svmqp.solving.solution import Solution

# More planes than this cannot be told apart.
_MOST_PLANES = 25
# The colour key stands beneath the legend: left, bottom, width and height, as shares of the axes.
_KEY_PLACE, _KEY_TICKS = (1.04, 0, 0.04, 0.45), 5


def boundary(subject: Solution | Problem | Model, *rest: Any, **options: Any) -> Axes:
    """The rows, and the boundary or the regression curve that was found for them.

        boundary(solution, contrast=None)      with margin and support vectors, or the overlap
        boundary(problem, contrast=None)       the bare rows
        boundary(model, X, y=None, contrast=None)

    `contrast` is a second Model or Solution, named `contrast_label`. Ellipses and error bars reach
    `sigmas` standard deviations. `features` chooses the axes, by name or position: two for classes,
    and one for a regression. The other features are then held at their medians. If a solution's
    rows were made from `table` by the fitted `steps`, those two draw it in the table's units.
    A regression's targets have the errors `y_std`, one a row, and the name `y_name`.

    Past 60 rows, only a random few get ellipses. Past 200, far outliers are left out of the frame,
    the classes are painted in turns, and a positive, long-tailed feature gets a logarithmic axis.
    Past 2,000, a sample is drawn, of which a problem's rare class gets at least a quarter. More
    than 200 support vectors get no rings.
    """
    wanted = "a Solution, a problem or a Model, such as a fitted estimator's model_"
    require(subject, Solution | Problem | Model, "subject", wanted)
    if isinstance(subject, Model):
        return _model_boundary(subject, *rest, **options)
    if len(rest) > 1:
        raise InputError("A problem has its own rows. For others: boundary(solution.model, X, y).")
    return _problem_boundary(subject, *rest, **options)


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
    problem, seen = subject.problem if isinstance(subject, Solution) else subject, list(seen)
    if not seen or not all(
        hasattr(step, name) for step in seen for name in ("iteration", "w", "b")
    ):
        raise InputError("seen must be the list that callback=seen.append has filled.")
    if len(seen) > _MOST_PLANES:  # a solver moves most at first
        picks = np.geomspace(1, len(seen), _MOST_PLANES).round().astype(int) - 1
        seen = [seen[i] for i in np.unique(picks)]
    models = [problem.model(*problem.checked_point(step.w, step.b)) for step in seen]
    picture = _picture(axes(ax), _scene(subject), models[0], features, sigmas=1.0)
    shades = colormaps["viridis_r"].resampled(len(seen))
    for place, model in enumerate(models):
        picture.trace(model, None, color=shades(place), lw=1.2)
    key = ScalarMappable(Normalize(-0.5, len(seen) - 0.5), shades)
    bar = picture.ax.figure.colorbar(key, picture.ax.inset_axes(_KEY_PLACE), label="iteration")
    places = np.unique(np.linspace(0, len(seen) - 1, _KEY_TICKS).round().astype(int))
    bar.set_ticks(places.tolist(), labels=[f"{seen[place].iteration:,}" for place in places])
    return picture.finish()


def _model_boundary(
    model: Model, X: Any = None, y: Any = None, contrast: Any = None, **options: Any
) -> Axes:
    return _draw(of_model(model, X, y), contrast, **options)


def _problem_boundary(
    subject: Any, contrast: Any = None, table: Any = None, steps: Sequence[Any] = (), **options: Any
) -> Axes:
    scene = _scene(subject)
    return _draw(scene if table is None else before_steps(scene, table, steps), contrast, **options)


def _scene(subject: Solution | Problem) -> Scene:
    return of_solution(subject) if isinstance(subject, Solution) else of_problem(subject)


def _draw(
    scene: Scene,
    contrast: Any,
    *,
    contrast_label: str = "contrast",
    sigmas: float = 1.0,
    features: Any = None,
    y_std: Any = None,
    y_name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    if y_std is not None:
        scene = replace(
            scene, y_std=as_non_negative(y_std, "y_std", scene.total, "row")[scene.index]
        )
    scene = replace(scene, y_name=y_name)
    sigmas, other = as_positive(sigmas, "sigmas"), _contrast_model(contrast, scene)
    picture = _picture(axes(ax), scene, other, features, sigmas)
    if other is not None:
        picture.trace(other, entry(contrast_label), color=CONTRAST, lw=1.8, ls="-.", zorder=4)
    return picture.finish()


def _picture(
    ax: Axes, scene: Scene, contrast: Model | None, features: Any, sigmas: float
) -> ClassPicture | TargetPicture:
    kind = TargetPicture if scene.classes is None else ClassPicture
    return kind(ax, scene, contrast, features, sigmas)


def _contrast_model(contrast: Any, scene: Scene) -> Model | None:
    if contrast is None:
        return None
    require(contrast, Model | Solution, "contrast", "a Model or a Solution")
    model, d = getattr(contrast, "model", contrast), scene.data.shape[1]
    if model.n_features != d or (model.classes is None) != (scene.classes is None):
        kind = "a regression" if scene.classes is None else "a classifier"
        raise InputError(f"contrast must be {kind} of the same {d:,} features.")
    return model
