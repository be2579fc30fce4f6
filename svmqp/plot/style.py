"""What the pictures share."""

from typing import Any

from matplotlib.axes import Axes

from svmqp.display.text import printable
from svmqp.errors import InputError

# Okabe and Ito's colours stay apart for colour-blind readers, and the markers differ as well.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#777777")
# Their number and the colours' have no common factor, so 84 series all look different.
_MARKERS = "osD^vP<X>*ph"
INK = "#222222"
# The opacity of a region that rows are seen through, and of a mark or an outline in a crowd.
WASH = 0.1
TINT = 0.6
# In inches: a page's width, with room for the legend at the side.
_FIGURE_SIZE = (7.2, 4.6)


def colour(series: int) -> str:
    return _COLOURS[series % len(_COLOURS)]


def marker(series: int) -> str:
    return _MARKERS[series % len(_MARKERS)]


def axes(ax: Axes | None, size: tuple[float, float] = _FIGURE_SIZE) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # it picks a window system, which a caller with axes may not want

    return pyplot.subplots(figsize=size, layout="constrained")[1]


def entry(name: Any) -> str:
    """Anybody's text as a legend's entry. Matplotlib would leave out one that starts with _."""
    return " " * str(name).startswith("_") + printable(str(name))


def describe(ax: Axes, title: str, across: str, up: str) -> None:
    """The title, the axes' names and the legend, in which a dollar sign is only a dollar sign."""
    ax.set_title(title, fontsize="medium", parse_math=False)
    ax.set_xlabel(printable(across), parse_math=False)
    ax.set_ylabel(printable(up), parse_math=False)
    if ax.get_legend_handles_labels()[0]:
        box = ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize="small")
        for text in box.get_texts():
            text.set_parse_math(False)


def require(value: Any, kind: Any, name: str, wanted: str) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be {wanted}, not a {type(value).__name__}.")
