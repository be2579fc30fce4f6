"""A QP's matrices as one picture."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from svmqp.builders.forms.qp import QP
from svmqp.data.arrays import Array, Indices, dense
from svmqp.display.matrices import Cell, Runs, name_at, spans
from svmqp.display.tables import number
from svmqp.display.text import printable
from svmqp.plot.style import INK, axes, require

# Each cell is still a few pixels wide.
_MOST_IN_A_RUN = 60
# Up to this many rows, and half as many columns, there is room for each entry's number.
_MOST_LABELLED = 24
# Column names of more letters than this, in all, would run into each other if level.
_ROOM_ACROSS = 36
# In inches: nearly square, as the matrices are stacked.
_FIGURE_SIZE = (6.4, 5.6)
# A gap between blocks, and a vector, is one cell or these shares of the width and the height.
_GAP_SHARES = (1 / 14, 1 / 22)
# In such gaps: the room above a block for its name.
_HEADROOM = 1.3
# The colour map's range that the entries use, from the faintest that shows to one that text
# can still be read on.
_FAINTEST = 0.2
_DEEPEST = 0.6


def matrices(qp: QP, *, ax: Axes | None = None) -> Axes:
    """Q and p above A and c: red is positive, blue negative and white zero.

    A small program shows its numbers; a large one, 60 evenly spaced rows and columns of each kind.
    """
    require(qp, QP, "qp", "a QP, such as problem.qp()")
    panels = qp.panels()
    columns = _sampled(panels[0].columns)
    rows = [_sampled(panel.rows) for panel in panels]
    across = _edges(columns)
    width = across[-1]
    height = sum(_edges(runs)[-1] for runs in rows)
    small = height <= _MOST_LABELLED and width <= _MOST_LABELLED // 2
    gap, leading = np.maximum(1.0, np.multiply(_GAP_SHARES, (width, height)))

    ax = axes(ax, _FIGURE_SIZE)
    bottom = 0.0
    row_names: dict[float, str] = {}
    for panel, runs in zip(panels, rows, strict=True):
        down = bottom + _HEADROOM * leading + _edges(runs)
        chosen = np.concatenate(runs)
        matrix = dense(panel.matrix[np.ix_(chosen, np.concatenate(columns))])
        _block(ax, panel.names[0], matrix, across, down, small)
        beside = width + gap * np.array([1, 2])
        _block(ax, panel.names[1], panel.vector[chosen, None], beside, down, small)
        ax.text(width + gap / 2, (down[0] + down[-1]) / 2, panel.relation, ha="center", va="center")
        row_names |= _names(panel.row_name, runs, down[0], small)
        bottom = down[-1]
    names = _names(partial(name_at, panels[0].columns), columns, 0, small)
    crowded = len("".join(names.values())) > _ROOM_ACROSS
    ax.set_xticks(list(names), names.values(), parse_math=False, rotation=90 * crowded)
    ax.set_yticks(list(row_names), row_names.values(), parse_math=False)
    ax.tick_params(length=0, labelsize="small")
    ax.set(xlim=(0, width + 2 * gap), ylim=(bottom, 0), frame_on=False)
    ax.set_title(qp.statement, fontsize="medium")
    return ax


def _sampled(runs: Runs) -> list[Indices]:
    return [
        np.linspace(span[0], span[-1], min(len(span), _MOST_IN_A_RUN)).round().astype(int)
        for span in spans(runs)
    ]


def _edges(runs: list[Indices]) -> Array:
    return np.cumsum([0, *map(len, runs)])


def _block(ax: Axes, name: str, values: Array, across: Array, down: Array, numbered: bool) -> None:
    """The values, ruled at these edges. Even the smallest gets some colour, since it is not 0."""
    left, right, bottom, top = extent = across[0], across[-1], down[-1], down[0]
    sizes = np.abs(values)
    shade = np.sign(values) * np.interp(sizes, [0, sizes.max()], [_FAINTEST, _DEEPEST])
    ax.imshow(
        np.ma.masked_equal(shade, 0), "RdBu_r", vmin=-1, vmax=1, aspect="auto",
        interpolation="nearest", extent=extent,
    )  # fmt: skip
    ax.hlines(down, left, right, INK, lw=0.6, clip_on=False)
    ax.vlines(across, top, bottom, INK, lw=0.6, clip_on=False)
    ax.annotate(name, (left, top), (1, 3), textcoords="offset points", weight="bold")
    if numbered:
        for (i, j), value in np.ndenumerate(values):
            ax.text(
                left + j + 0.5, top + i + 0.5, number(value, 3), ha="center", va="center",
                size="small", color=INK if value else "#aaaaaa",
            )  # fmt: skip


def _names(
    name_of: Callable[[int], Cell], runs: list[Indices], start: float, each: bool
) -> dict[float, str]:
    """By its place, a name for `each` row or column, or else for each run."""
    names = {}
    for run in np.concatenate(runs)[:, None] if each else runs:
        ends = sorted({run[0], run[-1]})
        names[start + len(run) / 2] = printable(" … ".join(str(name_of(end)) for end in ends))
        start += len(run)
    return names
