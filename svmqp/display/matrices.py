"""A quadratic program as labelled panels: Q beside p, A beside c, and the equalities if any."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from svmqp.display.latex import array, latex
from svmqp.display.tables import aligned, number

Runs: TypeAlias = Sequence[tuple[str, int | None]]

_MOST_COLUMNS, _MOST_ROWS = 11, 24
_DIGITS = 4


def pick(runs: Runs, choose: Callable[[int], Iterable[int]]) -> list[list[int]]:
    """For each run, the positions along the whole axis of those that `choose(length)` keeps."""
    lengths = [length or 1 for _, length in runs]
    starts = np.cumsum([0, *lengths]).tolist()
    return [[start + i for i in choose(n)] for start, n in zip(starts, lengths, strict=False)]


def name_at(runs: Runs, position: int) -> str:
    """Such as "b", "w2" or "sample 3". As in the formulas, counting starts at 1."""
    for name, length in runs:
        if position < (length or 1):
            word = "sample" if name == "row" else name
            return word if length is None else f"{word}{' ' * (len(word) > 1)}{position + 1}"
        position -= length or 1
    raise IndexError(position)


@dataclass(frozen=True, eq=False)
class Panel:
    """`matrix` beside `vector`. `relation` stands between them, and is empty for the objective."""

    names: tuple[str, str]
    matrix: Any
    relation: str
    vector: Any
    rows: Runs
    columns: Runs

    def cells(self, rows: Sequence[int], columns: Sequence[int]) -> Any:
        """That part of the matrix, dense, with the vector as one more column."""
        part = self.matrix[np.ix_(rows, columns)]
        return np.column_stack([part.toarray() if sp.issparse(part) else part, self.vector[rows]])

    def row_name(self, row: int) -> str:
        """A bound on one variable is named by what it says, as in "ξ2 ≥ 0"."""
        name = name_at(self.rows, row)
        if self.relation != "≥" or name.startswith(("sample", "constraint")):
            return name
        entries = sp.coo_array(self.matrix[[row]])
        sign, variable = entries.data[0], name_at(self.columns, entries.col[0])
        return f"{variable} {'≥' if sign > 0 else '≤'} {number(sign * self.vector[row], _DIGITS)}"

    def text(self) -> str:
        grid = self._grid()
        return "\n".join(aligned(grid, "<" + ">" * len(grid[0])))

    def latex(self) -> str:
        head, *body = (" & ".join(map(latex, row)) for row in self._grid())
        columns = "l|" + "r" * (head.count("&") - 2) + "cr"
        return array(columns, [head, rf"\hline {body[0]}", *body[1:]])

    def _grid(self) -> list[list[str]]:
        rows, columns = _elided(self.rows, _MOST_ROWS), _elided(self.columns, _MOST_COLUMNS)
        values = self.cells(rows, columns)
        names = [name_at(self.columns, j) for j in columns]
        grid = [[self.names[0], *_dotted(columns, names, "…"), "", self.names[1]]]
        lines = []
        for i, row in zip(rows, values, strict=True):
            *entries, last = (number(value, _DIGITS) for value in row)
            lines.append([self.row_name(i), *_dotted(columns, entries, "…"), self.relation, last])
        gap = ["⋮", *_dotted(columns, ["⋮"] * len(columns), "⋱"), "", "⋮"]
        return grid + _dotted(rows, lines, gap)


def _elided(runs: Runs, most: int) -> list[int]:
    """Every position if there is room, or else the first few and the last of each run."""
    whole = sum(length or 1 for _, length in runs) <= most
    kept = pick(runs, lambda n: range(n) if whole or n <= 5 else (0, 1, 2, n - 1))
    return [position for run in kept for position in run]


def _dotted(positions: list[int], items: list[Any], dots: Any) -> list[Any]:
    """The items, with `dots` wherever their positions skip."""
    result = items[:1]
    for before, position, item in zip(positions, positions[1:], items[1:], strict=False):
        result += [item] if position == before + 1 else [dots, item]
    return result
