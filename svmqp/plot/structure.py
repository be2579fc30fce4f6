"""A QP's matrices as one picture."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from svmqp.builders.forms.qp import QP
from svmqp.data.arrays import Array
from svmqp.display.matrices import Panel, Runs, name_at, pick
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
_FAINTEST, _DEEPEST = 0.2, 0.6


def matrices(qp: QP, *, ax: Axes | None = None) -> Axes:
    """Q and p above A and c: red is positive, blue negative and white zero.

    A small program shows its numbers; a large one, 60 evenly spaced rows and columns of each kind.
    """
    require(qp, QP, "qp", "a QP, such as problem.qp()")
    panels = qp.panels()
    columns = _sampled(panels[0].columns)
    rows = [_sampled(panel.rows) for panel in panels]
    width, height = sum(map(len, columns)), sum(len(run) for runs in rows for run in runs)
    small = height <= _MOST_LABELLED and width <= _MOST_LABELLED // 2
    cell = np.maximum(1.0, np.multiply(_GAP_SHARES, (width, height)))

    ax, top = axes(ax, _FIGURE_SIZE), 0.0
    ticks: dict[float, str] = {}
    for panel, runs in zip(panels, rows, strict=True):
        values = panel.cells(_joined(runs), _joined(columns))
        _block(ax, panel.names[0], values[:, :-1], 0, top, width, small)
        _block(ax, panel.names[1], values[:, -1:], width + cell[0], top, cell[0], small)
        ax.text(
            width + cell[0] / 2, top + len(values) / 2, panel.relation, ha="center", va="center"
        )
        ticks |= _ticks(panel, runs, top, small, of_rows=True)
        _dividers(ax, runs, columns, top)
        top += len(values) + _HEADROOM * cell[1]
    across = _ticks(panels[0], columns, 0, small, of_rows=False)
    tilt: Any = (
        {"rotation": 40, "ha": "right"} if sum(map(len, across.values())) > _ROOM_ACROSS else {}
    )
    ax.set_xticks(list(across), across.values(), fontsize="small", parse_math=False, **tilt)
    ax.set_yticks(list(ticks), ticks.values(), fontsize="small", parse_math=False)
    ax.set_xlim(0, width + 2 * cell[0])
    ax.set_ylim(top - _HEADROOM * cell[1], -_HEADROOM * cell[1])
    ax.tick_params(length=0)
    ax.set_frame_on(False)
    ax.set_title(qp.statement, fontsize="medium")
    return ax


def _sampled(runs: Runs) -> list[list[int]]:
    return pick(runs, lambda n: np.linspace(0, n - 1, min(n, _MOST_IN_A_RUN)).round().astype(int))


def _joined(runs: list[list[int]]) -> list[int]:
    return [position for run in runs for position in run]


def _block(
    ax: Axes, name: str, values: Array, left: float, top: float, width: float, numbered: bool
) -> None:
    """Even the smallest entry gets some colour, since the picture is about what is not zero."""
    height = len(values)
    sizes = np.abs(values) / (np.abs(values).max() or 1)
    shade = np.sign(values) * (_FAINTEST + (_DEEPEST - _FAINTEST) * sizes)
    ax.imshow(
        np.ma.masked_equal(shade, 0), "RdBu_r", vmin=-1, vmax=1, aspect="auto",
        interpolation="nearest", extent=(left, left + width, top + height, top),
    )  # fmt: skip
    ax.add_patch(Rectangle((left, top), width, height, fill=False, ec=INK, lw=0.8, clip_on=False))
    ax.annotate(name, (left, top), (1, 3), textcoords="offset points", weight="bold")
    for (i, j), value in np.ndenumerate(values if numbered else np.zeros((0, 0))):
        colour = INK if value else "#aaaaaa"
        place = left + j + 0.5, top + i + 0.5
        ax.text(*place, number(value, 3), ha="center", va="center", size="small", color=colour)


def _ticks(
    panel: Panel, runs: list[list[int]], start: float, each: bool, of_rows: bool
) -> dict[float, str]:
    """A name for each row or column if there is room, or else for each run."""
    ticks = {}
    for run in [[position] for position in _joined(runs)] if each else runs:
        ends = dict.fromkeys((run[0], run[-1]))
        names = [panel.row_name(i) if of_rows else name_at(panel.columns, i) for i in ends]
        ticks[start + len(run) / 2] = printable(" … ".join(map(str, names)))
        start += len(run)
    return ticks


def _dividers(ax: Axes, rows: list[list[int]], columns: list[list[int]], top: float) -> None:
    down, across = (np.cumsum([len(run) for run in runs]) for runs in (rows, columns))
    ax.hlines(top + down[:-1], 0, across[-1], INK, lw=0.4)
    ax.vlines(across[:-1], top, top + down[-1], INK, lw=0.4)
