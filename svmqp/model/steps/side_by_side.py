"""Several views of the same rows, as one wider table."""

from __future__ import annotations

import numpy as np

from svmqp.data.arrays import Array, dense
from svmqp.data.covariance import Factor
from svmqp.data.gaussians import Gaussians, exact_rows
from svmqp.data.step import Step
from svmqp.errors import InputError
from svmqp.model.steps import cells_for, rows_after, values_after, width_after
from svmqp.records import record


@record
class SideBySide(Step):
    """Each branch is a chain of steps that starts from the same rows. Their outputs are joined."""

    branches: tuple[tuple[Step, ...], ...]

    def __post_init__(self) -> None:
        if not self.branches or not all(self.branches):
            raise InputError("Steps side by side need a step in each branch.")

    def __str__(self) -> str:
        lines = ["  " + ", ".join(map(str, steps)) for steps in self.branches]
        return "\n".join(["side by side:", *lines])

    @property
    def n_features(self) -> int:
        return self.branches[0][0].n_features

    @property
    def n_outputs(self) -> int:
        return sum(width_after(steps, self.n_features) for steps in self.branches)

    @property
    def row_cells(self) -> int:
        return self.n_outputs + sum(cells_for(steps, errors=False) for steps in self.branches)

    @property
    def error_cells(self) -> int:
        """A row's factor has a column for each feature, and at most one more for each gap."""
        return self.n_outputs * 2 * self.n_features

    @property
    def reads_errors(self) -> bool:
        return any(self._flagged("reads_errors"))

    @property
    def needs_errors(self) -> bool:
        return any(self._flagged("needs_errors"))

    @property
    def fills_gaps(self) -> bool:
        return all(self._flagged("fills_gaps"))

    def __call__(self, data: Gaussians) -> Gaussians:
        """The branches map one error's factor F, so their own factors stack into the joint one."""
        if not data.noise.exact:
            data = Gaussians.assemble(data.mean, data.noise.mapped(np.eye(self.n_features)))
        parts = [rows_after(steps, data) for steps in self.branches]
        mean = np.hstack([dense(part.mean) for part in parts])
        if all(part.noise.exact for part in parts):
            return exact_rows(mean)
        factors = [_factor(part) for part in parts]
        rank = max(factor.shape[2] for factor in factors)
        padded = [np.pad(F, [(0, 0), (0, 0), (0, rank - F.shape[2])]) for F in factors]
        return Gaussians.assemble(mean, Factor(np.concatenate(padded, axis=1), mean.shape[1]))

    def values(self, data: Gaussians) -> Array:
        return np.hstack([dense(values_after(steps, data)) for steps in self.branches])

    def _flagged(self, flag: str) -> list[bool]:
        """For each branch, whether any of its steps has the flag."""
        return [any(getattr(step, flag) for step in steps) for steps in self.branches]


def _factor(data: Gaussians) -> Array:
    """F with Σ = FFᵀ, shape (n, d, k)."""
    if data.noise.exact:
        return np.zeros((*data.shape, 0))
    F = data.noise.mapped(np.eye(data.shape[1])).values
    return np.broadcast_to(F, (len(data), *F.shape[1:]))
