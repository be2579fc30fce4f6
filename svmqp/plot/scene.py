"""A solution among its samples."""

from typing import Any

import numpy as np
from contourpy import contour_generator
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Ellipse, Polygon
from scipy.spatial import ConvexHull

from svmqp.builders.problems import ExpectedHinge
from svmqp.data.arrays import Array, Indices, as_positive
from svmqp.data.gaussians import Gaussians
from svmqp.display.tables import number
from svmqp.display.text import printable
from svmqp.errors import InputError
from svmqp.model import Model
from svmqp.plot.style import CONTRAST, INK, NEGATIVE, POSITIVE, axes, legend, require
from svmqp.plot.view import View, choose_view
from svmqp.solving.solution import Solution, Status

_CLASSES = ((-1, NEGATIVE, "o"), (1, POSITIVE, "s"))
_MOST_ROWS = 2000
_GRID_CELLS = 2**20


def boundary(
    solution: Solution,
    contrast: Model | Solution | None = None,
    *,
    contrast_label: str = "contrast",
    sigmas: float = 1.0,
    ax: Axes | None = None,
) -> Axes:
    """The samples, the plane, its margin band and the support rows.

    Each Gaussian gets its ellipse at `sigmas` standard deviations, and `contrast` is a second
    model to draw. An infeasible solution shows both classes' hulls and a point that lies in both.
    More than two features are projected, and of more than 2,000 rows a sample is drawn.
    A kernel's boundary is a contour; above two features, where it cuts the picture's slice.
    """
    require(solution, Solution, "solution", "what svmqp.solve returns")
    sigmas, other = as_positive(sigmas, "sigmas"), _contrast_model(contrast, solution)
    support = np.asarray(solution.support)
    index, data, y = _drawn_rows(solution, support)
    normal = other.w if other is not None and not other.steps else None
    linear = solution.problem.kernel is None
    view = choose_view(data, solution.point if linear else None, normal)
    points, covariances = view.project(data.mean), sigmas**2 * view.covariances(data)

    ax = axes(ax)
    size = float(np.clip(4000 / len(y), 8, 40))
    for (sign, colour, marker), label in zip(_CLASSES, solution.problem.classes, strict=True):
        name = f"class {printable(str(label))}"
        _marks(ax, points[y == sign], s=size, c=colour, marker=marker, lw=0, label=name, zorder=3)
        _ellipses(ax, points[y == sign], covariances[y == sign], colour)
    _frame(ax, view, points, covariances, solution)

    held, ring = np.flatnonzero(np.isin(index, support)), "support"
    strength = np.ones(len(held))
    if solution.status is Status.INFEASIBLE:
        weights, ring = np.asarray(solution.certificate.witness[index[held]]), "rows in conflict"
        if linear:  # a kernel's hulls meet in feature space, not here
            _hulls(ax, view, points, y, solution.problem.fit_intercept)
            _witness(ax, view, data[held], y[held], weights)
    else:
        _plane(ax, view, solution.model)
        if isinstance(solution.problem, ExpectedHinge) and covariances.any():
            # Every Gaussian's tail reaches the margin, so being in the support says little.
            strength, ring = (
                np.sqrt(np.asarray(solution.alpha[index[held]])),
                "support, shaded by α",
            )
    _rings(ax, points[held], strength, 3.5 * size, ring)
    if other is not None:
        name = _curve_name(printable(str(contrast_label)), view, other)
        name = " " * name.startswith("_") + name  # or matplotlib would leave it out of the legend
        _level(ax, _scores(ax, view, other), 0, name, color=CONTRAST, lw=1.8, ls="-.")
    ax.set_title(_title(solution, len(y)), fontsize="medium")
    legend(ax)
    return ax


def _contrast_model(contrast: Any, solution: Solution) -> Model | None:
    if contrast is None:
        return None
    require(contrast, Model | Solution, "contrast", "a Model or a Solution")
    model, d = getattr(contrast, "model", contrast), solution.problem.data.shape[1]
    if model.n_features != d or len(model.classes) != 2:
        raise InputError(f"contrast must have two classes and the solution's {d} features.")
    return model


def _drawn_rows(solution: Solution, support: Indices) -> tuple[Indices, Gaussians, Array]:
    """Their numbers, samples and signs. A short list of support rows is always among them."""
    problem = solution.problem
    samples = problem.program.samples
    wanted = samples.subsample(_MOST_ROWS).index
    if len(support) <= _MOST_ROWS // 4 or solution.status is Status.INFEASIBLE:
        wanted = np.union1d(wanted, support)
    rows = samples.highest(lambda block: np.isin(block.index, wanted).astype(float), len(wanted))
    if problem.program.in_memory:
        return rows.index, problem.data[rows.index], rows.y
    return rows.index, Gaussians.assemble(rows.X.matrix, rows.noise), rows.y


def _title(solution: Solution, drawn: int) -> str:
    title = f"{type(solution.problem).__name__}: "
    if solution.status is Status.INFEASIBLE:
        title += "no plane separates the classes"
    else:
        margin = solution.margin
        title += f"margin {number(margin, 4)}" if margin < np.inf else "w = 0, no plane"
        title += " in feature space" * (solution.problem.kernel is not None)
        title += " (inaccurate)" * (solution.status is Status.INACCURATE)
    rows = solution.problem.shape[0]
    return title + f"\n{drawn:,} of {rows:,} rows drawn" * (drawn < rows)


