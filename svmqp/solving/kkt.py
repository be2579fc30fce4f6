"""The KKT conditions of a solved problem, row by row."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from svmqp.builders.problems import Regression
from svmqp.data.arrays import Array, dense
from svmqp.data.samples import MAX_SUBSAMPLE_CELLS
from svmqp.display.tables import MOST_ROWS, Table, Tabulated, number
from svmqp.proof.candidate import Candidate
from svmqp.proof.totals import margin_resolution, score_rounding
from svmqp.solvers.numerics.polish import can_polish

if TYPE_CHECKING:
    import pandas as pd

    from svmqp.solving.solution import Solution

# A long table shows only the first few rows of each role.
_MOST_OF_A_ROLE = 5
# A row counts as on the margin within the square root of the gap. A larger gap counts as this.
_LOOSEST_GAP = 1e-4


@dataclass(frozen=True, eq=False, repr=False)
class KKT(Tabulated):
    """One entry a row in each array. `slack` is the row's loss, and `spread` is sqrt(wᵀΣw).

    A classifier has `label`, and `functional_margin`, y(w·x + b). A regression has `target`
    and `residual`. What does not apply is None. At the optimum α = 0 where a row is "clear" or
    "inside the tube", and is at its cap where a hinge has slack; at a kink it may be between.
    """

    label: NDArray[Any] | None
    target: Array | None
    alpha: Array
    functional_margin: Array | None
    residual: Array | None
    spread: Array | None
    slack: Array
    role: NDArray[np.str_]

    _HEADINGS: ClassVar = {
        "label": "class",
        "target": "target",
        "alpha": "α",
        "functional_margin": "y(w·x + b)",
        "residual": "residual",
        "slack": "slack",
        "spread": "spread",
        "role": "role",
    }

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        columns = {name: values for name, values in vars(self).items() if values is not None}
        return pd.DataFrame(columns).rename_axis("row")

    def _table(self) -> Table:
        members = {role: np.flatnonzero(self.role == role) for role in np.unique(self.role)}
        shown = np.arange(len(self.role))
        notes = []
        if len(shown) > MOST_ROWS:
            shown = np.concatenate([rows[:_MOST_OF_A_ROLE] for rows in members.values()])
            notes = [f"These are the first of each role; to_frame() has all {len(self.role):,}."]
        columns = {"row": map(str, shown)}
        sides = ">"
        for name, heading in self._HEADINGS.items():
            if (values := getattr(self, name)) is not None:
                is_text = name in ("label", "role")
                columns[heading] = map(str if is_text else partial(number, digits=4), values[shown])
                sides += "<" if is_text else ">"
        rows = list(zip(*columns.values(), strict=True))
        counts = ", ".join(f"{len(rows):,} {role}" for role, rows in members.items())
        return Table(f"KKT conditions: {counts}", rows, list(columns), sides, notes)


def kkt_rows(solution: Solution, w: Array, b: float) -> KKT:
    problem = solution.problem
    alpha = solution.alpha
    block = problem.program.block
    loss = problem.program.loss
    m, s = np.broadcast_arrays(block.shortfall(w, b), block.noise.spread(w))
    has_kink = problem.program.has_kink & ((loss.kappa is not None) | (s == 0))
    side = _sides(solution, m + (loss.kappa or 0) * s)
    at_kink = has_kink & (side == 0)
    slack = np.where(has_kink & (side <= 0), 0.0, loss(m, s))
    held = np.isin(np.arange(len(alpha)), solution.support)

    if problem.classes is not None:
        roles = {
            "unweighted": block.weight == 0,
            "misclassified": m > 1,
            "on the margin": at_kink,
            "inside the margin": np.where(has_kink, side, m) > 0,
            "reaching the margin": ~has_kink & held,
        }
        label = problem.classes[(block.y > 0).astype(int)]
        role = np.select(list(roles.values()), list(roles), "clear")
        return KKT(label, None, alpha, 1 - m, None, None if block.exact else s.copy(), slack, role)

    assert isinstance(problem, Regression)
    edge = "tube" if block.margin else "fit"
    roles = {
        "unweighted": block.weight[1::2] == 0,
        f"on the {edge}": problem.any_by_row(at_kink),
        f"above the {edge}": m[1::2] > 0,
        f"below the {edge}": m[::2] > 0,
        f"reaching the {edge}": ~has_kink[::2] & held,
    }
    role = np.select(
        list(roles.values()), list(roles), "inside the tube" if block.margin else "on the fit"
    )
    residual = m[1::2] - block.margin
    spread = None if block.exact else s[::2].copy()
    slack = slack.reshape(-1, 2) @ problem.loss.costs
    return KKT(None, block.target[::2].copy(), alpha, None, residual, spread, slack, role)


def dependent_rows(solution: Solution) -> int:
    """How many terms are on their kinks, if their (x, 1) are linearly dependent; or else 0.

    Their α can then change in some way that keeps Σαy(x, 1), and so the plane.
    """
    program = solution.problem.program
    if not (
        can_polish(program)
        or (program.in_memory and program.has_kink and not solution.margin < np.inf)
    ):
        return 0
    block = program.block
    on_kink = _sides(solution, block.shortfall(*solution.point or ())) == 0
    rows = block.X.take(np.flatnonzero(on_kink & (block.weight > 0)))
    count = rows.shape[0]
    if count > block.shape[1] + program.intercept or not program.explicit:
        return count
    if not 0 < count * len(columns := rows.used_columns()) <= MAX_SUBSAMPLE_CELLS:
        return 0
    X = dense(rows.matrix[:, columns])
    X = (X - program.intercept * X[0]) / np.abs(X).max(axis=0)
    return count * (np.linalg.matrix_rank(X) + program.intercept < count)


def _sides(solution: Solution, past_kink: Array) -> Array:
    """-1 for each term that is clear of its kink, 0 for one on it, and +1 for one past it."""
    program = solution.problem.program
    point = Candidate(*solution.point or ())
    if not (resolution := margin_resolution(program, point.w)) and program.piecewise_linear:
        a = program.to_slopes(solution.problem.by_term(solution.alpha))
        return 1.0 * np.isclose(a, 1) - np.isclose(a, 0)
    # A point's error goes as the square root of its objective's.
    error = np.sqrt(np.clip(solution.certificate.gap, 0, _LOOSEST_GAP)) * resolution
    return np.sign(past_kink) * (np.abs(past_kink) > max(error, 4 * score_rounding(program, point)))
