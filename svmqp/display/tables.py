"""A small table that reads well in a terminal and in a notebook."""

import textwrap
from collections.abc import Sequence
from html import escape
from typing import Any

from numpy.typing import NDArray

from svmqp.display.text import for_stdout, printable
from svmqp.records import record

# Notes are wrapped to fit a terminal of 100 columns.
_LINE_WIDTH = 96
# Half of a terminal's 50 lines. A longer table shows only some of its rows.
MOST_ROWS = 24


def number(value: float, digits: int = 6) -> str:
    return f"{value + 0.0:.{digits}g}"  # adding 0 turns -0 into 0


def listing(values: NDArray[Any], limit: int = 8) -> str:
    """The first few numbers of a vector, and how many there are if some are left out."""
    shown = [str(v) if isinstance(v, int) else number(v) for v in values[:limit].tolist()]
    if len(values) <= limit:
        return f"[{', '.join(shown)}]"
    return f"[{', '.join(shown)}, …] ({len(values):,} in all)"


def _html(text: str) -> str:
    return escape(printable(text))


def aligned(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    """One line a row. `sides` has "<" or ">" for each column."""
    cells = [[for_stdout(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    formats = [f"{side}{width}" for side, width in zip(sides, widths, strict=False)]
    return ["  ".join(map(format, row, formats)).rstrip() for row in cells]


@record
class Table:
    """Without a `header`, the rows are pairs of a name and a value."""

    title: str
    rows: Sequence[Sequence[str]]
    header: Sequence[str] = ()
    sides: str = "<<"
    notes: Sequence[str] = ()

    def text(self) -> str:
        body = aligned([self.header, *self.rows] if self.header else self.rows, self.sides)
        notes = [
            line for note in self.notes for line in textwrap.wrap(for_stdout(note), _LINE_WIDTH)
        ]
        return "\n".join([for_stdout(self.title), *(f"  {line}" for line in body), *notes])

    def html(self) -> str:
        head = f"<thead>{self._html_row(self.header, 'th')}</thead>" if self.header else ""
        body = "".join(self._html_row(row, "td") for row in self.rows)
        notes = "".join(f"<p>{_html(note)}</p>" for note in self.notes)
        # Jupyter and MathJax leave elements of these classes alone, dollar signs included.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><strong>{_html(self.title)}</strong>'
            f"<table>{head}<tbody>{body}</tbody></table>{notes}</div>"
        )

    def _html_row(self, row: Sequence[str], tag: str) -> str:
        cells = (
            f'<{tag} style="text-align:{"left" if side == "<" else "right"}">{_html(cell)}</{tag}>'
            for cell, side in zip(row, self.sides, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"


class Tabulated:
    """Base of objects that show themselves as a table."""

    def _table(self) -> Table:
        raise NotImplementedError

    def _tables(self) -> list[Table]:
        return [self._table()]

    def __repr__(self) -> str:
        return "\n\n".join(map(Table.text, self._tables()))

    def _repr_html_(self) -> str:
        return "".join(map(Table.html, self._tables()))
