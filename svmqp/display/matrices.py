"""A quadratic program as labelled panels: Q beside p, A beside c, and the equalities if any."""

from collections.abc import Sequence
from itertools import accumulate, pairwise, starmap
from typing import Any, NamedTuple, TypeAlias

import scipy.sparse as sp

from svmqp.display.latex import array, latex, prose
from svmqp.display.tables import MOST_ROWS, aligned, number
from svmqp.records import record

# ("b", None) is b alone, ("w", 2) is w1 and w2, and ("w", ("age", "dose")) names them.
Run: TypeAlias = tuple[str, int | tuple[str, ...] | None]
Runs: TypeAlias = Sequence[Run]

# What fits a terminal of 100 columns. Past that a long run shows its first few and its last.
_MOST_COLUMNS = 11
_FIRST_FEW = 3
_DIGITS = 4


class Cell(NamedTuple):
    """Our own symbols, then a user's name in brackets if there is one, then more symbols."""

    symbol: str
    name: str | None = None
    rest: str = ""

    def __str__(self) -> str:
        return self.symbol + ("" if self.name is None else f"[{self.name}]") + self.rest

    def latex(self) -> str:
        name = "" if self.name is None else f"[{prose(self.name)}]"
        return latex(self.symbol) + name + latex(self.rest)


def run_length(run: Run) -> int:
    _, members = run
    return len(members) if isinstance(members, tuple) else members or 1


def fitted(runs: Runs, size: int, otherwise: str) -> Runs:
    """The runs, if they label exactly `size` places. A changed matrix only has them numbered."""
    return runs if sum(map(run_length, runs)) == size else ((otherwise, size),)


def spans(runs: Runs) -> list[range]:
    """Each run's positions along the whole axis."""
    return list(starmap(range, pairwise(accumulate(map(run_length, runs), initial=0))))


def name_at(runs: Runs, position: int) -> Cell:
    """Such as b, w2, w[dose] or sample 3. As in the formulas, counting starts at 1."""
    for run in runs:
        if position < run_length(run):
            return _name_in(run, position)
        position -= run_length(run)
    raise IndexError(position)


def _name_in(run: Run, position: int) -> Cell:
    word, members = run
    if not isinstance(members, int):
        return Cell(word, members[position] if members else None)
    if word.endswith("side"):  # a regression's row has two, for a target below the fit and above it
        row = "sample " if word == "side" else word[0]
        return Cell(f"{row}{position // 2 + 1} {('below', 'above')[position % 2]}")
    pattern = word if "#" in word else f"{word}{' ' * (len(word) > 1)}#"
    return Cell(pattern.replace("#", str(position + 1)))


@record
class Panel:
    """`matrix` beside `vector`. `relation` stands between them, and is empty for the objective."""

    names: tuple[str, str]
    matrix: Any
    relation: str
    vector: Any
    rows: Runs
    columns: Runs

    def row_name(self, row: int) -> Cell:
        """A bound on one variable is named by what it says, as in "ξ2 ≥ 0"."""
        name = name_at(self.rows, row)
        entries = sp.coo_array(self.matrix[[row]])
        if not name.symbol.startswith("bound") or entries.nnz != 1:
            return name
        limit = number(self.vector[row] / entries.data[0], _DIGITS)
        relation = "≥" if entries.data[0] > 0 else "≤"
        return name_at(self.columns, entries.col[0])._replace(rest=f" {relation} {limit}")

    def text(self) -> str:
        grid = [list(map(str, row)) for row in self._grid()]
        return "\n".join(aligned(grid, "<" + ">" * len(grid[0])))

    def latex(self) -> str:
        grid = self._grid()
        head, *body = (" & ".join(map(Cell.latex, row)) for row in grid)
        columns = "l|" + "r" * (len(grid[0]) - 3) + "cr"
        return array(columns, [head, rf"\hline {body[0]}", *body[1:]])

    def _grid(self) -> list[list[Cell]]:
        columns = _elided(self.columns, _MOST_COLUMNS)
        names = (Cell("…") if j is None else name_at(self.columns, j) for j in columns)
        head = [Cell(self.names[0]), *names, Cell(""), Cell(self.names[1])]
        return [head, *(self._line(i, columns) for i in _elided(self.rows, MOST_ROWS))]

    def _line(self, i: int | None, columns: list[int | None]) -> list[Cell]:
        if i is None:
            return list(map(Cell, ["⋮", *("⋱" if j is None else "⋮" for j in columns), "", "⋮"]))
        entries = ("…" if j is None else number(self.matrix[i, j], _DIGITS) for j in columns)
        limit = number(self.vector[i], _DIGITS)
        return [self.row_name(i), *map(Cell, [*entries, self.relation, limit])]


def _elided(runs: Runs, most: int) -> list[int | None]:
    """Every position if there is room, or else each run's first few, None for dots, and last."""
    whole = sum(map(run_length, runs)) <= most
    kept: list[int | None] = []
    for span in spans(runs):
        # Dots in place of a single position would save nothing.
        short = whole or len(span) <= _FIRST_FEW + 2
        kept += span if short else [*span[:_FIRST_FEW], None, span[-1]]
    return kept
