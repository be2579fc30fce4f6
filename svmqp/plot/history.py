"""How quickly backends get there: the gap along one run, and times over many problems."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from svmqp.data.arrays import EPS
from svmqp.display.words import counted
from svmqp.errors import InputError
from svmqp.plot.style import INK, WASH, axes, colour, describe, entry, marker, require
from svmqp.solving.comparison import Comparison
from svmqp.solving.solution import Solution

# A profile goes on this much past its last step, so that each curve's final height shows.
_RUN_OUT = 1.5


def convergence(
    result: Solution | Comparison, *, against: str = "seconds", ax: Axes | None = None
) -> Axes:
    """The gap against "seconds" or "iterations", with one line for each backend.

    Marks are certified gaps; between them it is the backend's own estimate. An outside solver tells
    nothing until it has finished, so it may be a single mark.
    """
    require(result, Solution | Comparison, "result", "a Solution or a Comparison")
    if against not in ("seconds", "iterations"):
        raise InputError(f"against must be 'seconds' or 'iterations', not {against!r}.")
    title = result.problem.headline
    outcomes: dict[str, Any]
    if isinstance(result, Comparison):
        (outcomes,) = result.outcomes.values()
    else:
        outcomes = {result.stats.backend: result}
    ax = axes(ax)
    for series, (name, outcome) in enumerate(outcomes.items()):
        stats = outcome.stats.history if isinstance(outcome, Solution) else ()
        history = [point for point in stats if np.isfinite(point.gap)]
        ax.plot(
            [point.seconds if against == "seconds" else point.iteration for point in history],
            [max(point.gap, EPS) for point in history],
            markevery=[point.certified for point in history],
            label=entry(name if history else f"{name} ({outcome.status})"),
            **_look(series),
        )
    if not any(np.size(line.get_xydata()) for line in ax.lines):
        ax.set(xlim=(1, 10), ylim=(EPS, 1))  # a logarithmic axis cannot find limits for nothing
    if isinstance(result, Comparison):
        ax.axhline(result.tol, color=INK, lw=0.8, ls=":", label=f"tol = {result.tol:g}")
        if against == "seconds":
            ax.set_xscale("log")
        else:
            ax.set_xscale("symlog", linthresh=1)  # a run may start at iteration 0
            ax.set_xlim(left=0)
    ax.set_yscale("log")
    ax.grid(color=INK, alpha=WASH)
    describe(ax, title, against, "relative gap (marks are certified)")
    return ax


def profile(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Performance profiles: the share of problems that each backend solved within a given multiple
    of the fastest one's time.

    A curve's height at 1 is how often it was the fastest, and at the right how often it succeeded.
    """
    require(comparison, Comparison, "comparison", "what svmqp.compare returns")
    seconds = comparison.seconds_to_solve()
    fastest = seconds.min(axis=1, keepdims=True)
    ratios = np.sort(seconds / np.where(fastest < np.inf, fastest, 1), axis=0)
    end = _RUN_OUT * ratios[ratios < np.inf].max(initial=1)
    ax = axes(ax)
    for series, name in enumerate(comparison.backends):
        own = ratios[:, series]
        steps = np.unique([1, *own[own < np.inf], end])
        shares = np.searchsorted(own, steps, side="right") / len(own)
        solved = np.isin(steps, own)
        ax.step(
            steps, shares, where="post", markevery=solved, label=entry(name), clip_on=False,
            **_look(series),
        )  # fmt: skip
    ax.set(xscale="log", xlim=(1, end), ylim=(-0.03, 1.03))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(color=INK, alpha=WASH)
    title = f"{counted(len(seconds), 'problem')}, to a proved gap of {comparison.tol:g}"
    describe(ax, title, "time, as a multiple of the fastest backend's", "problems solved")
    return ax


def _look(series: int) -> dict[str, Any]:
    return {"color": colour(series), "marker": marker(series), "markersize": 5, "lw": 1.3}