def _frame(ax: Axes, view: View, points: Array, covariances: Array, solution: Solution) -> None:
    """Limits that hold the samples. Right angles are true unless the spans are very unequal."""
    reach = np.sqrt(np.einsum("nii->ni", covariances))
    seen = [points - reach, points + reach]
    if solution.point is None and not solution.problem.fit_intercept:
        seen.append(view.project(np.zeros((1, len(view.origin)))))
    low, high = np.vstack(seen).min(axis=0), np.vstack(seen).max(axis=0)
    span = high - low
    span = np.where(span > 1e-12 * span.max(), span, span.max() / 2 or 1.0)
    across, up = ((low + high) / 2 + np.outer([-0.62, 0.62], span)).T
    ax.set(xlim=across, ylim=up)
    if span.max() <= 3 * span.min():
        ax.set_aspect("equal")
    ax.set_xlabel(printable(view.labels[0]), parse_math=False)
    ax.set_ylabel(printable(view.labels[1]), parse_math=False)
    if len(view.origin) == 1:
        ax.set_yticks([])


def _ellipses(ax: Axes, points: Array, covariances: Array, colour: str) -> None:
    variances, directions = np.linalg.eigh(covariances)
    lengths = 2 * np.sqrt(np.maximum(variances, 0))
    angles = np.degrees(np.arctan2(directions[:, 1, 1], directions[:, 0, 1]))
    faint = float(np.clip(8 / max(len(points), 1), 0.02, 0.13))
    style: dict[str, Any] = {"fc": (colour, faint), "ec": (colour, 4 * faint), "lw": 0.6}
    for centre, (short, long), angle in zip(points, lengths, angles, strict=True):
        if long > 0:
            ax.add_artist(Ellipse(centre, long, short, angle=angle, in_layout=False, **style))


def _marks(ax: Axes, points: Array, **style: Any) -> None:
    ax.scatter(points[:, 0], points[:, 1], **style)


def _rings(ax: Axes, points: Array, strength: Array, size: float, name: str) -> None:
    order = np.argsort(-strength, kind="stable")  # the legend shows the first
    inks = [to_rgba(INK, share) for share in strength[order] / (strength.max(initial=0) or 1.0)]
    width = float(np.clip(40 / max(len(points), 1), 0.2, 0.8))  # a crowd must not hide its rows
    _marks(ax, points[order], s=size, c="none", edgecolors=inks, lw=width, label=name, zorder=2.5)


def _scores(ax: Axes, view: View, model: Model) -> tuple[Array, Array, Array]:
    """A grid over the picture, and the model's score at each of its points."""
    side = int(np.clip(np.sqrt(_GRID_CELLS / len(view.origin)), 2, 200))
    across, up = np.meshgrid(np.linspace(*ax.get_xlim(), side), np.linspace(*ax.get_ylim(), side))
    scores = model.decision_function(view.lift(np.column_stack([across.ravel(), up.ravel()])))
    return across, up, scores.reshape(side, side)


def _plane(ax: Axes, view: View, model: Model) -> None:
    grid = _scores(ax, view, model)
    ax.contourf(*grid, levels=[-1, 1], colors=[INK], alpha=0.07, zorder=0)
    _level(ax, grid, 0, _curve_name("boundary", view, model), color=INK, lw=1.8)
    _level(ax, grid, (-1, 1), "margin", color=INK, lw=0.8, ls="--")


def _curve_name(name: str, view: View, model: Model) -> str:
    """Projected rows need not lie on their own side of a curve that holds only in the slice."""
    return name + ", in this slice" * (view.projects and not view.is_edge_on(model))


def _level(
    ax: Axes, grid: tuple[Array, Array, Array], levels: Any, name: str, **style: Any
) -> None:
    """The curves on which the score takes those values, under one name in the legend."""
    tracer = contour_generator(*grid)
    curves = [curve for level in np.atleast_1d(levels) for curve in tracer.lines(level)]
    for i, curve in enumerate(curves):
        ax.plot(*np.asarray(curve).T, label=None if i else name, **style)


def _hulls(ax: Axes, view: View, points: Array, y: Array, intercept: bool) -> None:
    """For planes through the origin, what conflicts is each class's hull with the origin added."""
    origin = view.project(np.zeros((int(not intercept), len(view.origin))))
    for sign, colour, _ in _CLASSES:
        corners = np.vstack([points[y == sign], origin])
        if len(corners) > 2:
            level = (corners - corners[0]) / np.where(np.ptp(corners, 0), np.ptp(corners, 0), 1)
            # Joggling lets Qhull outline points that all lie on one line.
            corners = corners[ConvexHull(level, qhull_options="QJ").vertices]
        ax.add_patch(Polygon(corners, fc=(colour, 0.15), ec=colour, lw=1.5))


def _witness(ax: Axes, view: View, rows: Gaussians, y: Array, weights: Array) -> None:
    meeting = view.project(((weights * (y > 0)) @ rows.mean)[None, :])
    _marks(ax, meeting, s=220, c="gold", marker="*", edgecolors=INK, label="witness", zorder=5)
