"""The KKT conditions of a solved program, row by row."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from svmqp.data.arrays import Array, Indices
from svmqp.display.tables import Table, Tabulated, number
from svmqp.program import Program
from svmqp.program.losses import GuardedHinge
from svmqp.proof.candidate import Candidate
from svmqp.proof.totals import score_rounding

if TYPE_CHECKING:
    import pandas as pd

_MOST_ROWS, _MOST_OF_A_ROLE = 24, 5


@dataclass(frozen=True, eq=False, repr=False)
class KKT(Tabulated):
    """One entry a row in each array. `spread` is sqrt(wᵀΣw), and None for exact rows.

    `functional_margin` is y(w·x + b), and `slack` is the row's loss. At the optimum α = 0 where a
    row is "clear", and α is at its cap where a hinge has slack; "on the margin" it may be between.
    """

    label: NDArray[Any]
    alpha: Array
    functional_margin: Array
    spread: Array | None
    slack: Array
    role: NDArray[np.str_]

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        columns = {name: values for name, values in vars(self).items() if values is not None}
        return pd.DataFrame(columns).rename_axis("row")

    def _table(self) -> Table:
        numeric = {"α": self.alpha, "y(w·x + b)": self.functional_margin, "slack": self.slack}
        if self.spread is not None:
            numeric["spread"] = self.spread
        members = {role: np.flatnonzero(self.role == role) for role in np.unique(self.role)}
        shown, notes = np.arange(len(self.role)), []
        if len(shown) > _MOST_ROWS:
            shown = np.concatenate([rows[:_MOST_OF_A_ROLE] for rows in members.values()])
            notes = [f"These are the first of each role; to_frame() has all {len(self.role):,}."]
        rows = [
            [str(i), str(self.label[i]), *(number(v[i], 4) for v in numeric.values()), self.role[i]]
            for i in shown
        ]
        counts = ", ".join(f"{len(rows):,} {role}" for role, rows in members.items())
        header = ["row", "class", *numeric, "role"]
        return Table(f"KKT conditions: {counts}", rows, header, f"><{'>' * len(numeric)}<", notes)


def kkt_rows(
    program: Program,
    classes: NDArray[Any],
    point: tuple[Array, float],
    alpha: Array,
    support: Indices,
    gap: float,
) -> KKT:
    block, loss = program.block, program.loss
    m, s = np.broadcast_arrays(block.shortfall(*point), block.noise.spread(point[0]))
    guarded = isinstance(loss, GuardedHinge)
    inside = m + loss.kappa * s if isinstance(loss, GuardedHinge) else m
    has_kink = guarded | (s == 0)
    rounding = 4 * score_rounding(program, Candidate(*point))
    # A point's error goes as the square root of its objective's.
    near = max(rounding, np.sqrt(np.clip(gap, 0, 1e-4)))
    roles = {
        "unweighted": block.weight == 0,
        "misclassified": m > 1,
        "on the margin": has_kink & (np.abs(inside) <= near),
        "inside the margin": inside > 0,
        "reaching the margin": ~has_kink & np.isin(np.arange(len(m)), support),
    }
    role = np.select(list(roles.values()), list(roles), "clear")
    slack = loss.value(m, s)
    slack = np.where(has_kink & (slack <= rounding), 0.0, slack)
    label = classes[(block.y > 0).astype(int)]
    return KKT(label, alpha, 1 - m, None if block.exact else s.copy(), slack, role)
