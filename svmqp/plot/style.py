"""What the pictures share."""

from typing import Any

from matplotlib.axes import Axes

from svmqp.errors import InputError

# Blue and vermilion stay apart for colour-blind readers, and the markers differ as well.
NEGATIVE, POSITIVE, CONTRAST, INK = "#0072b2", "#d55e00", "#009e73", "#222222"


def axes(ax: Axes | None, size: tuple[float, float] = (7.2, 4.6)) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=size, layout="constrained")[1]


def legend(ax: Axes) -> None:
    """Beside the axes, where it hides nothing. A dollar sign in a label is only a dollar sign."""
    box = ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize="small")
    for text in box.get_texts():
        text.set_parse_math(False)


def require(value: Any, kind: Any, name: str, wanted: str) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be {wanted}, not a {type(value).__name__}.")
