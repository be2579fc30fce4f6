"""The KKT conditions of a solved problem, row by row."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from svmqp.builders.problems import Problem, Regression
from svmqp.data.arrays import Array, Indices
from svmqp.display.tables import Table, Tabulated, number
from svmqp.proof.candidate import Candidate
from svmqp.proof.totals import score_rounding

if TYPE_CHECKING:
    import pandas as pd

# A longer table shows only the first few rows of each role.
_MOST_ROWS, _MOST_OF_A_ROLE = 24, 5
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
        "label": "class", "target": "target", "alpha": "α", "functional_margin": "y(w·x + b)",
        "residual": "residual", "slack": "slack", "spread": "spread", "role": "role",
    }  # fmt: skip

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        columns = {name: values for name, values in vars(self).items() if values is not None}
        return pd.DataFrame(columns).rename_axis("row")

    def _table(self) -> Table:
        names = [name for name in self._HEADINGS if getattr(self, name) is not None]
        members = {role: np.flatnonzero(self.role == role) for role in np.unique(self.role)}
        shown, notes = np.arange(len(self.role)), []
        if len(shown) > _MOST_ROWS:
            shown = np.concatenate([rows[:_MOST_OF_A_ROLE] for rows in members.values()])
            notes = [f"These are the first of each role; to_frame() has all {len(self.role):,}."]
        is_text = [name in ("label", "role") for name in names]
        rows = [
            [str(i)]
            + [
                str(getattr(self, name)[i]) if text else number(getattr(self, name)[i], 4)
                for name, text in zip(names, is_text, strict=True)
            ]
            for i in shown
        ]
        counts = ", ".join(f"{len(rows):,} {role}" for role, rows in members.items())
        header = ["row", *(self._HEADINGS[name] for name in names)]
        sides = ">" + "".join("<" if text else ">" for text in is_text)
        return Table(f"KKT conditions: {counts}", rows, header, sides, notes)


def kkt_rows(
    problem: Problem, point: tuple[Array, float], alpha: Array, support: Indices, gap: float
) -> KKT:
    program = problem.program
    block, loss = program.block, program.loss
    m, s = np.broadcast_arrays(block.shortfall(*point), block.noise.spread(point[0]))
    inside = m + (loss.kappa or 0) * s
    has_kink = (loss.kink_width(np.zeros(1)) == 0) & ((loss.kappa is not None) | (s == 0))
    rounding = 4 * score_rounding(program, Candidate(*point))
    # A point's error goes as the square root of its objective's.
    near = max(rounding, np.sqrt(np.clip(gap, 0, _LOOSEST_GAP)) * block.target_scale[1])
    at_kink = has_kink & (np.abs(inside) <= near)
    slack = np.where(has_kink & (inside <= rounding), 0.0, loss(m, s))
    held = np.isin(np.arange(len(alpha)), support)

    if problem.classes is not None:
        roles = {
            "unweighted": block.weight == 0,
            "misclassified": m > 1,
            "on the margin": at_kink,
            "inside the margin": inside > 0,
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
    residual, spread = m[1::2] - block.margin, None if block.exact else s[::2].copy()
    slack = slack.reshape(-1, 2) @ problem.loss.costs
    return KKT(None, block.target[::2].copy(), alpha, None, residual, spread, slack, role)
