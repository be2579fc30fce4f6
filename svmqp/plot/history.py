"""The gap against time."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from svmqp.data.arrays import EPS
from svmqp.plot.style import INK, axes, describe, require
from svmqp.solving.comparison import Comparison
from svmqp.solving.solution import Solution


def convergence(result: Solution | Comparison, *, ax: Axes | None = None) -> Axes:
    """One line for each backend. Dots are certified gaps; between them it is its own estimate.

    An outside solver tells nothing until it has finished, so it may be a single dot.
    """
    require(result, Solution | Comparison, "result", "a Solution or a Comparison")
    solutions = (
        result.solutions if isinstance(result, Comparison) else {result.stats.backend: result}
    )
    ax = axes(ax)
    for i, (name, solution) in enumerate(solutions.items()):
        history = [point for point in solution.stats.history if np.isfinite(point.gap)]
        ax.plot(
            [point.seconds for point in history],
            [max(point.gap, EPS) for point in history],
            color=colormaps["tab10"](i % 10),
            marker="osD^v"[i % 5],
            markevery=[point.certified for point in history],
            markersize=5,
            lw=1.3,
            label=name if solution.certificate.gap < np.inf else f"{name} ({solution.status})",
        )
    if not any(len(line.get_xydata()) for line in ax.lines):  # type: ignore[arg-type]
        ax.set(xlim=(1e-3, 1), ylim=(EPS, 1))
    if isinstance(result, Comparison):
        ax.axhline(result.tol, color=INK, lw=0.8, ls=":", label=f"tol = {result.tol:g}")
        ax.set_xscale("log")
    ax.set_yscale("log")
    ax.grid(alpha=0.25)
    describe(ax, result.problem.headline, "seconds", "relative gap (marks are certified)")
    return ax
